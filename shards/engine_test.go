package shards_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/flows"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

func TestFamiliesRunAndUndoInTheirSchemas(t *testing.T) {
	inBoth(t, func(t *testing.T, layout shards.Layout) {
		ctx, r := t.Context(), newRig(t, layout, orchestrator.Config{})
		var reserved atomic.Int64
		change := func(by int64) func(context.Context, *sqlx.Tx, *order) error {
			return func(context.Context, *sqlx.Tx, *order) error { reserved.Add(by); return nil }
		}
		line := steps.Define("line", steps.Tx("reserve", change(1)).UndoTx(change(-1)))
		total := steps.NewQuestion[int, int]("total")
		p := Define(r,
			steps.Each("lines", line, 2, func(o *order) []order { return []order{*o, *o} }, nil),
			steps.Wait("asked", steps.Reply(total, func(_ context.Context, _ *order, n int) (int, error) { return 2 * n, nil })),
			awaitPayment(),
			steps.HandOver("ship", steps.Define("shipping", steps.Call("post", Nothing[order])), func(o *order) order { return *o }))
		r.StartWorker()
		requests := spread(20)
		for i, request := range requests {
			own := p.ForTenant(request.Tenant)
			started := Must(own.StartWith(ctx, request))
			Equal(t, "again", Must(own.StartWith(ctx, request)), orchestrator.Started{ID: started.ID, Generation: 1})
			Equal(t, "answer", Must(orchestrator.Ask(ctx, own, request.BusinessKey, total.With("q", i))), 2*i)
			children := Must(r.List(ctx, orchestrator.Filter{ParentID: started.ID}, "", 0)).Instances
			Equal(t, "child by its key", Must(orchestrator.Open[order](r.Engine, "line").ForTenant(request.Tenant).Get(ctx, children[1].BusinessKey)).ID, children[1].ID)
			if i%2 == 0 {
				Check(t, own.Cancel(ctx, request.BusinessKey, "changed their mind"))
				ErrorIs(t, ErrOf(own.Await(ctx, request.BusinessKey)), orchestrator.ErrCancelled)
				Equal(t, "generation", Must(own.StartAgain(ctx, request.BusinessKey, 1, order{})).Generation, 2)
				continue
			}
			Check(t, own.Signal(ctx, request.BusinessKey, paid.With("m", 7)))
			Must(own.Await(ctx, request.BusinessKey))
			Equal(t, "shipped", Must(orchestrator.Open[order](r.Engine, "shipping").ForTenant(request.Tenant).Await(ctx, request.BusinessKey)).Payload.Paid, 7)
			Equal(t, "successor", r.Stored(r.Stored(started.ID).SuccessorID).Process, "shipping")
		}
		pgtest.Eventually(t, "the reservations of those that stand", func() bool { return reserved.Load() == 40 })
		if counts, _ := perSchema(r, layout, "process_instance"); slices.Min(counts) == 0 {
			t.Errorf("instances by schema: %v", counts)
		}
	})
}

func TestStartsAcrossSchemasAreAllOrNone(t *testing.T) {
	inBoth(t, func(t *testing.T, layout shards.Layout) {
		ctx, r := t.Context(), newRig(t, layout, orchestrator.Config{})
		p := Define(r, awaitPayment())
		tx := r.Begin()
		Must(p.WithTx(tx).StartMany(ctx, spread(30)))
		Check(t, tx.Rollback())
		_, total := perSchema(r, layout, "process_instance")
		Equal(t, "after a rollback", total, 0)

		requests := spread(30)
		for i, started := range Must(p.StartMany(ctx, requests)) {
			Equal(t, "the order of the answers", r.Stored(started.ID).BusinessKey, requests[i].BusinessKey)
		}
	})
}

func TestBroadcastsSchedulesAndSubscribersAreOnePerService(t *testing.T) {
	inBoth(t, func(t *testing.T, layout shards.Layout) {
		ctx, r := t.Context(), newRig(t, layout, orchestrator.Config{})
		p := Define(r, awaitPayment())
		var finished Notes[string]
		var inside atomic.Int32
		for _, replica := range []*Rig{r, r.Replica(orchestrator.Config{Shards: layout})} {
			subscription := Must(replica.Subscribe(ctx, "audit"))
			Background(t, func(ctx context.Context) error {
				return subscription.Run(ctx, func(_ context.Context, e orchestrator.Event) error {
					defer inside.Add(-1)
					if inside.Add(1) > 1 {
						t.Error("two events at once")
					}
					if e.Outcome == orchestrator.OutcomeFinished {
						finished.Add(e.InstanceID)
					}
					return nil
				})
			})
		}
		Must(p.StartMany(ctx, spread(40)))
		r.StartWorker()
		awaitCount(ctx, r, 40, orchestrator.StatusWaiting)
		Equal(t, "reached", Must(p.ForTenant("acme").Broadcast(ctx, paid.With("b", 1))), 8)
		Equal(t, "reached by a repeat", Must(p.ForTenant("acme").Broadcast(ctx, paid.With("b", 1))), 0)
		pgtest.Eventually(t, "their events", func() bool { return len(finished.All()) == 8 })

		Check(t, p.ForTenant("acme").SetSchedule(ctx, orchestrator.Schedule[order]{Name: "often", Cron: "@every 1s", Overlap: orchestrator.OverlapSkip}))
		pgtest.Eventually(t, "two skipped slots", func() bool { return Must(r.Schedules(ctx))[0].Skipped >= 2 })
		Equal(t, "schedules", len(Must(r.Schedules(ctx))), 1)
		runs := Must(r.List(ctx, orchestrator.Filter{KeyPrefix: "often@"}, "", 0)).Instances
		Equal(t, "runs", len(runs), 1)
		Equal(t, "the run by its key", Must(p.ForTenant("acme").Get(ctx, runs[0].BusinessKey)).ID, runs[0].ID)
		Check(t, p.ForTenant("acme").RemoveSchedule(ctx, "often"))
		Equal(t, "schedules left", len(Must(r.Schedules(ctx))), 0)
	})
}

func TestMigrationRetentionEncryptionAndErasureReachEverySchema(t *testing.T) {
	inBoth(t, func(t *testing.T, layout shards.Layout) {
		ctx, old := t.Context(), newRig(t, layout, orchestrator.Config{})
		Must(Define(old, awaitPayment()).StartMany(ctx, spread(30)))
		keys := encryption.Local{encryption.NewKey("first")}
		r := old.Replica(orchestrator.Config{Shards: layout, Keys: keys})
		Register(r, steps.Define("p", awaitPayment(), steps.Call("thank", Nothing[order])).Label("email", "email"))
		Equal(t, "migrated", Must(r.Migrate(ctx, orchestrator.Migration{Filter: orchestrator.Filter{Process: "p"}, BatchSize: 7, Actor: "ana", Reason: "v2"}, nil)).Changed, 30)
		Equal(t, "relabelled", Must(r.Relabel(ctx, "p", "")).Instances, 30)
		Must(r.Encrypt(ctx, nil))
		_, plain := perSchema(r, layout, `process_instance WHERE payload::text LIKE '%example.com%'`)
		Equal(t, "payloads in the clear", plain, 0)

		stop := r.StartWorker()
		signal := orchestrator.Repair{Action: orchestrator.ActionSignal, Signal: "paid", Body: []byte("1"), Actor: "ana", Reason: "paid by post"}
		Equal(t, "repaired", Must(r.RepairAll(ctx, orchestrator.Filter{Version: 2}, signal, nil)).Changed, 30)
		awaitCount(ctx, r, 30, orchestrator.StatusDone)
		stop()
		Equal(t, "erased by label", Must(r.Erase(ctx, orchestrator.Erasure{LabelName: "email", LabelValue: "0@example.com", Tenant: "acme", Actor: "ana", Reason: "1"})).Instances, 2)
		Equal(t, "erased by key", Must(r.Erase(ctx, orchestrator.Erasure{BusinessKey: "Order-002", Tenant: "globex", Actor: "ana", Reason: "2"})).Instances, 1)

		alone := Must(sweeper.New(r.DB, sweeper.Config{Schema: r.Schema, Shards: layout, Keys: keys, Retention: time.Microsecond}))
		if !pgtest.OnCitus(t, r.DB) {
			Check(t, alone.PartitionLog(ctx, time.Hour))
		}
		Equal(t, "pruned", Must(alone.Sweep(ctx)).Counts[sweeper.Pruned], 27)
		Equal(t, "reports", len(Must(alone.Recent(ctx, 100))), 2*layout.Count)
	})
}

func TestConcurrencyIsTheReplicas(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byKey, orchestrator.Config{Concurrency: 16})
	gate, inside, most := NewGate[order](t), atomic.Int32{}, atomic.Int32{}
	p := Define(r, steps.Call("work", func(ctx context.Context, o *order) error {
		defer inside.Add(-1)
		for n := inside.Add(1); n > most.Load(); {
			most.Store(n)
		}
		return gate.Pass(ctx, o)
	}))
	Must(p.StartMany(ctx, spread(200)))
	r.StartWorker()
	gate.AwaitEntries(t, 16)
	gate.Open()
	awaitCount(ctx, r, 200, orchestrator.StatusDone)
	Equal(t, "at once", most.Load(), 16)
}

func TestQueuesAndSignalsByLabelWorkByTenant(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byTenant, orchestrator.Config{})
	var began Notes[string]
	p := Register(r, steps.Define("p", steps.Call("begin", func(ctx context.Context, _ *order) error {
		began.Add(steps.From(ctx).BusinessKey)
		return nil
	}), awaitPayment()).Label("email", "email")).ForTenant("acme")
	r.StartWorker()
	for i := range 5 {
		Equal(t, "delivered early", Must(p.SignalLabelled(ctx, orchestrator.Label{Name: "email", Value: fmt.Sprint(i)}, paid.With(fmt.Sprint(i), 1))), false)
		Must(p.StartWith(ctx, orchestrator.Request[order]{BusinessKey: fmt.Sprint(i), Queue: "account", Payload: order{Email: fmt.Sprint(i)}}))
	}
	Must(p.Await(ctx, "4"))
	Equal(t, "order", strings.Join(began.All(), ""), "01234")
}

func TestWhatCannotKeepItsMeaningIsRefused(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newRig(t, byKey, orchestrator.Config{})
	p := Register(r, steps.Define("p", awaitPayment()).Label("email", "email"))
	limited := steps.Define("limited", steps.Call("call", Nothing[order]).Limit(steps.Limit{Name: "bank", AtOnce: 1}))
	for feature, err := range map[string]error{
		"a queue":           ErrOf(p.StartWith(ctx, orchestrator.Request[order]{BusinessKey: "1", Queue: "account"})),
		"a signal by label": ErrOf(p.SignalLabelled(ctx, orchestrator.Label{Name: "email", Value: "a"}, paid.With("m", 1))),
		"a step's limit":    ErrOf(orchestrator.Register(ctx, r.Engine, limited)),
		"the designer":      ErrOf(flows.New(r.Engine, flows.Config{})),
		"uploaded ahead":    ErrOf(tasks.For(r.Engine, tasks.Person{ID: "ana"}).UploadAhead(ctx, "a.txt", []byte("a"))),
	} {
		ErrorIs(t, err, orchestrator.ErrInvalid, feature, "Config.Shards")
	}
}

func TestOneListenerWakesEverySchema(t *testing.T) {
	t.Parallel()
	if pgtest.BehindPooler() {
		t.Skip("LISTEN needs a direct connection")
	}
	config := orchestrator.Config{Shards: byKey, PollInterval: time.Hour, ListenDSN: pgtest.URL(t)}
	ctx, r := t.Context(), NewRig(t, config)
	Define(r, steps.Call("work", Nothing[order]))
	r.StartWorker()
	r.AwaitSQL(`EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'LISTEN "` + r.Schema + `%' AND state = 'idle')`)
	client := orchestrator.Open[order](r.Replica(config).Engine, "p")
	for i := range 12 {
		Must(client.Start(ctx, fmt.Sprint(i), order{}))
		Reach(t, client, fmt.Sprint(i), orchestrator.StatusDone)
	}
}
