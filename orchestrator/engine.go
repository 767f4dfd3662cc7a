package orchestrator

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/sweeper"
)

type internals = sealed.Box[shared]

// shared is what the module's other packages get from an engine.
type shared struct {
	*worker.Worker
	EntryOf func(store.LogRow) (Entry, error)
}

// Engine is one replica's handle on the tables. It is safe for concurrent use.
type Engine struct {
	internals
	config  Config
	store   *store.Store
	worker  *worker.Worker
	sweeper *sweeper.Sweeper
	// scheduled tells Run, for each shard, that this engine has set a schedule.
	scheduled []chan struct{}
}

// New returns an engine on your own pool, which may have been opened with
// lib/pq or pgx; for a pgxpool, see pgxdriver.New. It does not touch the
// database, and never closes db.
func New(db *sql.DB, config Config) (*Engine, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	settings := config.forWorker()
	s, err := store.New(db, store.Options{
		Options: pg.Options{
			Schema: config.Schema, IdleTxTimeout: settings.Lease, Pooler: pg.Pooler(config.Pooler), Logger: settings.Logger, Cipher: crypt.New(config.Keys),
		},
		MaxPayload: config.MaxPayloadBytes, Shards: config.Shards,
	})
	if err != nil {
		return nil, err
	}
	w := worker.New(s, settings)
	e := &Engine{internals: sealed.New(shared{w, entryOf}), config: config, store: s, worker: w}
	for range s.Shards() {
		e.scheduled = append(e.scheduled, make(chan struct{}, 1))
	}
	if layout := config.Sweeper.Shards; layout != (shards.Layout{}) && layout != config.Shards {
		return nil, text.Invalid("sweeper.Config.Shards is %v but the engine's is %v; leave it empty", layout, config.Shards)
	}
	if e.sweeper, err = newSweeper(db, w, config.Sweeper); err != nil {
		return nil, err
	}
	return e, nil
}

// newSweeper returns a sweeper that shares the worker's store.
func newSweeper(db *sql.DB, w *worker.Worker, config sweeper.Config) (*sweeper.Sweeper, error) {
	if config.Schema != "" && config.Schema != w.Store.Schema {
		return nil, text.Invalid("sweeper.Config.Schema is %q but the engine's is %q; leave it empty", config.Schema, w.Store.Schema)
	}
	config.Logger = cmp.Or(config.Logger, w.Config.Logger)
	s, err := sweeper.New(db, config)
	if err != nil {
		return nil, err
	}
	sealed.Open(s)(w.Store)
	return s, nil
}

// Sweeper returns the engine's sweeper, to sweep on request or read recent
// reports. It works whether or not the engine is running.
func (e *Engine) Sweeper() *sweeper.Sweeper { return e.sweeper }

// Run executes steps, keeps schedules and sweeps until ctx ends. It then lets
// running steps finish, for up to Config.ShutdownTimeout, and returns nil; wait
// for that before you exit.
//
// It returns an error only if it cannot begin, and waits out any outage of the
// database. So that handlers cannot starve it, it keeps four of the pool's
// connections to itself: two if the pool allows fewer than ten, and one if it
// allows three. Engines that share a pool keep at most half of it between them.
// Kept connections are replaced when the pool's lifetime for them ends.
func (e *Engine) Run(ctx context.Context) error {
	if tenant.ScopeOf(ctx) != nil {
		return fmt.Errorf("%w: a running engine serves all tenants; give Run a context that is not confined", ErrNotAllowed)
	}
	background, stop := context.WithCancel(ctx)
	var duties sync.WaitGroup
	defer duties.Wait()
	defer stop()
	for _, shard := range e.store.Shards() {
		duties.Go(func() { e.keepSchedules(pg.EndPromptly(background), shard) })
	}
	if !e.config.DisableSweeper {
		duties.Go(func() {
			if err := e.sweeper.Run(pg.BeginPromptly(background)); err != nil {
				e.worker.Config.Logger.ErrorContext(ctx, "steptable: the sweeper cannot run", "error", err)
			}
		})
	}
	return e.worker.Run(ctx)
}
