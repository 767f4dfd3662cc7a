package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCleanMakesAnyStringStorable(t *testing.T) {
	for _, s := range []string{"a\x00b", "\xff\xfe", strings.Repeat("я", 5<<20), strings.Repeat("\x00", MaxDetail), strings.Repeat("\x80", 3*MaxDetail)} {
		if got := Clean(s); got == "" || len(got) > MaxDetail || !utf8.ValidString(got) || strings.Contains(got, "\x00") {
			t.Errorf("Clean(%.20q) = %.20q, %d bytes", s, got, len(got))
		}
	}
}

func TestCheckSchemaAdmitsOnlyPlainNames(t *testing.T) {
	for name, plain := range map[string]bool{"steptable": true, "_a1": true, "": false, "1a": false, "A": false, "a;b": false, "a.b": false, strings.Repeat("a", 64): false} {
		if err := CheckSchema(name); (err == nil) != plain {
			t.Errorf("CheckSchema(%q): %v", name, err)
		}
	}
}
