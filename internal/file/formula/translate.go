package formula

import (
	"errors"
	"github.com/steptable/steptable/internal/text"
	"strings"
	"unicode/utf8"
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
	j := newJUEL(source[2:])
	code = j.whole()
	if j.token != "}" {
		j.unexpected()
	} else if j.rest != "" {
		j.fail("text follows the closing brace; put the whole expression inside one ${…}")
	}
	return checked(code, j.err)
}

// StoredCondition returns the code to store for a condition that is named by
// its source. The name says that it is JUEL, so the code need not: that keeps
// the versions of files the same as they were in the first release.
func StoredCondition(name, code string) string {
	if own, err := Expression(name); err == nil && own == code && opening(name) == 0 && strings.HasPrefix(code, juelPrefix) {
		return code[len(juelPrefix) : len(code)-1]
	}
	return code
}

// RunningCondition returns the code to run for a stored condition. The first
// release stored FEEL translated to expr, which loses its meaning, so the
// source is read again from the name, unless the name was cut or lost space.
func RunningCondition(name, code string) string {
	intact := len(name) <= text.MaxName-utf8.UTFMax && !strings.Contains(code, "  ") && !strings.Contains(code, `\t`) && !strings.Contains(code, `\n`)
	if opening(name) == 0 && !strings.HasPrefix(code, juelPrefix) {
		return juelPrefix + code + ")"
	} else if strings.HasPrefix(name, "=") && intact && !strings.Contains(code, "feel(") {
		if again, err := FEEL(name[1:]); err == nil {
			return again
		}
	}
	return code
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
		j := newJUEL(rest[at+2:])
		if code = j.whole(); j.token != "}" {
			j.unexpected()
		}
		if j.err != nil || rest == source && at == 0 && j.rest == "" {
			return checked(code, j.err)
		}
		before += unescaped.Replace(rest[:at])
		parts = append(parts, Quote(unescaped.Replace(rest[:at])), escape(before)+"("+code+")")
		before, rest = before+"0", j.rest // the digit stands for the value
	}
	return checked(strings.Join(append(parts, Quote(unescaped.Replace(rest))), " + "), nil)
}

var unescaped = strings.NewReplacer(`\${`, "${", `\#{`, "#{")

// IsConstant reports whether Template would give source as it is.
func IsConstant(source string) bool {
	return !strings.Contains(source, "${") && !strings.Contains(source, "#{")
}

// opening finds the first ${ or #{ that no backslash escapes, or returns -1.
func opening(s string) int {
	for i := 0; i+1 < len(s); i++ {
		if s[i+1] == '{' && (s[i] == '$' || s[i] == '#') && (i == 0 || s[i-1] != '\\') {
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
