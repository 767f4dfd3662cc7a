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
	if err := run(db, pgtest.Schema(t, db), &out); err != nil {
		t.Fatal(err)
	}
	claims := strings.Split(out.String(), "\nclaim ")
	if len(claims) != 4 || !strings.Contains(claims[1], "COMPENSATED") || !strings.Contains(claims[2], "receipts sent") || strings.Contains(claims[3], "receipts") ||
		!strings.HasSuffix(claims[3], "budget spent: 1600\n") {
		t.Errorf("got\n%s", &out)
	}
}
