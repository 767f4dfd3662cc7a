package orchestrator_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestConsecutiveTxStepsShareAConnectionAndNothingElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	const settings = `SELECT concat_ws(' ', current_setting('enable_seqscan'), current_setting('plan_cache_mode'), current_setting('jit'),
		current_setting('lock_timeout'), current_setting('work_mem'))`
	var first atomic.Pointer[sql.Tx]
	var shared atomic.Bool
	p := Define(r,
		steps.Tx("a", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			first.Store(tx.Tx)
			_, err := tx.ExecContext(ctx, `SET LOCAL work_mem = '77MB'`)
			return errors.Join(err, addEffect(r.Schema)(ctx, tx, o))
		}).Timeout(time.Minute),
		steps.Tx("b", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			shared.Store(first.Load() == tx.Tx)
			info := steps.From(ctx)
			return errors.Join(
				tx.GetContext(ctx, &o.Note, settings+` || ' ' || current_setting('statement_timeout')`),
				r.DB.QueryRowContext(ctx, r.SQL(`SELECT (SELECT count(*) FROM {s}.effect WHERE key = $1)
					+ (SELECT count(*) FROM {s}.process_step_log WHERE instance_id = $2 AND outcome = 'OK')`), info.BusinessKey, info.InstanceID).Scan(&o.N))
		}).Timeout(7*time.Second))
	r.StartWorker()

	// A step that a busy machine has delayed gives its connection up.
	for n := 0; !shared.Load(); n++ {
		if n == 200 {
			t.Fatal("no step kept the connection of the one before")
		}
		key := fmt.Sprint("k", n)
		Must(p.Start(t.Context(), key, order{}))
		seen := Must(p.Await(t.Context(), key)).Payload
		Equal(t, "committed rows of the first step", seen.N, 2)
		Equal(t, "settings of the second", seen.Note, Value[string](r, settings)+" 7250ms")
	}
}

func TestTxStepsKeepTheHostsStatementTimeout(t *testing.T) {
	t.Parallel()
	r, _ := newPrivateRig(t, map[string]string{"statement_timeout": "90s"}, orchestrator.Config{})
	note := func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		return tx.GetContext(ctx, &o.Note, `SELECT $1 || current_setting('statement_timeout') || ';'`, o.Note)
	}
	p := Define(r, steps.Tx("a", note), steps.Tx("b", note), steps.Tx("c", note))
	r.StartWorker()

	Must(p.Start(t.Context(), "k", order{}))

	Equal(t, "timeouts", Must(p.Await(t.Context(), "k")).Payload.Note, strings.Repeat("90s;", 3))
}

func txRow(schema string, n int) (row []steps.Step[order]) {
	for i := range n {
		row = append(row, steps.Tx(fmt.Sprint("s", i), addEffect(schema)).Retry(steps.Interval{Attempts: steps.Forever, Every: 10 * time.Millisecond}))
	}
	return row
}

// wantEffectsAsLogged checks that each step on record took effect once, and that no other did.
func (r *rig) wantEffectsAsLogged() {
	r.T.Helper()
	Equal(r.T, "effects that differ from the log", Value[int](r, `
		WITH done AS (SELECT business_key, step FROM {s}.process_step_log JOIN {s}.process_instance i ON i.id = instance_id WHERE outcome = 'OK'),
			effects AS (SELECT key, step FROM {s}.effect)
		SELECT count(*) FROM ((TABLE done EXCEPT ALL TABLE effects) UNION ALL (TABLE effects EXCEPT ALL TABLE done)) differing`), 0)
}

func TestLostCommitRepliesNeverRepeatOneOfSeveralTxSteps(t *testing.T) {
	t.Parallel()
	const n, length = 30, 6
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	unlucky, proxy := r.proxied(orchestrator.Config{Lease: 2 * time.Second, TxConcurrency: 2})
	startNumbered(t, Define(unlucky, txRow(r.Schema, length)...), "k", n)

	proxy.DropCommitReplies(0.15)
	unlucky.StartWorker()

	r.AwaitInstances(n, `status = 'DONE'`)
	r.wantEffectsAsLogged()
	Equal(t, "effects", Value[int](r, `SELECT count(*) FROM {s}.effect`), n*length)
	if proxy.DroppedCommitReplies() < 10 {
		t.Errorf("only %d replies were dropped", proxy.DroppedCommitReplies())
	}
}

func TestEndlessTxStepsTakeTurnsAndLeaveNoTransactionOpen(t *testing.T) {
	t.Parallel()
	const n = 8
	base, pool := newRig(t, orchestrator.Config{}), pgtest.Open(t)
	r := base.replicaOn(pool, orchestrator.Config{TxConcurrency: 1})
	r.Exec(effectsTable)
	p := Define(r, steps.Loop("for ever", txRow(r.Schema, 3)...))
	startNumbered(t, p, "k", n)
	stop := r.StartWorker()
	r.AwaitInstances(n, `EXISTS (SELECT FROM {s}.effect WHERE key = business_key AND step = 's2')`)

	for i := range n / 2 {
		Check(t, p.Cancel(t.Context(), fmt.Sprint("k", i), "enough"))
	}
	r.AwaitInstances(n/2, `status = 'CANCELLED'`)
	stop()

	r.wantEffectsAsLogged()
	pgtest.Eventually(t, "every connection is given back", func() bool { return pool.Stats().InUse == 0 })
}
