package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestRunsTwiceOnOneDatabase(t *testing.T) {
	db := pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	for _, want := range []struct{ firstKey, stock string }{
		{"order-1001: ", "10 mugs received = 6 sold \\+ 4 on the shelf"},
		{"order-1005: ", "20 mugs received = 12 sold \\+ 8 on the shelf"},
	} {
		var out strings.Builder
		if err := run(t.Context(), db, schema, &out); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		inOrder := strings.Join([]string{
			want.firstKey, "charge card +RETRY", "charge card +RETRY", "charge card +OK", "pack +TIMER", "await pickup +SIGNAL",
			"book courier +REJECTED", "charge card +COMPENSATED", "reserve stock +COMPENSATED",
			want.stock, `\$120 charged - \$48 refunded = \$72`,
		}, ".*")
		if !regexp.MustCompile("(?s)^" + inOrder).MatchString(out.String()) {
			t.Errorf("the output does not match %s:\n%s", inOrder, &out)
		}
	}
}
