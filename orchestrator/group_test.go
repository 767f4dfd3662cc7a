package orchestrator_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// together runs n calls at once, and returns their errors.
func together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { errs[i] = call(i) })
	}
	callers.Wait()
	return errs
}

func TestOneCallersTroubleFailsNoOtherStart(t *testing.T) {
	t.Parallel()
	type tag struct{}
	r := NewRig(t, orchestrator.Config{Metadata: func(ctx context.Context) map[string]string { return map[string]string{"of": ctx.Value(tag{}).(string)} }})
	p := Define(r, steps.Call("work", Nothing[order]))
	r.Exec(`ALTER TABLE {s}.process_instance ADD CHECK (business_key <> 'k3')`)
	open := r.Begin()
	Must(p.WithTx(open).Start(context.WithValue(t.Context(), tag{}, "k5"), "k5", order{}))
	ended, end := context.WithCancel(t.Context())
	end()

	var returned, created atomic.Int32
	errs := together(60, func(i int) error {
		ctx, key := t.Context(), fmt.Sprint("k", min(i, 50)) // the last ten share a key
		if i == 4 {
			ctx = ended
		}
		started, err := p.Start(context.WithValue(ctx, tag{}, key), key, order{N: i})
		if started.Created {
			created.Add(1)
		}
		if returned.Add(1) == 59 { // all but the one that waits for the open transaction
			Check(t, open.Commit())
		}
		return err
	})

	for i, err := range errs {
		if (err != nil) != (i == 3 || i == 4) && i != 5 {
			t.Errorf("start %d: %v", i, err)
		}
	}
	Equal(t, "created", created.Load(), 48)
	Equal(t, "rows with their own metadata", r.CountInstances(`metadata->>'of' = business_key`), 49)
}

func TestEachOfManySendersGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{})
	next := steps.NewSignal[int]("next")
	p := Define(r, steps.Wait("wait", steps.On(next, func(o *order, n int) { o.N = n })))
	for i := range 30 {
		Must(p.Start(t.Context(), fmt.Sprint("k", i), order{}))
	}
	Check(t, p.Cancel(t.Context(), "k0", "no"))
	Must(p.Drive(t.Context(), "k0"))

	errs := together(62, func(i int) error { return p.Signal(t.Context(), fmt.Sprint("k", i/2), next.With("same", i/2)) })

	for i, err := range errs {
		ErrorIs(t, err, map[int]error{0: orchestrator.ErrFinished, 30: orchestrator.ErrNotFound}[i/2])
	}
	Equal(t, "stored", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE business_key = 'k' || (body #>> '{}')`), 29)
}

func TestAStartOnAnIdleEngineNeedsNoClaim(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{Concurrency: 1})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("work", func(ctx context.Context, o *order) error {
		if o.N == 0 {
			return nil
		}
		return gate.Pass(ctx, o)
	}))
	stop := r.StartWorker()
	// A claim is a revision. The slot is free a moment after the instance before has finished.
	n := 0
	pgtest.Eventually(t, "an instance finishes in one write", func() bool {
		n++
		Must(p.Start(t.Context(), fmt.Sprint(n), order{}))
		return Must(p.Await(t.Context(), fmt.Sprint(n))).Revision == 2
	})

	Must(p.Start(t.Context(), "holds the slot", order{N: 1}))
	gate.AwaitEntries(t, 1)
	Must(p.Start(t.Context(), "queues", order{}))
	Equal(t, "leased", r.CountInstances(`lease_token IS NOT NULL`), 1)
	stop()
	Must(p.Start(t.Context(), "after the stop", order{}))
	Equal(t, "leased after the stop", r.CountInstances(`lease_token IS NOT NULL`), 0)
}
