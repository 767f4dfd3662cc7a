package orchestrator_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

type repair = orchestrator.Repair

var repairGo = steps.NewSignal[string]("go")

func repairParks(context.Context, *order) error { return steps.Park(errors.New("gateway timeout")) }

func repairWait(name string) steps.WaitStep[order] {
	return steps.Wait(name, steps.On(repairGo, func(o *order, note string) { o.Note = note }))
}

// tryRepair fills in who, why and, unless given, any revision.
func (r *rig) tryRepair(id string, fix repair) (orchestrator.Instance, error) {
	fix.Actor, fix.Reason = "ana", "ticket 7"
	if fix.Revision == 0 {
		fix.Revision = orchestrator.AnyRevision
	}
	return r.Repair(r.t.Context(), id, fix)
}

func (r *rig) repair(id string, fix repair) orchestrator.Instance {
	r.t.Helper()
	instance, err := r.tryRepair(id, fix)
	check(r.t, err)
	return instance
}

func (r *rig) repairFails(id string, fix repair, want error, words string) {
	r.t.Helper()
	if _, err := r.tryRepair(id, fix); !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		r.t.Errorf("%s: got %v, want %v with %q", fix.Action, err, want, words)
	}
}

// repairStart starts an instance and drives it as far as it goes.
func repairStart(t *testing.T, p *orchestrator.Process[order], key string, o order) orchestrator.Instance {
	t.Helper()
	must(p.Start(t.Context(), key, o))
	return must(p.Drive(t.Context(), key)).Instance
}

func repairDrive(t *testing.T, p *orchestrator.Process[order], key string, want orchestrator.Status) orchestrator.Result[order] {
	t.Helper()
	result := must(p.Drive(t.Context(), key))
	if result.Status != want {
		t.Fatalf("%s is %s at %q (%s), want %s", key, result.Status, result.CurrentStep, result.LastError, want)
	}
	return result
}

func TestRepairEditAndRetryAreLoggedAndGuardedByRevision(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("charge", func(ctx context.Context, o *order) error {
		if o.Note != "good" {
			return repairParks(ctx, o)
		}
		return nil
	}))
	seen := repairStart(t, p, "k", order{Note: "bad", Marks: map[string]int{"a": 1, "b": 2}})

	edited := r.repair(seen.ID, repair{Action: "edit", Revision: seen.Revision, Payload: json.RawMessage(`{"note": "good", "marks": {"a": 1}}`)})
	r.repairFails(seen.ID, repair{Action: "retry", Revision: seen.Revision}, orchestrator.ErrChanged, "look again")
	r.repairFails(seen.ID, repair{Action: "edit", Patch: json.RawMessage(`{"note":"good"}`)}, orchestrator.ErrRefused, "already")
	r.repair(seen.ID, repair{Action: "retry", Revision: edited.Revision})
	r.repair(seen.ID, repair{Action: "edit", Patch: json.RawMessage(`{"marks": {"a": null, "c": 9007199254740993}}`)})

	if marks := repairDrive(t, p, "k", "DONE").Payload.Marks; len(marks) != 1 || marks["c"] != 9007199254740993 {
		t.Errorf("marks = %v", marks)
	}
	log := r.history(seen.ID, "EDITED", "RETRIED")
	if got, want := string(must(json.Marshal(log[0].Changes))), `[{"path":"/marks/b","old":2},{"path":"/note","value":"good","old":"bad"}]`; got != want {
		t.Errorf("changes = %s, want %s", got, want)
	}
	if log[1].Actor != "ana" || log[1].Detail != `ticket 7 [FAILED at "charge" -> RUNNING at "charge"]` {
		t.Errorf("entry = %+v", log[1])
	}
	r.repairFails(seen.ID, repair{Action: "terminate"}, orchestrator.ErrFinished, "DONE")
}

func TestRepairRefusesBadInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{MaxPayloadBytes: 100})
	id := repairStart(t, define(r, repairWait("wait")), "k", order{}).ID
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
		r.repairFails(id, fix, orchestrator.ErrInvalid, words)
	}
	r.repairFails(id, repair{Action: "edit", Patch: json.RawMessage(`{"note":"` + strings.Repeat("x", 100) + `"}`)}, orchestrator.ErrTooLarge, "limit")
	for words, fix := range map[string]repair{
		"actor": {Reason: "r", Revision: 1}, "reason": {Actor: "a", Reason: " ", Revision: 1}, "revision": {Actor: "a", Reason: "r"},
	} {
		fix.Action = "pause"
		if _, err := r.Repair(t.Context(), id, fix); !errors.Is(err, orchestrator.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("without %s: %v", words, err)
		}
	}
	r.wantPath(id, "STARTED, wait WAITING")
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
			p := define(r, steps.Call("charge", func(ctx context.Context, o *order) error {
				close(began)
				<-ctx.Done()
				close(cancelled)
				<-release
				o.N = 5
				return nil
			}).Undo(nothing), steps.Call("pack", nothing[order]), steps.Call("ship", nothing[order]))
			r.run()
			id := must(p.Start(t.Context(), "k", order{})).ID
			<-began
			r.repair(id, repair{Action: "edit", Patch: json.RawMessage(`{"note":"kept"}`)})
			fix := repair{Action: action}
			if action == "move" {
				fix.To = "ship"
			}
			r.repair(id, fix)
			<-cancelled
			r.repairFails(id, fix, orchestrator.ErrRefused, "already being")
			r.wantPath(id, "", "OK", "FINISHED")
			close(release)

			if result, _ := p.Await(t.Context(), "k"); result.Payload.N != 5 || result.Payload.Note != "kept" {
				t.Errorf("payload = %+v", result.Payload)
			}
			r.wantPath(id, want, "OK", "COMPENSATED")
		})
	}
}

func TestRepairSkipsAStepThenItsUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("reserve", nothing[order]).Undo(nothing), steps.Call("charge", repairParks).Undo(repairParks), repairWait("wait"))
	id := repairStart(t, p, "k", order{}).ID
	if after := r.repair(id, repair{Action: "skip"}); after.CurrentStep != "wait" {
		t.Fatalf("at %q", after.CurrentStep)
	}
	r.repair(id, repair{Action: "pause"})
	r.repair(id, repair{Action: "cancel"})
	repairDrive(t, p, "k", "FAILED") // the skipped charge may have taken effect, so it is undone
	r.repairFails(id, repair{Action: "move", To: "wait"}, orchestrator.ErrRefused, "is an undo")
	r.repairFails(id, repair{Action: "cancel"}, orchestrator.ErrRefused, "retry or skip")
	r.repair(id, repair{Action: "skip"})
	repairDrive(t, p, "k", "CANCELLED")
	r.wantPath(id, "reserve OK, reserve COMPENSATED", "OK", "COMPENSATED")
}

func TestRepairOfWaits(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	call := func(name string) steps.Step[order] { return steps.Call(name, nothing[order]) }
	p := define(r, repairWait("wait").Remind(time.Hour, call("remind")).Timeout(2*time.Hour, call("give up")), call("ship"))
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
		id := repairStart(t, p, key, order{}).ID
		r.repairFails(id, repair{Action: "fire-timer"}, orchestrator.ErrRefused, `"reminder" of step "wait", "timeout"`)
		r.repairFails(id, repair{Action: "signal", Signal: "og"}, orchestrator.ErrRefused, `["go"]`)
		for _, fix := range c.fixes {
			r.repair(id, fix)
			must(p.Drive(t.Context(), key))
		}
		repairDrive(t, p, key, "DONE")
		r.wantPath(id, c.want, "OK", "SIGNAL")
	}
	later := must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "later", At: time.Now().Add(time.Hour)}))
	r.repair(later.ID, repair{Action: "fire-timer"})
	r.wantPath(later.ID, "STARTED, wait FIRED, wait WAITING")
}

func TestRepairAmongBranchesAndScopes(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Parallel("both", steps.Seq(steps.Call("a", repairParks), steps.Call("a2", nothing[order])), steps.Call("b", repairParks)),
		steps.Scope("late", steps.Call("inner", nothing[order])), steps.Call("last", nothing[order]))

	id := repairStart(t, p, "each", order{}).ID
	r.repairFails(id, repair{Action: "skip"}, orchestrator.ErrRefused, `"a", "b"`)
	r.repairFails(id, repair{Action: "skip", Step: "last"}, orchestrator.ErrRefused, "not at step")
	r.repairFails(id, repair{Action: "move", Step: "b", To: "a2"}, orchestrator.ErrRefused, `"a`)
	r.repairFails(id, repair{Action: "move", Step: "b", To: "inner"}, orchestrator.ErrRefused, `move to "late"`)
	r.repairFails(id, repair{Action: "move", Step: "b", To: "nowhere"}, orchestrator.ErrRefused, `"last"`)
	r.repair(id, repair{Action: "move", Step: "a", To: "a2"})
	repairDrive(t, p, "each", "FAILED")
	r.repair(id, repair{Action: "skip"})
	repairDrive(t, p, "each", "DONE")
	r.wantPath(id, "a2 OK, inner OK, last OK", "OK")

	id = repairStart(t, p, "scope", order{}).ID
	r.repair(id, repair{Action: "skip", Step: "both"})
	repairDrive(t, p, "scope", "DONE")
	r.wantPath(id, "inner OK, last OK", "OK")

	id = repairStart(t, p, "out", order{}).ID
	r.repair(id, repair{Action: "move", Step: "a", To: "last"})
	repairDrive(t, p, "out", "DONE")
	r.wantPath(id, "last OK", "OK")
}

func TestRepairRunsAgainOnceWithTheFirstPayload(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("count", increment))
	first := repairStart(t, p, "k", order{N: 10})
	second := r.repair(first.ID, repair{Action: "run-again", Revision: first.Revision, Patch: json.RawMessage(`{"note":"again"}`)})
	r.repairFails(first.ID, repair{Action: "run-again"}, orchestrator.ErrRefused, "generation 2")
	r.repairFails(second.ID, repair{Action: "run-again"}, orchestrator.ErrRefused, "still RUNNING")
	if result := repairDrive(t, p, "k", "DONE"); result.ID != second.ID || result.Payload.N != 11 || result.Payload.Note != "again" {
		t.Errorf("result = %+v", result)
	}
	r.wantPath(first.ID, "STARTED, count OK, FINISHED, RUN_AGAIN")
}

func TestRepairRevivesOrEndsARowThatWasSetAside(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("count", increment))
	mended, ended := must(p.Start(t.Context(), "mended", order{})).ID, must(p.Start(t.Context(), "ended", order{})).ID
	r.exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,node}', '"gone"')`)
	r.run()
	reach(t, p, "mended", "FAILED")
	reach(t, p, "ended", "FAILED")
	r.repairFails(mended, repair{Action: "retry"}, orchestrator.ErrRefused, "or terminate it")

	r.exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,node}', '"count"') WHERE id = $1`, mended)
	r.repair(mended, repair{Action: "retry"})
	reach(t, p, "mended", "DONE")
	if after := r.repair(ended, repair{Action: "terminate"}); after.Status != "CANCELLED" {
		t.Errorf("status = %s", after.Status)
	}
	r.wantPath(ended, "STARTED, TERMINATE, FINISHED")
}

func TestRepairSkipOfChildrenCancelsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var undone atomic.Int32
	child := steps.Define("item", steps.Call("hold", nothing[order]).Undo(func(context.Context, *order) error { undone.Add(1); return nil }), repairWait("wait"))
	p := define(r, steps.Each("items", child, 2, func(*order) []order { return make([]order, 3) }, nil), steps.Call("last", nothing[order]))
	r.run()
	id := must(p.Start(t.Context(), "k", order{})).ID
	pgtest.Eventually(t, "two children wait", func() bool {
		return must(r.Count(t.Context(), orchestrator.Filter{ParentID: id, Step: "wait"})).N == 2
	})
	r.repair(id, repair{Action: "skip"})
	reach(t, p, "k", "DONE")
	if n := must(r.Count(t.Context(), orchestrator.Filter{ParentID: id})).N; n != 2 || undone.Load() != 2 {
		t.Errorf("%d children, %d undone", n, undone.Load())
	}
}

func TestRepairOfATaskClosesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	task := steps.Confirm[order]("approve").Users("bo")
	p := define(r, task, steps.Call("old", nothing[order]))
	r.run()
	ids := map[string]string{}
	for _, key := range []string{"skipped", "damaged", "migrated"} {
		ids[key] = must(p.Start(t.Context(), key, order{})).ID
		reach(t, p, key, "WAITING")
	}
	r.repair(ids["skipped"], repair{Action: "skip"})
	reach(t, p, "skipped", "DONE")
	r.exec(`UPDATE {s}.process_instance SET state = '[]' WHERE business_key = 'damaged'`)
	r.repair(ids["damaged"], repair{Action: "terminate"})

	next := r.replica(orchestrator.Config{})
	define(next, task, steps.Call("new", nothing[order]))
	next.run()
	r.migrate(orchestrator.Migration{})
	desk := tasks.For(r.Engine, tasks.Person{ID: "bo"})
	open := must(desk.List(t.Context(), tasks.Query{})).Tasks
	if len(open) != 1 {
		t.Fatalf("open tasks: %+v", open)
	}
	check(t, desk.Complete(t.Context(), open[0].ID, struct{}{}))
	reach(t, p, "migrated", "DONE")
	r.wantPath(ids["migrated"], "approve OK, new OK", "OK")
}

func TestRepairOfASetAsideChildLeavesNoItemOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Each("items", steps.Define("item", repairWait("wait")), 1, func(*order) []order { return make([]order, 2) }, nil))
	r.run()
	parent := must(p.Start(t.Context(), "k", order{})).ID
	for range 2 {
		var waiting []orchestrator.Instance
		pgtest.Eventually(t, "a child waits", func() bool {
			waiting = must(r.List(t.Context(), orchestrator.Filter{ParentID: parent, Statuses: []orchestrator.Status{"WAITING"}}, "", 0)).Instances
			return len(waiting) == 1
		})
		r.exec(`UPDATE {s}.process_instance SET status = 'FAILED' WHERE id = $1`, waiting[0].ID) // as SetAside leaves it
		r.repair(waiting[0].ID, repair{Action: "retry"})
		r.repair(waiting[0].ID, repair{Action: "skip"})
	}
	reach(t, p, "k", "DONE")
}
