package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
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

// StepTx is the transaction of a Tx step.
type StepTx struct {
	// Tx is lent to the handler.
	Tx     *sqlx.Tx
	store  *Store
	conn   *session
	direct bool
}

// BeginStep opens a step's transaction. The server ends it if the handler
// leaves it idle, or is stuck in a statement, for longer than its timeout.
func (s *Store) BeginStep(ctx context.Context, timeout time.Duration) (*StepTx, error) {
	conn, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	step := &StepTx{store: s, conn: conn}
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	err, finished := await(ctx, func() error { return step.begin(timeout) }, step.rollback)
	if !finished {
		return nil, ctx.Err()
	}
	if err != nil {
		step.Rollback()
		return nil, err
	}
	return step, nil
}

func (t *StepTx) begin(timeout time.Duration) (err error) {
	if t.direct, err = t.store.direct(context.Background(), t.conn.Conn); err != nil {
		return err
	}
	idle := min(timeout, 24*time.Hour) + t.store.Patience
	statement := min(timeout, 20*24*time.Hour) + statementGrace
	if t.Tx, err = t.conn.BeginTxx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err == nil {
		_, err = t.Tx.Exec(fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d; "+boundStatementsSQL+"; %s",
			idle.Milliseconds(), statement.Milliseconds(), armSQL))
	}
	return err
}

// TakeBack ends the handler's use of the transaction.
func (t *StepTx) TakeBack() error {
	_, err := t.Tx.ExecContext(context.Background(), disarmSQL+"; "+t.store.settings.write)
	switch {
	case errors.Is(err, sql.ErrTxDone) || SQLState(err) == "34000":
		return ErrTxEnded
	case SQLState(err) == "25P02":
		return fmt.Errorf("a statement in the step's transaction failed and the handler did not return its error: %w", err)
	case err != nil:
		return fmt.Errorf("the step's connection was lost, or the handler did not close the rows of a query: %w", err)
	}
	return nil
}

// Commit runs write in the transaction and commits, or rolls back if it fails.
// Like InTx, it returns when ctx ends.
func (t *StepTx) Commit(ctx context.Context, write func(*Tx) (*Write, error)) (*Write, error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	result, finished := await(ctx, func() (result outcome[*Write]) {
		tx := &Tx{store: t.store, ctx: context.WithoutCancel(ctx), q: t.Tx, prepare: t.prepare}
		result.value, result.err = guarded(tx, write)
		result.lost, result.err = tx.finish(ctx, t.Tx, result.err)
		t.release(result.lost)
		return result
	}, func() {})
	if !finished {
		return nil, fmt.Errorf("%w: %w", errCommitUnknown, ctx.Err())
	}
	return result.value, result.err
}

// Rollback ends the transaction with no effect. It does not wait long for a
// silent network, or for a statement that an abandoned handler is stuck in.
func (t *StepTx) Rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	await(ctx, func() struct{} { t.rollback(); return struct{}{} }, func() {})
}

func (t *StepTx) rollback() { t.release(t.Tx == nil || t.Tx.Rollback() != nil) }

func (t *StepTx) release(lost bool) {
	if lost {
		t.conn.discard()
	} else {
		t.store.give(t.conn)
	}
}

// Refused reports whether the database itself turned a step's commit down, as
// a deferred constraint does.
func Refused(err error) bool {
	return SQLState(err) != "" && !errors.Is(err, ErrBusy) && !errors.Is(err, errCommitUnknown)
}
