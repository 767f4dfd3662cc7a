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
			var undone faultNotes[string]
			var calls atomic.Int32
			undo := func(ctx context.Context, _ *order) error {
				undone.add(fmt.Sprint(steps.From(ctx).Step, " ", steps.From(ctx).OutcomeUnknown))
				return nil
			}
			charge := steps.Call("charge", func(context.Context, *order) error { return c.replies[calls.Add(1)-1] })
			if c.tx {
				charge = steps.Tx("charge", func(context.Context, *sqlx.Tx, *order) error { return c.replies[calls.Add(1)-1] })
			}
			p := define(r, steps.Call("first", nothing[order]).Undo(undo), charge.Undo(undo).Retry(faultAtOnce))
			r.run()
			must(p.Start(t.Context(), "k", order{}))

			if _, err := p.Await(t.Context(), "k"); errors.Is(err, orchestrator.ErrParked) {
				faultEqual(t, "undone while parked", undone.all(), nil)
				check(t, p.Cancel(t.Context(), "k", "give up"))
				reach(t, p, "k", orchestrator.StatusCancelled)
			}

			faultEqual(t, "undone", undone.all(), c.want)
		})
	}
}

func TestAwaitAfterCancellingAParkedInstanceWaitsForTheUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultUndoable("first"), steps.Call("s", func(context.Context, *order) error { return steps.Park(nil) }))
	stop := r.run()
	must(p.Start(t.Context(), "k", order{}))
	reach(t, p, "k", orchestrator.StatusFailed)
	stop()
	check(t, p.Cancel(t.Context(), "k", "give up"))

	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := p.Await(brief, "k")
	faultIs(t, err, context.DeadlineExceeded)
	r.run()

	_, err = p.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrCancelled, "give up")
}

func TestUndoThatOvertakesItsActionSharesItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var warehouse sync.Map // key → "reserved" or "released", whichever came first
	network, delivered := newFaultGate(t), make(chan any, 1)
	p := define(r, steps.Call("reserve", func(ctx context.Context, o *order) error {
		go func() {
			_ = network.block(ctx, o)
			state, _ := warehouse.LoadOrStore(steps.From(ctx).IdempotencyKey, "reserved")
			delivered <- state
		}()
		<-ctx.Done()
		return ctx.Err()
	}).Undo(func(ctx context.Context, _ *order) error {
		warehouse.Store(steps.From(ctx).ForwardKey, "released")
		return nil
	}).Timeout(20*time.Millisecond).Retry(steps.Interval{Attempts: 1}).UndoWhenExhausted())
	r.run()
	must(p.Start(t.Context(), "k", order{}))
	reach(t, p, "k", orchestrator.StatusCompensated)

	network.open()

	faultEqual(t, "the late reservation found", faultReceive(t, delivered), "released")
}

func TestUndoWaitsForTheLaterUndoToSucceed(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	slow := newFaultGate(t)
	p := define(r, faultUndoable("a"),
		steps.Call("b", nothing[order]).UndoRetry(faultAtOnce).Undo(func(ctx context.Context, o *order) error {
			if steps.From(ctx).Attempt == 1 {
				return errors.New("once")
			}
			return slow.pass(ctx, o)
		}),
		steps.Call("c", faultReject))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	slow.awaitEntries(t, 1)
	faultEqual(t, "status", must(p.Get(t.Context(), "k")).Status, orchestrator.StatusCompensating)
	check(t, p.Cancel(t.Context(), "k", "a cancel does not disturb an undo"))

	slow.open()

	reach(t, p, "k", orchestrator.StatusCompensated)
	r.wantPath(started.ID, "STARTED, a OK, b OK, c REJECTED, b (undo) RETRY, b COMPENSATED, a COMPENSATED, FINISHED")
}

func TestCancelAndDeadlineUndoWithALiveContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	never := newFaultGate(t)
	body := []steps.Step[order]{faultUndoable("a"), faultUndoable("b"), steps.Call("c", never.pass)}
	cancelled, late := define(r, body...), register(r, steps.Define("late", body...).Deadline(1500*time.Millisecond))
	r.run()
	first, second := must(cancelled.Start(t.Context(), "k", order{})), must(late.Start(t.Context(), "k", order{}))
	never.awaitEntries(t, 2)

	check(t, orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p").Cancel(t.Context(), "k", "changed their mind"))

	_, err := cancelled.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrCancelled, "changed their mind")
	_, err = late.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrRejected, "deadline")
	for _, id := range []string{first.ID, second.ID} {
		r.wantPath(id, "c INTERRUPTED, b COMPENSATED, a COMPENSATED", "INTERRUPTED", "RETRY", "COMPENSATED")
	}
	check(t, cancelled.Cancel(t.Context(), "k", "again"))
	faultIs(t, late.Cancel(t.Context(), "k", ""), orchestrator.ErrFinished)
	faultIs(t, late.Cancel(t.Context(), "nobody", ""), orchestrator.ErrNotFound)
}

func TestStepThatSucceedsDespiteACancelIsRecordedAndUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	var seen faultNotes[string]
	p := define(r, steps.Call("last", func(ctx context.Context, o *order) error {
		o.Note = "charge-1"
		return gate.block(ctx, o)
	}).Undo(func(_ context.Context, o *order) error {
		seen.add(o.Note)
		return nil
	}))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	gate.awaitEntries(t, 1)

	check(t, p.Cancel(t.Context(), "k", ""))
	gate.open()

	reach(t, p, "k", orchestrator.StatusCancelled)
	r.wantPath(started.ID, "CANCEL, last OK, last COMPENSATED", "CANCEL", "OK", "COMPENSATED")
	faultEqual(t, "the undo saw", seen.all(), []string{"charge-1"})
}

func TestFailedUndoParksWithBothErrorsAndRetryResumesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var repaired atomic.Bool
	p := define(r, faultUndoable("a"),
		steps.Call("b", nothing[order]).UndoRetry(faultAtOnce).Undo(func(context.Context, *order) error {
			if repaired.Load() {
				return nil
			}
			return errors.New("refunds are down")
		}),
		steps.Call("c", func(context.Context, *order) error { return steps.Reject("out of stock") }))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	_, err := p.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrParked, "b (undo)", "refunds are down", "out of stock")

	repaired.Store(true)
	check(t, p.Retry(t.Context(), "k"))

	_, err = p.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrRejected, "out of stock")
	r.wantPath(started.ID, "a OK, b OK, c REJECTED, b (undo) FAILED, b COMPENSATED, a COMPENSATED", "OK", "REJECTED", "FAILED", "COMPENSATED")
}

func TestUndoInALoopSeesThePayloadOfItsOwnPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var seen faultNotes[string]
	charges := []string{"x", "x", "", "y", "z"}
	p := define(r,
		steps.Loop("again", steps.Call("charge", func(_ context.Context, o *order) error {
			o.Note, o.N = charges[o.N], o.N+1
			return nil
		}).Undo(func(_ context.Context, o *order) error {
			seen.add(fmt.Sprint(o.N, "=", o.Note))
			return nil
		})).While(func(o *order) bool { return o.N < len(charges) }),
		steps.Fail[order]("no"))
	r.run()
	must(p.Start(t.Context(), "k", order{}))

	reach(t, p, "k", orchestrator.StatusCompensated)

	faultEqual(t, "the undos saw", seen.all(), []string{"5=z", "4=y", "3=", "2=x", "1=x"})
}

func TestPointOfNoReturnEmptiesTheUndoListEachTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r,
		steps.Loop("again", faultUndoable("before"), steps.Call("ship", increment).PointOfNoReturn(), faultUndoable("after")).
			While(func(o *order) bool { return o.N < 2 }),
		steps.Fail[order]("no"))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))

	reach(t, p, "k", orchestrator.StatusCompensated)

	r.wantPath(started.ID, "after COMPENSATED", orchestrator.OutcomeCompensated)
}

func TestEndFinishesWithoutUndoing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultUndoable("a"),
		steps.If("free", func(o *order) bool { return o.N == 0 }, steps.End[order]("nothing to pay")).Else(steps.Call("pay", increment)))
	r.run()
	faultStart(t, p, "k", 2)

	free, paid := must(p.Await(t.Context(), "k0")), must(p.Await(t.Context(), "k1"))

	faultEqual(t, "reasons", []string{free.Reason, paid.Reason}, []string{"nothing to pay", ""})
	r.wantPath(free.ID, "a OK", "OK", "COMPENSATED")
	r.wantPath(paid.ID, "a OK, pay OK", "OK", "COMPENSATED")
}
