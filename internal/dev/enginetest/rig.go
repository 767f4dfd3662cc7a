// Package enginetest is the one rig for this repository's tests of an engine: a
// migrated schema, replicas on it, a clock, SQL, gates and assertions. A package
// that uses it declares
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
package enginetest

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
)

// Rig is a schema of one test's own, and an engine on it that is not yet running.
type Rig struct {
	// Engine and Logs are nil in what [OnSchema] returns.
	*orchestrator.Engine
	Logs *Log
	T    testing.TB
	// DB is for the test's own SQL. The engine has another pool.
	DB     *sql.DB
	Schema string
	frozen bool
}

// NewRig migrates a new schema, and on Citus distributes it. See [Rig.ReplicaOn] for what becomes of config.
func NewRig(t testing.TB, config orchestrator.Config) *Rig {
	t.Helper()
	db := pgtest.Open(t)
	r := OnSchema(t, db, pgtest.Schema(t, db))
	Check(t, migrations.Up(t.Context(), db, migrations.Config{Schema: r.Schema, Shards: config.Shards}))
	pgtest.Distribute(t, db, Must(config.Shards.Schemas(r.Schema))...)
	return r.Replica(config)
}

// NewPrivateRig is [NewRig] on a server of the test's own, in the default schema.
func NewPrivateRig(t testing.TB, settings map[string]string, config orchestrator.Config) (*Rig, *devpg.Server) {
	t.Helper()
	server, err := devpg.StartPrivate(t.Context(), settings)
	Check(t, err)
	t.Cleanup(func() { Check(t, server.Stop()) })
	r := OnSchema(t, pgtest.OpenUnpooled(t, server.URL), "steptable") // so that the test's own SQL outlives a restart
	Check(t, migrations.Up(t.Context(), r.DB, migrations.Config{}))
	return r.ReplicaOn(pgtest.OpenURL(t, server.URL), config), server
}

// OnSchema returns a rig with no engine, for a schema that the test fills itself.
func OnSchema(t testing.TB, db *sql.DB, schema string) *Rig {
	return &Rig{T: t, DB: db, Schema: schema}
}

// Replica returns another engine on the same schema, with a pool of its own.
func (r *Rig) Replica(config orchestrator.Config) *Rig {
	r.T.Helper()
	if pgtest.OnPgxPool() {
		return r.ReplicaOnPgx(pgtest.PgxPool(r.T, pgtest.URL(r.T)), config)
	}
	return r.ReplicaOn(pgtest.Open(r.T), config)
}

// ReplicaOn is [Rig.Replica] on a given pool. Unless config says otherwise, the
// engine polls often and gives running steps little time to finish. Its log is
// shown if the test fails. If r's clock is frozen, so is the replica's.
func (r *Rig) ReplicaOn(pool *sql.DB, config orchestrator.Config) *Rig {
	r.T.Helper()
	return r.replica(config, func(config orchestrator.Config) (*orchestrator.Engine, error) { return orchestrator.New(pool, config) })
}

// ReplicaOnPgx is [Rig.ReplicaOn] through package pgxdriver.
func (r *Rig) ReplicaOnPgx(pool *pgxpool.Pool, config orchestrator.Config) *Rig {
	return r.replica(config, func(config orchestrator.Config) (*orchestrator.Engine, error) { return pgxdriver.New(pool, config) })
}

func (r *Rig) replica(config orchestrator.Config, open func(orchestrator.Config) (*orchestrator.Engine, error)) *Rig {
	replica := &Rig{T: r.T, DB: r.DB, Schema: r.Schema, Logs: new(Log)}
	config.Schema, config.Logger = r.Schema, slog.New(slog.NewTextHandler(replica.Logs, nil))
	config.PollInterval = cmp.Or(config.PollInterval, 50*time.Millisecond)
	config.ShutdownTimeout = cmp.Or(config.ShutdownTimeout, 100*time.Millisecond)
	replica.Engine = Must(open(config))
	if r.frozen {
		replica.Freeze(r.Now())
	}
	r.T.Cleanup(func() {
		if logged := replica.Logs.String(); r.T.Failed() && logged != "" {
			r.T.Logf("engine log:\n%.4000s", logged)
		}
	})
	return replica
}

// Proxied returns a replica whose network the test can break.
func (r *Rig) Proxied(config orchestrator.Config) (*Rig, *pgproxy.Proxy) {
	proxy := pgproxy.Start(r.T, pgtest.URL(r.T))
	replica := r.ReplicaOn(pgtest.OpenURL(r.T, proxy.URL), config)
	r.T.Cleanup(proxy.Resume)
	return replica, proxy
}

// StartWorker runs the engine until the test ends, or until stop, which waits for it.
func (r *Rig) StartWorker() (stop func()) { return Background(r.T, r.Run) }

// Background runs f until the test ends, or until stop, which waits for it.
func Background(t testing.TB, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Store returns the engine's store.
func (r *Rig) Store() *store.Store { return sealed.Open(r.Engine).Store }

// Freeze stops the engine's clock at a time.
func (r *Rig) Freeze(at time.Time) {
	r.frozen = true
	r.Store().Clock.Freeze(machine.TimeOf(at))
}

// Advance moves a frozen clock.
func (r *Rig) Advance(d time.Duration) { r.Freeze(r.Now().Add(d)) }

// Now is the engine's time, in UTC.
func (r *Rig) Now() time.Time { return r.Store().Clock.Now().Std().UTC() }
