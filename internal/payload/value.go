package payload

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// In this package a JSON value is its text, and "" is a value that is absent.

// maxDepth is how far changes are followed into a value. Each level reads its
// text again, so anything deeper is compared and replaced whole.
const maxDepth = 64

func isObject(s string) bool { return strings.HasPrefix(strings.TrimSpace(s), "{") }

func isList(s string) bool { return strings.HasPrefix(strings.TrimSpace(s), "[") }

func isNothing(s string) bool { return s == "" || s == "null" }

// isZero reports whether s is how Go encodes a field that nobody has set.
func isZero(s string) bool { return isNothing(s) || s == "0" || s == "false" || s == `""` }

// number returns the value of a number, also of one in quotes, which is how
// decimal types are encoded. Nothing counts as zero, which omitempty leaves out.
func number(s string) (*big.Rat, bool) {
	if isNothing(s) {
		return new(big.Rat), true
	}
	s = strings.Trim(s, `"`)
	if s == "" || s[0] != '-' && (s[0] < '0' || s[0] > '9') || Size([]byte(s)) > 1000 || !json.Valid([]byte(s)) {
		return nil, false
	}
	return new(big.Rat).SetString(s)
}

// elements returns the values in a list, and none for anything else.
func elements(list string) (all []string) {
	if !isList(list) {
		return nil
	}
	for at := strings.IndexByte(list, '[') + 1; at < len(list) && list[at] != ']'; {
		if list[at] == ',' || list[at] <= ' ' {
			at++
			continue
		}
		end := max(valueEnd(list, at), at+1)
		all, at = append(all, list[at:end]), end
	}
	return all
}

func listOf(elements []string) string {
	return "[" + strings.Join(slices.DeleteFunc(elements, func(e string) bool { return e == "" }), ",") + "]"
}

// get returns a member's value. It looks at position guess first.
func (o *object) get(key string, guess int) string {
	if at := o.find(key, guess); at >= 0 {
		return o.members[at].value
	}
	return ""
}

func (o *object) String() string { return string((&node{object: o}).appendTo(nil)) }

// equal compares values whatever their spacing, escapes and order of keys, all of which PostgreSQL changes.
func equal(a, b string) bool { return a == b || a != "" && b != "" && normal(a, 0) == normal(b, 0) }

// normal returns the same text for values that are equal.
func normal(s string, depth int) string {
	switch s = strings.TrimSpace(s); {
	case s == "" || depth > maxDepth:
		return s
	case s[0] == '{':
		o := parseObject(s)
		for i := range o.members {
			m := &o.members[i]
			m.quotedKey, m.value = normal(m.quotedKey, 0), normal(m.value, depth+1)
		}
		slices.SortStableFunc(o.members, func(a, b node) int { return strings.Compare(a.key, b.key) })
		return o.String()
	case s[0] == '[':
		all := elements(s)
		for i := range all {
			all[i] = normal(all[i], depth+1)
		}
		return listOf(all)
	case s[0] == '"':
		if strings.IndexByte(s, '\\') >= 0 {
			return string(text.AppendJSON(nil, unquote(s)))
		}
		return string(text.AppendJSON(nil, s[1:len(s)-1]))
	case strings.ContainsAny(s, "eE"):
		if n, ok := number(s); ok {
			digits, _ := n.FloatPrec()
			return n.FloatString(digits)
		}
	}
	return s
}

// child returns the JSON Pointer of a member.
func child(path, key string) string { return path + "/" + escaper.Replace(key) }

// Overlap reports whether one of two paths is the other, or lies inside it.
func Overlap(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return strings.HasPrefix(b, a) && (len(a) == len(b) || b[len(a)] == '/')
}
