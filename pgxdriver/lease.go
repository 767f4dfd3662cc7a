package pgxdriver

import (
	"fmt"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/pg/native"
)

// lease is one call of a handler on the step's connection.
type lease struct {
	conn *pgx.Conn
	// step ends when the engine takes the transaction back, which it may do while
	// an abandoned handler still runs. call ends when the handler returns.
	step *native.Loan
	call native.Loan

	mu sync.Mutex
	// closeLast closes the rows or batch that were opened last. pgx allows one at a time.
	closeLast  func() error
	savepoints int
	// ended says that the handler called Commit or Rollback.
	ended bool
}

// lend runs a handler with a view of the step's transaction.
func lend(loan *native.Loan, run func(pgx.Tx) error) (err error) {
	l := &lease{conn: loan.Conn.(*stdlib.Conn).Conn(), step: loan}
	defer func() {
		l.call.End()
		if left := l.closeLeftOpen(); err == nil && left != nil {
			err = fmt.Errorf("rows or a batch that the handler did not close: %w", left)
		}
		if l.hasEnded() {
			err = &handler.Parked{Err: pg.ErrTxEnded}
		}
	}()
	return run(&view{lease: l})
}

// use runs f if the handler may still use the connection, and otherwise returns pgx.ErrTxClosed.
func (l *lease) use(f func() error) error {
	if !l.call.Enter() {
		return pgx.ErrTxClosed
	}
	defer l.call.Leave()
	if !l.step.Enter() {
		return pgx.ErrTxClosed
	}
	defer l.step.Leave()
	return f()
}

// opened records what now occupies the connection.
func (l *lease) opened(closer func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeLast = closer
}

// closeLeftOpen frees the connection for the engine. The handler has returned.
func (l *lease) closeLeftOpen() error {
	if !l.step.Enter() {
		return nil
	}
	defer l.step.Leave()
	if l.closeLast == nil || !l.conn.PgConn().IsBusy() {
		return nil
	}
	return l.closeLast()
}

// end stands for the handler's Commit or Rollback. Nothing is sent: the step parks, and the engine rolls back.
func (l *lease) end() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	return pg.ErrTxEnded
}

func (l *lease) hasEnded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended
}

func (l *lease) nextSavepoint() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.savepoints++
	return "steptable_" + strconv.Itoa(l.savepoints)
}
