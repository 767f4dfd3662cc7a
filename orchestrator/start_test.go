package orchestrator_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestStartAndSignalStayIdempotentAfterTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"))
	r.StartWorker()
	first := Must(p.SignalWithStart(t.Context(), "k", order{N: 1}, goSignal.With("R", 1)))
	Must(p.Await(t.Context(), "k"))

	again := Must(p.SignalWithStart(t.Context(), "k", order{N: 2}, goSignal.With("R", 2)))

	Equal(t, "first", first, orchestrator.Started{ID: first.ID, Generation: 1, Created: true})
	Equal(t, "again", again, orchestrator.Started{ID: first.ID, Generation: 1})
	Equal(t, "a plain start", Must(p.Start(t.Context(), "k", order{})), again)
	Check(t, p.Signal(t.Context(), "k", goSignal.With("R", 3)))
	ErrorIs(t, p.Signal(t.Context(), "k", goSignal.With("new", 4)), orchestrator.ErrFinished)
	ErrorIs(t, p.Signal(t.Context(), "nobody", goSignal.With("R", 5)), orchestrator.ErrNotFound, "nobody")
	Equal(t, "payload", Must(p.Get(t.Context(), "k")).Payload, order{N: 1, Items: []int{1}})
}

func TestStartAgainMakesOneNextGeneration(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	_, err := p.StartAgain(t.Context(), "k", 1, order{})
	ErrorIs(t, err, orchestrator.ErrRefused, "still")
	Check(t, p.Signal(t.Context(), "k", goSignal.With("R", 1)))
	Must(p.Await(t.Context(), "k"))

	second := Must(p.StartAgain(t.Context(), "k", 1, order{}))
	Check(t, p.Signal(t.Context(), "k", goSignal.With("R", 1))) // resent, and not for this generation
	Check(t, p.Signal(t.Context(), "k", goSignal.With("S", 2)))

	Equal(t, "items", Must(p.Await(t.Context(), "k")).Payload.Items, []int{2})
	Equal(t, "second", second, orchestrator.Started{ID: second.ID, Generation: 2, Created: true})
	Equal(t, "asked twice", Must(p.StartAgain(t.Context(), "k", 1, order{})), orchestrator.Started{ID: second.ID, Generation: 2})
	_, err = p.StartAgain(t.Context(), "k", 3, order{})
	ErrorIs(t, err, orchestrator.ErrNotFound)
}

func TestKeyOfAParkedInstanceIsNotTakenOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", func(ctx context.Context, _ *order) error {
		if info := steps.From(ctx); info.BusinessKey == "parked" && info.Attempt == 1 {
			return steps.Park(nil)
		}
		return nil
	}))
	r.StartWorker()
	first := Must(p.Start(t.Context(), "parked", order{}))
	Reach(t, p, "parked", orchestrator.StatusFailed)

	Equal(t, "id", Must(p.Start(t.Context(), "parked", order{})).ID, first.ID)
	_, err := p.StartAgain(t.Context(), "parked", 1, order{})
	ErrorIs(t, err, orchestrator.ErrRefused, "FAILED")
	startNumbered(t, p, "k", 100)
	Check(t, p.Retry(t.Context(), "parked"))

	r.AwaitInstances(101, `status = 'DONE'`)
}

func TestOverlappingBatchesCreateEachKeyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", increment))
	var created Notes[string]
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
			for i, started := range Must(p.StartMany(t.Context(), requests)) {
				if id, _ := ids.LoadOrStore(requests[i].BusinessKey, started.ID); id != started.ID {
					t.Errorf("%s has two ids", requests[i].BusinessKey)
				}
				if started.Created {
					created.Add(started.ID)
				}
			}
		})
	}
	callers.Wait()

	Equal(t, "created and stored", []int{len(created.All()), r.CountInstances("true")}, []int{150, 150})
	Equal(t, "an empty batch", len(Must(p.StartMany(t.Context(), nil))), 0)
}

func TestStartForLaterWaitsAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, undoableStep("s"))
	r.StartWorker()
	now := Value[time.Time](r, `SELECT statement_timestamp()`)
	soon := now.Add(300 * time.Millisecond)

	Must(p.StartMany(t.Context(), []orchestrator.Request[order]{{BusinessKey: "soon", At: soon}, {BusinessKey: "later", At: now.Add(time.Hour)}}))

	if finished := Must(p.Await(t.Context(), "soon")).FinishedAt; finished.Before(soon) {
		t.Errorf("it finished %v early", soon.Sub(finished))
	}
	later := Must(p.Get(t.Context(), "later"))
	Equal(t, "status and due time", []any{later.Status, later.NextAttemptAt}, []any{"WAITING", now.Add(time.Hour).UTC()})
	Check(t, p.Cancel(t.Context(), "later", ""))
	Reach(t, p, "later", orchestrator.StatusCancelled)
	r.WantPath(later.ID, "", "OK", "COMPENSATED")
}

func TestInstancesAreFoundByKeyAloneAndByID(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"))
	const key = `Ünï 'q' %_\ {s} $1 ☃`
	first := Must(p.Start(t.Context(), key, order{}))
	second := Must(Register(r, steps.Define("other", waitForGo("wait"))).Start(t.Context(), key, order{}))

	found := Must(r.Find(t.Context(), key))

	Equal(t, "found", []any{len(found), found[0].ID, found[1].ID}, []any{2, second.ID, first.ID})
	Equal(t, "key", Must(r.Get(t.Context(), first.ID)).BusinessKey, key)
	Equal(t, "found by a pattern", len(Must(r.Find(t.Context(), "%"))), 0)
	_, err := r.Get(t.Context(), "order-1")
	ErrorIs(t, err, orchestrator.ErrInvalid, "Find")
	_, err = p.Await(t.Context(), "nobody")
	ErrorIs(t, err, orchestrator.ErrNotFound)
	_, err = orchestrator.Open[order](r.Engine, "unknown").Start(t.Context(), "k", order{})
	ErrorIs(t, err, orchestrator.ErrNotFound, "register")
}
