package orchestrator

import (
	"context"
	"database/sql"

	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/worker"
)

type internals = sealed.Box[*worker.Worker]

// Engine is one replica's handle on the tables. It is safe for concurrent use.
type Engine struct {
	internals
	config Config
	store  *store.Store
	worker *worker.Worker
}

// New returns an engine on your own pool, which may have been opened with
// lib/pq or pgx. It does not touch the database, and never closes db.
func New(db *sql.DB, config Config) (*Engine, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	settings := config.forWorker()
	s, err := store.New(db, store.Options{Schema: config.Schema, MaxPayload: config.MaxPayloadBytes, Patience: settings.Lease})
	if err != nil {
		return nil, err
	}
	w := worker.New(s, settings)
	return &Engine{internals: sealed.New(w), config: config, store: s, worker: w}, nil
}

// Run executes steps until ctx ends. It then lets running steps finish, for up
// to Config.ShutdownTimeout, and returns nil; wait for that before you exit.
//
// It returns an error only if it cannot begin, and waits out any outage of the
// database. It keeps four of the pool's connections to itself, or two if the
// pool allows fewer than ten, so that handlers cannot starve it.
func (e *Engine) Run(ctx context.Context) error {
	return e.worker.Run(ctx)
}
