package enginetest

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

// SQL puts the schema in place of {s} and, if there is an engine, its time in place of {now}.
func (r *Rig) SQL(query string) string {
	if r.Engine != nil {
		return r.Store().SQL(query)
	}
	return strings.ReplaceAll(query, "{s}", r.Schema)
}

// Begin opens a host's transaction, which is rolled back when the test ends.
func (r *Rig) Begin() *sql.Tx { return Must(r.DB.BeginTx(r.T.Context(), nil)) }

// Exec runs [Rig.SQL], in a transaction so that it is safe through PgBouncer.
func (r *Rig) Exec(query string, args ...any) {
	r.T.Helper()
	tx := r.Begin()
	defer tx.Rollback()
	_, err := tx.ExecContext(r.T.Context(), r.SQL(query), args...)
	Check(r.T, err)
	Check(r.T, tx.Commit())
}

// Holder is a *Rig, or a package's own type that embeds one.
type Holder interface{ held() *Rig }

func (r *Rig) held() *Rig { return r }

// Value is [Rig.Exec] for a query with one row and column. It commits nothing.
func Value[T any](h Holder, query string, args ...any) (v T) {
	r := h.held()
	r.T.Helper()
	tx := r.Begin()
	defer tx.Rollback()
	Check(r.T, tx.QueryRowContext(r.T.Context(), r.SQL(query), args...).Scan(&v))
	return v
}

// AwaitSQL waits until an SQL expression, or a query for one value, is true.
func (r *Rig) AwaitSQL(condition string) {
	r.T.Helper()
	pgtest.Eventually(r.T, condition, func() bool { return Value[bool](r, "SELECT coalesce(("+condition+"), false)") })
}

// CountInstances counts the instances that meet an SQL condition.
func (r *Rig) CountInstances(condition string) int {
	r.T.Helper()
	return Value[int](r, `SELECT count(*) FROM {s}.process_instance WHERE `+condition)
}

// AwaitInstances waits until n instances meet an SQL condition.
func (r *Rig) AwaitInstances(n int, condition string) {
	r.T.Helper()
	pgtest.Eventually(r.T, fmt.Sprintf("%d instances with %s", n, condition), func() bool { return r.CountInstances(condition) == n })
}

// AwaitIdle waits until nothing is due, running or undelivered.
func (r *Rig) AwaitIdle() {
	r.T.Helper()
	r.AwaitSQL(`NOT EXISTS (SELECT FROM {s}.process_instance WHERE next_attempt_at <= {now} OR lease_token IS NOT NULL)
		AND NOT EXISTS (SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL)`)
}

// ExpireLeases does what the passing of a lease's time does.
func (r *Rig) ExpireLeases() {
	r.T.Helper()
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = statement_timestamp() WHERE lease_token IS NOT NULL`)
}
