package tasks_test

import (
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestAllApproversAreDifferentPeople(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").Groups("risk").NeedAll())
	id, ana, bo := r.start("k", "approve"), r.desk("ana", "risk"), r.desk("bo", "risk")
	r.inbox(ana, id)
	Check(r.T, ana.Complete(r.ctx, id, decision{Note: "1"}))
	r.inbox(ana)
	ErrorIs(r.T, ana.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	Check(r.T, bo.Complete(r.ctx, id, decision{Note: "2"}))
	r.reach("k", "DONE", "ana:1 bo:2")
	r.logged("k", "SIGNED ana", "SIGNED bo", "OK bo")
}

func TestTwoOfThree(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo", "cy").Need(2))
	ana, bo, cy := r.desk("ana"), r.desk("bo"), r.desk("cy")
	id := r.start("carried", "approve")
	Check(r.T, ana.Reject(r.ctx, id, "no"))
	ErrorIs(r.T, bo.Reassign(r.ctx, id, "", steps.Assignees{Users: []string{"cy"}}), orchestrator.ErrRefused)
	Check(r.T, bo.Complete(r.ctx, id, nil))
	Check(r.T, cy.Complete(r.ctx, id, nil))
	r.reach("carried", "DONE", "bo: cy:")

	id = r.start("lost", "approve")
	Check(r.T, ana.Reject(r.ctx, id, "no"))
	Check(r.T, bo.Reject(r.ctx, id, "no"))
	r.inbox(cy)
	r.reach("lost", "COMPENSATED", "")
	r.logged("lost", "OBJECTED ana", "REJECTED bo")
}

func TestInTurnWithAnAddedSigner(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo").InTurn())
	id, ana, bo, law := r.start("k", "approve"), r.desk("ana"), r.desk("bo"), r.desk("law")
	r.inbox(bo)
	ErrorIs(r.T, bo.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	ErrorIs(r.T, ana.AddSigner(r.ctx, id, "bo"), orchestrator.ErrRefused)
	Check(r.T, ana.AddSigner(r.ctx, id, "law"))
	Check(r.T, ana.Complete(r.ctx, id, decision{Note: "hasty"}))
	r.inbox(law, id)
	Check(r.T, ana.Withdraw(r.ctx, id, "typo"))
	r.inbox(law)
	Check(r.T, ana.Complete(r.ctx, id, nil))
	Check(r.T, law.Complete(r.ctx, id, nil))
	ErrorIs(r.T, ana.Withdraw(r.ctx, id, "too late"), orchestrator.ErrRefused)
	Check(r.T, bo.Complete(r.ctx, id, nil))
	r.reach("k", "DONE", "ana: law: bo:")
}

func TestReturnUndoesWhatRanInBetween(t *testing.T) {
	t.Parallel()
	r := newRig(t, step("before").Undo(mark("never")), approval("submit").Users("ana"), step("reserve").Undo(mark("release")),
		steps.Parallel("checks", approval("approve").Users("bo"), approval("audit").Users("cy")))
	ana, bo := r.desk("ana"), r.desk("bo")
	Check(r.T, ana.Complete(r.ctx, r.start("k", "submit"), nil))
	id := r.open("k", "approve")
	r.open("k", "audit")
	if got := Must(bo.Get(r.ctx, id)).ReturnTo; len(got) != 1 || got[0] != (tasks.Earlier{Step: "submit", Title: "submit", By: "ana"}) {
		t.Errorf("ReturnTo: %+v", got)
	}
	ErrorIs(r.T, bo.Return(r.ctx, id, "reserve", "not a task"), orchestrator.ErrRefused)
	Check(r.T, bo.Return(r.ctx, id, "submit", "add payslips"))

	again := r.open("k", "submit")
	r.inbox(r.desk("cy"))
	if got := Must(ana.Get(r.ctx, again)).Reason; got != "returned by bo: add payslips" {
		t.Errorf("reason %q", got)
	}
	r.reach("k", "WAITING", "before ana: reserve release")
	r.logged("k", "RETURNED bo", "COMPENSATED", "OFFERED")
}

func TestReturnStopsAtAPointOfNoReturn(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("submit"), step("pay").PointOfNoReturn(), approval("approve"))
	ana, first := r.desk("ana"), r.start("k", "submit")
	Check(r.T, ana.Complete(r.ctx, first, nil))
	ErrorIs(r.T, ana.Return(r.ctx, r.open("k", "approve"), "submit", "why not"), orchestrator.ErrRefused)
	ErrorIs(r.T, ana.Withdraw(r.ctx, first, "why not"), orchestrator.ErrRefused)

	r = newRig(t, approval("submit"), steps.Parallel("both", approval("approve"), approval("pay").PointOfNoReturn()))
	ana = r.desk("ana")
	Check(r.T, ana.Complete(r.ctx, r.start("k", "submit"), nil))
	ErrorIs(r.T, ana.Return(r.ctx, r.open("k", "approve"), "submit", "it might be paid meanwhile"), orchestrator.ErrRefused)
	Check(r.T, ana.Return(r.ctx, r.open("k", "pay"), "submit", "it is not paid"))
	r.open("k", "submit")
}

func TestWithdrawUntilTheNextPersonActs(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("submit").Users("ana"), step("reserve").Undo(mark("release")), approval("approve").Users("bo"))
	ana, bo, first := r.desk("ana"), r.desk("bo"), r.start("k", "submit")
	Check(r.T, ana.Complete(r.ctx, first, decision{Note: "1"}))
	next := r.open("k", "approve")
	Check(r.T, ana.Nudge(r.ctx, next, "please"))
	ErrorIs(r.T, bo.Withdraw(r.ctx, first, "not mine"), tasks.ErrNotAllowed)
	Check(r.T, ana.Withdraw(r.ctx, first, "wrong sum"))
	ErrorIs(r.T, bo.Complete(r.ctx, next, nil), tasks.ErrClosed)

	second := r.open("k", "submit")
	Check(r.T, ana.Complete(r.ctx, second, decision{Note: "2"}))
	next = r.open("k", "approve")
	ErrorIs(r.T, ana.Withdraw(r.ctx, first, "twice"), orchestrator.ErrRefused)
	Check(r.T, bo.Claim(r.ctx, next))
	ErrorIs(r.T, ana.Withdraw(r.ctx, second, "too late"), orchestrator.ErrRefused)
	Check(r.T, bo.Complete(r.ctx, next, nil))
	r.reach("k", "DONE", "ana:1 reserve release ana:2 reserve bo:")
}
