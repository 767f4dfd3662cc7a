package sweeper_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

const day = 24 * time.Hour

func TestLostWakeUpIsWorkedOutAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	p := r.define("p", steps.Sleep[order]("sleep", 30*day))
	lost, late, healthy := r.drive(p, "lost"), r.drive(p, "late"), r.drive(p, "healthy")
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = NULL WHERE id = $1`, lost)
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = '2999-01-01' WHERE id = $1`, late)
	r.Advance(10 * day)
	r.sweep(counts{sweeper.LostWakeUp: 2})
	r.sweep(counts{})
	for _, id := range []string{lost, late} {
		if got, want := r.Stored(id).NextAttemptAt, r.Stored(healthy).NextAttemptAt; !got.Equal(want) {
			t.Errorf("it is due at %v, want %v", got, want)
		}
	}
}

func TestUndeliveredSignalIsDelivered(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{BatchSize: 1})
	p := r.define("p", awaitSignal())
	var id string
	for _, key := range []string{"a", "b"} {
		id = r.drive(p, key)
		Check(t, p.Signal(t.Context(), key, goOn.With("1", struct{}{})))
	}
	r.Advance(time.Hour)
	r.sweep(counts{sweeper.UndeliveredMail: 2})
	r.wantStatus(id, orchestrator.StatusRunning)
	r.work(allEnded)
	Mentions(t, r.outcomes(id), "WAITING REPAIRED")
}

func TestLongWaitsAreOnlyReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	id := r.drive(r.define("p", awaitSignal().Overdue(10*day)), "a")
	r.start(r.define("queued", steps.Call("never claimed", Nothing[order])), "b")
	r.Advance(9 * day)
	r.sweep(counts{})
	r.Advance(2 * day)
	revision := r.Stored(id).Revision
	r.sweep(counts{sweeper.Overdue: 1})

	recent := Must(r.replica(sweeper.Config{}).Sweeper().Recent(t.Context(), 10))
	if f := recent[0].Findings[0]; len(recent) != 2 || f.InstanceID != id || f.Step != "wait" || recent[0].StartedAt.Sub(f.Since) != 11*day {
		t.Errorf("recent sweeps: %+v", recent)
	}
	if r.Stored(id).Revision != revision {
		t.Error("the overdue instance was changed")
	}
}

func TestStuckStepIsRetriedOnceAndThenParked(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	failing := steps.Call("charge", func(context.Context, *order) error { return errors.New("bank is down") }).
		Retry(steps.Interval{Attempts: steps.Forever, Every: 100 * day})
	p := r.register(steps.Define("p", failing).StuckAfter(day))
	id, patient := r.drive(p, "a"), r.drive(r.define("default limit", failing), "b")

	r.Advance(day + time.Minute)
	r.sweep(counts{sweeper.StuckRetried: 1})
	r.Advance(time.Hour)
	r.sweep(counts{}) // no worker has made the try
	Must(p.Drive(t.Context(), "a"))
	r.sweep(counts{sweeper.StuckParked: 1})
	r.wantStatus(id, orchestrator.StatusFailed)
	Mentions(t, r.Stored(id).LastError, "bank is down")
	Mentions(t, r.outcomes(id), "STARTED RETRY REPAIRED RETRY REPAIRED FAILED")

	Check(t, p.Retry(t.Context(), "a"))
	Must(p.Drive(t.Context(), "a"))
	r.Advance(23 * time.Hour)
	r.sweep(counts{}) // a retry gives it its time again
	r.Advance(day)
	r.sweep(counts{sweeper.StuckRetried: 2})
	Mentions(t, r.outcomes(patient), "RETRY REPAIRED")
}

// tellChildren gives each child an event, with no worker to pass on what they tell their parent.
func (r *rig) tellChildren(event machine.Event) {
	for item := range 3 {
		id := Value[string](r, `SELECT id FROM {s}.process_instance WHERE parent_item = $1`, item)
		Must(store.Change(r.T.Context(), r.Store(), id, func(l *store.Locked) (*store.Write, error) { return l.Plan(event) }))
	}
}

func TestParentCountsItsChildrenAgain(t *testing.T) {
	t.Parallel()
	wake := machine.Signal{ID: 1, Name: "go on", At: 1}
	const loseMail = `DELETE FROM {s}.process_inbox`
	for name, c := range map[string]struct {
		event machine.Event
		harm  string
		want  orchestrator.Status
	}{
		"all done":      {wake, loseMail, orchestrator.StatusDone},
		"all cancelled": {machine.Cancel{}, loseMail, orchestrator.StatusCompensated},
		"one deleted":   {wake, loseMail + `; DELETE FROM {s}.process_instance WHERE parent_item = 1`, orchestrator.StatusFailed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sweeper.Config{})
			id := r.start(r.define("p", threeOf(steps.Define("child", steps.Wait("wait", steps.On[order](goOn, nil))))), "a")
			r.work(childrenWait)
			r.tellChildren(c.event)
			if dry := Must(r.Sweeper().DryRun(t.Context())); dry.Counts[sweeper.LostChild] > 0 {
				t.Error("news that is on its way was taken for lost")
			}
			r.Exec(c.harm)
			r.sweep(counts{sweeper.LostChild: 1})
			r.sweep(counts{})
			r.work(`SELECT status IN ('DONE', 'COMPENSATED', 'FAILED') FROM {s}.process_instance WHERE parent_id IS NULL`)
			r.wantStatus(id, c.want)
		})
	}
}

func TestLostCancelsAreSentAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		child  []steps.Step[order]
		rested string
	}{
		"to live children":     {[]steps.Step[order]{awaitSignal()}, childrenWait},
		"to finished children": {nil, `SELECT current_step = 'wait' AND status = 'WAITING' FROM {s}.process_instance WHERE parent_id IS NULL`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sweeper.Config{})
			child := steps.Define("child", append([]steps.Step[order]{steps.Call("book", Nothing[order]).Undo(Nothing[order])}, c.child...)...)
			id := r.start(r.define("p", threeOf(child), awaitSignal()), "a")
			r.work(c.rested)
			Must(store.Change(t.Context(), r.Store(), id, func(l *store.Locked) (*store.Write, error) { return l.Plan(machine.Cancel{}) }))
			if dry := Must(r.Sweeper().DryRun(t.Context())); dry.Counts[sweeper.LostChild] > 0 {
				t.Error("a cancel that is on its way was taken for lost")
			}
			r.Exec(`DELETE FROM {s}.process_inbox`)
			r.sweep(counts{sweeper.LostChild: 1})
			r.work(allEnded)
			r.wantStatus(id, orchestrator.StatusCancelled)
			if undone := r.count(`process_step_log WHERE step = 'book' AND outcome = 'COMPENSATED'`); undone != 3 {
				t.Errorf("%d children were undone, want 3", undone)
			}
		})
	}
}

func TestBusyFamiliesNeedNoRepair(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{Grace: time.Hour, BatchSize: 7})
	second := steps.Define("second", steps.Call("b", Nothing[order]).Undo(Nothing[order]))
	first := steps.Define("first", steps.Call("a", Nothing[order]), steps.HandOver("on", second, func(o *order) order { return *o }))
	p := r.define("p", steps.Each("each", first, 3, func(*order) []order { return make([]order, 12) }, nil), steps.Fail[order]("no"))
	for _, key := range []string{"a", "b", "c"} {
		r.start(p, key)
	}
	Background(t, r.Run)
	for !Value[bool](r, "SELECT "+allEnded) {
		for _, f := range Must(r.Sweeper().Sweep(t.Context())).Findings {
			if f.Kind != sweeper.Unserved {
				t.Fatalf("a healthy instance was repaired: %+v", f)
			}
		}
	}
}
