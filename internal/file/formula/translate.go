package formula

import (
	"errors"
	"strings"
)

// Each function here turns a file's text into code that Compile is known to accept.

// Expression reads ${…} and #{…} as JUEL, =… as FEEL, and anything else as expr.
func Expression(source string) (code string, err error) {
	source = strings.TrimSpace(source)
	switch {
	case len(source) > MaxBytes:
		return "", errTooLong
	case source == "":
		return "", errors.New("it is empty")
	case source[0] == '=':
		return FEEL(source[1:])
	case opening(source) != 0:
		return checked(source, nil)
	}
	j := &juel{scanner{rest: source[2:]}}
	j.next()
	code = j.expression()
	if j.token != "}" {
		j.unexpected()
	} else if j.rest != "" {
		j.fail("text follows the closing brace; put the whole expression inside one ${…}")
	}
	return checked(code, j.err)
}

// FEEL reads a FEEL expression that has no leading =.
func FEEL(source string) (code string, err error) {
	if len(source) > MaxBytes {
		return "", errTooLong
	}
	f := &feel{scanner: scanner{rest: source}}
	f.next()
	if code = f.expression(); f.token != "" {
		f.unexpected()
	}
	return checked(code, f.err)
}

// Escape names the function that turns a value into text, given all the
// constant text before it.
type Escape func(before string) string

// AsText inserts values as they are.
func AsText(string) string { return "string" }

// InURL lets a value at the very start be a base URL, and escapes all others.
func InURL(before string) string {
	if before == "" {
		return "string"
	}
	return "urlEscape"
}

// InJSON escapes a value between quotes, and encodes one outside them.
func InJSON(before string) string {
	if strings.Count(strings.NewReplacer(`\\`, "", `\"`, "").Replace(before), `"`)%2 == 1 {
		return "jsonEscape"
	}
	return "toJSON"
}

// Template reads text with ${…} in it. Text that is one expression and nothing
// else keeps that expression's type.
func Template(source string, escape Escape) (code string, err error) {
	if len(source) > MaxBytes {
		return "", errTooLong
	}
	var parts []string
	before, rest := "", source
	for at := opening(rest); at >= 0; at = opening(rest) {
		j := &juel{scanner{rest: rest[at+2:]}}
		j.next()
		if code = j.expression(); j.token != "}" {
			j.unexpected()
		}
		if j.err != nil || rest == source && at == 0 && j.rest == "" {
			return checked(code, j.err)
		}
		before += rest[:at]
		parts = append(parts, Quote(rest[:at]), escape(before)+"("+code+")")
		before, rest = before+"0", j.rest // the digit stands for the value
	}
	return checked(strings.Join(append(parts, Quote(rest)), " + "), nil)
}

// IsConstant reports whether Template would find no expression in source.
func IsConstant(source string) bool { return opening(source) < 0 }

// opening finds the first ${ or #{, or returns -1.
func opening(s string) int {
	for i := 0; i+1 < len(s); i++ {
		if s[i+1] == '{' && (s[i] == '$' || s[i] == '#') {
			return i
		}
	}
	return -1
}

func checked(code string, err error) (string, error) {
	if err == nil {
		_, err = Compile(code)
	}
	return code, err
}
