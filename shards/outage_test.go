package shards_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

func TestASilentSchemaHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byKey, orchestrator.Config{Lease: 5 * time.Second})
	definition := steps.Define("p", awaitPayment(), steps.Tx("book", func(context.Context, *sqlx.Tx, *order) error { return nil }))
	p := Register(r, definition)
	var silent, others []string
	for i := range 40 {
		key := fmt.Sprint(i)
		if Must(p.Start(ctx, key, order{})); byKey.Index("", key) < 2 {
			silent = append(silent, key)
		} else {
			others = append(others, key)
		}
	}
	r.StartWorker()
	awaitCount(ctx, r, 40, orchestrator.StatusWaiting)

	// Locked tables answer nobody, as those on a server that has gone.
	lock := r.Begin()
	defer lock.Rollback()
	for _, schema := range Must(byKey.Schemas(r.Schema))[:2] {
		Must(lock.ExecContext(ctx, fmt.Sprintf(`LOCK %[1]s.process_schema, %[1]s.process_instance, %[1]s.process_definition`, schema)))
	}
	for _, key := range others {
		Check(t, p.Signal(ctx, key, paid.With("m", 1)))
		Equal(t, "found", len(Must(r.Find(ctx, key))), 1)
		Must(inspect.New(r.Engine).Instance(ctx, Must(p.Await(ctx, key)).ID))
	}
	pgtest.Eventually(t, "a refusal that names the schema", func() bool {
		return strings.Contains(fmt.Sprint(p.Signal(ctx, silent[0], paid.With("m", 1))), "_of_4 cannot be reached")
	})
	if _, err := r.List(ctx, orchestrator.Filter{}, "", 0); err == nil {
		t.Error("a list left out a schema without a word")
	}

	// A replica can start meanwhile, but not with a new version, which some schemas would lack.
	Check(t, migrations.Up(ctx, r.DB, migrations.Config{Schema: r.Schema, Shards: byKey}))
	Register(r, definition)
	if _, err := orchestrator.Register(ctx, r.Engine, steps.Define("new", awaitPayment())); err == nil {
		t.Error("a new process was registered in only some schemas")
	}

	Check(t, lock.Rollback())
	for _, key := range silent {
		pgtest.Eventually(t, "the schema is back", func() bool { return p.Signal(ctx, key, paid.With("m", 1)) == nil })
		Equal(t, "paid", Must(p.Await(ctx, key)).Payload.Paid, 1)
	}
	_, stored := perSchema(r, byKey, `process_definition WHERE process = 'new'`)
	Equal(t, "copies of the refused process", stored, 0)
}

func TestConnectionsDoNotMultiply(t *testing.T) {
	t.Parallel()
	layout, pool := shards.Layout{By: shards.Key, Count: 20}, pgtest.Open(t)
	pool.SetMaxOpenConns(0)
	pool.SetMaxIdleConns(100) // so that it never closes one, and its size is the most that were in use
	ctx, r := t.Context(), newRig(t, layout, orchestrator.Config{}).ReplicaOn(pool, orchestrator.Config{Shards: layout})
	p := Define(r, steps.Call("work", Nothing[order]))
	Must(p.StartMany(ctx, spread(200)))
	r.StartWorker()
	var callers sync.WaitGroup
	for i := range 4 {
		callers.Go(func() {
			for n := range 25 {
				Must(p.Start(ctx, fmt.Sprint(i, "-", n), order{}))
			}
		})
	}
	callers.Wait()
	awaitCount(ctx, r, 300, orchestrator.StatusDone)
	// Run keeps 4, background work takes up to 4 and probes 3, and each caller has one.
	if open := pool.Stats().OpenConnections; open > 15 {
		t.Errorf("%d connections for %d schemas", open, layout.Count)
	}
}
