package orchestrator_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestStaleWorkerCannotOverwriteALaterPassOfTheSameStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	looping := func(do func(context.Context, *order) error) steps.Step[order] {
		return steps.Loop("again", steps.Call("s", do)).While(func(o *order) bool { return o.N < 2 })
	}
	stale, proxy := r.faultProxied(orchestrator.Config{Concurrency: 1, ShutdownTimeout: time.Minute})
	frozen, secondPass := newFaultGate(t), newFaultGate(t)
	define(stale, looping(func(ctx context.Context, o *order) error {
		o.N, o.Note = 99, "stale"
		return frozen.block(ctx, o)
	}))
	p := define(r, looping(func(ctx context.Context, o *order) error {
		if o.N++; o.N == 2 {
			return secondPass.pass(ctx, o)
		}
		return nil
	}))
	started := must(p.Start(t.Context(), "k", order{}))
	stopStale := stale.run()
	frozen.awaitEntries(t, 1)
	proxy.Silence()
	r.faultExpireLeases()
	r.run()
	secondPass.awaitEntries(t, 1)

	frozen.open()
	proxy.Resume()
	stopStale()
	secondPass.open()

	faultEqual(t, "payload", must(p.Await(t.Context(), "k")).Payload, order{N: 2})
	r.wantPath(started.ID, "s LOST, s OK, s OK", "LOST", orchestrator.OutcomeOK)
}

func TestTxStepThatLostItsLeaseIsRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 1, ShutdownTimeout: time.Minute})
	r.exec(faultEffectsTable)
	gate := newFaultGate(t)
	p := define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		return errors.Join(faultEffect(r.schema)(ctx, tx, o), gate.block(ctx, o))
	}))
	peer := r.replica(orchestrator.Config{})
	define(peer, steps.Tx("s", faultEffect(r.schema)))
	must(p.Start(t.Context(), "k", order{}))
	stop := r.run()
	gate.awaitEntries(t, 1)
	r.faultExpireLeases()
	peer.run()
	must(p.Await(t.Context(), "k"))

	gate.open()
	stop()

	r.exec(`LOCK TABLE {s}.effect`) // waits for the stale transaction to end
	faultEqual(t, "effects", value[int](r, `SELECT count(*) FROM {s}.effect`), 1)
}

func TestWorkerCutOffFromTheDatabaseCancelsItsStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	cutOff, proxy := r.faultProxied(orchestrator.Config{Lease: time.Second})
	never, cause := newFaultGate(t), make(chan error, 1)
	define(cutOff, steps.Call("s", func(ctx context.Context, o *order) error {
		_ = never.pass(ctx, o)
		cause <- context.Cause(ctx)
		o.Note = "late"
		return nil
	}))
	p := define(r, steps.Call("s", increment))
	must(p.Start(t.Context(), "k", order{}))
	stop := cutOff.run()
	never.awaitEntries(t, 1)

	proxy.Silence()
	faultMentions(t, faultReceive(t, cause).Error(), "lost its lease")
	stop() // returns although the network is still silent
	proxy.Resume()
	r.run()

	faultEqual(t, "payload", must(p.Await(t.Context(), "k")).Payload, order{N: 1})
}

func TestHungHandlersAreAbandonedAndFreeTheirSlots(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 2})
	hang := newFaultGate(t)
	hung := register(r, steps.Define("hung", steps.Call("s", hang.block).Timeout(20*time.Millisecond).Retry(steps.Interval{Attempts: 1})))
	healthy := define(r, steps.Call("s", increment))
	faultStart(t, hung, "hung", 2)
	r.run()
	hang.awaitEntries(t, 2)

	faultStart(t, healthy, "k", 10)

	r.faultAwaitCount(10, `status = 'DONE'`)
	r.faultAwaitCount(2, `status = 'FAILED' AND lease_token IS NULL AND last_error LIKE '%ignored its context%'`)
	r.faultAwaitLog("handler abandoned")
}

func TestHandlersThatUseUpThePoolCannotStarveLeases(t *testing.T) {
	t.Parallel()
	const lease = 1500 * time.Millisecond
	r := newRig(t, orchestrator.Config{})
	pool := pgtest.Open(t)
	pool.SetMaxOpenConns(4)
	small := r.replicaOn(pool, orchestrator.Config{Lease: lease})
	gate := newFaultGate(t)
	var runs atomic.Int32
	p := define(small, steps.Call("s", func(ctx context.Context, o *order) error {
		runs.Add(1)
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return gate.pass(ctx, o)
	}))
	faultStart(t, p, "k", 8)
	small.run()
	gate.awaitEntries(t, 2)

	r.faultAwaitCount(8, `statement_timestamp() > claimed_at + interval '1.6 s' AND next_attempt_at > statement_timestamp()`)
	gate.open()

	r.faultAwaitCount(8, `status = 'DONE'`)
	faultEqual(t, "runs", runs.Load(), 8)
}

func TestPoolOfThreeIsEnoughAndTwoIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.exec(faultEffectsTable)
	pool := pgtest.Open(t)
	small := r.replicaOn(pool, orchestrator.Config{})
	pool.SetMaxOpenConns(2)
	faultIs(t, small.Run(t.Context()), orchestrator.ErrInvalid, "SetMaxOpenConns")

	pool.SetMaxOpenConns(3)
	small.run()
	p := define(small, faultSaga(r.schema, nothing[order])...)
	faultStart(t, p, "k", 20)

	must(p.Await(t.Context(), "k0"))
	r.faultCheckSagas(20)
}

func TestClaimTakesNoMoreThanTheFreeSlotsWhateverTheStatistics(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 1})
	gate := newFaultGate(t)
	p := define(r, steps.Call("s", gate.pass))
	faultStart(t, p, "first", 1)
	r.exec(`ANALYZE {s}.process_instance`)
	faultStart(t, p, "k", 1000)

	r.run()
	gate.awaitEntries(t, 1)

	faultEqual(t, "leased rows", r.faultCount(`lease_token IS NOT NULL`), 1)
}

func TestIneligibleRowsDoNotHideAnEligibleOne(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]string{
		"locked":         `SELECT FROM {s}.process_instance FOR UPDATE`,
		"newer format":   `UPDATE {s}.process_instance SET state_format = 99`,
		"damaged":        `UPDATE {s}.process_instance SET state = '[]'`,
		"other versions": `UPDATE {s}.process_instance SET process_version = 7`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{Concurrency: 10})
			p := define(r, steps.Call("s", increment))
			faultStart(t, p, "old", 10)
			tx := r.begin()
			defer tx.Rollback()
			must(tx.Exec(r.sql(spoil)))
			if name != "locked" {
				check(t, tx.Commit())
			}
			must(p.Start(t.Context(), "eleventh", order{}))

			r.run()

			reach(t, p, "eleventh", orchestrator.StatusDone)
			faultEqual(t, "finished", r.faultCount(`finished_at IS NOT NULL`), 1)
		})
	}
}
