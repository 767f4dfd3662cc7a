package orchestrator_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestReplyThatArrivesBeforeTheWaitIsConsumedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	caller := orchestrator.Open[order](r.Engine, "p")
	p := Define(r,
		steps.Call("ask", func(ctx context.Context, _ *order) error {
			for range 2 {
				if err := caller.Signal(ctx, "k", goSignal.With("reply", 1)); err != nil {
					return err
				}
			}
			return nil
		}),
		waitForGo("first"), waitForGo("second").Timeout(time.Millisecond))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))

	Equal(t, "items", Must(p.Await(t.Context(), "k")).Payload.Items, []int{1})
	r.WantPath(started.ID, "first SIGNAL, second TIMER", "SIGNAL", "TIMER")
}

func TestSignalCommittedAfterTheWaitBeganWakesItByPollingAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("ask", gate.Pass), waitForGo("wait"))
	elsewhere := orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p")
	r.StartWorker()
	Must(elsewhere.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)
	tx := r.Begin()
	Check(t, elsewhere.WithTx(tx).Signal(t.Context(), "k", goSignal.With("", 1)))
	gate.Open()
	Reach(t, p, "k", orchestrator.StatusWaiting)

	Check(t, tx.Commit())

	Equal(t, "items", Must(elsewhere.Await(t.Context(), "k")).Payload.Items, []int{1})
}

func TestSignalsRacingTheirWaitsArriveInOrder(t *testing.T) {
	t.Parallel()
	const instances, signals = 10, 8
	r := newRig(t, orchestrator.Config{})
	loop := steps.Loop("all", steps.Call("work", increment), waitForGo("wait")).While(func(o *order) bool { return len(o.Items) < signals })
	peer := r.replica(orchestrator.Config{})
	handles := []*orchestrator.Process[order]{Define[order](r, loop), Define[order](peer, loop)}
	r.StartWorker()
	peer.StartWorker()

	var senders sync.WaitGroup
	for i := range instances {
		senders.Go(func() {
			for n := range 2 * signals {
				Must(handles[n%2].SignalWithStart(t.Context(), fmt.Sprint("k", i), order{}, goSignal.With(fmt.Sprint(n/2), n/2)))
			}
		})
	}
	senders.Wait()

	r.AwaitInstances(instances, `status = 'DONE' AND payload->'items' = '[0,1,2,3,4,5,6,7]'`)
}

func TestSignalBeatsATimerOnlyIfItWasStoredFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait").Timeout(time.Second))
	early, late := Must(p.Start(t.Context(), "early", order{})), Must(p.Start(t.Context(), "late", order{}))
	Must(p.Drive(t.Context(), "late"))
	Must(p.Drive(t.Context(), "early"))

	Check(t, p.Signal(t.Context(), "early", goSignal.With("", 1)))
	r.AwaitInstances(2, `next_attempt_at < statement_timestamp()`)
	Check(t, p.Signal(t.Context(), "late", goSignal.With("", 1)))
	r.StartWorker()

	r.AwaitInstances(2, `status = 'DONE'`)
	r.WantPath(early.ID, "wait SIGNAL", "SIGNAL", "TIMER")
	r.WantPath(late.ID, "wait TIMER", "SIGNAL", "TIMER")
	Equal(t, "unconsumed signals", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE consumed_at IS NULL`), 1)
}

func TestWaitCanIgnoreEarlierSignals(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	fresh := steps.Wait("fresh", steps.OnNew(goSignal, func(o *order, n int) { o.N = n }))
	first := Register(r, steps.Define("fresh first", fresh, waitForGo("any")))
	second := Define(r, steps.Call("s", Nothing[order]), fresh, waitForGo("any"))
	Must(second.SignalWithStart(t.Context(), "k", order{}, goSignal.With("", 1)))
	Must(first.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "k", At: Value[time.Time](r, `SELECT now() + interval '0.3 s'`)}))
	Check(t, first.Signal(t.Context(), "k", goSignal.With("", 1)))
	r.StartWorker()
	pgtest.Eventually(t, "both wait", func() bool {
		return Value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE step = 'fresh' AND outcome = 'WAITING'`) == 2
	})

	for _, p := range []*orchestrator.Process[order]{first, second} {
		Check(t, p.Signal(t.Context(), "k", goSignal.With("", 2)))
		Equal(t, p.Name(), Must(p.Await(t.Context(), "k")).Payload, order{N: 2, Items: []int{1}})
	}
}

func TestReminderRunsBesideTheWait(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, waitForGo("wait").Remind(time.Millisecond, steps.Call("remind", gate.Pass)).Timeout(time.Hour, steps.Fail[order]("late")))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)
	gate.Open()
	Reach(t, p, "k", orchestrator.StatusWaiting)

	Check(t, p.Signal(t.Context(), "k", goSignal.With("", 1)))

	Must(p.Await(t.Context(), "k"))
	r.WantPath(started.ID, "STARTED, wait WAITING, wait TIMER, remind OK, wait SIGNAL, FINISHED")
}
