package orchestrator_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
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
	stale, proxy := r.proxied(orchestrator.Config{Concurrency: 1, ShutdownTimeout: time.Minute})
	frozen, secondPass := NewGate[order](t), NewGate[order](t)
	Define(stale, looping(func(ctx context.Context, o *order) error {
		o.N, o.Note = 99, "stale"
		return frozen.Block(ctx, o)
	}))
	p := Define(r, looping(func(ctx context.Context, o *order) error {
		if o.N++; o.N == 2 {
			return secondPass.Pass(ctx, o)
		}
		return nil
	}))
	started := Must(p.Start(t.Context(), "k", order{}))
	stopStale := stale.StartWorker()
	frozen.AwaitEntries(t, 1)
	proxy.Silence()
	r.ExpireLeases()
	r.StartWorker()
	secondPass.AwaitEntries(t, 1)

	frozen.Open()
	proxy.Resume()
	stopStale()
	secondPass.Open()

	Equal(t, "payload", Must(p.Await(t.Context(), "k")).Payload, order{N: 2})
	r.WantPath(started.ID, "s LOST, s OK, s OK", "LOST", orchestrator.OutcomeOK)
}

func TestTxStepThatLostItsLeaseIsRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 1, ShutdownTimeout: time.Minute})
	r.Exec(effectsTable)
	gate := NewGate[order](t)
	p := Define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		return errors.Join(addEffect(r.Schema)(ctx, tx, o), gate.Block(ctx, o))
	}))
	peer := r.replica(orchestrator.Config{})
	Define(peer, steps.Tx("s", addEffect(r.Schema)))
	Must(p.Start(t.Context(), "k", order{}))
	stop := r.StartWorker()
	gate.AwaitEntries(t, 1)
	r.ExpireLeases()
	peer.StartWorker()
	Must(p.Await(t.Context(), "k"))

	gate.Open()
	stop()

	r.Exec(`LOCK TABLE {s}.effect`) // waits for the stale transaction to end
	Equal(t, "effects", Value[int](r, `SELECT count(*) FROM {s}.effect`), 1)
}

func TestWorkerCutOffFromTheDatabaseCancelsItsStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	cutOff, proxy := r.proxied(orchestrator.Config{Lease: time.Second})
	never, cause := NewGate[order](t), make(chan error, 1)
	Define(cutOff, steps.Call("s", func(ctx context.Context, o *order) error {
		_ = never.Pass(ctx, o)
		cause <- context.Cause(ctx)
		o.Note = "late"
		return nil
	}))
	p := Define(r, steps.Call("s", increment))
	Must(p.Start(t.Context(), "k", order{}))
	stop := cutOff.StartWorker()
	never.AwaitEntries(t, 1)

	proxy.Silence()
	Mentions(t, Receive(t, cause).Error(), "lost its lease")
	stop() // returns although the network is still silent
	proxy.Resume()
	r.StartWorker()

	Equal(t, "payload", Must(p.Await(t.Context(), "k")).Payload, order{N: 1})
}

func TestHungHandlersAreAbandonedAndFreeTheirSlots(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 2})
	hang := NewGate[order](t)
	hung := Register(r, steps.Define("hung", steps.Call("s", hang.Block).Timeout(20*time.Millisecond).Retry(steps.Interval{Attempts: 1})))
	healthy := Define(r, steps.Call("s", increment))
	startNumbered(t, hung, "hung", 2)
	r.StartWorker()
	hang.AwaitEntries(t, 2)

	startNumbered(t, healthy, "k", 10)

	r.AwaitInstances(10, `status = 'DONE'`)
	r.AwaitInstances(2, `status = 'FAILED' AND lease_token IS NULL AND last_error LIKE '%ignored its context%'`)
	r.AwaitLog("handler abandoned")
}

func TestHandlersThatUseUpThePoolCannotStarveLeases(t *testing.T) {
	t.Parallel()
	const lease = 1500 * time.Millisecond
	r := newRig(t, orchestrator.Config{})
	pool := pgtest.Open(t)
	pool.SetMaxOpenConns(4)
	small := r.replicaOn(pool, orchestrator.Config{Lease: lease})
	gate := NewGate[order](t)
	var runs atomic.Int32
	p := Define(small, steps.Call("s", func(ctx context.Context, o *order) error {
		runs.Add(1)
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return gate.Pass(ctx, o)
	}))
	startNumbered(t, p, "k", 8)
	small.StartWorker()
	gate.AwaitEntries(t, 2)

	r.AwaitInstances(8, `statement_timestamp() > claimed_at + interval '1.6 s' AND next_attempt_at > statement_timestamp()`)
	gate.Open()

	r.AwaitInstances(8, `status = 'DONE'`)
	Equal(t, "runs", runs.Load(), 8)
}

func TestPoolOfThreeIsEnoughAndTwoIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	pool := pgtest.Open(t)
	small := r.replicaOn(pool, orchestrator.Config{})
	pool.SetMaxOpenConns(2)
	ErrorIs(t, small.Run(t.Context()), orchestrator.ErrInvalid, "SetMaxOpenConns")

	pool.SetMaxOpenConns(3)
	small.StartWorker()
	p := Define(small, effectSaga(r.Schema, Nothing[order])...)
	startNumbered(t, p, "k", 20)

	Must(p.Await(t.Context(), "k0"))
	r.wantSagas(20)
}

func TestClaimTakesNoMoreThanTheFreeSlotsWhateverTheStatistics(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 1})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("s", gate.Pass))
	startNumbered(t, p, "first", 1)
	r.Exec(`ANALYZE {s}.process_instance`)
	startNumbered(t, p, "k", 1000)

	r.StartWorker()
	gate.AwaitEntries(t, 1)

	Equal(t, "leased rows", r.CountInstances(`lease_token IS NOT NULL`), 1)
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
			p := Define(r, steps.Call("s", increment))
			startNumbered(t, p, "old", 10)
			tx := r.Begin()
			defer tx.Rollback()
			Must(tx.Exec(r.SQL(spoil)))
			if name != "locked" {
				Check(t, tx.Commit())
			}
			Must(p.Start(t.Context(), "eleventh", order{}))

			r.StartWorker()

			Reach(t, p, "eleventh", orchestrator.StatusDone)
			Equal(t, "finished", r.CountInstances(`finished_at IS NOT NULL`), 1)
		})
	}
}
