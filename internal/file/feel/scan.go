package feel

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/steptable/steptable/internal/text"
)

// Names are the names that a model declares. A FEEL name may hold keywords and
// operators, as in "Pre-bureau risk and terms", so it can only be read whole if
// it is known.
type Names struct {
	// root is a tree of the names' words and signs.
	root nameNode
}

type nameNode struct {
	next map[string]*nameNode
	// name is set where one ends.
	name string
}

// Add declares names. One that is very long is only read if it is plain words.
func (n *Names) Add(names ...string) {
	for _, name := range names {
		if len(name) > text.MaxName {
			continue
		}
		at := &n.root
		for rest := strings.TrimSpace(name); rest != ""; {
			part := firstPart(rest)
			if at.next == nil {
				at.next = map[string]*nameNode{}
			}
			if at.next[part] == nil {
				at.next[part] = new(nameNode)
			}
			at, rest = at.next[part], strings.TrimLeftFunc(rest[len(part):], unicode.IsSpace)
		}
		at.name = name
	}
}

// match returns the longest declared name that s begins with, and its length in s.
func (n *Names) match(s string) (name string, size int) {
	if n == nil {
		return "", 0
	}
	for at, rest := &n.root, s; rest != ""; rest = strings.TrimLeftFunc(rest, unicode.IsSpace) {
		part := firstPart(rest)
		if at, rest = at.next[part], rest[len(part):]; at == nil {
			break
		} else if at.name != "" {
			name, size = at.name, len(s)-len(rest)
		}
	}
	return name, size
}

func startsName(r rune) bool {
	return unicode.IsLetter(r) || r == '_' || r == '?' || r == '$' || r >= 0x10000
}

func inName(r rune) bool {
	return startsName(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '·'
}

func firstWord(s string) string { return s[:len(s)-len(strings.TrimLeftFunc(s, inName))] }

// firstPart returns the word or the one sign that s begins with.
func firstPart(s string) string {
	if word := firstWord(s); word != "" {
		return word
	}
	_, size := utf8.DecodeRuneInString(s)
	return s[:size]
}

// parser reads straight from the text, because what a token is depends on the names.
type parser struct {
	// rest never begins with space or a comment.
	rest  string
	depth int
	// names are the model's, and own those that the expression itself declares.
	names *Names
	own   Names
	// usesInput says that the name ? was read, and inRange that a [ may close a range.
	usesInput, inRange bool
	alias              string
	decisions, reads   []string
	seen               map[string]bool
	// folding evaluates the constant parts, all on one budget.
	folding Run
}

func parse(source string, names *Names, read func(*parser)) (p *parser, err error) {
	p = &parser{rest: source, names: names}
	// A file has many expressions, so their constants may cost little more than reading them.
	p.folding.spent = Budget - 16 - 4*len(source)
	defer catch(&err)
	if len(source) > MaxBytes {
		p.fail("it is longer than %d bytes", MaxBytes)
	}
	if p.advance(0); p.rest == "" {
		p.fail("it is empty")
	}
	if read(p); p.rest != "" {
		p.unexpected()
	}
	return p, nil
}

func (p *parser) fail(format string, args ...any) { panic(abort{fmt.Errorf(format, args...)}) }

func (p *parser) unexpected() {
	switch part := firstPart(p.rest); {
	case part == "":
		p.fail("it ends too soon")
	case strings.ContainsAny(part, "“”‘’„"):
		p.fail("it has the curly quote %s; type a straight one", part)
	case part == "'":
		p.fail(`FEEL puts text between double quotes, as in "gold"`)
	case part == "&" || part == "|" || part == "!":
		p.fail("FEEL writes and, or and not(…), not %s", part)
	default:
		p.fail("%q is not expected there", text.Cut(part, 40))
	}
}

// advance drops size bytes, and the space and comments after them.
func (p *parser) advance(size int) {
	for p.rest = p.rest[size:]; ; {
		p.rest = strings.TrimLeftFunc(p.rest, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' })
		closed := true
		switch {
		case p.at("//"):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case p.at("/*"):
			_, p.rest, closed = strings.Cut(p.rest[2:], "*/")
		default:
			return
		}
		if !closed {
			p.fail("a comment is not closed")
		}
	}
}

func (p *parser) at(sign string) bool { return strings.HasPrefix(p.rest, sign) }

// accept takes a sign, or a whole word.
func (p *parser) accept(token string) bool {
	if !p.at(token) || inName(rune(token[0])) && firstWord(p.rest) != token {
		return false
	}
	p.advance(len(token))
	return true
}

func (p *parser) acceptAny(tokens ...string) string {
	if at := slices.IndexFunc(tokens, p.accept); at >= 0 {
		return tokens[at]
	}
	return ""
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.unexpected()
	}
}

// items reads a list with commas, up to and including its closing sign.
func (p *parser) items(closing string, item func()) {
	for first := true; !p.accept(closing); first = false {
		if !first {
			p.expect(",")
		}
		item()
	}
}

var keywords = []string{"and", "between", "else", "in", "instance", "or", "return", "satisfies", "then"}

func (p *parser) atName() bool {
	first, _ := utf8.DecodeRuneInString(p.rest)
	return startsName(first) || first == '`'
}

// peekName returns the longest declared name ahead, or the words up to a keyword if those are longer.
func (p *parser) peekName() (name string, size int) {
	if !p.atName() {
		return "", 0
	}
	if p.at("`") {
		name, _, closed := strings.Cut(p.rest[1:], "`")
		return name, pick(closed && name != "", len(name)+2, 0)
	}
	for rest := p.rest; ; {
		word := firstWord(rest)
		if word == "" || size > 0 && slices.Contains(keywords, word) {
			break
		}
		size = len(p.rest) - len(rest) + len(word)
		rest = strings.TrimLeftFunc(rest[len(word):], unicode.IsSpace)
	}
	name = strings.Join(strings.Fields(p.rest[:size]), " ")
	for _, known := range []*Names{p.names, &p.own} {
		if declared, length := known.match(p.rest); length >= size {
			name, size = declared, length
		}
	}
	// "date and time" is a function only before its arguments: "date and time > 5" reads two variables.
	if builtin, length := builtinNames().match(p.rest); length > size && strings.HasPrefix(strings.TrimSpace(p.rest[length:]), "(") {
		name, size = builtin, length
	}
	return name, size
}

func (p *parser) name() string {
	name, size := p.peekName()
	if size == 0 {
		p.unexpected()
	}
	p.advance(size)
	return name
}

// declare reads a name that the expression gives a value.
func (p *parser) declare() string {
	name := p.name()
	p.own.Add(name)
	return name
}

var (
	numberPattern = regexp.MustCompile(`^(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`)
	escapePattern = regexp.MustCompile(`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\U[[:xdigit:]]{6}|\\.`)
	escapes       = map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", `\"`: `"`, `\'`: `'`, `\\`: `\`}
)

// quoted reads text. It leaves an unknown escape as it is, for patterns such as "\d+".
func (p *parser) quoted() string {
	end := 1
	for ; end < len(p.rest) && p.rest[end] != '"'; end++ {
		if p.rest[end] == '\\' {
			end++
		}
	}
	if end >= len(p.rest) {
		p.fail("a quote is not closed")
	}
	s := p.rest[1:end]
	if p.advance(end + 1); !strings.Contains(s, `\`) {
		return s
	}
	return escapePattern.ReplaceAllStringFunc(s, func(escape string) string {
		code := func(hex string) rune {
			n, _ := strconv.ParseInt(hex, 16, 32) // the pattern has matched
			return rune(n)
		}
		switch len(escape) {
		case 6, 8:
			return string(code(escape[2:]))
		case 12:
			return string(utf16.DecodeRune(code(escape[2:6]), code(escape[8:])))
		}
		return pick(escapes[escape] == "", escape, escapes[escape])
	})
}
