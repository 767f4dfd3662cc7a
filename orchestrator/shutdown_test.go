package orchestrator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"go.uber.org/goleak"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestLeasesAreRenewedThroughTheDrain(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Lease: 1500 * time.Millisecond, ShutdownTimeout: time.Minute})
	gate, peer := newFaultGate(t), r.replica(orchestrator.Config{})
	p := define(r, steps.Call("long", gate.pass), steps.Call("next", func(context.Context, *order) error {
		return steps.Park(errors.New("a draining worker began a new step"))
	}))
	define(peer, steps.Call("long", gate.pass), steps.Call("next", increment))
	started := must(p.Start(t.Context(), "k", order{}))
	stop := r.run()
	gate.awaitEntries(t, 1)
	peer.run()

	go stop()
	r.faultAwaitCount(1, `statement_timestamp() > claimed_at + interval '1.8 s'`)
	gate.open()

	must(p.Await(t.Context(), "k"))
	r.wantPath(started.ID, "STARTED, long OK, next OK, FINISHED")
}

func TestShutdownIsNeitherACancelNorAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, faultUndoable("first"), faultWait("wait"), steps.Call("s", gate.pass).Retry(steps.Interval{Attempts: 1}).UndoWhenExhausted())
	busy := must(p.SignalWithStart(t.Context(), "busy", order{}, faultGo.With("", 1)))
	must(p.Start(t.Context(), "waiting", order{}))

	for range 6 { // more often than a step may lose its lease
		stop := r.run()
		gate.awaitEntries(t, 1)
		stop()
		faultEqual(t, "leases after a shutdown", r.faultCount(`lease_token IS NOT NULL OR attempts > 0`), 0)
	}
	gate.open()
	r.run()
	check(t, p.Signal(t.Context(), "waiting", faultGo.With("", 1)))

	must(p.Await(t.Context(), "busy"))
	must(p.Await(t.Context(), "waiting"))
	r.wantPath(busy.ID, "", "LOST", orchestrator.OutcomeRetry, orchestrator.OutcomeCompensated)
}

func TestShutdownDoesNotWaitForAHandlerThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, steps.Call("s", gate.block))
	started := must(p.Start(t.Context(), "k", order{}))
	stop := r.run()
	gate.awaitEntries(t, 1)
	faultIs(t, r.Run(t.Context()), orchestrator.ErrInvalid, "already running")

	stop()

	r.wantPath(started.ID, "STARTED, s INTERRUPTED")
	faultEqual(t, "leases", r.faultCount(`lease_token IS NOT NULL`), 0)
}

// It is not parallel, so no other test starts a goroutine while it runs.
func TestShutdownLeavesNothingRunning(t *testing.T) {
	r := newRig(t, orchestrator.Config{})
	r.exec(faultEffectsTable)
	pool := pgtest.Open(t)
	before := goleak.IgnoreCurrent()
	engine, gate := r.replicaOn(pool, orchestrator.Config{}), newFaultGate(t)
	sagas := define(engine, faultSaga(r.schema, nothing[order])...)
	inCall := register(engine, steps.Define("call", steps.Call("s", gate.pass)))
	inTx := register(engine, steps.Define("tx", steps.Tx("s", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return gate.pass(ctx, o) })))
	stop := engine.run()
	faultStart(t, sagas, "k", 10)
	r.faultCheckSagas(10)
	faultStart(t, inCall, "k", 3)
	faultStart(t, inTx, "k", 3)
	gate.awaitEntries(t, 6)

	stop()

	goleak.VerifyNone(t, before)
	faultEqual(t, "connections in use", pool.Stats().InUse, 0)
	check(t, pool.PingContext(t.Context()))
}
