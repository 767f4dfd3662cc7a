// Package text checks and cleans the strings that users hand to the engine.
package text

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxName is the longest name, business key or message id, in bytes.
	MaxName = 255
	// MaxDetail is the longest stored error or reason, in bytes.
	MaxDetail = 4096
)

// ErrInvalid marks input that is refused as given.
var ErrInvalid = errors.New("invalid input")

// Invalid returns an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}

// NameFault says what is wrong with an identifier, or "" if nothing is.
func NameFault(name string) string {
	switch {
	case len(name) > MaxName:
		return fmt.Sprintf("is %d bytes long; shorten it to at most %d", len(name), MaxName)
	case strings.TrimSpace(name) == "":
		return "is empty; give one"
	case !utf8.ValidString(name):
		return fmt.Sprintf("%q is not valid UTF-8; encode binary data as hex or base64", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Sprintf("%q contains NUL or another control character; remove it", name)
	}
	return ""
}

// CheckName refuses an identifier that cannot be stored and shown as it is.
func CheckName(what, name string) error {
	if fault := NameFault(name); fault != "" {
		return Invalid("%s %s", what, fault)
	}
	return nil
}

// Clean makes any string storable: valid UTF-8, no NUL, at most MaxDetail bytes.
func Clean(s string) string {
	const ellipsis = "..." // ASCII, which every database encoding has
	s = strings.ToValidUTF8(Cut(s, 2*MaxDetail), "\uFFFD")
	s = strings.ReplaceAll(s, "\x00", "\uFFFD")
	if len(s) > MaxDetail {
		return Cut(s, MaxDetail-len(ellipsis)) + ellipsis
	}
	return s
}

// Cut shortens s to at most n bytes without splitting a character.
func Cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for back := 0; n > 0 && back < utf8.UTFMax && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return s[:n]
}

// CheckSchema refuses a schema name that is unsafe to write into SQL unquoted.
func CheckSchema(name string) error {
	unsafe := func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	if name == "" || len(name) > 63 || name[0] <= '9' || strings.ContainsFunc(name, unsafe) {
		return Invalid("schema name %q must match [a-z_][a-z0-9_]* and be at most 63 characters", Cut(name, 80))
	}
	if strings.HasPrefix(name, "pg_") || slices.Contains(strings.Fields(reservedWords), name) {
		return Invalid("schema name %q is reserved by PostgreSQL; choose another", name)
	}
	return nil
}

// reservedWords are those of pg_get_keywords() that cannot name a schema unquoted.
const reservedWords = `
all analyse analyze and any array as asc asymmetric authorization binary both case cast check collate collation column
concurrently constraint create cross current_catalog current_date current_role current_schema current_time
current_timestamp current_user default deferrable desc distinct do else end except false fetch for foreign freeze from
full grant group having ilike in initially inner intersect into is isnull join lateral leading left like limit
localtime localtimestamp natural not notnull null offset on only or order outer overlaps placing primary references
returning right select session_user similar some symmetric system_user table tablesample then to trailing true union
unique user using variadic verbose when where window with`

// TrimPasted removes the spaces, visible or not, that come along when text is copied.
func TrimPasted(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}
