package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEveryFaultIsFoundAndMended(t *testing.T) {
	db := pgtest.Open(t)
	var out strings.Builder
	if err := run(t.Context(), db, pgtest.Schema(t, db), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"order-1 +expired_lease", "order-2 +lost_wake_up", "order-3 +undelivered_mail", "order-4 +lost_child", `order-5~\S+ +orphaned_child`,
		"order-6 +stuck_retried", "order-6 +stuck_parked", "order-7 +overdue", `notify +unserved .*"send fax"`, "order-9 +archived",
		"order-1 +DONE", "order-2 +DONE", "order-3 +DONE", "order-4 +DONE", "order-6 +FAILED", "order-9 +deleted",
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
