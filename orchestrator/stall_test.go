package orchestrator_test

import (
	"context"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Open connections stall for good, while new ones work.
func TestBackgroundWorkReplacesStalledConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	stalling := pgproxy.Start(t, pgtest.URL(t))
	front := pgproxy.Start(t, stalling.URL)
	worker := r.replicaOn(pgtest.OpenURL(t, front.URL), orchestrator.Config{Lease: time.Second})
	t.Cleanup(stalling.Resume)
	p := Define(worker, steps.Call("a", increment), steps.Tx("b", hostNothing))
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "often", Cron: "@every 1s"}))
	subscription := Must(worker.Subscribe(t.Context(), "s"))
	var seen sync.Map
	var subscriber sync.WaitGroup
	t.Cleanup(subscriber.Wait)
	subscriber.Go(func() {
		_ = subscription.Run(t.Context(), func(_ context.Context, event orchestrator.Event) error {
			seen.Store(event.InstanceID, true)
			return nil
		})
	})
	worker.StartWorker()
	awaitNewRun := func() {
		since := Value[time.Time](r, `SELECT clock_timestamp()`)
		pgtest.Eventually(t, "a scheduled instance has run and reached the subscriber", func() bool {
			_, ok := seen.Load(Value[string](r, `SELECT coalesce(min(id::text), '') FROM {s}.process_instance WHERE status = 'DONE' AND created_at > $1`, since))
			return ok
		})
	}
	awaitNewRun()

	stalling.Silence()
	worker.AwaitLog("cannot start scheduled instances")
	worker.AwaitLog("cannot read events")
	Check(t, front.Redirect(pgtest.URL(t)))

	awaitNewRun()
	Mentions(t, worker.Logs.String(), "did not answer in time")
}
