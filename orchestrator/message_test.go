package orchestrator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var badGo = steps.NewSignal[string](goSignal.Name())

func TestAWaitSetsAsideABodyThatDoesNotFit(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, waitForGo("wait").Remind(time.Hour, branchWork("remind")).Timeout(3*time.Hour, steps.Fail[order]("late")))
	for _, key := range []string{"corrected", "not corrected"} {
		p.Start(key, order{})
	}
	k.Advance(2 * time.Hour)
	for _, key := range []string{"corrected", "not corrected"} {
		p.Signal(key, badGo.With("event 1", "seven"))
		var details string
		for entry := range k.Engine().History(t.Context(), p.WantStatus(key, orchestrator.StatusWaiting).ID) {
			details += fmt.Sprintln(entry.Outcome, entry.Detail)
		}
		Mentions(t, details, `SET_ASIDE signal "go": its body does not fit int`)
	}
	Equal(t, "items", p.Signal("corrected", goSignal.With("event 1", 7)).Payload.Items, []int{7})
	k.Advance(time.Hour)
	p.WantPath("not corrected", "wait: reminder", "remind", "wait: SET_ASIDE", "wait: timeout", "late (fail): REJECTED", "remind: COMPENSATED")
}

func TestAnInterruptWithABodyThatDoesNotFitTakesTheNext(t *testing.T) {
	t.Parallel()
	_, p := branchKit(t, steps.Scope("s", branchWork("a"), branchAfter(1)).Interrupt(steps.On(goSignal, func(o *order, n int) { o.N = n })))
	p.Start("k", order{})
	Mentions(t, p.Signal("k", badGo.With("event 1", "seven")).LastError, "send it again")
	p.Signal("k", goSignal.With("event 1", 7))
	Equal(t, "N", p.WantStatus("k", orchestrator.StatusDone).Payload.N, 7)
}

func TestOnlyAConsumedSignalIsADuplicateForTheNextGeneration(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, waitForGo("first"), branchAfter(1), waitForGo("second"))
	p.Start("k", order{})
	p.Signal("k", goSignal.With("used", 1))
	p.Signal("k", goSignal.With("unused", 2))
	p.Cancel("k", "no")
	Must(p.Handle().StartAgain(t.Context(), "k", 1, order{}))
	p.Signal("k", goSignal.With("used", 1))
	p.Signal("k", goSignal.With("unused", 2))
	p.Signal("k", goSignal.With("unused", 2))
	k.Advance(2 * time.Hour)
	Equal(t, "items", p.WantStatus("k", orchestrator.StatusWaiting).Payload.Items, []int{2})
}

func TestASignalThatMeetsATakenRowIDSaysHowToMendIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"))
	Must(p.Start(t.Context(), "k", order{}))
	for _, id := range []string{"a", "b", "c"} { // more than a call has tries
		Check(t, p.Signal(t.Context(), "k", goSignal.With(id, 1)))
	}
	r.Exec(`SELECT setval('{s}.process_inbox_id_seq', 1, false)`)
	Mentions(t, fmt.Sprint(p.Signal(t.Context(), "k", goSignal.With("2", 2))), "setval")
	r.Exec(`SELECT setval('{s}.process_inbox_id_seq', 1, false)`)
	Mentions(t, fmt.Sprint(p.Cancel(t.Context(), "k", "no")), "setval")
}

func TestAnOpenCancelHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for name, last := range map[string]steps.Step[order]{
		"at the end":     steps.Call("last", Nothing[order]),
		"at a hand-over": steps.HandOver("again", steps.Define("next", steps.Call("last", Nothing[order])), func(o *order) order { return *o }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{Concurrency: 1})
			var ran Notes[string]
			p := Define(r, steps.Call("work", func(ctx context.Context, _ *order) error { ran.Add(steps.From(ctx).BusinessKey); return nil }), last)
			startNumbered(t, p, "k", 2)
			committed, rolledBack := r.Begin(), r.Begin()
			Check(t, p.WithTx(committed).Cancel(t.Context(), "k0", "no"))
			Check(t, p.WithTx(rolledBack).Cancel(t.Context(), "k1", "no"))
			Must(p.Start(t.Context(), "other", order{}))
			r.StartWorker()
			Reach(t, p, "other", orchestrator.StatusDone)
			Check(t, committed.Commit())
			Check(t, rolledBack.Rollback())
			Reach(t, p, "k0", orchestrator.StatusCancelled)
			Reach(t, p, "k1", orchestrator.StatusDone)
			Equal(t, "runs", len(ran.All()), 3)
		})
	}
}
