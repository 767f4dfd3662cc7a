package orchestrator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

var noted = steps.NewSignal[int]("noted")

func noting(name string) steps.Definition[order] {
	return steps.Define(name, steps.Wait("wait", steps.On(noted, func(o *order, n int) { o.N += n })))
}

func byNote(value string) orchestrator.Label { return orchestrator.Label{Name: "note", Value: value} }

func TestASignalAndItsLabelMeetWhateverTheOrderOfTheirCommits(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	p := Register(r, noting("p").Label("note", "note"))
	r.StartWorker()
	for _, signalFirst := range []bool{true, false} {
		key, starting, sending := fmt.Sprint(signalFirst), r.Begin(), r.Begin()
		Must(p.WithTx(starting).Start(t.Context(), key, order{Note: key}))
		Equal(t, "delivered", Must(p.WithTx(sending).SignalLabelled(t.Context(), byNote(key), noted.With("1", 1))), false)
		if signalFirst {
			Check(t, sending.Commit())
			r.AwaitSQL(`EXISTS (SELECT FROM {s}.process_label_signal WHERE check_at > created_at)`)
		}
		Check(t, starting.Commit())
		if !signalFirst {
			Check(t, sending.Commit())
		}
		Equal(t, "the sum", Reach(t, p, key, orchestrator.StatusDone).Payload.N, 1)
	}

	const n = 40
	var all sync.WaitGroup
	for i := range n {
		key := fmt.Sprint(i)
		all.Go(func() { Must(p.Start(t.Context(), key, order{Note: key})) })
		for range 2 {
			all.Go(func() { Must(p.SignalLabelled(t.Context(), byNote(key), noted.With("1", 1))) })
		}
	}
	all.Wait()
	r.AwaitInstances(n+2, `status = 'DONE'`)
	Equal(t, "signals", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE kind = 'signal'`), n+2)
}

func TestExistingInstancesAreRelabelledAndStayCurrentWithoutHandlers(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	old := Register(r, noting("p"))
	requests := make([]orchestrator.Request[order], 205)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(i), Payload: order{Note: fmt.Sprint("note ", i)}}
	}
	started := Must(old.StartMany(t.Context(), requests))
	Check(t, old.Signal(t.Context(), "0", noted.With("", 1)))
	Must(old.Drive(t.Context(), "0"))
	Register(r.replica(orchestrator.Config{}), noting("p").Label("note", "note"))
	bare := r.replica(orchestrator.Config{})
	found := func(value string) int {
		return Must(bare.Count(t.Context(), orchestrator.Filter{LabelValue: value})).N
	}
	repair := orchestrator.Repair{Action: orchestrator.ActionEdit, Actor: "op", Reason: "test", Revision: orchestrator.AnyRevision, Patch: json.RawMessage(`{"note":"edited"}`)}

	Must(bare.Migrate(t.Context(), orchestrator.Migration{Actor: "op", Reason: "test", Filter: orchestrator.Filter{Process: "p", Key: "2"}}, nil))
	Equal(t, "found after a migration", [2]int{found("note 1"), found("note 2")}, [2]int{0, 1})

	Must(orchestrator.Open[order](bare.Engine, "p").SignalLabelled(t.Context(), byNote("note 3"), noted.With("", 3)))
	total := 0
	for done, first := (orchestrator.Relabelled{}), true; first || done.Next != ""; first = false {
		done = Must(bare.Relabel(t.Context(), "p", done.Next))
		total += done.Instances
	}
	Equal(t, "relabelled, and found", [3]int{total, found("note 0"), found("note 204")}, [3]int{205, 1, 1})
	Equal(t, "the kept signal", Must(old.Drive(t.Context(), "3")).Payload.N, 3)
	Must(bare.Repair(t.Context(), started[1].ID, repair))
	Equal(t, "found after an edit", [2]int{found("note 1"), found("edited")}, [2]int{0, 1})
	Equal(t, "left to the first release", r.CountInstances(`state_format = 1 AND finished_at IS NULL`), 0)
}

func TestLabelsAndTheirSignalsLeaveNoTraceUnderEncryption(t *testing.T) {
	r := newRig(t, orchestrator.Config{Keys: encryption.Local{encryption.NewKey("k1")}})
	p := Register(r, noting("p").Label("note", "note"))
	for _, value := range []string{"Early@secret", "lost@secret"} {
		Must(p.SignalLabelled(t.Context(), byNote(value), noted.With("1", 7)))
	}
	Must(p.ForTenant("acme").Start(t.Context(), "k", order{Note: "Early@secret"}))
	Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "k", Queue: "q", Payload: order{Note: "Early@secret"}}))
	Equal(t, "the kept signal", Must(p.Drive(t.Context(), "k")).Payload.N, 7)
	Equal(t, "found", Must(r.Count(t.Context(), orchestrator.Filter{LabelValue: "early@SECRET"})).N, 2)
	confined := orchestrator.Confine(t.Context(), orchestrator.Scope{Tenants: []string{"acme"}})
	Equal(t, "found in a tenant", Must(r.Count(confined, orchestrator.Filter{LabelValue: "early@SECRET"})).N, 1)
	Equal(t, "unmatched in a tenant", len(Must(inspect.New(r.Engine).UnmatchedSignals(confined, 0)).Signals), 0)
	Equal(t, "unmatched", Must(inspect.New(r.Engine).UnmatchedSignals(t.Context(), 0)).Signals[0].Value, "lost@secret")
	Equal(t, "delivered in a tenant", Must(p.SignalLabelled(confined, byNote("Early@secret"), noted.With("1", 8))), true)
	Equal(t, "reached in a tenant", Must(p.Broadcast(confined, noted.With("2", 8))), 1)
	r.WantNoTrace("@secret")
}

func TestRetentionTakesLabelsAndArchivesExpiredSignals(t *testing.T) {
	var archived Notes[sweeper.ExpiredSignal]
	config := sweeper.Config{Retention: time.Hour, Archive: func(context.Context, []sweeper.Archived) error { return nil }}
	r := newRig(t, orchestrator.Config{Sweeper: config})
	r.Freeze(time.Now())
	p := Register(r, noting("p").Label("note", "note"))
	Must(p.Start(t.Context(), "k", order{Note: "here"}))
	for _, value := range []string{"here", "nowhere"} {
		Must(p.SignalLabelled(t.Context(), byNote(value), noted.With("1", 7)))
	}
	Must(p.Drive(t.Context(), "k"))
	Must(p.Broadcast(t.Context(), noted.With("1", 1)))
	r.Advance(26 * time.Hour)
	const rows = `SELECT (SELECT count(*) FROM {s}.process_label) + (SELECT count(*) FROM {s}.process_label_signal)`
	Equal(t, "reported", Must(r.Sweeper().Sweep(t.Context())).Counts[sweeper.UnmatchedSignal], 1)
	Equal(t, "rows kept for want of a hook", Value[int](r, rows), 1)

	config.ArchiveSignals = func(_ context.Context, all []sweeper.ExpiredSignal) error { archived.Add(all[0]); return nil }
	archiving := r.replica(orchestrator.Config{Sweeper: config})
	archiving.Freeze(r.Now())
	Must(archiving.Sweeper().Sweep(t.Context()))
	if all := archived.All(); len(all) != 1 || all[0].Value != "nowhere" || string(all[0].Body) != "7" || Value[int](r, rows) != 0 {
		t.Errorf("archived %+v", all)
	}
}

// BenchmarkFindByLabel searches among 1,000,000 instances with two labels each.
func BenchmarkFindByLabel(b *testing.B) {
	const total = 1_000_000
	r := newRig(b, orchestrator.Config{})
	p := Register(r, noting("p").Label("note", "note").Label("n", "n"))
	requests := make([]orchestrator.Request[order], 50_000)
	for done := 0; done < total; done += len(requests) {
		for i := range requests {
			requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(done + i), Payload: order{Note: fmt.Sprintf("%d@example.com", done+i), N: 1 + i%2}}
		}
		Must(p.StartMany(b.Context(), requests))
	}
	r.Exec(`ANALYZE {s}.process_label, {s}.process_instance`)
	for name, value := range map[string]func() string{
		"one holder": func() string { return fmt.Sprintf("%d@EXAMPLE.com", rand.IntN(total)) }, "500,000 holders": func() string { return "2" },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if page := Must(r.List(b.Context(), orchestrator.Filter{LabelValue: value()}, "", 50)); len(page.Instances) == 0 {
					b.Fatal("nothing was found")
				}
			}
		})
	}
}
