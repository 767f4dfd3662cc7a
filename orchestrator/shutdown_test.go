package orchestrator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"go.uber.org/goleak"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestLeasesAreRenewedThroughTheDrain(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Lease: 1500 * time.Millisecond, ShutdownTimeout: time.Minute})
	gate, peer := NewGate[order](t), r.replica(orchestrator.Config{})
	p := Define(r, steps.Call("long", gate.Pass), steps.Call("next", func(context.Context, *order) error {
		return steps.Park(errors.New("a draining worker began a new step"))
	}))
	Define(peer, steps.Call("long", gate.Pass), steps.Call("next", increment))
	started := Must(p.Start(t.Context(), "k", order{}))
	stop := r.StartWorker()
	gate.AwaitEntries(t, 1)
	peer.StartWorker()

	go stop()
	r.AwaitInstances(1, `statement_timestamp() > claimed_at + interval '1.8 s'`)
	gate.Open()

	Must(p.Await(t.Context(), "k"))
	r.WantPath(started.ID, "STARTED, long OK, next OK, FINISHED")
}

func TestShutdownIsNeitherACancelNorAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, undoableStep("first"), waitForGo("wait"), steps.Call("s", gate.Pass).Retry(steps.Interval{Attempts: 1}).UndoWhenExhausted())
	busy := Must(p.SignalWithStart(t.Context(), "busy", order{}, goSignal.With("", 1)))
	Must(p.Start(t.Context(), "waiting", order{}))

	for range 6 { // more often than a step may lose its lease
		stop := r.StartWorker()
		gate.AwaitEntries(t, 1)
		stop()
		Equal(t, "leases after a shutdown", r.CountInstances(`lease_token IS NOT NULL OR attempts > 0`), 0)
	}
	gate.Open()
	r.StartWorker()
	Check(t, p.Signal(t.Context(), "waiting", goSignal.With("", 1)))

	Must(p.Await(t.Context(), "busy"))
	Must(p.Await(t.Context(), "waiting"))
	r.WantPath(busy.ID, "", "LOST", orchestrator.OutcomeRetry, orchestrator.OutcomeCompensated)
}

func TestShutdownDoesNotWaitForAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("s", gate.Block))
	started := Must(p.Start(t.Context(), "k", order{}))
	stop := r.StartWorker()
	gate.AwaitEntries(t, 1)
	ErrorIs(t, r.Run(t.Context()), orchestrator.ErrInvalid, "already running")

	stop()

	r.WantPath(started.ID, "STARTED, s INTERRUPTED")
	Equal(t, "leases", r.CountInstances(`lease_token IS NOT NULL`), 0)
}

// It is not parallel, so no other test starts a goroutine while it runs.
func TestShutdownLeavesNothingRunning(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	pool := pgtest.Open(t)
	before := goleak.IgnoreCurrent()
	engine, gate := r.replicaOn(pool, orchestrator.Config{}), NewGate[order](t)
	sagas := Define(engine, effectSaga(r.Schema, Nothing[order])...)
	inCall := Register(engine, steps.Define("call", steps.Call("s", gate.Pass)))
	inTx := Register(engine, steps.Define("tx", steps.Tx("s", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return gate.Pass(ctx, o) })))
	stop := engine.StartWorker()
	startNumbered(t, sagas, "k", 10)
	r.wantSagas(10)
	startNumbered(t, inCall, "k", 3)
	startNumbered(t, inTx, "k", 3)
	gate.AwaitEntries(t, 6)

	stop()

	goleak.VerifyNone(t, before)
	Equal(t, "connections in use", pool.Stats().InUse, 0)
	Check(t, pool.PingContext(t.Context()))
}
