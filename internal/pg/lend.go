package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/steptable/steptable/internal/pg/native"
)

// restoredSettings are put back as they were when a handler returns, whether it
// used SET or SET LOCAL. So the engine's write runs under the host's role, and the
// next user of the connection inherits none of them. Setting the first resets the
// second, so their order matters. Reading all of pg_settings would cost as much as
// the step, and RESET ALL would also undo what the host set when it connected.
var restoredSettings = []string{
	"session_authorization", "role", "search_path", "row_security", "TimeZone", "application_name", "work_mem",
	"statement_timeout", "lock_timeout", "default_transaction_read_only", "default_transaction_isolation",
}

// The values wait in a setting of the transaction, which saves the round trip of reading them.
var (
	saveSettingsSQL = `SELECT set_config('steptable.saved', ARRAY[current_setting('` +
		strings.Join(restoredSettings, `'), current_setting('`) + `')]::text, true)`
	restoreSettingsSQL = `SELECT set_config(name, saved, false) FROM unnest('{` + strings.Join(restoredSettings, ",") +
		`}'::text[], nullif(current_setting('steptable.saved'), '')::text[]) s(name, saved) WHERE current_setting(name) <> saved`
)

// restoreSettings leaves alone the statement_timeout that the engine itself set for the transaction.
func restoreSettings(statementBound int64) string {
	return restoreSettingsSQL + fmt.Sprintf(` AND (name <> 'statement_timeout' OR current_setting('statement_timeout')::interval <> '%d ms')`, statementBound)
}

// lend gives the next handler a handle of its own, because consecutive steps share one sql.Tx.
func (t *StepTx) lend() {
	handle := *t.own
	t.Tx, t.Loan = &handle, &native.Loan{Conn: t.conn.driverConn}
}

// revoke makes every later use of the handler's handle return sql.ErrTxDone.
func (t *StepTx) revoke() {
	t.Tx.Tx = endedTx()
	t.Loan.End()
}

// endedTx is a transaction that has ended, on no database.
var endedTx = sync.OnceValue(func() *sql.Tx {
	db := sql.OpenDB(noDatabase{})
	defer db.Close()
	tx, _ := db.BeginTx(context.Background(), nil) // noDatabase cannot fail
	_ = tx.Rollback()
	return tx
})

// noDatabase is the least of a driver that can begin and end a transaction.
type noDatabase struct{}

func (d noDatabase) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d noDatabase) Open(string) (driver.Conn, error)             { return d, nil }
func (d noDatabase) Driver() driver.Driver                        { return d }
func (d noDatabase) Begin() (driver.Tx, error)                    { return d, nil }
func (noDatabase) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (noDatabase) Commit() error                                  { return nil }
func (noDatabase) Rollback() error                                { return nil }
func (noDatabase) Close() error                                   { return nil }
