// Package pgxdriver fits steptable to a service that uses pgx: an engine on a
// *pgxpool.Pool, steps that get a pgx.Tx, and requests in your own pgx.Tx.
// Only a service that imports it links pgx.
//
//	engine, err := pgxdriver.New(pool, orchestrator.Config{})
//	checkout, err := orchestrator.Register(ctx, engine, steps.Define("checkout",
//		pgxdriver.Tx("reserve", reserve).UndoTx(release),
//	))
//	checkout.WithTx(pgxdriver.Wrap(tx)).Start(ctx, key, order)
package pgxdriver

import (
	"context"
	"database/sql"
	"runtime"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/pg/native"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// New is [orchestrator.New] for a pgxpool. The engine never closes the pool.
// Let Run return before you do, as Close waits for the connections that Run keeps.
func New(pool *pgxpool.Pool, config orchestrator.Config) (*orchestrator.Engine, error) {
	if pool == nil {
		return nil, text.Invalid("the *pgxpool.Pool is nil")
	}
	db := DB(pool)
	engine, err := orchestrator.New(db, config)
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	// An engine has no Close, and an open *sql.DB keeps a goroutine.
	runtime.AddCleanup(sealed.Open(engine).Store.DB, func(db *sql.DB) { _ = db.Close() }, db)
	return engine, nil
}

// DB returns the pool as a *sql.DB, for migrations.Up, sweeper.New and
// orchestratortest.New. It holds no connection between uses, and closing it
// leaves the pool open. An engine on it can run the steps of this package.
func DB(pool *pgxpool.Pool) *sql.DB { return stdlib.OpenDBFromPool(pool) }

// Action is a [steps.Action] whose UndoTx takes a pgx.Tx.
type Action[P any] struct{ steps.Action[P] }

// Tx is [steps.Tx] with a pgx.Tx, and takes effect exactly once in the same way.
// Register refuses it unless the engine runs on pgx.
//
// The handler must neither commit nor roll back tx, but may nest transactions in
// it with Begin. Rows and batches that it leaves open are closed, and their error
// fails the attempt. Once it has returned, tx and all that came from it give
// pgx.ErrTxClosed; only what tx.Conn returned cannot be taken back, so do not keep that.
func Tx[P any](name string, do func(ctx context.Context, tx pgx.Tx, p *P) error) Action[P] {
	step := steps.Tx(name, adapt(do))
	native.MarkStep(step)
	return Action[P]{step}
}

// TxBatch is [steps.TxBatch] with a pgx.Tx, on the terms of [Tx].
func TxBatch[P any](name string, size int, do func(ctx context.Context, tx pgx.Tx, items []*P) error) Action[P] {
	step := steps.TxBatch(name, size, adapt(do))
	native.MarkStep(step)
	return Action[P]{step}
}

// UndoTx is [steps.Action.UndoTx] with a pgx.Tx. Call it before the step's other methods.
func (a Action[P]) UndoTx(undo func(ctx context.Context, tx pgx.Tx, p *P) error) steps.Action[P] {
	return UndoTx(a.Action, undo)
}

// Undoable is a step that can be undone in a transaction: a Call, a Tx, a Task or an External.
type Undoable[P, S any] interface {
	steps.Action[P] | steps.TaskStep[P] | steps.ExternalStep[P]
	UndoTx(func(context.Context, *sqlx.Tx, *P) error) S
}

// UndoTx gives a step of package steps an undo that gets a pgx.Tx.
func UndoTx[P any, S Undoable[P, S]](step S, undo func(ctx context.Context, tx pgx.Tx, p *P) error) S {
	step = step.UndoTx(adapt(undo))
	native.MarkUndo(step)
	return step
}

// adapt keeps a nil function nil, for Register to report.
func adapt[A any](f func(context.Context, pgx.Tx, A) error) func(context.Context, *sqlx.Tx, A) error {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, _ *sqlx.Tx, argument A) error {
		return lend(native.From(ctx), func(tx pgx.Tx) error { return f(ctx, tx, argument) })
	}
}
