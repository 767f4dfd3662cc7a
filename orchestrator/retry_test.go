package orchestrator_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestExhaustedStepParksAndRetryGivesItFreshAttempts(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var attempts faultNotes[int]
	p := define(r, faultUndoable("first"), steps.Call("s", func(ctx context.Context, o *order) error {
		if o.N++; attempts.add(steps.From(ctx).Attempt) < 6 {
			return errors.New("gateway down")
		}
		return nil
	}).Retry(faultAtOnce))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))

	parked, err := p.Await(t.Context(), "k")
	faultIs(t, err, orchestrator.ErrParked, `"s"`, "gateway down")
	faultEqual(t, "attempts and N", []int{parked.Attempts, parked.Payload.N}, []int{3, 0})
	r.faultAwaitLog("instance parked")
	check(t, p.Retry(t.Context(), "k"))

	faultEqual(t, "N", must(p.Await(t.Context(), "k")).Payload.N, 1)
	faultEqual(t, "attempts", attempts.all(), []int{1, 2, 3, 4, 5, 6})
	r.wantPath(started.ID, "STARTED, first OK, s RETRY, s RETRY, s FAILED, s RETRIED, s RETRY, s RETRY, s OK, FINISHED")
	faultIs(t, p.Retry(t.Context(), "k"), orchestrator.ErrFinished)
}

func TestStepMarkedToUndoWhenExhaustedRejects(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	never := newFaultGate(t)
	p := define(r, faultUndoable("first"),
		steps.Call("s", never.pass).Undo(nothing[order]).Timeout(20*time.Millisecond).Retry(faultAtOnce).UndoWhenExhausted())
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))

	_, err := p.Await(t.Context(), "k")

	faultIs(t, err, orchestrator.ErrRejected, "failed 3 times", "timed out after 20ms")
	r.wantPath(started.ID, "s COMPENSATED, first COMPENSATED", orchestrator.OutcomeCompensated)
}

func TestNotYetIsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{PollInterval: time.Millisecond})
	var calls atomic.Int32
	p := define(r, steps.Call("s", func(context.Context, *order) error {
		if calls.Add(1) <= 40 {
			return steps.NotYet(0)
		}
		return errors.New("once")
	}).Retry(steps.Backoff{Attempts: 2, Initial: time.Hour, Max: 1000 * time.Hour}))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	r.faultAwaitCount(1, `attempts = 1`)

	result := must(p.Get(t.Context(), "k"))

	if delay := result.NextAttemptAt.Sub(result.UpdatedAt); delay < 45*time.Minute || delay > time.Hour {
		t.Errorf("the first retry is due after %v", delay)
	}
	r.wantPath(started.ID, "STARTED, s NOT_YET, s RETRY")
}

func TestBackoffStaysCappedAfterAHundredThousandFailures(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, steps.Call("s", func(context.Context, *order) error { return errors.New("down") }).
		Retry(steps.Backoff{Attempts: steps.Forever, Initial: time.Hour, Max: 8 * time.Hour}))
	r.run()
	must(p.Start(t.Context(), "k", order{}))
	r.faultAwaitCount(1, `attempts = 1`)
	r.exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,failures}', '99999')`)

	check(t, p.Retry(t.Context(), "k"))

	r.faultAwaitCount(1, `attempts = 100000`)
	result := must(p.Get(t.Context(), "k"))
	if delay := result.NextAttemptAt.Sub(result.UpdatedAt); delay < 6*time.Hour || delay > 8*time.Hour {
		t.Errorf("the next retry is due after %v", delay)
	}
}

func TestTimesFarAwayAreKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	dated := define(r, steps.Wait("wait", steps.Until(func(o *order) time.Time { return o.At })))
	patient := register(r, steps.Define("patient", steps.Call("s", func(context.Context, *order) error { return steps.NotYet(math.MaxInt64) })))
	r.run()
	far, old := time.Date(9000, 1, 1, 0, 0, 0, 0, time.FixedZone("east", 8*3600)), time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)

	must(patient.Start(t.Context(), "k", order{}))
	must(dated.Start(t.Context(), "far", order{At: far}))
	must(dated.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "old", Payload: order{At: old}, At: old}))
	must(dated.Start(t.Context(), "unset", order{}))

	must(dated.Await(t.Context(), "old"))
	_, err := dated.Await(t.Context(), "unset")
	faultIs(t, err, orchestrator.ErrParked, "date", "not set")
	r.faultAwaitCount(2, `next_attempt_at > statement_timestamp() + interval '200 years'`)
	faultEqual(t, "due", must(dated.Get(t.Context(), "far")).NextAttemptAt, far.UTC())
}

func TestIdempotencyKeyIsStablePerRunAndNewOnEachPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var keys, forward, undo faultNotes[string]
	crash := newFaultGate(t)
	p := define(r,
		steps.Loop("again", steps.Call("s", func(ctx context.Context, o *order) error {
			switch keys.add(steps.From(ctx).IdempotencyKey) {
			case 1:
				return errors.New("once")
			case 2:
				return steps.NotYet(0)
			case 3:
				return crash.pass(ctx, o)
			}
			return increment(ctx, o)
		}).Retry(faultAtOnce).Undo(func(ctx context.Context, _ *order) error {
			forward.add(steps.From(ctx).ForwardKey)
			if undo.add(steps.From(ctx).IdempotencyKey) == 1 {
				return errors.New("once")
			}
			return nil
		}).UndoRetry(faultAtOnce)).While(func(o *order) bool { return o.N < 2 }),
		steps.Call("last", faultReject))
	r.run()
	must(p.Start(t.Context(), "k", order{}))
	crash.awaitEntries(t, 1)
	r.faultExpireLeases()

	reach(t, p, "k", orchestrator.StatusCompensated)

	first, second, undoSecond, undoFirst := keys.all()[0], keys.all()[4], undo.all()[0], undo.all()[2]
	faultEqual(t, "keys", keys.all(), []string{first, first, first, first, second})
	faultEqual(t, "forward keys", forward.all(), []string{second, second, first})
	faultEqual(t, "undo keys", undo.all(), []string{undoSecond, undoSecond, undoFirst})
	faultEqual(t, "distinct keys", len(map[string]bool{first: true, second: true, undoFirst: true, undoSecond: true}), 4)
}

func TestStepIsDurableBeforeTheNextBeginsWithNoTransactionOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, steps.Call("a", increment), steps.Call("b", gate.pass))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	gate.awaitEntries(t, 1)

	result := must(p.Get(t.Context(), "k"))

	faultEqual(t, "step and N", []any{result.CurrentStep, result.Payload.N}, []any{"b", 1})
	r.wantPath(started.ID, "STARTED, a OK")
	r.exec(`SELECT FROM {s}.process_instance FOR UPDATE NOWAIT`)
}

func TestHandlersLoggerSaysWhereItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	say := func(ctx context.Context, _ *order) error {
		steps.From(ctx).Logger.Info("hello")
		return nil
	}
	p := define(r, steps.Call("greet", say).Undo(say), steps.Fail[order]("no"))
	r.run()
	started := must(p.Start(t.Context(), "order-7", order{}))

	reach(t, p, "order-7", orchestrator.StatusCompensated)

	line := "msg=hello instance_id=" + started.ID + " process=p business_key=order-7 step="
	faultMentions(t, r.logs.String(), line+"greet\n", line+`"greet (undo)"`)
}
