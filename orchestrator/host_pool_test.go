package orchestrator_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// hostPools are the ways to make a *sql.DB with limits. A lifetime of zero is the default.
var hostPools = map[string]func(t *testing.T, address string, size int, lifetime time.Duration) *sql.DB{
	"database/sql": func(t *testing.T, address string, size int, lifetime time.Duration) *sql.DB {
		db := pgtest.OpenURL(t, address)
		db.SetMaxOpenConns(size)
		db.SetConnMaxLifetime(lifetime)
		return db
	},
	"pgxpool": func(t *testing.T, address string, size int, lifetime time.Duration) *sql.DB {
		config := Must(pgxpool.ParseConfig(address))
		config.MaxConns, config.HealthCheckPeriod = int32(size), 100*time.Millisecond
		if lifetime > 0 {
			config.MaxConnLifetime = lifetime
		}
		pool := Must(pgxpool.NewWithConfig(context.Background(), config))
		t.Cleanup(pool.Close)
		return stdlib.OpenDBFromPool(pool)
	},
}

func hostNothing(context.Context, *sqlx.Tx, *order) error { return nil }

func TestSmallPoolsKeepAConnectionForTheHost(t *testing.T) {
	t.Parallel()
	base, server := newPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		for _, c := range []struct{ size, engines int }{{3, 1}, {4, 1}, {5, 1}, {4, 2}, {4, 3}} {
			t.Run(fmt.Sprintf("%s of %d with %d engines", name, c.size, c.engines), func(t *testing.T) {
				pool := open(t, server.URL, c.size, 0)
				var first *orchestrator.Process[order]
				for i := range c.engines {
					r := onSchema(t, base.DB, base.Schema).replicaOn(pool, orchestrator.Config{})
					// The handler needs a second connection while its Tx slot has one.
					p := Register(r, steps.Define(fmt.Sprint(t.Name(), i), steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, _ *order) error {
						return pool.PingContext(ctx)
					}).Retry(steps.Interval{Attempts: 1})))
					r.StartWorker()
					first = p
					Must(p.Start(t.Context(), "warm", order{}))
					Reach(t, p, "warm", orchestrator.StatusDone)
				}
				startNumbered(t, first, "k", 20)
				for i := range 20 {
					Reach(t, first, fmt.Sprint("k", i), orchestrator.StatusDone)
				}
			})
		}
	}
}

func TestConnectionsComeBackWithNothingOfTheEngines(t *testing.T) {
	t.Parallel()
	base, server := newPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		t.Run(name, func(t *testing.T) {
			const size = 10
			pool := open(t, server.URL, size, 0)
			r := onSchema(t, base.DB, base.Schema).replicaOn(pool, orchestrator.Config{})
			p := Register(r, steps.Define(name, steps.Tx("a", hostNothing), steps.Call("b", increment), steps.Tx("c", hostNothing)))
			stop := r.StartWorker()
			startNumbered(t, p, "k", 20)
			r.AwaitInstances(20, `status = 'DONE' AND process = '`+name+`'`)
			stop()

			for range size {
				conn := Must(pool.Conn(t.Context()))
				defer conn.Close()
				var left string
				// pgx caches, under such names, every statement that anybody runs.
				Check(t, conn.QueryRowContext(t.Context(), `SELECT concat(
					(SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session'),
					(SELECT string_agg(statement, ' ') FROM pg_prepared_statements WHERE name NOT LIKE 'stmtcache%'))`).Scan(&left))
				Equal(t, "left on the connection", left, "")
			}
		})
	}
}

func TestKeptConnectionsEndWithThePoolsLifetime(t *testing.T) {
	t.Parallel()
	base, server := newPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		t.Run(name, func(t *testing.T) {
			address := Must(url.Parse(server.URL))
			address.RawQuery += "&application_name=" + url.QueryEscape(name)
			r := onSchema(t, base.DB, base.Schema).replicaOn(open(t, address.String(), 10, 300*time.Millisecond), orchestrator.Config{})
			p := Register(r, steps.Define(name, steps.Call("a", increment)))
			r.StartWorker()

			for _, key := range []string{"first", "second"} {
				Must(p.Start(t.Context(), key, order{}))
				Must(p.Await(t.Context(), key))
				now := Value[time.Time](r, `SELECT clock_timestamp()`)
				pgtest.Eventually(t, "every connection is replaced", func() bool {
					return Value[bool](r, `SELECT count(*) >= 4 AND min(backend_start) > $2 FROM pg_stat_activity WHERE application_name = $1`, name, now)
				})
			}
			Equal(t, "the engine's complaints", r.Complaints(), "")
		})
	}
}

func TestReadOnlyDefaultStopsEveryWrite(t *testing.T) {
	t.Parallel()
	for name, pooler := range map[string]orchestrator.Pooler{"direct": orchestrator.DetectPooler, "pooled": orchestrator.TransactionPooler} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin, server := newPrivateRig(t, nil, orchestrator.Config{})
			pool := pgtest.OpenUnpooled(t, server.URL)
			r := admin.replicaOn(pool, orchestrator.Config{Pooler: pooler, DisableSweeper: true})
			var ran Notes[string]
			gate := NewGate[order](t)
			p := Define(r, steps.Call("gate", gate.Pass), steps.Tx("a", func(context.Context, *sqlx.Tx, *order) error {
				ran.Add("a")
				return nil
			}))
			started := Must(p.Start(t.Context(), "k", order{}))
			stop := r.StartWorker()
			gate.AwaitEntries(t, 1)
			fence := Must(admin.DB.Conn(t.Context()))
			defer fence.Close()
			Must(fence.ExecContext(t.Context(), `ALTER DATABASE postgres SET default_transaction_read_only = on`))

			// The connections that Run keeps were opened before, and can still write.
			gate.Open()
			r.AwaitLog("the database is read-only")
			stop()
			r.StartWorker()
			r.AwaitLog("cannot record this worker's heartbeat")
			_, err := p.Start(t.Context(), "refused", order{})
			Mentions(t, fmt.Sprint(err), "read-only")
			Must(p.Get(t.Context(), "k"))
			Equal(t, "steps run", len(ran.All()), 0)

			Must(fence.ExecContext(t.Context(), `ALTER DATABASE postgres RESET default_transaction_read_only`))
			Reach(t, p, "k", orchestrator.StatusDone)
			r.WantPath(started.ID, "gate OK, a OK", "OK", "RETRY")
		})
	}
}
