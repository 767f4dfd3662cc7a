package privacy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func erasure(tenant, key string) orchestrator.Erasure {
	return orchestrator.Erasure{Tenant: tenant, BusinessKey: key, Actor: "dpo", Reason: "ticket 7"}
}

func TestAnErasureLeavesNoTraceAndSparesOthers(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t), t.Context()
	must(w.Subscribe(ctx, "mirror"))
	stop := w.StartWorker()
	j, other := w.begin("acme", "1001", email), w.begin("globex", "1001", "kept@example.com")
	w.goOn(j, finished, nil)
	w.goOn(other, finished, nil)
	w.sweepWithFindings(j)
	w.sweepWithFindings(other)
	acme := w.orders.ForTenant("acme")
	w.Exec(`UPDATE {s}.process_label_signal SET expires_at = {now} - interval '1 hour' WHERE delivered_at IS NULL`) // or the next generation would get it
	must(acme.StartAgain(ctx, "1001", 1, order{Email: email}))
	enginetest.Reach(t, acme, "1001", orchestrator.StatusFailed)

	before := w.Dump()
	_, err := w.Erase(ctx, erasure("acme", "1001"))
	enginetest.ErrorIs(t, err, orchestrator.ErrRefused, `"1001" (tenant "acme")`, "still FAILED", "cancel")
	enginetest.Equal(t, "traces after a refusal", len(w.Traces(email)), len(slices.DeleteFunc(before, func(line string) bool { return !strings.Contains(line, email) })))
	check(t, acme.Cancel(ctx, "1001", email+" asked"))
	enginetest.Reach(t, acme, "1001", orchestrator.StatusCancelled)
	stop()

	_, err = w.Erase(ctx, erasure("", "1001"))
	enginetest.ErrorIs(t, err, orchestrator.ErrNotFound, "tenant")
	kept, traces := w.Traces("kept@example.com"), w.Traces(email)
	request := erasure("acme", "1001")
	request.Process, request.DryRun = "receipt", true
	want := orchestrator.Erased{Instances: 5, Keys: []orchestrator.ErasedKey{{Process: "order", BusinessKey: "1001", Tenant: "acme"}, {Process: "receipt", BusinessKey: "1001", Tenant: "acme"}}}
	enginetest.Equal(t, "the dry run", must(w.Erase(ctx, request)), want)
	enginetest.Equal(t, "traces after a dry run", w.Traces(email), traces)
	request.DryRun = false
	enginetest.Equal(t, "the erasure", must(w.Erase(ctx, request)), want)
	w.WantNoTrace(email)
	enginetest.Equal(t, "the other tenant's rows", w.Traces("kept@example.com"), kept)
	enginetest.Equal(t, "a repeat", must(w.Erase(ctx, request)).Instances, 0)

	left := must(acme.Get(ctx, "1001"))
	enginetest.Equal(t, "the tables that know it", tablesOf(w.Traces(left.ID)), []string{"process_erasure", "process_event", "process_instance", "process_step_log"})
	entries := w.Entries(left.ID)
	enginetest.Equal(t, "its history", fmt.Sprint(len(entries), entries[0].Outcome, " ", entries[0].Actor, " ", entries[0].Detail), "1ERASED dpo ticket 7")
	enginetest.Mentions(t, must(inspect.New(w.Engine).Instance(ctx, left.ID)).Explanation, "erased by dpo", "ticket 7")

	// Not even once retention has passed.
	check(t, w.Unsubscribe(ctx, "mirror"))
	w.Exec(`UPDATE {s}.process_instance SET finished_at = finished_at - interval '2 hours'`)
	must(must(sweeper.New(w.DB, sweeper.Config{Schema: w.Schema, Retention: time.Hour})).Sweep(ctx))
	enginetest.Equal(t, "instances that retention kept", w.CountInstances("true"), 2)
	enginetest.Equal(t, "a replayed start", must(acme.Start(ctx, "1001", order{Email: email})).Created, false)
	enginetest.ErrorIs(t, acme.Signal(ctx, "1001", noted.With("m1", remark{email})), orchestrator.ErrFinished)
	_, err = acme.StartAgain(ctx, "1001", left.Generation, order{Email: email})
	enginetest.ErrorIs(t, err, orchestrator.ErrRefused, "erased")
	_, err = w.Repair(ctx, left.ID, orchestrator.Repair{Action: orchestrator.ActionRunAgain, Actor: "ana", Reason: "r", Revision: left.Revision, Payload: []byte(`{}`)})
	enginetest.ErrorIs(t, err, orchestrator.ErrRefused, "erased")
	w.WantNoTrace(email)
}

func TestAnErasureByLabelTakesEveryKeyOfThatTenantOrNone(t *testing.T) {
	t.Parallel()
	for _, keys := range [][]encryption.Key{nil, {encryption.NewKey("k1")}} {
		w, ctx := newWorld(t, keys...), t.Context()
		w.StartWorker()
		acme := w.orders.ForTenant("acme")
		w.begin("acme", "1", email)
		w.begin("acme", "2", strings.ToUpper(email))
		w.begin("acme", "3", "kept@example.com")
		w.begin("globex", "1", email)
		must(acme.SignalLabelled(ctx, orchestrator.Label{Name: "email", Value: "Zelda@planted.example"}, noted.With("", remark{})))
		request := orchestrator.Erasure{Tenant: "acme", LabelName: "email", LabelValue: " " + email, Actor: "dpo", Reason: "ticket 7"}
		for _, key := range []string{"1", "2"} {
			enginetest.ErrorIs(t, enginetest.ErrOf(w.Erase(ctx, request)), orchestrator.ErrRefused, `"`+key+`"`)
			enginetest.Equal(t, "erased by a refusal", len(w.Traces("ERASED")), 0)
			check(t, acme.Cancel(ctx, key, "asked"))
			enginetest.Reach(t, acme, key, orchestrator.StatusCancelled)
		}
		erased := must(w.Erase(ctx, request))
		enginetest.Equal(t, "keys, instances and signals", []int{len(erased.Keys), erased.Instances, erased.Signals}, []int{2, 2, 1})
		enginetest.ErrorIs(t, enginetest.ErrOf(w.Erase(ctx, request)), orchestrator.ErrNotFound)
		enginetest.Equal(t, "the other person", must(acme.Get(ctx, "3")).Payload.Email, "kept@example.com")

		check(t, w.orders.ForTenant("globex").Cancel(ctx, "1", "asked"))
		enginetest.Equal(t, "the other tenant", enginetest.Reach(t, w.orders.ForTenant("globex"), "1", orchestrator.StatusCancelled).Payload.Email, email)
		request.Tenant = "globex"
		must(w.Erase(ctx, request))
		w.WantNoTrace(email)
	}
}

func TestAnEncryptedTreeIsErasedByTheKeyOfAChild(t *testing.T) {
	t.Parallel()
	w := newWorld(t, encryption.NewKey("k1"))
	w.StartWorker()
	j := w.begin("", "1001", email)
	w.goOn(j, finished, nil)
	w.sweepWithFindings(j)
	child := must(w.List(t.Context(), orchestrator.Filter{Process: "parcel"}, "", 1)).Instances[0]

	narrow := orchestrator.Confine(t.Context(), orchestrator.Scope{Processes: []string{"parcel"}})
	enginetest.ErrorIs(t, enginetest.ErrOf(w.Erase(narrow, erasure("", child.BusinessKey))), orchestrator.ErrNotAllowed)
	enginetest.Equal(t, "erased", must(w.Erase(t.Context(), erasure("", child.BusinessKey))).Instances, 4)
	w.WantNoTrace(child.ID)
	w.WantNoTrace("ticket 7")
	enginetest.Equal(t, "findings", len(must(w.Sweeper().Recent(t.Context(), 1))[0].Findings), 0)
}

func TestALargeErasureThatIsInterruptedIsFinishedByTheSweeper(t *testing.T) {
	t.Parallel()
	r := enginetest.NewRig(t, configWith())
	child := steps.Define("line", steps.Call("book", enginetest.Nothing[order]))
	p := enginetest.Define(r, steps.Each("lines", child, 100, func(o *order) []order { return slices.Repeat([]order{*o}, 250) }, nil))
	stop := r.StartWorker()
	root := must(p.Start(t.Context(), "batch", order{Email: email}))
	must(p.Await(t.Context(), "batch"))
	stop()
	r.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, detail) SELECT $1, n, now(), '', 'RETRY', $2 FROM generate_series(1000, 13000) n`, root.ID, email)

	// A lock on one child stops it part of the way.
	blocker := r.Begin()
	must(blocker.Exec(r.SQL(`SELECT FROM {s}.process_instance WHERE parent_item = 249 FOR UPDATE`)))
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- enginetest.ErrOf(r.Erase(ctx, erasure("", "batch"))) }()
	r.AwaitSQL(`EXISTS (SELECT FROM {s}.process_erasure)`)
	cancel()
	enginetest.ErrorIs(t, enginetest.Receive(t, result), context.Canceled)
	check(t, blocker.Rollback())
	enginetest.Equal(t, "traces are left", len(r.Traces(email)) > 0, true)

	must(r.Sweeper().Sweep(t.Context()))
	r.WantNoTrace(email)
	enginetest.Equal(t, "instances", r.CountInstances("true"), 1)
}
