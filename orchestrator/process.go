package orchestrator

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

// Process is the handle on the instances of one process, whose payload is a P.
// It is safe for concurrent use. A business key names its latest generation.
type Process[P any] struct {
	engine *Engine
	name   string
	tenant string
	// own is nil for a handle from Open.
	own *ownVersion
	// actor is whom the history names.
	actor string
	tx    Tx
}

// Tx is a transaction of yours: a *sql.Tx, a *sqlx.Tx, or a pgx.Tx in pgxdriver.Wrap.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	Commit() error
}

// Register checks a definition, stores it as a version if it has changed, and
// lets this engine run it. Its handlers also serve the instances of earlier
// versions. It may be called before or after [Engine.Run].
func Register[P any](ctx context.Context, e *Engine, definition steps.Definition[P]) (*Process[P], error) {
	source := sealed.Open(definition)
	if source.Compile == nil {
		return nil, fmt.Errorf("%w: %q has no steps; make it with steps.Define", ErrInvalidDefinition, source.Process)
	}
	program, err := source.Compile()
	if err != nil {
		return nil, err
	}
	if err := e.store.CheckSchema(ctx); err != nil {
		return nil, err
	}
	version, err := e.worker.Register(ctx, program)
	if err != nil {
		return nil, err
	}
	return &Process[P]{engine: e, name: source.Process, own: newOwnVersion(version)}, nil
}

// Open returns a handle on a process whose handlers are elsewhere. It starts
// instances on the version that was registered or deployed last. Use
// json.RawMessage for P if you do not have the payload's type.
func Open[P any](e *Engine, name string) *Process[P] { return &Process[P]{engine: e, name: name} }

// Name returns the process's name.
func (p *Process[P]) Name() string { return p.name }

// WithTx returns a handle whose starts, signals and cancels are part of tx, and
// so happen if and only if you commit it. Get sees what tx has started.
func (p *Process[P]) WithTx(tx Tx) *Process[P] {
	bound := *p
	bound.tx = tx
	if tx == nil {
		bound.tx = (*sql.Tx)(nil) // refused on use; never silently outside a transaction
	}
	return &bound
}

// As returns a handle whose starts, signals, questions and cancels the history records as an actor's.
func (p *Process[P]) As(actor string) *Process[P] {
	bound := *p
	bound.actor = text.Cut(text.Clean(actor), text.MaxName)
	return &bound
}

// submit runs an idempotent request in the handle's transaction, or in one of the engine's.
func submit[T any](ctx context.Context, s *store.Store, tx Tx, f func(*store.Tx) (T, error)) (T, error) {
	return explainUnstorable(store.InTx(ctx, s.In(tx), pg.Idempotent, f))
}

func explainUnstorable[T any](value T, err error) (T, error) {
	if pg.Unstorable(err) {
		err = text.Invalid("PostgreSQL cannot store this data: %w", err)
	}
	return value, err
}

// ownVersion is the graph that a handle was registered with.
type ownVersion struct {
	kept atomic.Pointer[keptVersion]
}

// keptVersion is the graph as it was stored when it was last marked as in use.
type keptVersion struct {
	version *store.Version
	at      time.Time
}

func newOwnVersion(version *store.Version) *ownVersion {
	v := new(ownVersion)
	v.kept.Store(&keptVersion{version, time.Now()})
	return v
}

// keep returns the version to start on. It marks it as in use, once an hour, so
// that the sweeper does not remove it from under a binary that only starts
// instances. With an error, the version may have been removed.
func (v *ownVersion) keep(ctx context.Context, s *store.Store) (*store.Version, error) {
	last, now := v.kept.Load(), time.Now()
	// The monotonic clock stands still while a machine is suspended, and the wall clock may be set back.
	unkept := max(now.Sub(last.at), now.Round(0).Sub(last.at))
	if unkept < time.Hour || s.Sharded() { // shards keep all versions
		return last.version, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stored, err := store.InTx(ctx, s, pg.Write, func(tx *store.Tx) (*store.Version, error) { return tx.Restore(last.version) })
	if err == nil {
		v.kept.Store(&keptVersion{stored, now})
		return stored, nil
	}
	if unkept < store.VersionGrace/2 {
		return last.version, nil // it cannot have been removed yet
	}
	return last.version, err
}
