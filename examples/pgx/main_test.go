package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestRunsTwiceOnOneDatabase(t *testing.T) {
	pool, schema := pgtest.PgxPool(t, pgtest.URL(t)), pgtest.Schema(t, pgtest.Open(t))
	want := regexp.MustCompile(`pays +DONE +6 seats free\n.*mind +CANCELLED +withdrawn +6 seats free\n.*7 seats +COMPENSATED +too few seats +6 seats free\n$`)
	for range 2 {
		var out strings.Builder
		if err := run(t.Context(), pool, schema, &out); err != nil || !want.MatchString(out.String()) {
			t.Fatalf("error %v, output:\n%s", err, &out)
		}
	}
}
