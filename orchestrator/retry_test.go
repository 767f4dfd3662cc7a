package orchestrator_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestExhaustedStepParksAndRetryGivesItFreshAttempts(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var attempts Notes[int]
	p := Define(r, undoableStep("first"), steps.Call("s", func(ctx context.Context, o *order) error {
		if o.N++; attempts.Add(steps.From(ctx).Attempt) < 6 {
			return errors.New("gateway down")
		}
		return nil
	}).Retry(retryAtOnce))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))

	parked, err := p.Await(t.Context(), "k")
	ErrorIs(t, err, orchestrator.ErrParked, `"s"`, "gateway down")
	Equal(t, "attempts and N", []int{parked.Attempts, parked.Payload.N}, []int{3, 0})
	r.AwaitLog("instance parked")
	Check(t, p.Retry(t.Context(), "k"))

	Equal(t, "N", Must(p.Await(t.Context(), "k")).Payload.N, 1)
	Equal(t, "attempts", attempts.All(), []int{1, 2, 3, 4, 5, 6})
	r.WantPath(started.ID, "STARTED, first OK, s RETRY, s RETRY, s FAILED, s RETRIED, s RETRY, s RETRY, s OK, FINISHED")
	ErrorIs(t, p.Retry(t.Context(), "k"), orchestrator.ErrFinished)
}

func TestStepMarkedToUndoWhenExhaustedRejects(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	never := NewGate[order](t)
	p := Define(r, undoableStep("first"),
		steps.Call("s", never.Pass).Undo(Nothing[order]).Timeout(20*time.Millisecond).Retry(retryAtOnce).UndoWhenExhausted())
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))

	_, err := p.Await(t.Context(), "k")

	ErrorIs(t, err, orchestrator.ErrRejected, "failed 3 times", "timed out after 20ms")
	r.WantPath(started.ID, "s COMPENSATED, first COMPENSATED", orchestrator.OutcomeCompensated)
}

func TestNotYetIsNoFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{PollInterval: time.Millisecond})
	var calls atomic.Int32
	p := Define(r, steps.Call("s", func(context.Context, *order) error {
		if calls.Add(1) <= 40 {
			return steps.NotYet(0)
		}
		return errors.New("once")
	}).Retry(steps.Backoff{Attempts: 2, Initial: time.Hour, Max: 1000 * time.Hour}))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	r.AwaitInstances(1, `attempts = 1`)

	result := Must(p.Get(t.Context(), "k"))

	if delay := result.NextAttemptAt.Sub(result.UpdatedAt); delay < 45*time.Minute || delay > time.Hour {
		t.Errorf("the first retry is due after %v", delay)
	}
	r.WantPath(started.ID, "STARTED, s NOT_YET, s RETRY")
}

func TestBackoffStaysCappedAfterAHundredThousandFailures(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("s", func(context.Context, *order) error { return errors.New("down") }).
		Retry(steps.Backoff{Attempts: steps.Forever, Initial: time.Hour, Max: 8 * time.Hour}))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	r.AwaitInstances(1, `attempts = 1`)
	r.Exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{tokens,0,failures}', '99999')`)

	Check(t, p.Retry(t.Context(), "k"))

	r.AwaitInstances(1, `attempts = 100000`)
	result := Must(p.Get(t.Context(), "k"))
	if delay := result.NextAttemptAt.Sub(result.UpdatedAt); delay < 6*time.Hour || delay > 8*time.Hour {
		t.Errorf("the next retry is due after %v", delay)
	}
}

func TestTimesFarAwayAreKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	dated := Define(r, steps.Wait("wait", steps.Until(func(o *order) time.Time { return o.At })))
	patient := Register(r, steps.Define("patient", steps.Call("s", func(context.Context, *order) error { return steps.NotYet(math.MaxInt64) })))
	r.StartWorker()
	far, old := time.Date(9000, 1, 1, 0, 0, 0, 0, time.FixedZone("east", 8*3600)), time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)

	Must(patient.Start(t.Context(), "k", order{}))
	Must(dated.Start(t.Context(), "far", order{At: far}))
	Must(dated.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "old", Payload: order{At: old}, At: old}))
	Must(dated.Start(t.Context(), "unset", order{}))

	Must(dated.Await(t.Context(), "old"))
	_, err := dated.Await(t.Context(), "unset")
	ErrorIs(t, err, orchestrator.ErrParked, "date", "not set")
	r.AwaitInstances(2, `next_attempt_at > statement_timestamp() + interval '200 years'`)
	Equal(t, "due", Must(dated.Get(t.Context(), "far")).NextAttemptAt, far.UTC())
}

func TestIdempotencyKeyIsStablePerRunAndNewOnEachPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var keys, forward, undo Notes[string]
	crash := NewGate[order](t)
	p := Define(r,
		steps.Loop("again", steps.Call("s", func(ctx context.Context, o *order) error {
			switch keys.Add(steps.From(ctx).IdempotencyKey) {
			case 1:
				return errors.New("once")
			case 2:
				return steps.NotYet(0)
			case 3:
				return crash.Pass(ctx, o)
			}
			return increment(ctx, o)
		}).Retry(retryAtOnce).Undo(func(ctx context.Context, _ *order) error {
			forward.Add(steps.From(ctx).ForwardKey)
			if undo.Add(steps.From(ctx).IdempotencyKey) == 1 {
				return errors.New("once")
			}
			return nil
		}).UndoRetry(retryAtOnce)).While(func(o *order) bool { return o.N < 2 }),
		steps.Call("last", rejectOrder))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	crash.AwaitEntries(t, 1)
	r.ExpireLeases()

	Reach(t, p, "k", orchestrator.StatusCompensated)

	first, second, undoSecond, undoFirst := keys.All()[0], keys.All()[4], undo.All()[0], undo.All()[2]
	Equal(t, "keys", keys.All(), []string{first, first, first, first, second})
	Equal(t, "forward keys", forward.All(), []string{second, second, first})
	Equal(t, "undo keys", undo.All(), []string{undoSecond, undoSecond, undoFirst})
	Equal(t, "distinct keys", len(map[string]bool{first: true, second: true, undoFirst: true, undoSecond: true}), 4)
}

func TestStepIsDurableBeforeTheNextBeginsWithNoTransactionOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("a", increment), steps.Call("b", gate.Pass))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)

	result := Must(p.Get(t.Context(), "k"))

	Equal(t, "step and N", []any{result.CurrentStep, result.Payload.N}, []any{"b", 1})
	r.WantPath(started.ID, "STARTED, a OK")
	r.Exec(`SELECT FROM {s}.process_instance FOR UPDATE NOWAIT`)
}

func TestHandlersLoggerSaysWhereItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	say := func(ctx context.Context, _ *order) error {
		steps.From(ctx).Logger.Info("hello")
		return nil
	}
	p := Define(r, steps.Call("greet", say).Undo(say), steps.Fail[order]("no"))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "order-7", order{}))

	Reach(t, p, "order-7", orchestrator.StatusCompensated)

	line := "msg=hello instance_id=" + started.ID + " process=p business_key=order-7 step="
	Mentions(t, r.Logs.String(), line+"greet\n", line+`"greet (undo)"`)
}
