package orchestrator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/dev/devpg"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// TestFeaturesThatNeedASession has a server to itself, as the suite's may be behind a pooler.
func TestFeaturesThatNeedASession(t *testing.T) {
	t.Parallel()
	server := Must(devpg.StartPrivate(t.Context(), map[string]string{"fsync": "off"}))
	t.Cleanup(func() { Check(t, server.Stop()) })
	direct := func(t *testing.T, config orchestrator.Config) *rig {
		db := pgtest.OpenURL(t, server.URL)
		r := onSchema(t, db, pgtest.Schema(t, db))
		Check(t, migrations.Up(t.Context(), r.DB, migrations.Config{Schema: r.Schema}))
		return r.replicaOn(pgtest.OpenURL(t, server.URL), config)
	}
	listeners := func(r *rig) int {
		return Value[int](r, `SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN "{s}"'`)
	}
	paid := steps.NewSignal[int]("paid")
	wait := steps.Wait("await", steps.On[order](paid, nil))

	t.Run("a notification wakes a replica that would not poll for an hour, also after a cut", func(t *testing.T) {
		proxy := pgproxy.Start(t, server.URL)
		r := direct(t, orchestrator.Config{PollInterval: time.Hour, ListenDSN: proxy.URL})
		Define(r, wait)
		r.StartWorker()
		client := orchestrator.Open[order](r.replicaOn(r.DB, orchestrator.Config{ListenDSN: server.URL}).Engine, "p")
		pgtest.Eventually(t, "it listens", func() bool { return listeners(r) == 1 })

		Must(client.Start(t.Context(), "k", order{}))
		Reach(t, client, "k", orchestrator.StatusWaiting)
		proxy.Cut()
		Check(t, client.Signal(t.Context(), "k", paid.With("", 1)))

		Reach(t, client, "k", orchestrator.StatusDone)
	})

	t.Run("polling carries on while the listener hears nothing", func(t *testing.T) {
		proxy := pgproxy.Start(t, server.URL)
		r := direct(t, orchestrator.Config{ListenDSN: proxy.URL})
		Define(r, wait)
		r.StartWorker()
		pgtest.Eventually(t, "it listens", func() bool { return listeners(r) == 1 })
		proxy.Silence()
		client := orchestrator.Open[order](r.replicaOn(r.DB, orchestrator.Config{}).Engine, "p")

		Must(client.SignalWithStart(t.Context(), "k", order{}, paid.With("", 1)))

		Reach(t, client, "k", orchestrator.StatusDone)
	})

	t.Run("notifications are coalesced and are not the host's", func(t *testing.T) {
		r := direct(t, orchestrator.Config{ListenDSN: server.URL})
		p := Define(r, wait)
		listener := pq.NewListener(server.URL, time.Second, time.Second, nil)
		defer listener.Close()
		Check(t, listener.Listen(r.Schema))
		tx := r.Begin()
		var host int
		Check(t, tx.QueryRowContext(t.Context(), `SELECT pg_backend_pid()`).Scan(&host))

		began := time.Now()
		for i := range 100 {
			Must(p.WithTx(tx).Start(t.Context(), fmt.Sprint("k", i), order{}))
		}

		// A NOTIFY in the open transaction could not have arrived.
		if first := <-listener.Notify; first.BePid == host {
			t.Error("the host's connection sent the notification")
		}
		if heard, most := 1+len(listener.Notify), 1+int(time.Since(began)/(10*time.Millisecond)); heard > most {
			t.Errorf("%d notifications, and one in 10 ms allows %d", heard, most)
		}
	})

	t.Run("prepared statements run every shape of write", func(t *testing.T) {
		r := direct(t, orchestrator.Config{})
		p := Define(r, steps.Call("a", increment), steps.Tx("b", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return increment(ctx, o) }),
			steps.Tx("count", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
				o.Items = make([]int, 1)
				return tx.GetContext(ctx, &o.Items[0], `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%WITH updated AS%'`)
			}))
		requests := make([]orchestrator.Request[order], 50)
		for i := range requests {
			requests[i].BusinessKey = fmt.Sprint("k", i)
		}
		Must(p.StartMany(t.Context(), requests))
		r.StartWorker()

		prepared := 0
		for _, request := range requests {
			result := Must(p.Await(t.Context(), request.BusinessKey))
			if prepared += result.Payload.Items[0]; result.Payload.N != 2 {
				t.Fatalf("%s counted to %d", request.BusinessKey, result.Payload.N)
			}
		}
		if prepared == 0 && !pgtest.OnPgxPool() { // there, preparing is left to pgx
			t.Error("no step's connection had the write prepared")
		}
	})
}

func TestAnOldSnapshotLosesNoWork(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 20})
	p := Define(r, steps.Call("a", increment), steps.Sleep[order]("nap", time.Millisecond), steps.Call("b", increment))
	// This transaction holds back vacuum, and its instance commits far behind the claims' cursor.
	late := r.Begin()
	Must(p.WithTx(late).Start(t.Context(), "late", order{}))
	r.StartWorker()
	requests := make([]orchestrator.Request[order], 300)
	for i := range requests {
		requests[i].BusinessKey = fmt.Sprint("k", i)
	}
	Must(p.StartMany(t.Context(), requests))
	pgtest.Eventually(t, "the backlog is done", func() bool {
		return Value[int](r, `SELECT count(*) FROM {s}.process_instance WHERE status = 'DONE'`) == len(requests)
	})

	Check(t, late.Commit())

	Reach(t, p, "late", orchestrator.StatusDone)
}
