package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestUndoIncludesAStepWhoseOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	lost, no := errors.New("no reply"), steps.Reject("no")
	for name, c := range map[string]struct {
		replies []error
		tx      bool
		want    []string
	}{
		"every reply lost, then cancelled": {replies: []error{lost, lost, lost}, want: []string{"charge (undo) true", "first (undo) false"}},
		"rejected after a lost reply":      {replies: []error{lost, no}, want: []string{"charge (undo) true", "first (undo) false"}},
		"rejected at once":                 {replies: []error{no}, want: []string{"first (undo) false"}},
		"rejected after not yet":           {replies: []error{steps.NotYet(0), no}, want: []string{"first (undo) false"}},
		"a Tx that failed had no effect":   {replies: []error{lost, no}, tx: true, want: []string{"first (undo) false"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			var undone Notes[string]
			var calls atomic.Int32
			undo := func(ctx context.Context, _ *order) error {
				undone.Add(fmt.Sprint(steps.From(ctx).Step, " ", steps.From(ctx).OutcomeUnknown))
				return nil
			}
			charge := steps.Call("charge", func(context.Context, *order) error { return c.replies[calls.Add(1)-1] })
			if c.tx {
				charge = steps.Tx("charge", func(context.Context, *sqlx.Tx, *order) error { return c.replies[calls.Add(1)-1] })
			}
			p := Define(r, steps.Call("first", Nothing[order]).Undo(undo), charge.Undo(undo).Retry(retryAtOnce))
			r.StartWorker()
			Must(p.Start(t.Context(), "k", order{}))

			if _, err := p.Await(t.Context(), "k"); errors.Is(err, orchestrator.ErrParked) {
				Equal(t, "undone while parked", undone.All(), nil)
				Check(t, p.Cancel(t.Context(), "k", "give up"))
				Reach(t, p, "k", orchestrator.StatusCancelled)
			}

			Equal(t, "undone", undone.All(), c.want)
		})
	}
}

func TestAwaitAfterCancellingAParkedInstanceWaitsForTheUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, undoableStep("first"), steps.Call("s", func(context.Context, *order) error { return steps.Park(nil) }))
	stop := r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	Reach(t, p, "k", orchestrator.StatusFailed)
	stop()
	Check(t, p.Cancel(t.Context(), "k", "give up"))

	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := p.Await(brief, "k")
	ErrorIs(t, err, context.DeadlineExceeded)
	r.StartWorker()

	_, err = p.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrCancelled, "give up")
}

func TestUndoThatOvertakesItsActionSharesItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var warehouse sync.Map // key → "reserved" or "released", whichever came first
	network, delivered := NewGate[order](t), make(chan any, 1)
	p := Define(r, steps.Call("reserve", func(ctx context.Context, o *order) error {
		go func() {
			_ = network.Block(ctx, o)
			state, _ := warehouse.LoadOrStore(steps.From(ctx).IdempotencyKey, "reserved")
			delivered <- state
		}()
		<-ctx.Done()
		return ctx.Err()
	}).Undo(func(ctx context.Context, _ *order) error {
		warehouse.Store(steps.From(ctx).ForwardKey, "released")
		return nil
	}).Timeout(20*time.Millisecond).Retry(steps.Interval{Attempts: 1}).UndoWhenExhausted())
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	Reach(t, p, "k", orchestrator.StatusCompensated)

	network.Open()

	Equal(t, "the late reservation found", Receive(t, delivered), "released")
}

func TestUndoWaitsForTheLaterUndoToSucceed(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	slow := NewGate[order](t)
	p := Define(r, undoableStep("a"),
		steps.Call("b", Nothing[order]).UndoRetry(retryAtOnce).Undo(func(ctx context.Context, o *order) error {
			if steps.From(ctx).Attempt == 1 {
				return errors.New("once")
			}
			return slow.Pass(ctx, o)
		}),
		steps.Call("c", rejectOrder))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	slow.AwaitEntries(t, 1)
	Equal(t, "status", Must(p.Get(t.Context(), "k")).Status, orchestrator.StatusCompensating)
	Check(t, p.Cancel(t.Context(), "k", "a cancel does not disturb an undo"))

	slow.Open()

	Reach(t, p, "k", orchestrator.StatusCompensated)
	r.WantPath(started.ID, "STARTED, a OK, b OK, c REJECTED, b (undo) RETRY, b COMPENSATED, a COMPENSATED, FINISHED")
}

func TestCancelAndDeadlineUndoWithALiveContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	never := NewGate[order](t)
	body := []steps.Step[order]{undoableStep("a"), undoableStep("b"), steps.Call("c", never.Pass)}
	cancelled, late := Define(r, body...), Register(r, steps.Define("late", body...).Deadline(1500*time.Millisecond))
	r.StartWorker()
	first, second := Must(cancelled.Start(t.Context(), "k", order{})), Must(late.Start(t.Context(), "k", order{}))
	never.AwaitEntries(t, 2)

	Check(t, orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p").Cancel(t.Context(), "k", "changed their mind"))

	_, err := cancelled.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrCancelled, "changed their mind")
	_, err = late.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrRejected, "deadline")
	for _, id := range []string{first.ID, second.ID} {
		r.WantPath(id, "c INTERRUPTED, b COMPENSATED, a COMPENSATED", "INTERRUPTED", "RETRY", "COMPENSATED")
	}
	Check(t, cancelled.Cancel(t.Context(), "k", "again"))
	ErrorIs(t, late.Cancel(t.Context(), "k", ""), orchestrator.ErrFinished)
	ErrorIs(t, late.Cancel(t.Context(), "nobody", ""), orchestrator.ErrNotFound)
}

func TestStepThatSucceedsDespiteACancelIsRecordedAndUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	var seen Notes[string]
	p := Define(r, steps.Call("last", func(ctx context.Context, o *order) error {
		o.Note = "charge-1"
		return gate.Block(ctx, o)
	}).Undo(func(_ context.Context, o *order) error {
		seen.Add(o.Note)
		return nil
	}))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)

	Check(t, p.Cancel(t.Context(), "k", ""))
	gate.Open()

	Reach(t, p, "k", orchestrator.StatusCancelled)
	r.WantPath(started.ID, "CANCEL, last OK, last COMPENSATED", "CANCEL", "OK", "COMPENSATED")
	Equal(t, "the undo saw", seen.All(), []string{"charge-1"})
}

func TestFailedUndoParksWithBothErrorsAndRetryResumesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var repaired atomic.Bool
	p := Define(r, undoableStep("a"),
		steps.Call("b", Nothing[order]).UndoRetry(retryAtOnce).Undo(func(context.Context, *order) error {
			if repaired.Load() {
				return nil
			}
			return errors.New("refunds are down")
		}),
		steps.Call("c", func(context.Context, *order) error { return steps.Reject("out of stock") }))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	_, err := p.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrParked, "b (undo)", "refunds are down", "out of stock")

	repaired.Store(true)
	Check(t, p.Retry(t.Context(), "k"))

	_, err = p.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrRejected, "out of stock")
	r.WantPath(started.ID, "a OK, b OK, c REJECTED, b (undo) FAILED, b COMPENSATED, a COMPENSATED", "OK", "REJECTED", "FAILED", "COMPENSATED")
}

func TestUndoInALoopSeesThePayloadOfItsOwnPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var seen Notes[string]
	charges := []string{"x", "x", "", "y", "z"}
	p := Define(r,
		steps.Loop("again", steps.Call("charge", func(_ context.Context, o *order) error {
			o.Note, o.N = charges[o.N], o.N+1
			return nil
		}).Undo(func(_ context.Context, o *order) error {
			seen.Add(fmt.Sprint(o.N, "=", o.Note))
			return nil
		})).While(func(o *order) bool { return o.N < len(charges) }),
		steps.Fail[order]("no"))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))

	Reach(t, p, "k", orchestrator.StatusCompensated)

	Equal(t, "the undos saw", seen.All(), []string{"5=z", "4=y", "3=", "2=x", "1=x"})
}

func TestPointOfNoReturnEmptiesTheUndoListEachTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r,
		steps.Loop("again", undoableStep("before"), steps.Call("ship", increment).PointOfNoReturn(), undoableStep("after")).
			While(func(o *order) bool { return o.N < 2 }),
		steps.Fail[order]("no"))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))

	Reach(t, p, "k", orchestrator.StatusCompensated)

	r.WantPath(started.ID, "after COMPENSATED", orchestrator.OutcomeCompensated)
}

func TestEndFinishesWithoutUndoing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, undoableStep("a"),
		steps.If("free", func(o *order) bool { return o.N == 0 }, steps.End[order]("nothing to pay")).Else(steps.Call("pay", increment)))
	r.StartWorker()
	startNumbered(t, p, "k", 2)

	free, paid := Must(p.Await(t.Context(), "k0")), Must(p.Await(t.Context(), "k1"))

	Equal(t, "reasons", []string{free.Reason, paid.Reason}, []string{"nothing to pay", ""})
	r.WantPath(free.ID, "a OK", "OK", "COMPENSATED")
	r.WantPath(paid.ID, "a OK, pay OK", "OK", "COMPENSATED")
}
