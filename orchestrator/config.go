package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/sweeper"
)

// Config is an engine's settings. The zero value is fit for production.
type Config struct {
	// Schema holds the tables. The default is "steptable".
	Schema string
	// Shards, if set, spreads the tables over several schemas, whose names begin
	// with Schema. It must be what migrations.Up was given.
	Shards shards.Layout
	// Logger gets the engine's messages, and is the base of each handler's
	// logger. The default is slog.Default().
	Logger *slog.Logger

	// Concurrency is how many instances this replica works on at once. A waiting
	// instance does not count. The default is 300.
	Concurrency int
	// TxConcurrency is how many Tx steps run at once, each on a connection from
	// your pool. The default is three quarters of what the engine leaves of the
	// pool, or 10 if the pool has no limit. Processes share them evenly.
	TxConcurrency int
	// Lease is how long a dead worker's instances wait for another. A live worker
	// renews it, so steps may take longer. The default is 30 seconds.
	Lease time.Duration
	// PollInterval is how often an idle replica looks for work that other
	// replicas made. The default is 200 milliseconds.
	PollInterval time.Duration
	// ShutdownTimeout is how long running steps may go on after Run's context
	// ends, before their own contexts are cancelled. The default is 20 seconds.
	ShutdownTimeout time.Duration
	// MaxPayloadBytes limits each payload and signal body, as JSON. The default is 1 MiB.
	MaxPayloadBytes int
	// Keys, if set, has all users' data encrypted before it is stored. Give every
	// engine on the schema the same. docs/security.md says what stays readable.
	Keys encryption.Keys

	// Sweeper configures the patrol that Run keeps, and the retention of finished
	// instances. Give every replica the same.
	Sweeper sweeper.Config
	// DisableSweeper keeps Run from sweeping, for when a sweeper runs elsewhere.
	DisableSweeper bool

	// Pooler says whether a pooler stands between the *sql.DB and the server.
	// With none, the engine prepares its statements and saves round trips. The
	// default finds out for each connection, and is safe behind PgBouncer.
	Pooler Pooler
	// ListenDSN, if set, has replicas wake each other with NOTIFY instead of
	// waiting for the next poll. It is a lib/pq connection string that leads
	// straight to the server, not through a pooler. Set it on those that only start instances too.
	ListenDSN string

	// Middleware runs around every attempt of a step or an undo, the first outermost.
	Middleware []Middleware
	// Metadata, if set, is called with the context of each start. What it returns,
	// at most 4 KiB, is stored with the instance and its children, and handlers and
	// middleware find it in steps.Info. It is how a trace is carried along.
	Metadata func(ctx context.Context) map[string]string
}

// Pooler is what stands between the *sql.DB and PostgreSQL.
type Pooler int

const (
	// DetectPooler takes a connection for direct only if the process id that it
	// was greeted with is that of the backend that answers. That works on lib/pq
	// and pgx. A wrapped or other driver counts as TransactionPooler.
	DetectPooler = Pooler(pg.DetectPooler)
	// NoPooler promises that each connection is one server session for all its
	// life, as it also is behind a pooler in session mode.
	NoPooler = Pooler(pg.NoPooler)
	// TransactionPooler has the engine keep nothing in a session.
	TransactionPooler = Pooler(pg.TransactionPooler)
)

// Middleware wraps a handler. steps.From(ctx) describes the attempt; next runs
// the handler and returns its error, which the middleware should return too.
type Middleware func(ctx context.Context, next func(context.Context) error) error

func (c Config) check() error {
	var errs []error
	require := func(ok bool, field, rule string) {
		if !ok {
			errs = append(errs, text.Invalid("Config.%s must be %s, or zero for the default", field, rule))
		}
	}
	require(c.Concurrency >= 0 && c.Concurrency <= 100_000, "Concurrency", "from 1 to 100,000")
	require(c.Concurrency == 0 || c.Concurrency >= c.Shards.Count, "Concurrency", "at least the number of shards")
	require(c.TxConcurrency >= 0, "TxConcurrency", "positive")
	require(c.Lease == 0 || c.Lease >= 100*time.Millisecond, "Lease", "at least 100ms")
	require(c.PollInterval == 0 || c.PollInterval >= time.Millisecond, "PollInterval", "at least 1ms")
	require(c.ShutdownTimeout >= 0, "ShutdownTimeout", "positive")
	require(c.MaxPayloadBytes >= 0 && c.MaxPayloadBytes <= 64<<20, "MaxPayloadBytes", "at most 64 MiB")
	require(c.Pooler >= DetectPooler && c.Pooler <= TransactionPooler, "Pooler", "NoPooler or TransactionPooler")
	for _, m := range c.Middleware {
		if m == nil {
			errs = append(errs, text.Invalid("Config.Middleware has a nil entry"))
		}
	}
	return errors.Join(errs...)
}

func (c Config) forWorker() worker.Config {
	config := worker.Config{
		Concurrency:     cmp.Or(c.Concurrency, 300),
		TxConcurrency:   c.TxConcurrency,
		Lease:           cmp.Or(c.Lease, 30*time.Second),
		PollInterval:    cmp.Or(c.PollInterval, 200*time.Millisecond),
		ShutdownTimeout: cmp.Or(c.ShutdownTimeout, 20*time.Second),
		Logger:          cmp.Or(c.Logger, slog.Default()),
		ListenDSN:       c.ListenDSN,
	}
	for _, m := range c.Middleware {
		config.Middleware = append(config.Middleware, worker.Middleware(m))
	}
	return config
}
