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
		config := must(pgxpool.ParseConfig(address))
		config.MaxConns, config.HealthCheckPeriod = int32(size), 100*time.Millisecond
		if lifetime > 0 {
			config.MaxConnLifetime = lifetime
		}
		pool := must(pgxpool.NewWithConfig(context.Background(), config))
		t.Cleanup(pool.Close)
		return stdlib.OpenDBFromPool(pool)
	},
}

func hostNothing(context.Context, *sqlx.Tx, *order) error { return nil }

func TestSmallPoolsKeepAConnectionForTheHost(t *testing.T) {
	t.Parallel()
	base, server := faultPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		for _, c := range []struct{ size, engines int }{{3, 1}, {4, 1}, {5, 1}, {4, 2}, {4, 3}} {
			t.Run(fmt.Sprintf("%s of %d with %d engines", name, c.size, c.engines), func(t *testing.T) {
				pool := open(t, server.URL, c.size, 0)
				var first *orchestrator.Process[order]
				for i := range c.engines {
					r := onSchema(t, base.db, base.schema).replicaOn(pool, orchestrator.Config{})
					// The handler needs a second connection while its Tx slot has one.
					p := register(r, steps.Define(fmt.Sprint(t.Name(), i), steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, _ *order) error {
						return pool.PingContext(ctx)
					}).Retry(steps.Interval{Attempts: 1})))
					r.run()
					first = p
					must(p.Start(t.Context(), "warm", order{}))
					reach(t, p, "warm", orchestrator.StatusDone)
				}
				faultStart(t, first, "k", 20)
				for i := range 20 {
					reach(t, first, fmt.Sprint("k", i), orchestrator.StatusDone)
				}
			})
		}
	}
}

func TestConnectionsComeBackWithNothingOfTheEngines(t *testing.T) {
	t.Parallel()
	base, server := faultPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		t.Run(name, func(t *testing.T) {
			const size = 10
			pool := open(t, server.URL, size, 0)
			r := onSchema(t, base.db, base.schema).replicaOn(pool, orchestrator.Config{})
			p := register(r, steps.Define(name, steps.Tx("a", hostNothing), steps.Call("b", increment), steps.Tx("c", hostNothing)))
			stop := r.run()
			faultStart(t, p, "k", 20)
			r.faultAwaitCount(20, `status = 'DONE' AND process = '`+name+`'`)
			stop()

			for range size {
				conn := must(pool.Conn(t.Context()))
				defer conn.Close()
				var left string
				// pgx caches, under such names, every statement that anybody runs.
				check(t, conn.QueryRowContext(t.Context(), `SELECT concat(
					(SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session'),
					(SELECT string_agg(statement, ' ') FROM pg_prepared_statements WHERE name NOT LIKE 'stmtcache%'))`).Scan(&left))
				faultEqual(t, "left on the connection", left, "")
			}
		})
	}
}

func TestKeptConnectionsEndWithThePoolsLifetime(t *testing.T) {
	t.Parallel()
	base, server := faultPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		t.Run(name, func(t *testing.T) {
			address := must(url.Parse(server.URL))
			address.RawQuery += "&application_name=" + url.QueryEscape(name)
			r := onSchema(t, base.db, base.schema).replicaOn(open(t, address.String(), 10, 300*time.Millisecond), orchestrator.Config{})
			p := register(r, steps.Define(name, steps.Call("a", increment)))
			r.run()

			for _, key := range []string{"first", "second"} {
				must(p.Start(t.Context(), key, order{}))
				must(p.Await(t.Context(), key))
				now := value[time.Time](r, `SELECT clock_timestamp()`)
				pgtest.Eventually(t, "every connection is replaced", func() bool {
					return value[bool](r, `SELECT count(*) >= 4 AND min(backend_start) > $2 FROM pg_stat_activity WHERE application_name = $1`, name, now)
				})
			}
			faultEqual(t, "the engine's complaints", r.faultComplaints(), "")
		})
	}
}

func TestReadOnlyDefaultStopsEveryWrite(t *testing.T) {
	t.Parallel()
	for name, pooler := range map[string]orchestrator.Pooler{"direct": orchestrator.DetectPooler, "pooled": orchestrator.TransactionPooler} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin, server := faultPrivateRig(t, nil, orchestrator.Config{})
			pool := pgtest.OpenUnpooled(t, server.URL)
			r := admin.replicaOn(pool, orchestrator.Config{Pooler: pooler, DisableSweeper: true})
			var ran faultNotes[string]
			gate := newFaultGate(t)
			p := define(r, steps.Call("gate", gate.pass), steps.Tx("a", func(context.Context, *sqlx.Tx, *order) error {
				ran.add("a")
				return nil
			}))
			started := must(p.Start(t.Context(), "k", order{}))
			stop := r.run()
			gate.awaitEntries(t, 1)
			fence := must(admin.db.Conn(t.Context()))
			defer fence.Close()
			must(fence.ExecContext(t.Context(), `ALTER DATABASE postgres SET default_transaction_read_only = on`))

			// The connections that Run keeps were opened before, and can still write.
			gate.open()
			r.faultAwaitLog("the database is read-only")
			stop()
			r.run()
			r.faultAwaitLog("cannot record this worker's heartbeat")
			_, err := p.Start(t.Context(), "refused", order{})
			faultMentions(t, fmt.Sprint(err), "read-only")
			must(p.Get(t.Context(), "k"))
			faultEqual(t, "steps run", len(ran.all()), 0)

			must(fence.ExecContext(t.Context(), `ALTER DATABASE postgres RESET default_transaction_read_only`))
			reach(t, p, "k", orchestrator.StatusDone)
			r.wantPath(started.ID, "gate OK, a OK", "OK", "RETRY")
		})
	}
}
