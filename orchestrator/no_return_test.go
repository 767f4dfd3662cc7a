package orchestrator_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func kitRepair(t *testing.T, k *orchestratortest.Kit, id string, action orchestrator.Action) {
	t.Helper()
	Must(k.Engine().Repair(t.Context(), id, repair{Action: action, Actor: "ana", Reason: "test", Revision: orchestrator.AnyRevision}))
	k.Settle()
}

func TestAStopLetsARunningPointOfNoReturnFinish(t *testing.T) {
	t.Parallel()
	r, gate := newRig(t, orchestrator.Config{}), NewGate[order](t)
	p := Define(r, undoableStep("debit"), steps.Call("wire", gate.Pass).PointOfNoReturn())
	r.StartWorker()
	id := Must(p.Start(t.Context(), "k", order{})).ID
	gate.AwaitEntries(t, 1)
	Check(t, p.Cancel(t.Context(), "k", "no"))
	pgtest.Eventually(t, "the cancel is recorded", func() bool { return len(r.Entries(id, "CANCEL")) == 1 })
	gate.Open()
	Reach(t, p, "k", orchestrator.StatusCancelled)
	r.WantPath(id, "debit OK, wire OK", "OK", "INTERRUPTED", "COMPENSATED")
}

func TestAPersonDecidesAboutAPointOfNoReturnInDoubt(t *testing.T) {
	t.Parallel()
	for action, undone := range map[orchestrator.Action]bool{"retry": false, "skip": true, "terminate": false} {
		t.Run(string(action), func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, branchWork("debit"), steps.Call("wire", Nothing[order]).PointOfNoReturn())
			k.FailAfter("wire", 1, errors.New("no reply"))
			p.Start("k", order{})
			Mentions(t, p.Cancel("k", "no").LastError, "may or may not have happened", "no reply")
			kitRepair(t, k, p.WantStatus("k", orchestrator.StatusFailed).ID, action)
			p.WantStatus("k", orchestrator.StatusCancelled)
			Equal(t, "undone", strings.Contains(strings.Join(p.Path("k"), ","), "COMPENSATED"), undone)
		})
	}
}

func TestAnExhaustedPointOfNoReturnParks(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, branchWork("debit"), steps.Call("wire", Nothing[order]).PointOfNoReturn().Retry(retryAtOnce).UndoWhenExhausted())
	k.FailAfter("wire", steps.Forever, errors.New("no reply"))
	p.Start("k", order{})
	Equal(t, "status", p.Finish("k").Status, orchestrator.StatusFailed)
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
	shipment := steps.Define("shipment", steps.Call("hand to carrier", Nothing[order]).PointOfNoReturn())
	ship := steps.Child("ship", steps.Define("seller", steps.Child("ship", shipment, same, nil)), same, nil)

	k, p := branchKit(t, branchWork("charge"), ship, branchWork("invoice"), steps.Fail[order]("no"))
	parked := p.Start("k", order{})
	Mentions(t, parked.LastError, `a child of "ship" has passed a point of no return`)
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
		p := Define(r, steps.Parallel("both",
			steps.Child("payout", steps.Define("c", undoableStep("pay"), waitForGo("receipt")), func(o *order) order { return *o }, nil),
			steps.Seq(waitForGo("close"), steps.End[order]("closed"))))
		startAndDrive(t, p, "k", order{})
		child, children := Must(r.List(t.Context(), orchestrator.Filter{Process: "c"}, "", 0)).Instances[0], orchestrator.Open[order](r.Engine, "c")
		driveTo(t, children, child.BusinessKey, "WAITING")
		Check(t, p.Signal(t.Context(), "k", goSignal.With("", 1)))
		Must(p.Drive(t.Context(), "k"))
		driveTo(t, children, child.BusinessKey, "CANCELLED")
		if cancelled {
			Check(t, p.Cancel(t.Context(), "k", "no"))
		}
		r.StartWorker()
		r.AwaitInstances(2, `finished_at IS NOT NULL`)
		r.WantPath(child.ID, want, "OK", "COMPENSATED")
	}
}

func TestARaceTakesARejectionOnceTheRestCanNeverFinish(t *testing.T) {
	t.Parallel()
	listen := steps.Loop("listen", waitForGo("change"))
	k, p := branchKit(t, steps.Parallel("race",
		steps.Call("charge", rejectOrder),
		branchAfter(1, steps.If("for ever", func(o *order) bool { return o.N == 0 }, listen)),
	).First())
	p.Start("endless", order{})
	p.Start("finishes", order{N: 1})
	p.WantStatus("endless", orchestrator.StatusWaiting)
	k.Advance(time.Hour)
	Equal(t, "reason", p.WantStatus("endless", orchestrator.StatusCompensated).Reason, "no")
	p.WantStatus("finishes", orchestrator.StatusDone)
}

func TestAKeyWithATildeKeepsItsFamilyTogether(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	k, p := branchKit(t, steps.Child("child", steps.Define("c", steps.Child("grandchild", steps.Define("g", branchWork("a")), same, nil)), same, nil))
	p.Start("acme~77", order{})
	Equal(t, "found", Must(k.Engine().Count(t.Context(), orchestrator.Filter{KeyPrefix: "acme~77"})).N, 3)
}
