package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestFormerAssigneeIsRefusedAndTheLogNamesWhoActed(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana"), step("pay"))
	id, ana, bo := r.start("k", "approve"), r.desk("ana"), r.desk("bo")
	if !must(ana.Get(r.ctx, id)).CanAnswer {
		t.Fatal("ana cannot answer her own task")
	}
	r.is(errOf(bo.Get(r.ctx, id)), tasks.ErrNotAllowed)
	r.is(r.supervisor().Complete(r.ctx, id, nil), tasks.ErrNotAllowed)

	r.ok(r.supervisor().Reassign(r.ctx, id, "", steps.Assignees{Users: []string{"bo"}}))
	r.is(ana.Complete(r.ctx, id, decision{Note: "stale"}), tasks.ErrNotAllowed)
	r.inbox(ana)
	r.inbox(bo, id)
	r.ok(bo.Complete(r.ctx, id, decision{Note: "yes"}))
	r.is(bo.Complete(r.ctx, id, decision{Note: "again"}), tasks.ErrClosed)

	r.reach("k", "DONE", "bo:yes pay")
	r.logged("k", "OFFERED", "REASSIGNED sue", "OK bo")
	r.inbox(bo)
	r.lists(bo, tasks.Query{Box: tasks.Answered}, id)
}

func TestOfManyWhoCompleteAtOnceOneWins(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Groups("credit"))
	id, errs := r.start("k", "approve"), make([]error, 6)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = r.desk(fmt.Sprint("u", i), "credit").Complete(r.ctx, id, nil) })
	}
	all.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner {
			r.is(err, tasks.ErrClosed)
		}
	}
	r.reach("k", "DONE", fmt.Sprintf("u%d:", winner))
}

func TestClaimCommentNudgeAndCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Groups("credit"))
	id, ana, bo, cy := r.start("k", "approve"), r.desk("ana", "credit"), r.desk("bo", "credit"), r.desk("cy")
	r.ok(ana.Claim(r.ctx, id))
	r.inbox(bo)
	r.inbox(ana, id)
	r.is(bo.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	r.is(bo.Release(r.ctx, id), tasks.ErrNotAllowed)
	r.is(cy.Comment(r.ctx, id, "hello"), tasks.ErrNotAllowed)

	r.ok(ana.CopyIn(r.ctx, id, "cy"))
	r.lists(cy, tasks.Query{Box: tasks.Copied}, id)
	r.ok(cy.Comment(r.ctx, id, `'; "<b>" \`))
	r.ok(cy.Nudge(r.ctx, id, ""))
	r.is(cy.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	r.is(cy.CopyIn(r.ctx, id, "dee"), tasks.ErrNotAllowed)
	r.is(cy.Comment(r.ctx, id, "a\x00b"), orchestrator.ErrInvalid)
	r.is(cy.Comment(r.ctx, id, strings.Repeat("x", 5000)), orchestrator.ErrTooLarge)
	if got := must(bo.Get(r.ctx, id)).Comments; len(got) != 1 || got[0] != (tasks.Comment{By: "cy", At: r.now, Text: `'; "<b>" \`}) {
		t.Errorf("comments: %+v", got)
	}

	r.ok(ana.Release(r.ctx, id))
	r.inbox(bo, id)
	r.logged("k", "CLAIMED ana", "COPIED ana", "COMMENTED cy", "NUDGED cy", "RELEASED ana")
	r.is(ana.Claim(r.ctx, "no such id"), orchestrator.ErrNotFound)
	r.is(r.desk("").Claim(r.ctx, id), orchestrator.ErrInvalid)
}

func TestRejectionUndoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, step("reserve").Undo(mark("release")), approval("approve").Undo(mark("never")))
	r.ok(r.desk("ana").Reject(r.ctx, r.start("by person", "approve"), "too much"))
	if got := r.reach("by person", "COMPENSATED", "reserve release"); got.Reason != "too much" {
		t.Errorf("reason %q", got.Reason)
	}
	r.logged("by person", "REJECTED ana")

	r = newRig(t, approval("approve").OnReject(step("rework")))
	r.ok(r.desk("ana").Complete(r.ctx, r.start("by code", "approve"), decision{Note: "no", Refuse: true}))
	r.reach("by code", "DONE", "ana:no rework")
}

func TestHybridOpensATaskOnlyWhenItsHandlerDeclines(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").TryFirst(func(ctx context.Context, l *loan) error {
		if l.Amount >= 100 {
			return steps.Decline("over the limit")
		}
		return mark("auto")(ctx, l)
	}))
	must(r.process.Start(r.ctx, "small", loan{Amount: 1}))
	r.reach("small", "DONE", "auto")
	id, ana := r.start("large", "approve"), r.desk("ana")
	r.inbox(ana, id)
	if got := must(ana.Get(r.ctx, id)).Reason; got != "over the limit" {
		t.Errorf("reason %q", got)
	}
	r.ok(ana.Complete(r.ctx, id, nil))
	r.reach("large", "DONE", "ana:")
}

func TestComputedAssignmentOfNobodyParks(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Assign(func(_ context.Context, l *loan) (steps.Assignees, error) {
		return steps.Assignees{Users: strings.Fields(l.Boss)}, nil
	}))
	must(r.process.Start(r.ctx, "gap", loan{}))
	if got := r.reach("gap", "FAILED", ""); !strings.Contains(got.LastError, "names nobody") {
		t.Errorf("error %q", got.LastError)
	}
	must(r.process.Start(r.ctx, "k", loan{Boss: "ana"}))
	id := r.open("k", "approve")
	r.inbox(r.desk("ana"), id)
	r.inbox(r.desk("bo"))
}

func TestDueDateReminderEscalationAndTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").Due(time.Hour).Remind(2*time.Hour, step("remind")).
		Escalate(3*time.Hour, steps.Assignees{Groups: []string{"heads"}}).Timeout(4*time.Hour, step("late")))
	id, head := r.start("k", "approve"), r.desk("hal", "heads")
	r.ok(r.desk("ana").Claim(r.ctx, id))
	r.pass(2 * time.Hour)
	r.logged("k", "PAST_DUE")
	r.logged("k", "OK")
	r.inbox(head)
	r.pass(time.Hour)
	r.logged("k", "ESCALATED")
	r.inbox(head, id)
	r.pass(time.Hour)
	r.reach("k", "DONE", "remind late")
	r.inbox(head)
	r.is(head.Complete(r.ctx, id, nil), tasks.ErrClosed)
}

func TestDelayedSend(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Groups("credit"))
	id, ana, bo := r.start("k", "approve"), r.desk("ana", "credit"), r.desk("bo", "credit")
	r.ok(ana.CompleteAt(r.ctx, id, decision{Note: "first"}, r.now.Add(time.Hour)))
	r.lists(ana, tasks.Query{Box: tasks.Scheduled}, id)
	r.inbox(bo)
	if answers := must(bo.Get(r.ctx, id)).Answers; len(answers) > 0 {
		t.Errorf("an unsent answer is shown: %v", answers)
	}
	r.is(bo.CancelSend(r.ctx, id), orchestrator.ErrRefused)
	r.ok(ana.CancelSend(r.ctx, id))
	r.inbox(bo, id)
	r.ok(ana.CompleteAt(r.ctx, id, decision{Note: "second"}, r.now.Add(2*time.Hour)))
	r.pass(time.Hour)
	r.logged("k", "SCHEDULED ana", "UNSCHEDULED ana", "SCHEDULED ana")
	r.reach("k", "WAITING", "")

	// The time decides, whether or not a worker has noticed it.
	r.stop()
	r.pass(time.Hour)
	r.is(ana.CancelSend(r.ctx, id), tasks.ErrClosed)
	r.run()
	r.reach("k", "DONE", "ana:second")
}

func TestCompletionInTheHostsTransaction(t *testing.T) {
	t.Parallel()
	hold := func(t *testing.T) (*rig, string, func(commit bool)) {
		r := newRig(t, step("reserve").Undo(mark("release")), approval("approve").Undo(mark("revoke")).Timeout(time.Hour, step("late")))
		id, tx := r.start("k", "approve"), must(r.db.BeginTx(t.Context(), nil))
		r.ok(r.desk("ana").WithTx(tx).Complete(r.ctx, id, decision{Note: "yes"}))
		return r, id, func(commit bool) {
			r.ok(map[bool]func() error{true: tx.Commit, false: tx.Rollback}[commit]())
			r.pass(time.Second)
		}
	}
	t.Run("beats the timeout", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		r.pass(time.Hour)
		r.logged("k", "TIMER")
		end(true)
		r.reach("k", "DONE", "reserve ana:yes")
	})
	t.Run("rolled back, yields to the timeout", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		r.pass(time.Hour)
		r.logged("k", "TIMER")
		end(false)
		r.reach("k", "DONE", "reserve late")
	})
	t.Run("is recorded and undone by a cancel", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		r.ok(r.process.Cancel(r.ctx, "k", "changed my mind"))
		r.logged("k", "CANCEL")
		end(true)
		r.logged("k", "OK ana", "COMPENSATED", "COMPENSATED", "FINISHED")
		if got := must(r.process.Get(r.ctx, "k")); got.Status != "CANCELLED" {
			t.Errorf("status %s", got.Status)
		}
	})
}

func TestCancelClosesTheTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Undo(mark("never")))
	id, ana := r.start("k", "approve"), r.desk("ana")
	r.ok(ana.CompleteAt(r.ctx, id, nil, r.now.Add(time.Hour)))
	r.ok(r.process.Cancel(r.ctx, "k", "no longer needed"))
	r.reach("k", "CANCELLED", "")
	r.lists(ana, tasks.Query{Box: tasks.Scheduled})
	if err := ana.Complete(r.ctx, id, nil); !errors.Is(err, tasks.ErrClosed) || !strings.Contains(err.Error(), "CANCELLED") {
		t.Errorf("got %v", err)
	}
}
