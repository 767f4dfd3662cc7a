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

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestFormerAssigneeIsRefusedAndTheLogNamesWhoActed(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana"), step("pay"))
	id, ana, bo := r.start("k", "approve"), r.desk("ana"), r.desk("bo")
	if !Must(ana.Get(r.ctx, id)).CanAnswer {
		t.Fatal("ana cannot answer her own task")
	}
	ErrorIs(r.T, ErrOf(bo.Get(r.ctx, id)), tasks.ErrNotAllowed)
	ErrorIs(r.T, r.supervisor().Complete(r.ctx, id, nil), tasks.ErrNotAllowed)

	Check(r.T, r.supervisor().Reassign(r.ctx, id, "", steps.Assignees{Users: []string{"bo"}}))
	ErrorIs(r.T, ana.Complete(r.ctx, id, decision{Note: "stale"}), tasks.ErrNotAllowed)
	r.inbox(ana)
	r.inbox(bo, id)
	Check(r.T, bo.Complete(r.ctx, id, decision{Note: "yes"}))
	ErrorIs(r.T, bo.Complete(r.ctx, id, decision{Note: "again"}), tasks.ErrClosed)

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
			ErrorIs(r.T, err, tasks.ErrClosed)
		}
	}
	r.reach("k", "DONE", fmt.Sprintf("u%d:", winner))
}

func TestClaimCommentNudgeAndCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Groups("credit"))
	id, ana, bo, cy := r.start("k", "approve"), r.desk("ana", "credit"), r.desk("bo", "credit"), r.desk("cy")
	Check(r.T, ana.Claim(r.ctx, id))
	r.inbox(bo)
	r.inbox(ana, id)
	ErrorIs(r.T, bo.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	ErrorIs(r.T, bo.Release(r.ctx, id), tasks.ErrNotAllowed)
	ErrorIs(r.T, cy.Comment(r.ctx, id, "hello"), tasks.ErrNotAllowed)

	Check(r.T, ana.CopyIn(r.ctx, id, "cy"))
	r.lists(cy, tasks.Query{Box: tasks.Copied}, id)
	Check(r.T, cy.Comment(r.ctx, id, `'; "<b>" \`))
	Check(r.T, cy.Nudge(r.ctx, id, ""))
	ErrorIs(r.T, cy.Complete(r.ctx, id, nil), tasks.ErrNotAllowed)
	ErrorIs(r.T, cy.CopyIn(r.ctx, id, "dee"), tasks.ErrNotAllowed)
	ErrorIs(r.T, cy.Comment(r.ctx, id, "a\x00b"), orchestrator.ErrInvalid)
	ErrorIs(r.T, cy.Comment(r.ctx, id, strings.Repeat("x", 5000)), orchestrator.ErrTooLarge)
	if got := Must(bo.Get(r.ctx, id)).Comments; len(got) != 1 || got[0] != (tasks.Comment{By: "cy", At: r.Now(), Text: `'; "<b>" \`}) {
		t.Errorf("comments: %+v", got)
	}

	Check(r.T, ana.Release(r.ctx, id))
	r.inbox(bo, id)
	r.logged("k", "CLAIMED ana", "COPIED ana", "COMMENTED cy", "NUDGED cy", "RELEASED ana")
	ErrorIs(r.T, ana.Claim(r.ctx, "no such id"), orchestrator.ErrNotFound)
	ErrorIs(r.T, r.desk("").Claim(r.ctx, id), orchestrator.ErrInvalid)
}

func TestRejectionUndoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, step("reserve").Undo(mark("release")), approval("approve").Undo(mark("never")))
	Check(r.T, r.desk("ana").Reject(r.ctx, r.start("by person", "approve"), "too much"))
	if got := r.reach("by person", "COMPENSATED", "reserve release"); got.Reason != "too much" {
		t.Errorf("reason %q", got.Reason)
	}
	r.logged("by person", "REJECTED ana")

	r = newRig(t, approval("approve").OnReject(step("rework")))
	Check(r.T, r.desk("ana").Complete(r.ctx, r.start("by code", "approve"), decision{Note: "no", Refuse: true}))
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
	Must(r.process.Start(r.ctx, "small", loan{Amount: 1}))
	r.reach("small", "DONE", "auto")
	id, ana := r.start("large", "approve"), r.desk("ana")
	r.inbox(ana, id)
	if got := Must(ana.Get(r.ctx, id)).Reason; got != "over the limit" {
		t.Errorf("reason %q", got)
	}
	Check(r.T, ana.Complete(r.ctx, id, nil))
	r.reach("large", "DONE", "ana:")
}

func TestComputedAssignmentOfNobodyParks(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Assign(func(_ context.Context, l *loan) (steps.Assignees, error) {
		return steps.Assignees{Users: strings.Fields(l.Boss)}, nil
	}))
	Must(r.process.Start(r.ctx, "gap", loan{}))
	if got := r.reach("gap", "FAILED", ""); !strings.Contains(got.LastError, "names nobody") {
		t.Errorf("error %q", got.LastError)
	}
	Must(r.process.Start(r.ctx, "k", loan{Boss: "ana"}))
	id := r.open("k", "approve")
	r.inbox(r.desk("ana"), id)
	r.inbox(r.desk("bo"))
}

func TestDueDateReminderEscalationAndTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Users("ana").Due(time.Hour).Remind(2*time.Hour, step("remind")).
		Escalate(3*time.Hour, steps.Assignees{Groups: []string{"heads"}}).Timeout(4*time.Hour, step("late")))
	id, head := r.start("k", "approve"), r.desk("hal", "heads")
	Check(r.T, r.desk("ana").Claim(r.ctx, id))
	r.Advance(2 * time.Hour)
	r.logged("k", "PAST_DUE")
	r.logged("k", "OK")
	r.inbox(head)
	r.Advance(time.Hour)
	r.logged("k", "ESCALATED")
	r.inbox(head, id)
	r.Advance(time.Hour)
	r.reach("k", "DONE", "remind late")
	r.inbox(head)
	ErrorIs(r.T, head.Complete(r.ctx, id, nil), tasks.ErrClosed)
}

func TestDelayedSend(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Groups("credit"))
	id, ana, bo := r.start("k", "approve"), r.desk("ana", "credit"), r.desk("bo", "credit")
	Check(r.T, ana.CompleteAt(r.ctx, id, decision{Note: "first"}, r.Now().Add(time.Hour)))
	r.lists(ana, tasks.Query{Box: tasks.Scheduled}, id)
	r.inbox(bo)
	if answers := Must(bo.Get(r.ctx, id)).Answers; len(answers) > 0 {
		t.Errorf("an unsent answer is shown: %v", answers)
	}
	ErrorIs(r.T, bo.CancelSend(r.ctx, id), orchestrator.ErrRefused)
	Check(r.T, ana.CancelSend(r.ctx, id))
	r.inbox(bo, id)
	Check(r.T, ana.CompleteAt(r.ctx, id, decision{Note: "second"}, r.Now().Add(2*time.Hour)))
	r.Advance(time.Hour)
	r.logged("k", "SCHEDULED ana", "UNSCHEDULED ana", "SCHEDULED ana")
	r.reach("k", "WAITING", "")

	// The time decides, whether or not a worker has noticed it.
	r.stop()
	r.Advance(time.Hour)
	ErrorIs(r.T, ana.CancelSend(r.ctx, id), tasks.ErrClosed)
	r.run()
	r.reach("k", "DONE", "ana:second")
}

func TestCompletionInTheHostsTransaction(t *testing.T) {
	t.Parallel()
	hold := func(t *testing.T) (*rig, string, func(commit bool)) {
		r := newRig(t, step("reserve").Undo(mark("release")), approval("approve").Undo(mark("revoke")).Timeout(time.Hour, step("late")))
		id, tx := r.start("k", "approve"), Must(r.DB.BeginTx(t.Context(), nil))
		Check(r.T, r.desk("ana").WithTx(tx).Complete(r.ctx, id, decision{Note: "yes"}))
		return r, id, func(commit bool) {
			Check(r.T, map[bool]func() error{true: tx.Commit, false: tx.Rollback}[commit]())
			r.Advance(time.Second)
		}
	}
	t.Run("beats the timeout", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		r.Advance(time.Hour)
		r.logged("k", "TIMER")
		end(true)
		r.reach("k", "DONE", "reserve ana:yes")
	})
	t.Run("rolled back, yields to the timeout", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		r.Advance(time.Hour)
		r.logged("k", "TIMER")
		end(false)
		r.reach("k", "DONE", "reserve late")
	})
	t.Run("is recorded and undone by a cancel", func(t *testing.T) {
		t.Parallel()
		r, _, end := hold(t)
		Check(r.T, r.process.Cancel(r.ctx, "k", "changed my mind"))
		r.logged("k", "CANCEL")
		end(true)
		r.logged("k", "OK ana", "COMPENSATED", "COMPENSATED", "FINISHED")
		if got := Must(r.process.Get(r.ctx, "k")); got.Status != "CANCELLED" {
			t.Errorf("status %s", got.Status)
		}
	})
}

func TestCancelClosesTheTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve").Undo(mark("never")))
	id, ana := r.start("k", "approve"), r.desk("ana")
	Check(r.T, ana.CompleteAt(r.ctx, id, nil, r.Now().Add(time.Hour)))
	Check(r.T, r.process.Cancel(r.ctx, "k", "no longer needed"))
	r.reach("k", "CANCELLED", "")
	r.lists(ana, tasks.Query{Box: tasks.Scheduled})
	if err := ana.Complete(r.ctx, id, nil); !errors.Is(err, tasks.ErrClosed) || !strings.Contains(err.Error(), "CANCELLED") {
		t.Errorf("got %v", err)
	}
}
