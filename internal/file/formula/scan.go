package formula

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/text"
)

var tokenPattern = regexp.MustCompile(`^(?s:[\pL_$][\pL\pN_$]*|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|\.\d+` +
	`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[=!<>]=|&&|\|\||\.\.|\*\*|.)`)

// scanner reads JUEL's tokens. After the first error it is at the end of its
// input, so the translator need not check as it goes.
type scanner struct {
	// token is the current one, "" at the end, and rest is all that follows it.
	token, rest string
	depth       int
	err         error
}

func (s *scanner) next() (taken string) {
	taken = s.token
	s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace)
	s.token = tokenPattern.FindString(s.rest)
	s.rest = s.rest[len(s.token):]
	return taken
}

func (s *scanner) fail(format string, args ...any) string {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
	s.token, s.rest = "", ""
	return ""
}

func (s *scanner) unexpected() string {
	switch {
	case s.token == "":
		return s.fail("it ends too soon")
	case strings.ContainsAny(s.token, "“”‘’„"):
		return s.fail("it has the curly quote %s; type a straight one", s.token)
	}
	return s.fail("%q is not expected there", text.Cut(s.token, 40))
}

func (s *scanner) accept(token string) bool {
	if s.token != token {
		return false
	}
	s.next()
	return true
}

func (s *scanner) expect(token string) {
	if !s.accept(token) {
		s.unexpected()
	}
}

// nested reads something that may contain itself.
func (s *scanner) nested(read func() string) string {
	if s.depth++; s.depth > maxDepth {
		return s.fail("it is nested more than %d deep", maxDepth)
	}
	defer func() { s.depth-- }()
	return read()
}

// binary reads operators that bind to the left. Each level, loosest first, maps
// their spellings to expr's.
func (s *scanner) binary(levels []map[string]string, operand func() string) string {
	if len(levels) == 0 {
		return operand()
	}
	left := s.binary(levels[1:], operand)
	for levels[0][s.token] != "" {
		left = "(" + left + " " + levels[0][s.next()] + " " + s.binary(levels[1:], operand) + ")"
	}
	return left
}

// items reads a list with commas, up to and including its closing token.
func (s *scanner) items(closing string, item func() string) []string {
	var items []string
	for s.err == nil && !s.accept(closing) {
		if len(items) > 0 {
			s.expect(",")
		}
		items = append(items, item())
	}
	return items
}

func (s *scanner) atName() bool {
	first, _ := utf8.DecodeRuneInString(s.token)
	return unicode.IsLetter(first) || first == '_' || first == '$'
}

func (s *scanner) name() string {
	switch {
	case len(s.token) > 2 && s.token[0] == '`':
		return strings.Trim(s.next(), "`")
	case s.atName():
		return s.next()
	}
	return s.unexpected()
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t", `\r`, "\r")

// literal reads a string, number, boolean or null, if one is next.
func (s *scanner) literal() (code string, ok bool) {
	switch t := s.token; {
	case t == "null":
		s.next()
		return "nil", true
	case len(t) > 1 && (t[0] == '"' || t[0] == '\''):
		s.next()
		return Quote(unescaper.Replace(t[1 : len(t)-1])), true
	case t == "true" || t == "false":
		return s.next(), true
	case t != "" && strings.ContainsAny(t[:1], "0123456789"), len(t) > 1 && t[0] == '.' && t != "..":
		// expr would read a leading zero as octal.
		if t = strings.TrimLeft(s.next(), "0"); t == "" || t[0] < '1' || t[0] > '9' {
			t = "0" + t
		}
		if len(strings.Trim(t, "0.")) > 15 || len(t) > 18 {
			return "number(" + Quote(t) + ")", true // exact, where expr's own literal would round or overflow
		}
		return t, true
	}
	return "", false
}

// apply fills a pattern such as "len($0)" with its arguments.
func (s *scanner) apply(name, pattern string, args []string) string {
	var pairs []string
	for i, arg := range args {
		pairs = append(pairs, "$"+strconv.Itoa(i), arg)
	}
	has := func(i int) bool { return strings.Contains(pattern, "$"+strconv.Itoa(i)) }
	if has(len(args)) || len(args) > 0 && !has(len(args)-1) {
		return s.fail("%s has the wrong number of arguments", name)
	}
	return strings.NewReplacer(pairs...).Replace(pattern)
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	reserved  = []string{"and", "contains", "else", "endsWith", "false", "if", "in", "let", "matches", "nil", "not", "or", "startsWith", "true"}
)

// Variable returns the code that reads a variable, whatever its name.
func Variable(name string) string {
	if plainName.MatchString(name) && !slices.Contains(reserved, name) {
		return name
	}
	return "$env[" + Quote(name) + "]"
}

// Optional is Variable, but gives null for one that is not set.
func Optional(name string) string { return "(" + Variable(name) + " ?? nil)" }

// Quote returns the code for a constant text.
func Quote(s string) string { return strconv.Quote(s) }

func isQuoted(code string) bool {
	_, err := strconv.Unquote(code)
	return err == nil
}

func field(owner, name string) string { return owner + "[" + Quote(name) + "]" }
