package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestQueuesKeepTheirOrderAcrossReplicasAndCancels(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	const queues, each = 6, 15
	var running, last [queues]atomic.Int64
	definition := steps.Define("p",
		steps.Call("enter", func(_ context.Context, o *order) error {
			if q := o.Items[0]; running[q].Add(1) != 1 || last[q].Swap(int64(o.N)) >= int64(o.N) {
				t.Errorf("number %d of queue %d ran beside another, or out of order", o.N, q)
			}
			return nil
		}).Undo(func(_ context.Context, o *order) error { running[o.Items[0]].Add(-1); return nil }),
		steps.Fail[order]("so that every one leaves by its undo"))
	var handles []*orchestrator.Process[order]
	for _, replica := range []*rig{r, r.replica(orchestrator.Config{})} {
		handles = append(handles, Register(replica, definition))
		replica.StartWorker()
	}
	var all sync.WaitGroup
	for q := range queues {
		all.Go(func() {
			for n := 1; n <= each; n++ {
				p, key := handles[n%2], fmt.Sprint(q, "-", n)
				Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: key, Queue: fmt.Sprint(q), Payload: order{N: n, Items: []int{q}}}))
				if n%4 == 0 {
					_ = p.Cancel(t.Context(), key, "it may have ended already")
				}
			}
		})
	}
	all.Wait()
	r.AwaitInstances(queues*each, `finished_at IS NOT NULL`)
	Equal(t, "places left", Value[int](r, `SELECT count(*) FROM {s}.process_queue_member`), 0)
}

func TestAnOpenTransactionHoldsNoQueueUp(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	p := Register(r, noting("p"))
	start := func(p *orchestrator.Process[order], key string) {
		Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: key, Queue: "q"}))
		Check(t, p.Signal(t.Context(), key, noted.With("", 1)))
	}
	slow, undone := r.Begin(), r.Begin()
	start(p.WithTx(slow), "slow")
	start(p.WithTx(undone), "undone")
	start(p, "quick")
	Equal(t, "due or readable for the first release", r.CountInstances(`next_attempt_at IS NOT NULL OR state_format = 1`), 0)
	Equal(t, "driven", Must(p.Drive(t.Context(), "quick")).Status, orchestrator.StatusDone)
	r.StartWorker()
	Check(t, errors.Join(undone.Rollback(), slow.Commit()))
	Reach(t, p, "slow", orchestrator.StatusDone)
}

func TestAMigratedMemberStillWaits(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	p, newer := Register(r, noting("p")), r.replica(orchestrator.Config{})
	for _, key := range []string{"a", "b"} {
		Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: key, Queue: "q"}))
	}
	Register(newer, noting("p").StuckAfter(time.Hour))
	Must(newer.Migrate(t.Context(), orchestrator.Migration{Actor: "op", Reason: "test", Filter: orchestrator.Filter{Process: "p"}}, nil))
	Equal(t, "held", r.CountInstances(`business_key = 'b' AND process_version = 2 AND next_attempt_at IS NULL`), 1)
	newer.StartWorker()
	for _, key := range []string{"b", "a"} {
		Check(t, p.Signal(t.Context(), key, noted.With("", 1)))
	}
	Reach(t, p, "b", orchestrator.StatusDone)
	Equal(t, "the order", Value[string](r, `SELECT string_agg(business_key, '' ORDER BY finished_at) FROM {s}.process_instance`), "ab")
}

func TestTheSweeperMendsAStalledQueue(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	r.Freeze(time.Now())
	p := Define(r, steps.Call("do", Nothing[order]))
	for _, key := range []string{"deleted", "next"} {
		Must(p.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: key, Queue: "q"}))
	}
	for _, damage := range []string{
		`DELETE FROM {s}.process_inbox`,
		`DELETE FROM {s}.process_inbox`,
		`DELETE FROM {s}.process_instance WHERE business_key = 'deleted'`,
	} {
		r.Exec(damage)
		r.Advance(time.Hour)
		Equal(t, "mended after "+damage, Must(r.Sweeper().Sweep(t.Context())).Counts[sweeper.StalledQueue], 1)
	}
	Equal(t, "the next", Must(p.Drive(t.Context(), "next")).Status, orchestrator.StatusDone)
}

// BenchmarkQueueBacklog drains b.N instances from the head of one queue, with a number of others waiting behind them.
func BenchmarkQueueBacklog(b *testing.B) {
	for _, behind := range []int{0, 100_000} {
		b.Run(strconv.Itoa(behind), func(b *testing.B) {
			r := newRig(b, orchestrator.Config{})
			p := Define(r, steps.Call("do", Nothing[order]))
			startQueued(b, p, b.N+behind, func(int) string { return "q" })
			b.ResetTimer()
			r.StartWorker()
			Must(p.Await(b.Context(), strconv.Itoa(b.N-1)))
		})
	}
}

func startQueued(b *testing.B, p *orchestrator.Process[order], n int, queue func(int) string) {
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: strconv.Itoa(i), Queue: queue(i)}
	}
	for some := range slices.Chunk(requests, 100_000) {
		Must(p.StartMany(b.Context(), some))
	}
}

// BenchmarkQueues starts and drains b.N instances of one step. Give the number with -benchtime, as in 100000x.
func BenchmarkQueues(b *testing.B) {
	for name, queue := range map[string]func(int) string{"one": func(int) string { return "q" }, "each its own": strconv.Itoa} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, orchestrator.Config{})
			p := Define(r, steps.Call("do", Nothing[order]))
			r.StartWorker()
			b.ResetTimer()
			startQueued(b, p, b.N, queue)
			Must(p.Await(b.Context(), strconv.Itoa(b.N-1)))
			r.AwaitSQL(`NOT EXISTS (SELECT FROM {s}.process_queue_member)`)
		})
	}
}
