package orchestrator_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

type repair = orchestrator.Repair

var textSignal = steps.NewSignal[string]("go")

func parkOrder(context.Context, *order) error { return steps.Park(errors.New("gateway timeout")) }

func waitForText(name string) steps.WaitStep[order] {
	return steps.Wait(name, steps.On(textSignal, func(o *order, note string) { o.Note = note }))
}

// tryRepair fills in who, why and, unless given, any revision.
func (r *rig) tryRepair(id string, fix repair) (orchestrator.Instance, error) {
	fix.Actor, fix.Reason = "ana", "ticket 7"
	if fix.Revision == 0 {
		fix.Revision = orchestrator.AnyRevision
	}
	return r.Repair(r.T.Context(), id, fix)
}

func (r *rig) repair(id string, fix repair) orchestrator.Instance {
	r.T.Helper()
	instance, err := r.tryRepair(id, fix)
	Check(r.T, err)
	return instance
}

func (r *rig) wantRefusal(id string, fix repair, want error, words string) {
	r.T.Helper()
	if _, err := r.tryRepair(id, fix); !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		r.T.Errorf("%s: got %v, want %v with %q", fix.Action, err, want, words)
	}
}

// startAndDrive starts an instance and drives it as far as it goes.
func startAndDrive(t *testing.T, p *orchestrator.Process[order], key string, o order) orchestrator.Instance {
	t.Helper()
	Must(p.Start(t.Context(), key, o))
	return Must(p.Drive(t.Context(), key)).Instance
}

func driveTo(t *testing.T, p *orchestrator.Process[order], key string, want orchestrator.Status) orchestrator.Result[order] {
	t.Helper()
	result := Must(p.Drive(t.Context(), key))
	if result.Status != want {
		t.Fatalf("%s is %s at %q (%s), want %s", key, result.Status, result.CurrentStep, result.LastError, want)
	}
	return result
}

func TestRepairEditAndRetryAreLoggedAndGuardedByRevision(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("charge", func(ctx context.Context, o *order) error {
		if o.Note != "good" {
			return parkOrder(ctx, o)
		}
		return nil
	}))
	seen := startAndDrive(t, p, "k", order{Note: "bad", Marks: map[string]int{"a": 1, "b": 2}})

	edited := r.repair(seen.ID, repair{Action: "edit", Revision: seen.Revision, Payload: json.RawMessage(`{"note": "good", "marks": {"a": 1}}`)})
	r.wantRefusal(seen.ID, repair{Action: "retry", Revision: seen.Revision}, orchestrator.ErrChanged, "look again")
	r.wantRefusal(seen.ID, repair{Action: "edit", Patch: json.RawMessage(`{"note":"good"}`)}, orchestrator.ErrRefused, "already")
	r.repair(seen.ID, repair{Action: "retry", Revision: edited.Revision})
	r.repair(seen.ID, repair{Action: "edit", Patch: json.RawMessage(`{"marks": {"a": null, "c": 9007199254740993}}`)})

	if marks := driveTo(t, p, "k", "DONE").Payload.Marks; len(marks) != 1 || marks["c"] != 9007199254740993 {
		t.Errorf("marks = %v", marks)
	}
	log := r.Entries(seen.ID, "EDITED", "RETRIED")
	if got, want := string(Must(json.Marshal(log[0].Changes))), `[{"path":"/marks/b","old":2},{"path":"/note","value":"good","old":"bad"}]`; got != want {
		t.Errorf("changes = %s, want %s", got, want)
	}
	if log[1].Actor != "ana" || log[1].Detail != `ticket 7 [FAILED at "charge" -> RUNNING at "charge"]` {
		t.Errorf("entry = %+v", log[1])
	}
	r.wantRefusal(seen.ID, repair{Action: "terminate"}, orchestrator.ErrFinished, "DONE")
}

func TestRepairRefusesBadInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{MaxPayloadBytes: 100})
	id := startAndDrive(t, Define(r, waitForText("wait")), "k", order{}).ID
	for words, fix := range map[string]repair{
		"not a repair":   {Action: "mend"},
		"takes no step":  {Action: "cancel", Step: "wait"},
		"target step is": {Action: "move"},
		"either":         {Action: "edit"},
		"not valid JSON": {Action: "edit", Payload: json.RawMessage(`{`)},
		"must be one":    {Action: "edit", Payload: json.RawMessage(`null`)},
		"JSON object":    {Action: "edit", Patch: json.RawMessage(`[]`)},
		"NUL":            {Action: "edit", Patch: json.RawMessage(`{"note":"\u0000"}`)},
	} {
		r.wantRefusal(id, fix, orchestrator.ErrInvalid, words)
	}
	r.wantRefusal(id, repair{Action: "edit", Patch: json.RawMessage(`{"note":"` + strings.Repeat("x", 100) + `"}`)}, orchestrator.ErrTooLarge, "limit")
	for words, fix := range map[string]repair{
		"actor": {Reason: "r", Revision: 1}, "reason": {Actor: "a", Reason: " ", Revision: 1}, "revision": {Actor: "a", Reason: "r"},
	} {
		fix.Action = "pause"
		if _, err := r.Repair(t.Context(), id, fix); !errors.Is(err, orchestrator.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("without %s: %v", words, err)
		}
	}
	r.WantPath(id, "STARTED, wait WAITING")
}

func TestRepairWaitsForARunningStepAndKeepsItsResult(t *testing.T) {
	t.Parallel()
	for action, want := range map[orchestrator.Action]string{
		"skip": "charge OK, pack OK, ship OK", "move": "charge OK, ship OK", "cancel": "charge OK, charge COMPENSATED", "terminate": "charge OK",
	} {
		t.Run(string(action), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			began, cancelled, release := make(chan struct{}), make(chan struct{}), make(chan struct{})
			p := Define(r, steps.Call("charge", func(ctx context.Context, o *order) error {
				close(began)
				<-ctx.Done()
				close(cancelled)
				<-release
				o.N = 5
				return nil
			}).Undo(Nothing), steps.Call("pack", Nothing[order]), steps.Call("ship", Nothing[order]))
			r.StartWorker()
			id := Must(p.Start(t.Context(), "k", order{})).ID
			<-began
			r.repair(id, repair{Action: "edit", Patch: json.RawMessage(`{"note":"kept"}`)})
			fix := repair{Action: action}
			if action == "move" {
				fix.To = "ship"
			}
			r.repair(id, fix)
			<-cancelled
			r.wantRefusal(id, fix, orchestrator.ErrRefused, "already being")
			r.WantPath(id, "", "OK", "FINISHED")
			close(release)

			if result, _ := p.Await(t.Context(), "k"); result.Payload.N != 5 || result.Payload.Note != "kept" {
				t.Errorf("payload = %+v", result.Payload)
			}
			r.WantPath(id, want, "OK", "COMPENSATED")
		})
	}
}

func TestRepairSkipsAStepThenItsUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("reserve", Nothing[order]).Undo(Nothing), steps.Call("charge", parkOrder).Undo(parkOrder), waitForText("wait"))
	id := startAndDrive(t, p, "k", order{}).ID
	if after := r.repair(id, repair{Action: "skip"}); after.CurrentStep != "wait" {
		t.Fatalf("at %q", after.CurrentStep)
	}
	r.repair(id, repair{Action: "pause"})
	r.repair(id, repair{Action: "cancel"})
	driveTo(t, p, "k", "FAILED") // the skipped charge may have taken effect, so it is undone
	r.wantRefusal(id, repair{Action: "move", To: "wait"}, orchestrator.ErrRefused, "is an undo")
	r.wantRefusal(id, repair{Action: "cancel"}, orchestrator.ErrRefused, "retry or skip")
	r.repair(id, repair{Action: "skip"})
	driveTo(t, p, "k", "CANCELLED")
	r.WantPath(id, "reserve OK, reserve COMPENSATED", "OK", "COMPENSATED")
}

func TestRepairOfWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	call := func(name string) steps.Step[order] { return steps.Call(name, Nothing[order]) }
	p := Define(r, waitForText("wait").Remind(time.Hour, call("remind")).Timeout(2*time.Hour, call("give up")), call("ship"))
	for key, c := range map[string]struct {
		fixes []repair
		want  string
	}{
		"skip":   {[]repair{{Action: "skip"}}, "ship OK"},
		"signal": {[]repair{{Action: "signal", Signal: "go", Body: json.RawMessage(`"hi"`)}}, "wait SIGNAL, ship OK"},
		"body that does not fit": {
			[]repair{{Action: "signal", Signal: "go", Body: json.RawMessage(`7`)}, {Action: "skip"}}, "ship OK",
		},
		"timers": {[]repair{{Action: "fire-timer", Timer: "reminder"}, {Action: "fire-timer"}}, "remind OK, give up OK, ship OK"},
		"paused": {[]repair{{Action: "pause"}, {Action: "skip"}, {Action: "resume"}}, "ship OK"},
	} {
		id := startAndDrive(t, p, key, order{}).ID
		r.wantRefusal(id, repair{Action: "fire-timer"}, orchestrator.ErrRefused, `"reminder" of step "wait", "timeout"`)
		r.wantRefusal(id, repair{Action: "signal", Signal: "og"}, orchestrator.ErrRefused, `["go"]`)
		for _, fix := range c.fixes {
			r.repair(id, fix)
			Must(p.Drive(t.Context(), key))
		}
		driveTo(t, p, key, "DONE")
		r.WantPath(id, c.want, "OK", "SIGNAL")
	}
	later := Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "later", At: time.Now().Add(time.Hour)}))
	r.repair(later.ID, repair{Action: "fire-timer"})
	r.WantPath(later.ID, "STARTED, wait FIRED, wait WAITING")
}

func TestRepairAmongBranchesAndScopes(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Parallel("both", steps.Seq(steps.Call("a", parkOrder), steps.Call("a2", Nothing[order])), steps.Call("b", parkOrder)),
		steps.Scope("late", steps.Call("inner", Nothing[order])), steps.Call("last", Nothing[order]))

	id := startAndDrive(t, p, "each", order{}).ID
	r.wantRefusal(id, repair{Action: "skip"}, orchestrator.ErrRefused, `"a", "b"`)
	r.wantRefusal(id, repair{Action: "skip", Step: "last"}, orchestrator.ErrRefused, "not at step")
	r.wantRefusal(id, repair{Action: "move", Step: "b", To: "a2"}, orchestrator.ErrRefused, `"a`)
	r.wantRefusal(id, repair{Action: "move", Step: "b", To: "inner"}, orchestrator.ErrRefused, `move to "late"`)
	r.wantRefusal(id, repair{Action: "move", Step: "b", To: "nowhere"}, orchestrator.ErrRefused, `"last"`)
	r.repair(id, repair{Action: "move", Step: "a", To: "a2"})
	driveTo(t, p, "each", "FAILED")
	r.repair(id, repair{Action: "skip"})
	driveTo(t, p, "each", "DONE")
	r.WantPath(id, "a2 OK, inner OK, last OK", "OK")

	id = startAndDrive(t, p, "scope", order{}).ID
	r.repair(id, repair{Action: "skip", Step: "both"})
	driveTo(t, p, "scope", "DONE")
	r.WantPath(id, "inner OK, last OK", "OK")

	id = startAndDrive(t, p, "out", order{}).ID
	r.repair(id, repair{Action: "move", Step: "a", To: "last"})
	driveTo(t, p, "out", "DONE")
	r.WantPath(id, "last OK", "OK")
}

func TestRepairRunsAgainOnceWithTheFirstPayload(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("count", increment))
	first := startAndDrive(t, p, "k", order{N: 10})
	second := r.repair(first.ID, repair{Action: "run-again", Revision: first.Revision, Patch: json.RawMessage(`{"note":"again"}`)})
	r.wantRefusal(first.ID, repair{Action: "run-again"}, orchestrator.ErrRefused, "generation 2")
	r.wantRefusal(second.ID, repair{Action: "run-again"}, orchestrator.ErrRefused, "still RUNNING")
	if result := driveTo(t, p, "k", "DONE"); result.ID != second.ID || result.Payload.N != 11 || result.Payload.Note != "again" {
		t.Errorf("result = %+v", result)
	}
	r.WantPath(first.ID, "STARTED, count OK, FINISHED, RUN_AGAIN")
}

func TestRepairRevivesOrEndsARowThatWasSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("count", increment))
	mended, ended := Must(p.Start(t.Context(), "mended", order{})).ID, Must(p.Start(t.Context(), "ended", order{})).ID
	r.Exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,node}', '"gone"')`)
	r.StartWorker()
	Reach(t, p, "mended", "FAILED")
	Reach(t, p, "ended", "FAILED")
	r.wantRefusal(mended, repair{Action: "retry"}, orchestrator.ErrRefused, "or terminate it")

	r.Exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,node}', '"count"') WHERE id = $1`, mended)
	r.repair(mended, repair{Action: "retry"})
	Reach(t, p, "mended", "DONE")
	if after := r.repair(ended, repair{Action: "terminate"}); after.Status != "CANCELLED" {
		t.Errorf("status = %s", after.Status)
	}
	r.WantPath(ended, "STARTED, TERMINATE, FINISHED")
}

func TestRepairSkipOfChildrenCancelsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var undone atomic.Int32
	child := steps.Define("item", steps.Call("hold", Nothing[order]).Undo(func(context.Context, *order) error { undone.Add(1); return nil }), waitForText("wait"))
	p := Define(r, steps.Each("items", child, 2, func(*order) []order { return make([]order, 3) }, nil), steps.Call("last", Nothing[order]))
	r.StartWorker()
	id := Must(p.Start(t.Context(), "k", order{})).ID
	pgtest.Eventually(t, "two children wait", func() bool {
		return Must(r.Count(t.Context(), orchestrator.Filter{ParentID: id, Step: "wait"})).N == 2
	})
	r.repair(id, repair{Action: "skip"})
	Reach(t, p, "k", "DONE")
	if n := Must(r.Count(t.Context(), orchestrator.Filter{ParentID: id})).N; n != 2 || undone.Load() != 2 {
		t.Errorf("%d children, %d undone", n, undone.Load())
	}
}

func TestRepairOfATaskClosesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	task := steps.Confirm[order]("approve").Users("bo")
	p := Define(r, task, steps.Call("old", Nothing[order]))
	r.StartWorker()
	ids := map[string]string{}
	for _, key := range []string{"skipped", "damaged", "migrated"} {
		ids[key] = Must(p.Start(t.Context(), key, order{})).ID
		Reach(t, p, key, "WAITING")
	}
	r.repair(ids["skipped"], repair{Action: "skip"})
	Reach(t, p, "skipped", "DONE")
	r.Exec(`UPDATE {s}.process_instance SET state = '[]' WHERE business_key = 'damaged'`)
	r.repair(ids["damaged"], repair{Action: "terminate"})

	next := r.replica(orchestrator.Config{})
	Define(next, task, steps.Call("new", Nothing[order]))
	next.StartWorker()
	r.migrate(orchestrator.Migration{})
	desk := tasks.For(r.Engine, tasks.Person{ID: "bo"})
	open := Must(desk.List(t.Context(), tasks.Query{})).Tasks
	if len(open) != 1 {
		t.Fatalf("open tasks: %+v", open)
	}
	Check(t, desk.Complete(t.Context(), open[0].ID, struct{}{}))
	Reach(t, p, "migrated", "DONE")
	r.WantPath(ids["migrated"], "approve OK, new OK", "OK")
}

func TestRepairOfASetAsideChildLeavesNoItemOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Each("items", steps.Define("item", waitForText("wait")), 1, func(*order) []order { return make([]order, 2) }, nil))
	r.StartWorker()
	parent := Must(p.Start(t.Context(), "k", order{})).ID
	for range 2 {
		var waiting []orchestrator.Instance
		pgtest.Eventually(t, "a child waits", func() bool {
			waiting = Must(r.List(t.Context(), orchestrator.Filter{ParentID: parent, Statuses: []orchestrator.Status{"WAITING"}}, "", 0)).Instances
			return len(waiting) == 1
		})
		r.Exec(`UPDATE {s}.process_instance SET status = 'FAILED' WHERE id = $1`, waiting[0].ID) // as SetAside leaves it
		r.repair(waiting[0].ID, repair{Action: "retry"})
		r.repair(waiting[0].ID, repair{Action: "skip"})
	}
	Reach(t, p, "k", "DONE")
}
