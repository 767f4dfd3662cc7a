package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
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

// chainSQL commits and begins again. In a spoilt transaction COMMIT would roll
// back and call that a success, so something that fails there goes first.
const chainSQL = `SET LOCAL jit = off; COMMIT AND CHAIN`

// StepTx is the transaction of a Tx step.
type StepTx struct {
	// Tx is lent to the handler.
	Tx      *sqlx.Tx
	store   *Store
	conn    *session
	takenAt time.Time
	direct  bool
	// unbounded says that the host has no statement_timeout of its own.
	unbounded bool
	// brief says that only settings.brief is in force.
	brief bool
}

// BeginStep opens a step's transaction. The server ends it if the handler
// leaves it idle, or is stuck in a statement, for longer than its timeout.
func (s *Store) BeginStep(ctx context.Context, timeout time.Duration) (*StepTx, error) {
	s.prepareSteps(ctx)
	conn, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	step := &StepTx{store: s, conn: conn, takenAt: time.Now()}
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
	if t.Tx, err = t.conn.BeginTxx(context.Background(), &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err != nil {
		return err
	}
	result, err := t.Tx.Exec(t.arm(timeout) + "; " + fmt.Sprintf(boundStatementsSQL, statementBound(timeout)))
	if err != nil {
		return err
	}
	bounded, err := result.RowsAffected()
	t.unbounded = bounded == 1
	return err
}

func (t *StepTx) arm(timeout time.Duration) string {
	idle := min(timeout, 24*time.Hour) + t.store.Patience
	return fmt.Sprintf("SET LOCAL idle_in_transaction_session_timeout = %d; %s", idle.Milliseconds(), armSQL)
}

func statementBound(timeout time.Duration) int64 {
	return (min(timeout, 20*24*time.Hour) + statementGrace).Milliseconds()
}

// Age is how long ago the connection was taken from the pool.
func (t *StepTx) Age() time.Duration { return time.Since(t.takenAt) }

// TakeBack ends the handler's use of the transaction.
func (t *StepTx) TakeBack() error {
	settings := t.store.settings.write
	if t.brief = t.direct; t.brief {
		settings = t.store.settings.brief
	}
	_, err := t.Tx.ExecContext(context.Background(), disarmSQL+"; "+settings)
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

// Committed is the end of a step's transaction.
type Committed struct {
	Write *Write
	// Next, if set, is the following step's transaction, which the caller must end.
	Next *StepTx
}

// Commit runs write in the transaction and commits, or rolls back if it fails.
// If next returns the timeout of a step that follows at once, the commit also
// begins that step's transaction, which saves it two round trips of six.
// Like InTx, it returns when ctx ends.
func (t *StepTx) Commit(ctx context.Context, write func(*Tx) (*Write, error), next func(*Write) time.Duration) (Committed, error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	var result outcome[Committed]
	_, finished := await(ctx, func() struct{} { result = t.commit(ctx, write, next); return struct{}{} }, func() {
		if result.value.Next != nil {
			t.rollback()
		}
	})
	if !finished {
		return Committed{}, fmt.Errorf("%w: %w", errCommitUnknown, ctx.Err())
	}
	return result.value, result.err
}

func (t *StepTx) commit(ctx context.Context, write func(*Tx) (*Write, error), next func(*Write) time.Duration) (result outcome[Committed]) {
	tx := &Tx{store: t.store, ctx: context.WithoutCancel(ctx), q: unprepared{t}, prepare: t.prepare}
	var ending driver.Tx = t.Tx
	result.value.Write, result.err = guarded(tx, func(tx *Tx) (*Write, error) {
		w, err := write(tx)
		if err != nil {
			return nil, err
		}
		if timeout := next(w); timeout > 0 {
			ending = chain{t, timeout}
		}
		return w, nil
	})
	result.lost, result.err = tx.finish(ctx, ending, result.err)
	if _, chained := ending.(chain); chained && result.err == nil {
		result.value.Next = t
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

func (c chain) Rollback() error { return c.step.Tx.Rollback() }

// Commit may fail after committing, like any commit.
func (c chain) Commit() error {
	statements := chainSQL + "; " + c.step.arm(c.timeout)
	if c.step.unbounded {
		statements += fmt.Sprintf("; SET LOCAL statement_timeout = %d", statementBound(c.timeout))
	}
	_, err := c.step.Tx.Exec(statements)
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
