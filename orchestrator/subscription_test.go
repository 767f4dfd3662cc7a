package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

// subscriberLog records the numbers of the events that were handled, by business key.
type subscriberLog struct {
	mu   sync.Mutex
	seqs map[string][]int
	// refuse, if set, decides which events fail.
	refuse func(orchestrator.Event) error
}

func (l *subscriberLog) handle(_ context.Context, e orchestrator.Event) error {
	if l.refuse != nil {
		if err := l.refuse(e); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seqs == nil {
		l.seqs = map[string][]int{}
	}
	l.seqs[e.BusinessKey] = append(l.seqs[e.BusinessKey], e.Seq)
	return nil
}

// await waits for the last of these events of a key, and then wants exactly them.
func (l *subscriberLog) await(t *testing.T, key string, want ...int) {
	t.Helper()
	var got []int
	pgtest.Eventually(t, "the events of "+key, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		got = slices.Clone(l.seqs[key])
		return slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		t.Errorf("%s: got events %v, want %v", key, got, want)
	}
}

func (r *rig) subscriberRuns(l *subscriberLog) (stop func() error) {
	subscription := Must(r.Subscribe(r.T.Context(), "audit"))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- subscription.Run(ctx, l.handle) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	r.T.Cleanup(func() { Check(r.T, stop()) })
	return stop
}

func TestSubscriberGetsEverythingInOrderAcrossReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("a", Nothing[order]), steps.Call("b", Nothing[order]))
	var log subscriberLog
	stop := r.subscriberRuns(&log)
	pgtest.Eventually(t, "the first replica has the turn", func() bool { return Value[int](r, `SELECT count(*) FROM {s}.process_turn`) == 1 })
	r.replica(orchestrator.Config{}).subscriberRuns(&log)
	r.StartWorker()
	for i := range 120 {
		Must(p.Start(t.Context(), fmt.Sprint(i), order{}))
		if i == 20 {
			log.await(t, "0", 1, 2, 3, 4)
			Check(t, stop())
		}
	}
	for i := range 120 {
		log.await(t, fmt.Sprint(i), 1, 2, 3, 4)
	}
}

func TestSubscriberMissesNothingThatCommitsLate(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("a", Nothing[order]))
	var log subscriberLog
	r.subscriberRuns(&log)
	slow := r.Begin()
	Must(p.WithTx(slow).Start(t.Context(), "first", order{}))
	Must(p.Start(t.Context(), "second", order{}))
	log.await(t, "second", 1)
	Check(t, slow.Commit())
	log.await(t, "first", 1)
}

func TestSubscriberFailureHoldsBackOneInstanceAndItsPruning(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Sweeper: sweeper.Config{Retention: time.Microsecond}})
	p := Define(r, steps.Call("a", Nothing[order]))
	var mended atomic.Bool
	log := subscriberLog{refuse: func(e orchestrator.Event) error {
		if e.BusinessKey == "poison" && e.Seq == 2 && !mended.Load() {
			panic("a bug")
		}
		return nil
	}}
	r.subscriberRuns(&log)
	for _, key := range []string{"poison", "sound"} {
		Must(p.Start(t.Context(), key, order{}))
		Must(p.Drive(t.Context(), key))
	}
	log.await(t, "sound", 1, 2, 3)
	log.await(t, "poison", 1)
	pruned := func(key string) {
		pgtest.Eventually(t, key+" is pruned", func() bool {
			Must(r.Sweeper().Sweep(t.Context()))
			return len(Must(r.Find(t.Context(), key))) == 0
		})
	}
	pruned("sound")
	if report := Must(r.Sweeper().Sweep(t.Context())); report.Counts[sweeper.Retained] != 1 {
		t.Errorf("the sweep counted %v", report.Counts)
	}
	mended.Store(true)
	log.await(t, "poison", 1, 2, 3)
	pruned("poison")
}

func TestSubscriberThatIsRemovedCostsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("a", Nothing[order]))
	subscription := Must(r.Subscribe(t.Context(), "audit"))
	Must(p.Start(t.Context(), "a", order{}))
	Check(t, r.Unsubscribe(t.Context(), "audit"))
	Must(p.Drive(t.Context(), "a"))
	if n := Value[int](r, `SELECT count(*) FROM {s}.process_event`); n != 0 {
		t.Errorf("%d events are queued", n)
	}
	if err := subscription.Run(t.Context(), new(subscriberLog).handle); !errors.Is(err, orchestrator.ErrNotFound) {
		t.Errorf("Run: %v", err)
	}
}

func TestSubscriberThatLosesItsTurnStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Lease: time.Second})
	subscription := Must(r.Subscribe(t.Context(), "audit"))
	Must(Define(r, steps.Call("a", Nothing[order])).Start(t.Context(), "a", order{}))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	Check(t, subscription.Run(ctx, func(ctx context.Context, _ orchestrator.Event) error {
		defer stop()
		r.Exec(`UPDATE {s}.process_turn SET holder = md5('another')::uuid, expires_at = 'infinity'`)
		<-ctx.Done()
		return ctx.Err()
	}))
	if !Value[bool](r, `SELECT (SELECT count(*) FROM {s}.process_event) = 1 AND (SELECT count(*) FROM {s}.process_turn) = 1`) {
		t.Error("the event, or the other replica's turn, is gone")
	}
}
