package privacy_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestTenantsShareAKeyAndAMessageID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.StartWorker()
	var journeys []*journey
	for _, tenant := range []string{"", "acme", "ACME"} {
		journeys = append(journeys, w.begin(tenant, "1001", tenant+"@example.com"))
	}
	for stage := awaitingNote; stage <= finished; stage++ {
		for _, j := range journeys {
			w.goOn(j, stage, nil)
		}
	}
	enginetest.Equal(t, "found", len(must(w.Find(t.Context(), "1001"))), 6)
	enginetest.Equal(t, "by key", must(w.Count(t.Context(), orchestrator.Filter{Key: " 1001", Process: "order"})).N, 3)
	enginetest.Equal(t, "by prefix and tenant", must(w.Count(t.Context(), orchestrator.Filter{KeyPrefix: "10", Tenant: "acme"})).N, 4)
	enginetest.Equal(t, "tenants' rows that the first release would take", w.CountInstances("tenant IS NOT NULL AND state_format < 2"), 0)
	enginetest.Equal(t, "rows that use nothing new", w.CountInstances("tenant IS NULL AND process = 'parcel' AND state_format = 1"), 2)
	for _, i := range must(w.List(t.Context(), orchestrator.Filter{}, "", 0)).Instances {
		if shown := fmt.Sprintf("%s %v", i.BusinessKey, w.Entries(i.ID)); strings.Contains(shown, "\x1f") || strings.Contains(shown, `\x1f`) {
			t.Errorf("a stored key shows in %q", shown)
		}
	}
}

func TestAConfinedCallerFindsAndChangesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.StartWorker()
	mine, theirs := w.begin("acme", "1001", email), w.begin("globex", "1001", email)
	w.goOn(mine, inReview, nil)
	w.goOn(theirs, inReview, nil)
	globex := w.orders.ForTenant("globex")
	other := must(globex.Get(t.Context(), "1001"))
	check(t, globex.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "yearly", Cron: "@yearly"}))
	before := w.Traces("globex")
	for want, tenants := range [][]string{{""}, {"acme"}, nil} {
		desk := tasks.For(w.Engine, tasks.Person{ID: "bo", Groups: []string{"clerks"}, Scope: orchestrator.Scope{Tenants: tenants}})
		enginetest.Equal(t, fmt.Sprint("the tasks of ", tenants), len(must(desk.List(t.Context(), tasks.Query{Station: "desk"})).Tasks), want)
	}

	for _, scope := range []orchestrator.Scope{{Tenants: []string{"acme"}}, {Tenants: []string{"", "acme"}}, {Tenants: []string{}}, {Processes: []string{"parcel"}}} {
		ctx := orchestrator.Confine(orchestrator.Confine(t.Context(), scope), orchestrator.Scope{Tenants: []string{"", "acme", "globex", "\x00"}})
		desk, task := tasks.For(w.Engine, tasks.Person{ID: "bo", Groups: []string{"clerks"}, Supervisor: true}), must(tasks.For(w.Engine, tasks.Person{ID: "bo", Supervisor: true}).OfInstance(t.Context(), other.ID))[0]
		for _, err := range []error{
			enginetest.ErrOf(w.Get(ctx, other.ID)), enginetest.ErrOf(globex.Get(ctx, "1001")), enginetest.ErrOf(globex.Await(ctx, "1001")), enginetest.ErrOf(globex.Drive(ctx, "1001")),
			globex.Signal(ctx, "1001", noted.With("", remark{})), globex.Cancel(ctx, "1001", "r"), globex.Retry(ctx, "1001"),
			globex.TryCancel(ctx, "1001", "r"), orchestrator.Submit(ctx, globex, "1001", echo.With("q1", remark{})),
			enginetest.ErrOf(w.Repair(ctx, other.ID, orchestrator.Repair{Action: orchestrator.ActionPause, Actor: "ana", Reason: "r", Revision: orchestrator.AnyRevision})),
			enginetest.ErrOf(w.Erase(ctx, erasure("globex", "1001"))), enginetest.ErrOf(desk.Get(ctx, task.ID)), desk.Claim(ctx, task.ID),
		} {
			enginetest.ErrorIs(t, err, orchestrator.ErrNotFound)
		}
		for _, err := range []error{
			enginetest.ErrOf(globex.Start(ctx, "1001", order{})), enginetest.ErrOf(globex.WithTx(w.Begin()).Start(ctx, "1002", order{})),
			enginetest.ErrOf(w.orders.StartMany(ctx, []orchestrator.Request[order]{{BusinessKey: "a", Tenant: "acme"}, {BusinessKey: "b", Tenant: "globex"}})),
			enginetest.ErrOf(globex.SignalWithStart(ctx, "1001", order{}, noted.With("", remark{}))),
			globex.SetSchedule(ctx, orchestrator.Schedule[order]{Name: "yearly", Cron: "@daily"}), globex.RemoveSchedule(ctx, "yearly"),
			enginetest.ErrOf(globex.SignalLabelled(ctx, byEmail(theirs), noted.With("", remark{}))), enginetest.ErrOf(globex.Broadcast(ctx, noted.With("", remark{}))),
			enginetest.ErrOf(w.Sweeper().Sweep(ctx)), enginetest.ErrOf(w.Subscribe(ctx, "spy")), w.Unsubscribe(ctx, "spy"), w.Run(ctx),
		} {
			enginetest.ErrorIs(t, err, orchestrator.ErrNotAllowed)
		}
		enginetest.Equal(t, "schedules", len(must(w.Schedules(ctx))), 0)
	}

	ctx := orchestrator.Confine(t.Context(), orchestrator.Scope{Tenants: []string{"acme"}, Processes: []string{"order"}})
	w.goOn(mine, firstParcel, nil)
	enginetest.Equal(t, "the tenant of a call that names none", must(w.orders.Get(ctx, "1001")).Tenant, "acme")
	// The cancel reaches the child, though the caller cannot see its process.
	tally := must(w.RepairAll(ctx, orchestrator.Filter{Live: true}, orchestrator.Repair{Action: orchestrator.ActionCancel, Actor: "ana", Reason: "r"}, nil))
	enginetest.Equal(t, "the tally", tally, orchestrator.Tally{Changed: 1})
	w.AwaitInstances(2, "tenant = 'acme' AND status = 'CANCELLED'")
	enginetest.Equal(t, "the other tenant's rows", w.Traces("globex"), before)
}

func TestEachTenantHasItsOwnScheduleOfOneName(t *testing.T) {
	t.Parallel()
	r := enginetest.NewRig(t, configWith(encryption.NewKey("k1")))
	var seen enginetest.Notes[string]
	p := enginetest.Define(r, steps.Call("bill", func(ctx context.Context, o *order) error {
		info := steps.From(ctx)
		seen.Add(info.Tenant + " " + info.BusinessKey + " " + o.Email)
		return nil
	}))
	r.Freeze(time.Date(2030, 1, 1, 0, 30, 0, 0, time.UTC))
	for _, tenant := range []string{"acme", "globex"} {
		check(t, p.ForTenant(tenant).SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "bill", Cron: "@hourly", Overlap: orchestrator.OverlapSkip, Payload: order{Email: "@" + tenant}}))
	}
	r.Advance(30 * time.Minute)
	r.StartWorker()
	r.AwaitInstances(2, "status = 'DONE'")
	enginetest.Equal(t, "runs", slices.Sorted(slices.Values(seen.All())), []string{"acme bill@2030-01-01T01:00:00Z @acme", "globex bill@2030-01-01T01:00:00Z @globex"})
	first := must(r.Schedules(t.Context()))[0]
	enginetest.Equal(t, "the schedule", []string{first.Name, first.Tenant, string(first.Missed)}, []string{"bill", "acme", "latest"})
}

func TestATenantsNameIsChecked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, name := range []string{"a\x1fb", " ", strings.Repeat("x", 101)} {
		enginetest.ErrorIs(t, enginetest.ErrOf(w.orders.ForTenant(name).Start(t.Context(), "1", order{})), orchestrator.ErrInvalid, "tenant")
	}
	enginetest.ErrorIs(t, enginetest.ErrOf(w.orders.Start(t.Context(), "1\x1facme", order{})), orchestrator.ErrInvalid)
	enginetest.ErrorIs(t, enginetest.ErrOf(w.orders.ForTenant("acme").StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "1", Tenant: "globex"})), orchestrator.ErrInvalid, "acme")
}

func TestOneTenantsBacklogDoesNotStarveAnother(t *testing.T) {
	t.Parallel()
	config := configWith()
	config.Concurrency = 4
	r := enginetest.NewRig(t, config)
	// Each of the backlog's steps needs a turn, so that nothing here depends on speed.
	turns, small := make(chan struct{}), make(chan struct{}, 1)
	p := enginetest.Define(r, steps.Call("work", func(ctx context.Context, _ *order) error {
		if steps.From(ctx).Tenant == "small" {
			small <- struct{}{}
			return nil
		}
		select {
		case turns <- struct{}{}:
		case <-t.Context().Done():
		}
		return nil
	}))
	backlog := make([]orchestrator.Request[order], 2000)
	for i := range backlog {
		backlog[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(i), Tenant: "big", Priority: 1}
	}
	elsewhere := orchestrator.Open[order](r.Replica(config).Engine, p.Name())
	must(elsewhere.StartMany(t.Context(), backlog))
	r.StartWorker()
	enginetest.Receive(t, turns)
	must(elsewhere.ForTenant("small").Start(t.Context(), "1", order{}))
	for ahead := 0; ahead < 500; ahead++ {
		select {
		case <-turns:
		case <-small:
			return
		}
	}
	t.Error("500 of the backlog ran before the other tenant's one instance")
}
