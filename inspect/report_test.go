package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var errGateway = errors.New("gateway timeout")

func TestExplanations(t *testing.T) {
	r := newRig(t)
	type process = []steps.Step[order]
	twice := steps.Interval{Attempts: 2, Every: time.Millisecond}
	parks := steps.Call("charge", returning(steps.Park(errGateway)))
	child := steps.Define("child", parks)
	Must(orchestrator.Register(t.Context(), r.engine, child))
	hang := func(ctx context.Context, _ *order) error {
		<-ctx.Done()
		return ctx.Err()
	}
	cases := []struct {
		steps process
		want  []string
	}{
		{process{steps.Call("charge", returning(errGateway)).Retry(twice)}, []string{"“charge” failed 2 times: gateway timeout."}},
		{process{steps.Call("charge", returning(errGateway)).Retry(steps.Interval{Every: 2 * time.Hour})}, []string{"failed once of 20: gateway timeout. The next attempt is due in 2 h."}},
		{process{steps.Call("poll", returning(steps.NotYet(2*time.Hour)))}, []string{"“poll” has answered “not yet”", "asks again in 2 h."}},
		{process{steps.Call("расчёт", hang)}, []string{"“расчёт” has been running for"}},
		{process{awaitPickup().Timeout(72*time.Hour, steps.End[order]("late"))}, []string{"Waiting for signal “picked up” for", "; times out in 3 days."}},
		{process{steps.Scope[order]("delivery", awaitPickup()).Deadline(2*time.Hour, steps.End[order]("late"))}, []string{"; times out in 2 h."}},
		{process{awaitPickup().Overdue(time.Millisecond)}, []string{"That is overdue"}},
		{process{steps.Sleep[order]("冷却", 2*time.Hour)}, []string{"Waiting at “冷却”", "goes on in 2 h."}},
		{process{steps.Confirm[order]("approve").Groups("finance")}, []string{"Waiting for a person to do “approve”", "finance"}},
		{process{steps.External[order]("print", "labels")}, []string{"outside worker of topic “labels” to do “print”"}},
		{process{steps.Parallel[order]("both", awaitPickup(), parks)}, []string{"“charge” failed once: gateway timeout. 1 other branch is open."}},
		{process{steps.If("big?", func(*order) bool { panic("no total") }, parks)}, []string{"The decision “big?”", "no total"}},
		{
			process{steps.Each("ship", child, 2, func(*order) []order { return make([]order, 2) }, func(*order, steps.Ended[order]) {})},
			[]string{"children of “ship”", "0 of 2 have ended and 2 are parked", "is parked at “charge”: gateway timeout."},
		},
		{
			process{steps.Call("charge", count).Undo(returning(errGateway)).UndoRetry(twice), steps.Fail[order]("no stock")},
			[]string{"Rejected, and taking back what it did: no stock.", "The undo of “charge” failed 2 times: gateway timeout."},
		},
		{process{steps.Fail[order]("no stock")}, []string{"with nothing left to undo: no stock."}},
		{process{steps.Call("count", count)}, []string{"Finished"}},
	}
	var ids []string
	for i, c := range cases {
		ids = append(ids, r.start(r.define(fmt.Sprint("p", i), c.steps...), "k"))
	}
	r.run()
	for i, c := range cases {
		r.explained(ids[i], c.want...)
	}
}

func TestWhatOperatorsAndDeploymentsCause(t *testing.T) {
	r := newRig(t)
	old := r.start(r.define("p", steps.Call("old step", count)), "old")
	r.explained(old, "No worker is running")

	r.engine = r.newEngine()
	p := r.define("p", steps.Call("reserve", count).Undo(count), awaitPickup())
	r.run()
	r.explained(old, "No live worker serves version 1 of “p”", "old step")
	if v := Must(r.Process(t.Context(), "p")).Versions; len(v) != 2 || !v[0].Current || v[0].Workers != 1 || v[1].Workers != 0 || v[1].Live.N != 1 || len(v[1].Missing) != 1 {
		t.Errorf("versions: %+v", v)
	}

	later := Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "later", At: time.Now().Add(48 * time.Hour)})).ID
	if report := r.explained(later, "Set to begin “reserve” in 2 days."); len(report.Timers) != 1 || report.Since.After(report.Now) {
		t.Errorf("timers %v, since %v", report.Timers, report.Since)
	}

	id := r.start(p, "k")
	r.explained(id, "Waiting for signal")
	r.repair(id, orchestrator.ActionPause)
	Must(0, p.Signal(t.Context(), "k", pickedUp.With("m1", 5)))
	report := r.explained(id, "Paused by Ana", "ticket 7. Waiting")
	if s := report.UnconsumedSignals; len(s) != 1 || s[0].MessageID != "m1" || string(s[0].Body) != "5" {
		t.Errorf("unconsumed signals: %+v", s)
	}
	marks := map[string]orchestrator.Mark{"reserve": {Taken: true}, "await pickup": {Current: true}}
	if !maps.Equal(report.Marks, marks) || !slices.Equal(report.Undoable, []string{"reserve"}) || !slices.Equal(report.AwaitedSignals, []string{"picked up"}) {
		t.Errorf("marks %v, undoable %v, awaited %v", report.Marks, report.Undoable, report.AwaitedSignals)
	}
	r.repair(id, orchestrator.ActionCancel)
	if report := r.explained(id, "Cancelled", "ticket 7"); !report.Marks["reserve"].Undone {
		t.Errorf("marks after the undo: %v", report.Marks)
	}
	r.repair(id, orchestrator.ActionRunAgain)
	if others := Must(r.Instance(t.Context(), id)).Family.Generations; len(others) != 1 || others[0].Generation != 2 {
		t.Errorf("generations: %+v", others)
	}
	r.repair(old, orchestrator.ActionTerminate)
	r.explained(old, "Terminated without undo", "ticket 7")
}

func TestAStepThatALimitHoldsBack(t *testing.T) {
	r := newRig(t)
	p := r.define("p", steps.Call("charge", count).Limit(steps.Limit{Name: "gateway", Rate: 1, Per: time.Hour}))
	r.run()
	r.explained(r.start(p, "first"), "Finished")
	r.explained(r.start(p, "second"), "“charge” is held back by the limit “gateway”")
}

func TestAStateThatCannotBeReadHidesNothingElse(t *testing.T) {
	r := newRig(t)
	p := r.define("p", awaitPickup().Overdue(time.Hour))
	damaged, newer := r.start(p, "damaged"), r.start(p, "newer")
	r.shared.Exec(`UPDATE {s}.process_instance SET status = 'WAITING', state = '{"runs": 1, "tokens": [7, {"since": "soon"}]}' WHERE id = $1`, damaged)
	r.shared.Exec(`UPDATE {s}.process_instance SET state_format = 99 WHERE id = $1`, newer)
	if report := r.explained(damaged, "cannot be read"); !report.Unreadable || len(report.History.Entries) != 1 {
		t.Errorf("report: %+v", report)
	}
	r.explained(newer, "A newer release")
	Must(r.Overview(t.Context()))
	Must(r.Traffic(t.Context(), "p", 1))
}

func TestHistoryPagesAndEarlierPayloads(t *testing.T) {
	r := newRig(t)
	id := r.start(r.define("p", steps.Loop("again", steps.Call("count", count)).While(func(o *order) bool { return o.N < 60 })), "k")
	r.run()
	report := r.explained(id, "Finished")
	if report.Marks["count"].Count != 60 {
		t.Errorf("marks: %v", report.Marks)
	}
	entries := report.History.Entries
	for page := report.History; page.Earlier != 0; entries = append(entries, page.Entries...) {
		page = Must(r.History(t.Context(), id, page.Earlier))
	}
	slices.Reverse(entries)
	n := 0
	for i, entry := range entries {
		if entry.Seq != i+1 {
			t.Fatalf("entry %d has seq %d", i+1, entry.Seq)
		}
		if entry.Outcome == orchestrator.OutcomeOK {
			if n++; n%20 == 1 {
				if got := string(Must(r.PayloadAfter(t.Context(), id, entry.Seq))); got != fmt.Sprintf(`{"n": %d}`, n) {
					t.Errorf("after pass %d: %s", n, got)
				}
			}
		}
	}
	if _, err := r.PayloadAfter(t.Context(), id, 1<<40); n != 60 || !errors.Is(err, orchestrator.ErrNotFound) {
		t.Errorf("%d passes; an entry past the end gives %v", n, err)
	}
}

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "under 1 ms", 340 * time.Millisecond: "340 ms", 59900 * time.Millisecond: "1 min", 130 * time.Minute: "2 h 10 min",
		24*time.Hour - time.Second: "1 day", 75 * time.Hour: "3 days 3 h", -1500 * 24 * time.Hour: "1,500 days",
	} {
		if got := inspect.Span(d); got != want {
			t.Errorf("Span(%v) = %q, want %q", d, got, want)
		}
	}
}
