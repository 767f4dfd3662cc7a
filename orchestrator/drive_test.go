package orchestrator_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestDriveReturnsAtAWaitAndAtTheEnd(t *testing.T) {
	t.Parallel()
	type requestID struct{}
	r := newRig(t, orchestrator.Config{})
	p := Define(r, branchWork("first"),
		steps.Call("second", func(ctx context.Context, o *order) error {
			o.Note, _ = ctx.Value(requestID{}).(string)
			o.Items = []int{len(r.Entries(steps.From(ctx).InstanceID, orchestrator.OutcomeOK))}
			return nil
		}),
		steps.Wait("answer", steps.On(branchGo, func(o *order, n int) { o.N = n })), branchWork("last"))
	Must(p.Start(t.Context(), "k", order{}))
	got := Must(p.Drive(context.WithValue(t.Context(), requestID{}, "r1"), "k"))
	if got.Status != orchestrator.StatusWaiting || got.Payload.Note != "r1" || got.Payload.Items[0] != 1 {
		t.Fatalf("%+v", got)
	}
	Check(t, p.Signal(t.Context(), "k", branchGo.With("", 7)))
	if got := Must(p.Drive(t.Context(), "k")); got.Status != orchestrator.StatusDone || got.Payload.N != 7 {
		t.Errorf("%+v", got)
	}
}

func TestDriveWhoseCallerLeavesCancelsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	request, leave := context.WithCancel(t.Context())
	returned := make(chan struct{})
	all := []steps.Step[order]{
		steps.Call("slow", func(ctx context.Context, _ *order) error { leave(); <-returned; return ctx.Err() }), branchWork("next"),
	}
	p := Define(r, all...)
	id := Must(p.Start(t.Context(), "k", order{})).ID
	if _, err := p.Drive(request, "k"); !errors.Is(err, context.Canceled) {
		t.Errorf("Drive: %v", err)
	}
	close(returned)
	poller := r.replica(orchestrator.Config{})
	Define(poller, all...)
	poller.StartWorker()
	Reach(t, p, "k", orchestrator.StatusDone)
	r.WantPath(id, "STARTED, slow OK, next OK, FINISHED")
}

func TestDriveWaitsForTheReplicaThatHasTheInstance(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var calls atomic.Int64
	began, proceed := make(chan struct{}, 10), make(chan struct{})
	step := steps.Call("slow", func(context.Context, *order) error { calls.Add(1); began <- struct{}{}; <-proceed; return nil })
	other := r.replica(orchestrator.Config{})
	Define(other, step)
	other.StartWorker()
	p := Define(r, step)
	Must(p.Start(t.Context(), "k", order{}))
	<-began
	ended := make(chan orchestrator.Status)
	for _, caller := range []*orchestrator.Process[order]{p, p, orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p")} {
		go func() { ended <- Must(caller.Drive(t.Context(), "k")).Status }()
	}
	Reach(t, p, "k", orchestrator.StatusRunning)
	close(proceed)
	for range 3 {
		if status := <-ended; status != orchestrator.StatusDone || calls.Load() != 1 {
			t.Errorf("%s after %d calls", status, calls.Load())
		}
	}
}
