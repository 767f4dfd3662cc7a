package tasks_test

import (
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestAllApproversAreDifferentPeople(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").Groups("risk").NeedAll())
	id, ana, bo := r.start("k", "approve"), r.desk("ana", "risk"), r.desk("bo", "risk")
	r.inbox(ana, id)
	r.ok(ana.Complete(r.ctx, id, decision{Note: "1"}))
	r.inbox(ana)
	r.is(ana.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	r.ok(bo.Complete(r.ctx, id, decision{Note: "2"}))
	r.reach("k", "DONE", "ana:1 bo:2")
	r.logged("k", "SIGNED ana", "SIGNED bo", "OK bo")
}

func TestTwoOfThree(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo", "cy").Need(2))
	ana, bo, cy := r.desk("ana"), r.desk("bo"), r.desk("cy")
	id := r.start("carried", "approve")
	r.ok(ana.Reject(r.ctx, id, "no"))
	r.is(bo.Reassign(r.ctx, id, "", steps.Assignees{Users: []string{"cy"}}), orchestrator.ErrRefused)
	r.ok(bo.Complete(r.ctx, id, nil))
	r.ok(cy.Complete(r.ctx, id, nil))
	r.reach("carried", "DONE", "bo: cy:")

	id = r.start("lost", "approve")
	r.ok(ana.Reject(r.ctx, id, "no"))
	r.ok(bo.Reject(r.ctx, id, "no"))
	r.inbox(cy)
	r.reach("lost", "COMPENSATED", "")
	r.logged("lost", "OBJECTED ana", "REJECTED bo")
}

func TestInTurnWithAnAddedSigner(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana", "bo").InTurn())
	id, ana, bo, law := r.start("k", "approve"), r.desk("ana"), r.desk("bo"), r.desk("law")
	r.inbox(bo)
	r.is(bo.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	r.is(ana.AddSigner(r.ctx, id, "bo"), orchestrator.ErrRefused)
	r.ok(ana.AddSigner(r.ctx, id, "law"))
	r.ok(ana.Complete(r.ctx, id, decision{Note: "hasty"}))
	r.inbox(law, id)
	r.ok(ana.Withdraw(r.ctx, id, "typo"))
	r.inbox(law)
	r.ok(ana.Complete(r.ctx, id, nil))
	r.ok(law.Complete(r.ctx, id, nil))
	r.is(ana.Withdraw(r.ctx, id, "too late"), orchestrator.ErrRefused)
	r.ok(bo.Complete(r.ctx, id, nil))
	r.reach("k", "DONE", "ana: law: bo:")
}

func TestReturnUndoesWhatRanInBetween(t *testing.T) {
	t.Parallel()
	r := newRig(t, step("before").Undo(mark("never")), approval("submit").Users("ana"), step("reserve").Undo(mark("release")),
		steps.Parallel("checks", approval("approve").Users("bo"), approval("audit").Users("cy")))
	ana, bo := r.desk("ana"), r.desk("bo")
	r.ok(ana.Complete(r.ctx, r.start("k", "submit"), nil))
	id := r.open("k", "approve")
	r.open("k", "audit")
	if got := must(bo.Get(r.ctx, id)).ReturnTo; len(got) != 1 || got[0] != (tasks.Earlier{Step: "submit", Title: "submit", By: "ana"}) {
		t.Errorf("ReturnTo: %+v", got)
	}
	r.is(bo.Return(r.ctx, id, "reserve", "not a task"), orchestrator.ErrRefused)
	r.ok(bo.Return(r.ctx, id, "submit", "add payslips"))

	again := r.open("k", "submit")
	r.inbox(r.desk("cy"))
	if got := must(ana.Get(r.ctx, again)).Reason; got != "returned by bo: add payslips" {
		t.Errorf("reason %q", got)
	}
	r.reach("k", "WAITING", "before ana: reserve release")
	r.logged("k", "RETURNED bo", "COMPENSATED", "OFFERED")
}

func TestReturnStopsAtAPointOfNoReturn(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("submit"), step("pay").PointOfNoReturn(), approval("approve"))
	ana, first := r.desk("ana"), r.start("k", "submit")
	r.ok(ana.Complete(r.ctx, first, nil))
	r.is(ana.Return(r.ctx, r.open("k", "approve"), "submit", "why not"), orchestrator.ErrRefused)
	r.is(ana.Withdraw(r.ctx, first, "why not"), orchestrator.ErrRefused)

	r = newRig(t, approval("submit"), steps.Parallel("both", approval("approve"), approval("pay").PointOfNoReturn()))
	ana = r.desk("ana")
	r.ok(ana.Complete(r.ctx, r.start("k", "submit"), nil))
	r.is(ana.Return(r.ctx, r.open("k", "approve"), "submit", "it might be paid meanwhile"), orchestrator.ErrRefused)
	r.ok(ana.Return(r.ctx, r.open("k", "pay"), "submit", "it is not paid"))
	r.open("k", "submit")
}

func TestWithdrawUntilTheNextPersonActs(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("submit").Users("ana"), step("reserve").Undo(mark("release")), approval("approve").Users("bo"))
	ana, bo, first := r.desk("ana"), r.desk("bo"), r.start("k", "submit")
	r.ok(ana.Complete(r.ctx, first, decision{Note: "1"}))
	next := r.open("k", "approve")
	r.ok(ana.Nudge(r.ctx, next, "please"))
	r.is(bo.Withdraw(r.ctx, first, "not mine"), tasks.ErrNotAllowed)
	r.ok(ana.Withdraw(r.ctx, first, "wrong sum"))
	r.is(bo.Complete(r.ctx, next, nil), tasks.ErrClosed)

	second := r.open("k", "submit")
	r.ok(ana.Complete(r.ctx, second, decision{Note: "2"}))
	next = r.open("k", "approve")
	r.is(ana.Withdraw(r.ctx, first, "twice"), orchestrator.ErrRefused)
	r.ok(bo.Claim(r.ctx, next))
	r.is(ana.Withdraw(r.ctx, second, "too late"), orchestrator.ErrRefused)
	r.ok(bo.Complete(r.ctx, next, nil))
	r.reach("k", "DONE", "ana:1 reserve release ana:2 reserve bo:")
}
