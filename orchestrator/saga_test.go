package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func increment(_ context.Context, o *order) error {
	o.N++
	return nil
}

func TestSagaRunsStepsTimersAndSignals(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(`CREATE TABLE {s}.stock (key text)`)
	pickedUp := steps.NewSignal[string]("picked up")
	p := Define(r,
		steps.Tx("reserve", func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
			_, err := tx.ExecContext(ctx, r.SQL(`INSERT INTO {s}.stock VALUES ($1)`), steps.From(ctx).BusinessKey)
			return err
		}),
		steps.Call("charge", func(ctx context.Context, _ *order) error {
			if steps.From(ctx).Attempt == 1 {
				return errors.New("gateway timeout")
			}
			return nil
		}).Retry(steps.Interval{Every: time.Millisecond}),
		steps.Loop("again", steps.Call("count", increment)).While(func(o *order) bool { return o.N < 2 }),
		steps.Sleep[order]("pack", 5*time.Millisecond),
		steps.Wait("await pickup", steps.On(pickedUp, func(o *order, courier string) { o.Note = courier })),
	)
	r.StartWorker()

	started := Must(p.Start(t.Context(), "order-1", order{}))
	Check(t, p.Signal(t.Context(), "order-1", pickedUp.With("m1", "Ana")))
	result := Must(p.Await(t.Context(), "order-1"))

	if result.Payload.N != 2 || result.Payload.Note != "Ana" || Value[int](r, `SELECT count(*) FROM {s}.stock`) != 1 {
		t.Errorf("payload = %+v", result.Payload)
	}
	r.WantPath(started.ID, "STARTED, reserve OK, charge RETRY, charge OK, count OK, again BRANCH, count OK, again BRANCH, "+
		"pack WAITING, pack TIMER, await pickup WAITING, await pickup SIGNAL, FINISHED")
}

func TestRejectionUndoesFinishedChildrenInReverse(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	undone := make(chan int, 3)
	child := steps.Define("item", steps.Call("hold", increment).Undo(func(_ context.Context, o *order) error {
		undone <- o.N
		return nil
	}))
	p := Define(r,
		steps.Call("first", Nothing[order]).Undo(Nothing[order]),
		steps.Each("items", child, 1,
			func(*order) []order { return []order{{N: 10}, {N: 20}, {N: 30}} },
			func(o *order, ended steps.Ended[order]) { o.Items = append(o.Items, ended.Payload.N) }),
		steps.Call("last", func(_ context.Context, o *order) error { return fmt.Errorf("%w: %v", steps.Reject("no"), o.Items) }),
	)
	r.StartWorker()

	started := Must(p.Start(t.Context(), "k", order{}))
	result, err := p.Await(t.Context(), "k")

	if !errors.Is(err, orchestrator.ErrRejected) || result.Reason != "no: [11 21 31]" {
		t.Fatalf("Await = %+v, %v", result.Instance, err)
	}
	if got := []int{<-undone, <-undone, <-undone}; !slices.Equal(got, []int{31, 21, 11}) {
		t.Errorf("children were undone in the order %v", got)
	}
	r.WantPath(started.ID, "items COMPENSATED, first COMPENSATED", orchestrator.OutcomeCompensated)
}

func TestDriveFollowsAHandOverWithNoWorkerRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r,
		steps.Parallel("both", steps.Call("left", increment), steps.Call("right", Nothing[order])),
		steps.If("more", func(o *order) bool { return o.N < 3 },
			steps.HandOver("renew", steps.Named[order]("p"), func(o *order) order { return *o })),
	)

	Must(p.Start(t.Context(), "k", order{}))
	result := Must(p.Drive(t.Context(), "k"))

	if result.Status != orchestrator.StatusDone || result.Generation != 3 || result.Payload.N != 3 {
		t.Errorf("Drive = %+v", result)
	}
}

func TestCancelUndoesAWaitingInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("charge", Nothing[order]).Undo(Nothing[order]), steps.Sleep[order]("wait", time.Hour))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	Reach(t, p, "k", orchestrator.StatusWaiting)

	Check(t, p.Cancel(t.Context(), "k", "changed their mind"))

	if _, err := p.Await(t.Context(), "k"); !errors.Is(err, orchestrator.ErrCancelled) {
		t.Fatalf("Await: %v", err)
	}
	r.WantPath(started.ID, "STARTED, charge OK, wait WAITING, CANCEL, wait STOPPED, charge COMPENSATED, FINISHED")
}

func TestBacklogDrainsAcrossReplicas(t *testing.T) {
	t.Parallel()
	const n = 1000
	r := newRig(t, orchestrator.Config{})
	body := []steps.Step[order]{steps.Call("a", increment), steps.Call("b", increment), steps.Call("c", increment)}
	p, peer := Define(r, body...), r.replica(orchestrator.Config{})
	Define(peer, body...)
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i].BusinessKey = fmt.Sprint("k", i)
	}
	Must(p.StartMany(t.Context(), requests))
	r.StartWorker()
	peer.StartWorker()

	for _, request := range slices.Backward(requests) {
		if result := Must(p.Await(t.Context(), request.BusinessKey)); result.Payload.N != 3 {
			t.Fatalf("%s counted to %d", request.BusinessKey, result.Payload.N)
		}
	}
	if entries := Value[int](r, `SELECT count(*) FROM {s}.process_step_log`); entries != 5*n {
		t.Errorf("%d log entries, want %d", entries, 5*n)
	}
}
