package main

import (
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachClaimFollowsItsOwnVersion(t *testing.T) {
	var out strings.Builder
	db := pgtest.Open(t)
	if err := run(t.Context(), db, pgtest.Schema(t, db), &out); err != nil {
		t.Fatal(err)
	}
	claims := strings.Split(out.String(), "\nclaim ")
	if len(claims) != 5 || !strings.Contains(claims[1], "COMPENSATED") ||
		!strings.Contains(claims[2], "version 1: rule 2") || !strings.Contains(claims[2], "receipts sent") ||
		!strings.Contains(claims[3], "on version 1") || !strings.Contains(claims[3], "version 2: rule 3") ||
		!strings.Contains(claims[4], "on version 2") || !strings.HasSuffix(claims[4], "budget spent: 3100\n") {
		t.Errorf("got\n%s", &out)
	}
}
