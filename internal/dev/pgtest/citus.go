package pgtest

import (
	"database/sql"
	"testing"

	"github.com/steptable/steptable/internal/dev/devpg"
)

// OnCitus reports whether the database has Citus.
func OnCitus(t testing.TB, db *sql.DB) bool {
	t.Helper()
	has, err := devpg.HasCitus(t.Context(), db)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	return has
}

// SkipOnCitus skips a test that cannot apply there.
func SkipOnCitus(t testing.TB, reason string) {
	t.Helper()
	if OnCitus(t, Open(t)) {
		t.Skip("on Citus, " + reason)
	}
}

// Distribute hands migrated schemas to Citus, if the database has it.
func Distribute(t testing.TB, db *sql.DB, schemas ...string) {
	t.Helper()
	if err := devpg.Distribute(t.Context(), db, schemas...); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}

// NeedCitus skips a test unless the database has Citus, with at least two workers.
func NeedCitus(t testing.TB) {
	t.Helper()
	if !OnCitus(t, Open(t)) {
		t.Skip("needs the DATABASE_URL of a Citus coordinator with two workers")
	}
}
