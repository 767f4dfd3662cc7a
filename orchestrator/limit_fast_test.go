package orchestrator_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// At a fast limit, permits pass from one attempt to the next between transactions.
func TestAFastLimitHoldsAcrossReplicasAndLostReplies(t *testing.T) {
	t.Parallel()
	const instances, atOnce = 300, 3
	var running, most, runs atomic.Int32
	call := func(context.Context, *order) error {
		now := running.Add(1)
		defer running.Add(-1)
		for seen := most.Load(); now > seen && !most.CompareAndSwap(seen, now); seen = most.Load() {
		}
		if runs.Add(1)%20 == 0 {
			time.Sleep(20 * time.Millisecond) // as long as several passes
		}
		return nil
	}
	definition := steps.Define("p", steps.Call("a", call).Limit(steps.Limit{Name: "bank", AtOnce: atOnce}))
	r := NewRig(t, orchestrator.Config{})
	other, proxy := r.Proxied(orchestrator.Config{Lease: 5 * time.Second})
	requests := make([]orchestrator.Request[order], instances)
	for i := range requests {
		requests[i].BusinessKey = fmt.Sprint(i)
	}
	Must(Register(r, definition).StartMany(t.Context(), requests))
	Register(other, definition)
	proxy.DropCommitReplies(0.02)
	other.StartWorker()
	pgtest.Eventually(t, "one replica has done half", func() bool { return runs.Load() > instances/2 })
	r.StartWorker()

	r.AwaitInstances(instances, `status = 'DONE'`)
	Equal(t, "within the limit", most.Load() <= atOnce, true)
	r.AwaitSQL(`SELECT count(*) = 0 FROM {s}.process_permit`)
}
