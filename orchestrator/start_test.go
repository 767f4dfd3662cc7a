package orchestrator_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestStartAndSignalStayIdempotentAfterTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait"))
	r.run()
	first := must(p.SignalWithStart(t.Context(), "k", order{N: 1}, faultGo.With("R", 1)))
	must(p.Await(t.Context(), "k"))

	again := must(p.SignalWithStart(t.Context(), "k", order{N: 2}, faultGo.With("R", 2)))

	faultEqual(t, "first", first, orchestrator.Started{ID: first.ID, Generation: 1, Created: true})
	faultEqual(t, "again", again, orchestrator.Started{ID: first.ID, Generation: 1})
	faultEqual(t, "a plain start", must(p.Start(t.Context(), "k", order{})), again)
	check(t, p.Signal(t.Context(), "k", faultGo.With("R", 3)))
	faultIs(t, p.Signal(t.Context(), "k", faultGo.With("new", 4)), orchestrator.ErrFinished)
	faultIs(t, p.Signal(t.Context(), "nobody", faultGo.With("R", 5)), orchestrator.ErrNotFound, "nobody")
	faultEqual(t, "payload", must(p.Get(t.Context(), "k")).Payload, order{N: 1, Items: []int{1}})
}

func TestStartAgainMakesOneNextGeneration(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait"))
	r.run()
	must(p.Start(t.Context(), "k", order{}))
	_, err := p.StartAgain(t.Context(), "k", 1, order{})
	faultIs(t, err, orchestrator.ErrRefused, "still")
	check(t, p.Signal(t.Context(), "k", faultGo.With("R", 1)))
	must(p.Await(t.Context(), "k"))

	second := must(p.StartAgain(t.Context(), "k", 1, order{}))
	check(t, p.Signal(t.Context(), "k", faultGo.With("R", 1))) // resent, and not for this generation
	check(t, p.Signal(t.Context(), "k", faultGo.With("S", 2)))

	faultEqual(t, "items", must(p.Await(t.Context(), "k")).Payload.Items, []int{2})
	faultEqual(t, "second", second, orchestrator.Started{ID: second.ID, Generation: 2, Created: true})
	faultEqual(t, "asked twice", must(p.StartAgain(t.Context(), "k", 1, order{})), orchestrator.Started{ID: second.ID, Generation: 2})
	_, err = p.StartAgain(t.Context(), "k", 3, order{})
	faultIs(t, err, orchestrator.ErrNotFound)
}

func TestKeyOfAParkedInstanceIsNotTakenOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("s", func(ctx context.Context, _ *order) error {
		if info := steps.From(ctx); info.BusinessKey == "parked" && info.Attempt == 1 {
			return steps.Park(nil)
		}
		return nil
	}))
	r.run()
	first := must(p.Start(t.Context(), "parked", order{}))
	reach(t, p, "parked", orchestrator.StatusFailed)

	faultEqual(t, "id", must(p.Start(t.Context(), "parked", order{})).ID, first.ID)
	_, err := p.StartAgain(t.Context(), "parked", 1, order{})
	faultIs(t, err, orchestrator.ErrRefused, "FAILED")
	faultStart(t, p, "k", 100)
	check(t, p.Retry(t.Context(), "parked"))

	r.faultAwaitCount(101, `status = 'DONE'`)
}

func TestOverlappingBatchesCreateEachKeyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("s", increment))
	var created faultNotes[string]
	var ids sync.Map
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			requests := make([]orchestrator.Request[order], 200)
			for i := range requests {
				requests[i].BusinessKey = fmt.Sprint("k", i%150)
			}
			if caller%2 == 1 {
				slices.Reverse(requests)
			}
			for i, started := range must(p.StartMany(t.Context(), requests)) {
				if id, _ := ids.LoadOrStore(requests[i].BusinessKey, started.ID); id != started.ID {
					t.Errorf("%s has two ids", requests[i].BusinessKey)
				}
				if started.Created {
					created.add(started.ID)
				}
			}
		})
	}
	callers.Wait()

	faultEqual(t, "created and stored", []int{len(created.all()), r.faultCount("true")}, []int{150, 150})
	faultEqual(t, "an empty batch", len(must(p.StartMany(t.Context(), nil))), 0)
}

func TestStartForLaterWaitsAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultUndoable("s"))
	r.run()
	now := value[time.Time](r, `SELECT statement_timestamp()`)
	soon := now.Add(300 * time.Millisecond)

	must(p.StartMany(t.Context(), []orchestrator.Request[order]{{BusinessKey: "soon", At: soon}, {BusinessKey: "later", At: now.Add(time.Hour)}}))

	if finished := must(p.Await(t.Context(), "soon")).FinishedAt; finished.Before(soon) {
		t.Errorf("it finished %v early", soon.Sub(finished))
	}
	later := must(p.Get(t.Context(), "later"))
	faultEqual(t, "status and due time", []any{later.Status, later.NextAttemptAt}, []any{"WAITING", now.Add(time.Hour).UTC()})
	check(t, p.Cancel(t.Context(), "later", ""))
	reach(t, p, "later", orchestrator.StatusCancelled)
	r.wantPath(later.ID, "", "OK", "COMPENSATED")
}

func TestInstancesAreFoundByKeyAloneAndByID(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait"))
	const key = `Ünï 'q' %_\ {s} $1 ☃`
	first := must(p.Start(t.Context(), key, order{}))
	second := must(register(r, steps.Define("other", faultWait("wait"))).Start(t.Context(), key, order{}))

	found := must(r.Find(t.Context(), key))

	faultEqual(t, "found", []any{len(found), found[0].ID, found[1].ID}, []any{2, second.ID, first.ID})
	faultEqual(t, "key", must(r.Get(t.Context(), first.ID)).BusinessKey, key)
	faultEqual(t, "found by a pattern", len(must(r.Find(t.Context(), "%"))), 0)
	_, err := r.Get(t.Context(), "order-1")
	faultIs(t, err, orchestrator.ErrInvalid, "Find")
	_, err = p.Await(t.Context(), "nobody")
	faultIs(t, err, orchestrator.ErrNotFound)
	_, err = orchestrator.Open[order](r.Engine, "unknown").Start(t.Context(), "k", order{})
	faultIs(t, err, orchestrator.ErrNotFound, "register")
}
