// Package native lends a step's handler the driver's own connection, for a
// package such as pgxdriver that gives it a transaction of that driver's kind.
package native

import (
	"context"
	"sync"
)

// Loan is the right to use a connection until End. database/sql keeps the engine
// and a handler apart on a *sql.Tx; on the driver's own connection a Loan does.
type Loan struct {
	// Conn is the driver's connection. Use it only between Enter and Leave.
	Conn any

	mu    sync.Mutex
	ended bool
	calls sync.WaitGroup
}

// Enter reports whether the loan still stands. If it does, call Leave afterwards.
func (l *Loan) Enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended {
		l.calls.Add(1)
	}
	return !l.ended
}

// Leave ends a use that Enter allowed.
func (l *Loan) Leave() { l.calls.Done() }

// End refuses further uses and waits for those under way. A nil Loan has none.
func (l *Loan) End() {
	if l == nil {
		return
	}
	l.mu.Lock()
	l.ended = true
	l.mu.Unlock()
	l.calls.Wait()
}

type key struct{}

// With returns a context that carries the loan.
func With(ctx context.Context, l *Loan) context.Context { return context.WithValue(ctx, key{}, l) }

// From returns the loan in the context of a marked handler.
func From(ctx context.Context) *Loan { return ctx.Value(key{}).(*Loan) }

// MarkStep and MarkUndo say that the Tx handler, or the UndoTx handler, which a
// step was just given needs a Loan of a pgx connection. Package steps sets them,
// as nothing else can reach a step's fields.
var (
	MarkStep func(step any)
	MarkUndo func(step any)
)
