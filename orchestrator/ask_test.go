package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

var (
	takeTicket = steps.NewQuestion[int, [2]int]("take a ticket")
	closeDesk  = steps.NewSignal[struct{}]("close")
)

// giveTicket answers with the request and a running number, and refuses multiples of five.
func giveTicket(_ context.Context, o *order, request int) ([2]int, error) {
	if o.N++; request%5 == 0 {
		return [2]int{}, steps.Reject(fmt.Sprint("not ", request))
	}
	return [2]int{request, o.N}, nil
}

func untilClosed() steps.WaitStep[order] { return steps.Wait("open", steps.On[order](closeDesk, nil)) }

func TestEachCallerGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	again := steps.HandOver("again", steps.Named[order]("p"), func(o *order) order { return *o })
	definition := steps.Define("p", untilClosed(), again).Meanwhile(steps.Reply(takeTicket, giveTicket))
	other := r.replica(orchestrator.Config{})
	handles := []*orchestrator.Process[order]{Register(r, definition), Register(other, definition)}
	r.StartWorker()
	other.StartWorker()
	Must(handles[0].Start(t.Context(), "k", order{}))

	const callers = 40
	var tickets [callers][2]int
	var wg sync.WaitGroup
	for n := range callers {
		for copy, p := range handles { // each request is asked twice at once
			wg.Go(func() {
				if n%10 == 3 && copy == 0 {
					if err := p.Signal(t.Context(), "k", closeDesk.With("", struct{}{})); err != nil {
						t.Error(err)
					}
				}
				got, err := orchestrator.Ask(t.Context(), p, "k", takeTicket.With(fmt.Sprint(n), n))
				refusal, refused := errors.AsType[*orchestrator.Refusal](err)
				if n%5 == 0 && (!refused || refusal.Code != fmt.Sprint("not ", n)) || n%5 != 0 && (err != nil || got[0] != n) {
					t.Errorf("caller %d got %v, %v", n, got, err)
				}
				tickets[n][copy] = got[1]
			})
		}
	}
	wg.Wait()
	given := map[int]bool{}
	for n, pair := range tickets {
		if pair[0] != pair[1] || pair[0] != 0 && given[pair[0]] {
			t.Errorf("request %d got the tickets %v", n, pair)
		}
		given[pair[0]] = true
	}
	if got := Must(handles[0].Get(t.Context(), "k")).Payload.N; got != callers*4/5 {
		t.Errorf("%d tickets were given, want %d", got, callers*4/5)
	}
}

func TestAQuestionOutlivesItsCallerAndItsWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Sweeper: sweeper.Config{Retention: time.Microsecond}, DisableSweeper: true})
	keys := make(chan string, 2)
	var calls atomic.Int32
	definition := steps.Define("p", untilClosed()).Promise("soon", time.Hour).Meanwhile(steps.Reply(takeTicket, func(ctx context.Context, o *order, n int) ([2]int, error) {
		if keys <- steps.From(ctx).IdempotencyKey; calls.Add(1) == 1 {
			<-ctx.Done()
			return [2]int{}, ctx.Err()
		}
		return giveTicket(ctx, o, n)
	}))
	p := Register(r, definition)
	Must(p.Start(t.Context(), "k", order{}))

	tx := r.Begin()
	Check(t, orchestrator.Submit(t.Context(), p.WithTx(tx), "k", takeTicket.With("rolled back", 1)))
	if _, err := orchestrator.Ask(t.Context(), p.WithTx(tx), "k", takeTicket.With("", 1)); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("waiting in a transaction gave %v", err)
	}
	Check(t, tx.Rollback())

	stop := r.StartWorker()
	ctx, giveUp := context.WithCancel(t.Context())
	var firstKey string
	go func() { firstKey = <-keys; giveUp() }()
	if _, err := orchestrator.Ask(ctx, p, "k", takeTicket.With("a", 7)); !errors.Is(err, context.Canceled) {
		t.Fatalf("giving up gave %v", err)
	}
	stop()
	next := r.replica(orchestrator.Config{})
	Register(next, definition)
	next.StartWorker()
	if got := Must(orchestrator.Ask(t.Context(), p, "k", takeTicket.With("a", 7))); got != [2]int{7, 1} || <-keys != firstKey {
		t.Errorf("asking again gave %v, or ran under another key", got)
	}

	Check(t, p.Signal(t.Context(), "k", closeDesk.With("", struct{}{})))
	Must(p.Await(t.Context(), "k"))
	pgtest.Eventually(t, "retention deletes the question and the promise", func() bool {
		Must(r.Sweeper().Sweep(t.Context()))
		return Value[int](r, `SELECT (SELECT count(*) FROM {s}.process_inbox) + (SELECT count(*) FROM {s}.process_promise)`) == 0
	})
}

func TestAnAnswerAndAPointOfNoReturnNeverOverlap(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	move := steps.NewQuestion[string, bool]("move")
	p := Register(r, steps.Define("p", untilClosed(),
		steps.Call("ship", func(_ context.Context, o *order) error {
			o.Marks = map[string]int{"shipped to " + o.Note: 1}
			return nil
		}).PointOfNoReturn(),
	).Meanwhile(steps.Reply(move, func(_ context.Context, o *order, to string) (bool, error) {
		if len(o.Marks) == 0 {
			o.Note = to
		}
		return o.Note == to, nil
	})))
	r.StartWorker()
	var wg sync.WaitGroup
	for n := range 40 {
		wg.Go(func() {
			key := fmt.Sprint(n)
			Must(p.Start(t.Context(), key, order{Note: "old"}))
			Must(p.Drive(t.Context(), key))
			wg.Go(func() { _ = p.Signal(t.Context(), key, closeDesk.With("", struct{}{})) })
			moved, err := orchestrator.Ask(t.Context(), p, key, move.With("", "new"))
			if got := Must(p.Await(t.Context(), key)).Payload; err != nil && !errors.Is(err, orchestrator.ErrTooLate) || moved != (got.Marks["shipped to new"] == 1) {
				t.Errorf("the answer was %v, %v, and the parcel is %v", moved, err, got.Marks)
			}
		})
	}
	wg.Wait()
}

func TestTryCancelRacesAGrandchildsPointOfNoReturn(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	const orders = 40
	var began, shipped [orders]atomic.Bool
	packing := make([]chan struct{}, orders)
	same := func(o *order) order { return *o }
	leg := steps.Define("leg",
		steps.Call("pack", func(_ context.Context, o *order) error {
			if !began[o.N].Swap(true) {
				close(packing[o.N])
			}
			time.Sleep(time.Duration(o.N) * 2 * time.Millisecond) // spreads the orders over the race
			return nil
		}),
		steps.Call("ship", func(_ context.Context, o *order) error { shipped[o.N].Store(true); return nil }).PointOfNoReturn())
	p := Define(r, steps.Child("seller", steps.Define("seller", steps.Child("leg", leg, same, nil)), same, nil), steps.Step[order](untilClosed()))
	r.StartWorker()
	var wg sync.WaitGroup
	for n := range orders {
		packing[n] = make(chan struct{})
		wg.Go(func() {
			key := fmt.Sprint(n)
			Must(p.Start(t.Context(), key, order{N: n}))
			<-packing[n]
			switch err := p.TryCancel(t.Context(), key, ""); {
			case err == nil:
				if _, err = p.Await(t.Context(), key); !errors.Is(err, orchestrator.ErrCancelled) || shipped[n].Load() {
					t.Errorf("order %d was cancelled in time, but ended with %v; shipped: %v", n, err, shipped[n].Load())
				}
			case errors.Is(err, orchestrator.ErrTooLate):
				_ = p.Signal(t.Context(), key, closeDesk.With("", struct{}{}))
				if _, err = p.Await(t.Context(), key); err != nil || !shipped[n].Load() {
					t.Errorf("order %d was too late to cancel, but ended with %v; shipped: %v", n, err, shipped[n].Load())
				}
			default:
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestTryCancelAndATaskThatIsAPointOfNoReturn(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define[order](r, steps.Confirm[order]("hand out").PointOfNoReturn(), untilClosed())
	desk := tasks.For(r.Engine, tasks.Person{ID: "ann"})
	open := func(key string) (instance, task string) {
		Must(p.Start(t.Context(), key, order{}))
		instance = Must(p.Drive(t.Context(), key)).ID
		return instance, tasks.ID(instance, 1)
	}

	_, task := open("cancelled first")
	tx := r.Begin()
	Check(t, p.WithTx(tx).TryCancel(t.Context(), "cancelled first", ""))
	Check(t, tx.Rollback())
	Reach(t, p, "cancelled first", orchestrator.StatusWaiting)
	tx = r.Begin()
	Check(t, p.WithTx(tx).TryCancel(t.Context(), "cancelled first", ""))
	Check(t, tx.Commit())
	if err := desk.Complete(t.Context(), task, struct{}{}); err == nil {
		t.Error("the task was completed after the cancel")
	}

	id, task := open("completed first")
	Check(t, desk.Complete(t.Context(), task, struct{}{}))
	tooLate := func(when string) {
		t.Helper()
		if err := p.TryCancel(t.Context(), "completed first", ""); !errors.Is(err, orchestrator.ErrTooLate) {
			t.Errorf("%s: %v", when, err)
		}
	}
	tooLate("before the instance has heard")
	Must(p.Drive(t.Context(), "completed first"))
	r.Exec(`UPDATE {s}.process_instance SET state = (state::jsonb - 'noReturn')::json`)
	tooLate("as the first release stored it")
	r.WantPath(id, "TOO_LATE, TOO_LATE", "TOO_LATE", "CANCEL")

	id, _ = open("paused")
	Must(r.Repair(t.Context(), id, orchestrator.Repair{Action: orchestrator.ActionPause, Actor: "ann", Reason: "test", Revision: r.Stored(id).Revision}))
	if err := p.TryCancel(t.Context(), "paused", ""); !errors.Is(err, orchestrator.ErrRefused) {
		t.Errorf("with a task that cannot be called back: %v", err)
	}
}
