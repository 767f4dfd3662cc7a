package orchestrator_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func kitRepair(t *testing.T, k *orchestratortest.Kit, id string, action orchestrator.Action) {
	t.Helper()
	must(k.Engine().Repair(t.Context(), id, repair{Action: action, Actor: "ana", Reason: "test", Revision: orchestrator.AnyRevision}))
	k.Settle()
}

func TestAStopLetsARunningPointOfNoReturnFinish(t *testing.T) {
	t.Parallel()
	r, gate := newRig(t, orchestrator.Config{}), newFaultGate(t)
	p := define(r, faultUndoable("debit"), steps.Call("wire", gate.pass).PointOfNoReturn())
	r.run()
	id := must(p.Start(t.Context(), "k", order{})).ID
	gate.awaitEntries(t, 1)
	check(t, p.Cancel(t.Context(), "k", "no"))
	pgtest.Eventually(t, "the cancel is recorded", func() bool { return len(r.history(id, "CANCEL")) == 1 })
	gate.open()
	reach(t, p, "k", orchestrator.StatusCancelled)
	r.wantPath(id, "debit OK, wire OK", "OK", "INTERRUPTED", "COMPENSATED")
}

func TestAPersonDecidesAboutAPointOfNoReturnInDoubt(t *testing.T) {
	t.Parallel()
	for action, undone := range map[orchestrator.Action]bool{"retry": false, "skip": true, "terminate": false} {
		t.Run(string(action), func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, branchWork("debit"), steps.Call("wire", nothing[order]).PointOfNoReturn())
			k.FailAfter("wire", 1, errors.New("no reply"))
			p.Start("k", order{})
			faultMentions(t, p.Cancel("k", "no").LastError, "may or may not have happened", "no reply")
			kitRepair(t, k, p.WantStatus("k", orchestrator.StatusFailed).ID, action)
			p.WantStatus("k", orchestrator.StatusCancelled)
			faultEqual(t, "undone", strings.Contains(strings.Join(p.Path("k"), ","), "COMPENSATED"), undone)
		})
	}
}

func TestAnExhaustedPointOfNoReturnParks(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, branchWork("debit"), steps.Call("wire", nothing[order]).PointOfNoReturn().Retry(faultAtOnce).UndoWhenExhausted())
	k.FailAfter("wire", steps.Forever, errors.New("no reply"))
	p.Start("k", order{})
	faultEqual(t, "status", p.Finish("k").Status, orchestrator.StatusFailed)
}

func TestAPointOfNoReturnHasHappenedEvenIfItsResultCannotBeStored(t *testing.T) {
	t.Parallel()
	for name, note := range map[string]string{"not UTF-8": "\xff", "too large": strings.Repeat("x", 2<<20)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, p := branchKit(t, branchWork("debit"), steps.Call("wire", func(_ context.Context, o *order) error { o.Note = note; return nil }).PointOfNoReturn())
			p.Start("k", order{})
			p.Cancel("k", "no")
			p.WantPath("k", "debit", "wire: FAILED", "wire: STOPPED")
		})
	}
}

func TestAnUndoParksAtAChildPastItsPointOfNoReturn(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	shipment := steps.Define("shipment", steps.Call("hand to carrier", nothing[order]).PointOfNoReturn())
	ship := steps.Child("ship", steps.Define("seller", steps.Child("ship", shipment, same, nil)), same, nil)

	k, p := branchKit(t, branchWork("charge"), ship, branchWork("invoice"), steps.Fail[order]("no"))
	parked := p.Start("k", order{})
	faultMentions(t, parked.LastError, `a child of "ship" has passed a point of no return`)
	p.WantPath("k", "charge", "ship", "invoice", "no (fail): REJECTED", "invoice: COMPENSATED", "ship: FAILED")
	kitRepair(t, k, parked.ID, orchestrator.ActionRetry)
	p.WantPath("k", "charge", "ship", "invoice", "no (fail): REJECTED", "invoice: COMPENSATED", "ship: FAILED", "charge: COMPENSATED")

	_, p = branchKit(t, branchWork("charge"), ship.UndoPastNoReturn(), steps.Fail[order]("no"))
	p.Start("k", order{})
	p.WantPath("k", "charge", "ship", "no (fail): REJECTED", "charge: COMPENSATED")
}

func TestEndLeavesAChildsWorkUnlessACancelOvertakesIt(t *testing.T) {
	t.Parallel()
	for cancelled, want := range map[bool]string{false: "pay OK", true: "pay OK, pay COMPENSATED"} {
		r := newRig(t, orchestrator.Config{})
		p := define(r, steps.Parallel("both",
			steps.Child("payout", steps.Define("c", faultUndoable("pay"), faultWait("receipt")), func(o *order) order { return *o }, nil),
			steps.Seq(faultWait("close"), steps.End[order]("closed"))))
		repairStart(t, p, "k", order{})
		child, children := must(r.List(t.Context(), orchestrator.Filter{Process: "c"}, "", 0)).Instances[0], orchestrator.Open[order](r.Engine, "c")
		repairDrive(t, children, child.BusinessKey, "WAITING")
		check(t, p.Signal(t.Context(), "k", faultGo.With("", 1)))
		must(p.Drive(t.Context(), "k"))
		repairDrive(t, children, child.BusinessKey, "CANCELLED")
		if cancelled {
			check(t, p.Cancel(t.Context(), "k", "no"))
		}
		r.run()
		r.faultAwaitCount(2, `finished_at IS NOT NULL`)
		r.wantPath(child.ID, want, "OK", "COMPENSATED")
	}
}

func TestARaceTakesARejectionOnceTheRestCanNeverFinish(t *testing.T) {
	t.Parallel()
	listen := steps.Loop("listen", faultWait("change"))
	k, p := branchKit(t, steps.Parallel("race",
		steps.Call("charge", faultReject),
		branchAfter(1, steps.If("for ever", func(o *order) bool { return o.N == 0 }, listen)),
	).First())
	p.Start("endless", order{})
	p.Start("finishes", order{N: 1})
	p.WantStatus("endless", orchestrator.StatusWaiting)
	k.Advance(time.Hour)
	faultEqual(t, "reason", p.WantStatus("endless", orchestrator.StatusCompensated).Reason, "no")
	p.WantStatus("finishes", orchestrator.StatusDone)
}

func TestAKeyWithATildeKeepsItsFamilyTogether(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	k, p := branchKit(t, steps.Child("child", steps.Define("c", steps.Child("grandchild", steps.Define("g", branchWork("a")), same, nil)), same, nil))
	p.Start("acme~77", order{})
	faultEqual(t, "found", must(k.Engine().Count(t.Context(), orchestrator.Filter{KeyPrefix: "acme~77"})).N, 3)
}
