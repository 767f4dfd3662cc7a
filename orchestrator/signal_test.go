package orchestrator_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestReplyThatArrivesBeforeTheWaitIsConsumedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	caller := orchestrator.Open[order](r.Engine, "p")
	p := define(r,
		steps.Call("ask", func(ctx context.Context, _ *order) error {
			for range 2 {
				if err := caller.Signal(ctx, "k", faultGo.With("reply", 1)); err != nil {
					return err
				}
			}
			return nil
		}),
		faultWait("first"), faultWait("second").Timeout(time.Millisecond))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))

	faultEqual(t, "items", must(p.Await(t.Context(), "k")).Payload.Items, []int{1})
	r.wantPath(started.ID, "first SIGNAL, second TIMER", "SIGNAL", "TIMER")
}

func TestSignalCommittedAfterTheWaitBeganWakesItByPollingAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, steps.Call("ask", gate.pass), faultWait("wait"))
	elsewhere := orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p")
	r.run()
	must(elsewhere.Start(t.Context(), "k", order{}))
	gate.awaitEntries(t, 1)
	tx := r.begin()
	check(t, elsewhere.WithTx(tx).Signal(t.Context(), "k", faultGo.With("", 1)))
	gate.open()
	reach(t, p, "k", orchestrator.StatusWaiting)

	check(t, tx.Commit())

	faultEqual(t, "items", must(elsewhere.Await(t.Context(), "k")).Payload.Items, []int{1})
}

func TestSignalsRacingTheirWaitsArriveInOrder(t *testing.T) {
	t.Parallel()
	const instances, signals = 10, 8
	r := newRig(t, orchestrator.Config{})
	loop := steps.Loop("all", steps.Call("work", increment), faultWait("wait")).While(func(o *order) bool { return len(o.Items) < signals })
	peer := r.replica(orchestrator.Config{})
	handles := []*orchestrator.Process[order]{define[order](r, loop), define[order](peer, loop)}
	r.run()
	peer.run()

	var senders sync.WaitGroup
	for i := range instances {
		senders.Go(func() {
			for n := range 2 * signals {
				must(handles[n%2].SignalWithStart(t.Context(), fmt.Sprint("k", i), order{}, faultGo.With(fmt.Sprint(n/2), n/2)))
			}
		})
	}
	senders.Wait()

	r.faultAwaitCount(instances, `status = 'DONE' AND payload->'items' = '[0,1,2,3,4,5,6,7]'`)
}

func TestSignalBeatsATimerOnlyIfItWasStoredFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait").Timeout(time.Second))
	early, late := must(p.Start(t.Context(), "early", order{})), must(p.Start(t.Context(), "late", order{}))
	must(p.Drive(t.Context(), "late"))
	must(p.Drive(t.Context(), "early"))

	check(t, p.Signal(t.Context(), "early", faultGo.With("", 1)))
	r.faultAwaitCount(2, `next_attempt_at < statement_timestamp()`)
	check(t, p.Signal(t.Context(), "late", faultGo.With("", 1)))
	r.run()

	r.faultAwaitCount(2, `status = 'DONE'`)
	r.wantPath(early.ID, "wait SIGNAL", "SIGNAL", "TIMER")
	r.wantPath(late.ID, "wait TIMER", "SIGNAL", "TIMER")
	faultEqual(t, "unconsumed signals", value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE consumed_at IS NULL`), 1)
}

func TestWaitCanIgnoreEarlierSignals(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	fresh := steps.Wait("fresh", steps.OnNew(faultGo, func(o *order, n int) { o.N = n }))
	first := register(r, steps.Define("fresh first", fresh, faultWait("any")))
	second := define(r, steps.Call("s", nothing[order]), fresh, faultWait("any"))
	must(second.SignalWithStart(t.Context(), "k", order{}, faultGo.With("", 1)))
	must(first.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "k", At: value[time.Time](r, `SELECT now() + interval '0.3 s'`)}))
	check(t, first.Signal(t.Context(), "k", faultGo.With("", 1)))
	r.run()
	pgtest.Eventually(t, "both wait", func() bool {
		return value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE step = 'fresh' AND outcome = 'WAITING'`) == 2
	})

	for _, p := range []*orchestrator.Process[order]{first, second} {
		check(t, p.Signal(t.Context(), "k", faultGo.With("", 2)))
		faultEqual(t, p.Name(), must(p.Await(t.Context(), "k")).Payload, order{N: 2, Items: []int{1}})
	}
}

func TestReminderRunsBesideTheWait(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, faultWait("wait").Remind(time.Millisecond, steps.Call("remind", gate.pass)).Timeout(time.Hour, steps.Fail[order]("late")))
	r.run()
	started := must(p.Start(t.Context(), "k", order{}))
	gate.awaitEntries(t, 1)
	gate.open()
	reach(t, p, "k", orchestrator.StatusWaiting)

	check(t, p.Signal(t.Context(), "k", faultGo.With("", 1)))

	must(p.Await(t.Context(), "k"))
	r.wantPath(started.ID, "STARTED, wait WAITING, wait TIMER, remind OK, wait SIGNAL, FINISHED")
}
