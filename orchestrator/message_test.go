package orchestrator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var badGo = steps.NewSignal[string](faultGo.Name())

func TestAWaitSetsAsideABodyThatDoesNotFit(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, faultWait("wait").Remind(time.Hour, branchWork("remind")).Timeout(3*time.Hour, steps.Fail[order]("late")))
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
		faultMentions(t, details, `SET_ASIDE signal "go": its body does not fit int`)
	}
	faultEqual(t, "items", p.Signal("corrected", faultGo.With("event 1", 7)).Payload.Items, []int{7})
	k.Advance(time.Hour)
	p.WantPath("not corrected", "wait: reminder", "remind", "wait: SET_ASIDE", "wait: timeout", "late (fail): REJECTED", "remind: COMPENSATED")
}

func TestAnInterruptWithABodyThatDoesNotFitTakesTheNext(t *testing.T) {
	t.Parallel()
	_, p := branchKit(t, steps.Scope("s", branchWork("a"), branchAfter(1)).Interrupt(steps.On(faultGo, func(o *order, n int) { o.N = n })))
	p.Start("k", order{})
	faultMentions(t, p.Signal("k", badGo.With("event 1", "seven")).LastError, "send it again")
	p.Signal("k", faultGo.With("event 1", 7))
	faultEqual(t, "N", p.WantStatus("k", orchestrator.StatusDone).Payload.N, 7)
}

func TestOnlyAConsumedSignalIsADuplicateForTheNextGeneration(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, faultWait("first"), branchAfter(1), faultWait("second"))
	p.Start("k", order{})
	p.Signal("k", faultGo.With("used", 1))
	p.Signal("k", faultGo.With("unused", 2))
	p.Cancel("k", "no")
	must(p.Handle().StartAgain(t.Context(), "k", 1, order{}))
	p.Signal("k", faultGo.With("used", 1))
	p.Signal("k", faultGo.With("unused", 2))
	p.Signal("k", faultGo.With("unused", 2))
	k.Advance(2 * time.Hour)
	faultEqual(t, "items", p.WantStatus("k", orchestrator.StatusWaiting).Payload.Items, []int{2})
}

func TestASignalThatMeetsATakenRowIDSaysHowToMendIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait"))
	must(p.Start(t.Context(), "k", order{}))
	for _, id := range []string{"a", "b", "c"} { // more than a call has tries
		check(t, p.Signal(t.Context(), "k", faultGo.With(id, 1)))
	}
	r.exec(`ALTER TABLE {s}.process_inbox ALTER id RESTART`)
	faultMentions(t, fmt.Sprint(p.Signal(t.Context(), "k", faultGo.With("2", 2))), "setval")
	r.exec(`ALTER TABLE {s}.process_inbox ALTER id RESTART`)
	faultMentions(t, fmt.Sprint(p.Cancel(t.Context(), "k", "no")), "setval")
}

func TestAnOpenCancelHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for name, last := range map[string]steps.Step[order]{
		"at the end":     steps.Call("last", nothing[order]),
		"at a hand-over": steps.HandOver("again", steps.Define("next", steps.Call("last", nothing[order])), func(o *order) order { return *o }),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{Concurrency: 1})
			var ran faultNotes[string]
			p := define(r, steps.Call("work", func(ctx context.Context, _ *order) error { ran.add(steps.From(ctx).BusinessKey); return nil }), last)
			faultStart(t, p, "k", 2)
			committed, rolledBack := r.begin(), r.begin()
			check(t, p.WithTx(committed).Cancel(t.Context(), "k0", "no"))
			check(t, p.WithTx(rolledBack).Cancel(t.Context(), "k1", "no"))
			must(p.Start(t.Context(), "other", order{}))
			r.run()
			reach(t, p, "other", orchestrator.StatusDone)
			check(t, committed.Commit())
			check(t, rolledBack.Rollback())
			reach(t, p, "k0", orchestrator.StatusCancelled)
			reach(t, p, "k1", orchestrator.StatusDone)
			faultEqual(t, "runs", len(ran.all()), 3)
		})
	}
}
