package pg

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/pg/native"
)

// ErrTxEnded says that a handler ended the transaction that it was lent.
var ErrTxEnded = errors.New("the handler committed or rolled back its transaction itself; remove that call and return nil or an error, as steptable commits the transaction together with the step")

// A held cursor is evaluated at commit, and this one cannot be. So a handler's
// own commit fails, instead of storing its effect without the step. Closing the
// cursor disarms it, and shows whether the transaction is still the same one.
const (
	armSQL    = `DECLARE steptable_guard CURSOR WITH HOLD FOR SELECT current_setting('a Tx handler must not commit')`
	disarmSQL = `CLOSE steptable_guard`
)

// A statement run without the handler's context would otherwise keep its locks
// and the host's connection, and each retry would take one more. A limit of the
// host's own stays, and the grace lets the context end first.
const (
	boundStatementsSQL = `SELECT set_config('statement_timeout', '%d', true) WHERE current_setting('statement_timeout') = '0'`
	statementGrace     = 250 * time.Millisecond
)

// refuseReadOnlySQL fails if the host's default is read-only, which lib/pq
// overrides. The step could not be stored, so its handler must not run.
const refuseReadOnlySQL = `SELECT current_setting('the database is read-only') WHERE current_setting('default_transaction_read_only')::bool`

var errReadOnly = errors.New("the database is read-only (default_transaction_read_only is on)")

// checkDeferredSQL runs the host's deferred constraints and triggers while the
// handler's role, settings and timeout are in force, as its own commit would.
const checkDeferredSQL = `SET CONSTRAINTS ALL IMMEDIATE`

// chainSQL commits and begins again. In a spoilt transaction COMMIT would roll
// back and call that a success, so something that fails there goes first.
const chainSQL = `; COMMIT AND CHAIN; `

// StepTx is the transaction of a Tx step.
type StepTx struct {
	// Tx is lent to the handler, until TakeBack. The engine uses own.
	Tx, own *sqlx.Tx
	// Loan is lent with Tx, for a handler that uses the driver's own connection.
	Loan    *native.Loan
	db      *DB
	conn    *session
	takenAt time.Time
	direct  bool
	citus   bool
	// unbounded says that the host has no statement_timeout of its own.
	unbounded bool
	// brief says that only settings.brief is in force.
	brief   bool
	timeout time.Duration
	// settled is set by whichever comes first: the connection's release, or giving up on it.
	settled  atomic.Bool
	released chan struct{}
}

// BeginStep opens a step's transaction. The server ends it if the handler
// leaves it idle, or is stuck in a statement, for longer than its timeout.
func (db *DB) BeginStep(ctx context.Context, timeout time.Duration) (*StepTx, error) {
	if err := db.Unreachable(); err != nil {
		return nil, err
	}
	db.prepareSteps(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, db.IdleTxTimeout, errStalled)
	defer cancel()
	conn, err := db.take(ctx)
	if err != nil {
		return nil, cmp.Or(whyEnded(ctx), err)
	}
	step := &StepTx{db: db, conn: conn, takenAt: time.Now(), timeout: timeout, released: make(chan struct{})}
	err, finished := await(ctx, step.begin, step.rollback)
	if !finished {
		time.AfterFunc(lockTimeout, step.giveUp)
		return nil, whyEnded(ctx)
	}
	if err != nil {
		step.Rollback()
		return nil, err
	}
	step.lend()
	return step, nil
}

func (t *StepTx) begin() (err error) {
	if t.direct, err = t.db.direct(context.Background(), t.conn.Conn); err != nil {
		return err
	}
	if t.citus, err = t.db.onCitus(context.Background(), t.conn.Conn); err != nil {
		return err
	}
	if t.own, err = t.conn.BeginTxx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err != nil {
		return err
	}
	result, err := t.own.Exec(refuseReadOnlySQL + "; " + t.arm() + "; " + fmt.Sprintf(boundStatementsSQL, statementBound(t.timeout)))
	if SQLState(err) == "42704" {
		_ = t.own.Rollback() // so that the connection, which would stay read-only, counts as lost
		return errReadOnly
	}
	if err != nil {
		return err
	}
	bounded, err := result.RowsAffected()
	t.unbounded = bounded == 1
	return err
}

func (t *StepTx) arm() string {
	idle := min(t.timeout, 24*time.Hour) + t.db.IdleTxTimeout
	return t.set("idle_in_transaction_session_timeout", idle.Milliseconds()) + "; " + armSQL + "; " + saveSettingsSQL
}

// set is SET LOCAL, or on Citus what asSelect makes of it.
func (t *StepTx) set(name string, value int64) string {
	if t.citus {
		return fmt.Sprintf("SELECT set_config('%s', '%d', true)", name, value)
	}
	return fmt.Sprintf("SET LOCAL %s = %d", name, value)
}

func statementBound(timeout time.Duration) int64 {
	return (min(timeout, 20*24*time.Hour) + statementGrace).Milliseconds()
}

// Age is how long ago the connection was taken from the pool.
func (t *StepTx) Age() time.Duration { return time.Since(t.takenAt) }

// TakeBack ends the handler's use of the transaction.
func (t *StepTx) TakeBack() error {
	t.revoke()
	settings := t.db.settings.write
	if t.brief = t.direct && !t.citus; t.brief {
		settings = t.db.settings.brief
	} else if t.citus {
		settings = t.db.settings.selects[t.db.settings.byValue]
	}
	_, err := t.own.ExecContext(context.Background(), disarmSQL+"; "+checkDeferredSQL+"; "+restoreSettings(statementBound(t.timeout))+"; "+settings)
	switch {
	case errors.Is(err, sql.ErrTxDone) || SQLState(err) == "34000":
		return ErrTxEnded
	case SQLState(err) == "25P02":
		return fmt.Errorf("a statement in the step's transaction failed and the handler did not return its error: %w", err)
	case SQLState(err) != "":
		return fmt.Errorf("commit: %w", err)
	case err != nil:
		return fmt.Errorf("the step's connection was lost, or the handler did not close the rows of a query: %w", err)
	}
	return nil
}

// Commit runs write in the transaction and commits, or rolls back if it fails.
// If write returns the timeout of a step that follows at once, the commit also
// begins that step's transaction, which saves it two round trips of six. Commit
// then reports true, and the caller must end that one too.
// Like InTx, it returns when ctx ends, and write may then still be running.
func (t *StepTx) Commit(ctx context.Context, write func(*Tx) (next time.Duration, err error)) (chained bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	ctx, w, err := t.db.watch(ctx)
	defer func() { w.end(err) }()
	if err != nil {
		t.Rollback()
		return false, err
	}
	var result outcome[bool]
	_, finished := await(ctx, func() struct{} { result = t.commit(ctx, write); return struct{}{} }, func() {
		if result.value {
			t.rollback()
		}
	})
	if !finished {
		time.AfterFunc(lockTimeout, t.giveUp)
		return false, fmt.Errorf("%w: %w", errCommitUnknown, whyEnded(ctx))
	}
	return result.value, result.err
}

func (t *StepTx) commit(ctx context.Context, write func(*Tx) (time.Duration, error)) (result outcome[bool]) {
	tx := &Tx{db: t.db, ctx: context.WithoutCancel(ctx), q: unprepared{t}, prepare: t.prepare}
	if t.citus {
		tx.citus = newForwarding(t.db.settings.byValue, true)
	}
	var ending driver.Tx = t.own
	next, err := guarded(tx, write)
	if next > 0 {
		ending = chain{t, next}
	}
	written := err == nil && tx.failure == nil
	result.lost, result.err = tx.finish(ctx, ending, err)
	if written && t.citus && SQLState(result.err) == internalError {
		// If it was stored after all, the attempt is no longer open, and its failure is ignored.
		result.err = refusedCommit{fmt.Errorf("a node refused it, as for a deferred constraint, or was lost; its log says which: %w", result.err)}
	} else if written && SQLState(result.err) != "" && !errors.Is(result.err, errCommitUnknown) {
		result.err = refusedCommit{result.err}
	}
	if result.value = next > 0 && result.err == nil; result.value {
		t.lend()
	} else {
		t.release(result.lost)
	}
	return result
}

// chain ends a step's transaction by beginning that of a step with this timeout.
type chain struct {
	step    *StepTx
	timeout time.Duration
}

func (c chain) Rollback() error { return c.step.own.Rollback() }

// Commit may fail after committing, like any commit.
func (c chain) Commit() error {
	c.step.timeout = c.timeout
	statements := c.step.set("jit", 0) + chainSQL + c.step.arm()
	if c.step.unbounded {
		statements += "; " + c.step.set("statement_timeout", statementBound(c.timeout))
	}
	_, err := c.step.own.Exec(statements)
	if err != nil {
		_ = c.Rollback() // database/sql holds the connection until it has seen the transaction end
	}
	return err
}

// Rollback ends the transaction with no effect. It does not wait long for a
// silent network, or for a statement that an abandoned handler is stuck in.
func (t *StepTx) Rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	if _, finished := await(ctx, func() struct{} { t.rollback(); return struct{}{} }, func() {}); !finished {
		go t.giveUp()
	}
}

func (t *StepTx) rollback() {
	t.Loan.End()
	t.release(t.own == nil || t.own.Rollback() != nil)
}

func (t *StepTx) release(lost bool) {
	defer close(t.released)
	if t.settled.Swap(true) || lost {
		t.conn.discard()
	} else {
		t.db.give(t.conn)
	}
}

// giveUp frees the place in the pool of a transaction that does not end, unless it has by now.
func (t *StepTx) giveUp() {
	if t.settled.Swap(true) {
		return
	}
	t.conn.sever()
	select {
	case <-t.released:
	case <-time.After(time.Second):
		t.conn.evict()
	}
}

// refusedCommit is the database's no to COMMIT itself.
type refusedCommit struct{ error }

func (r refusedCommit) Unwrap() error { return r.error }

// IsCommitRejected reports whether a step's result was turned down, so that the attempt
// counts as failed. It was not if the engine's own write only found the instance
// busy, or if the outcome is unknown.
func IsCommitRejected(err error) bool {
	if _, ok := errors.AsType[refusedCommit](err); ok || errors.Is(err, ErrDamaged) {
		return true
	}
	// Class 08 is Citus's for a node that it cannot reach.
	return SQLState(err) != "" && !strings.HasPrefix(SQLState(err), "08") && !errors.Is(err, ErrBusy) && !errors.Is(err, errCommitUnknown)
}
