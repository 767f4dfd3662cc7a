package orchestrator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTxStepThatGoesWrongLeavesNoEffect(t *testing.T) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) { testTxMissteps(t, false) })
	t.Run("between two others", func(t *testing.T) { testTxMissteps(t, true) })
}

func testTxMissteps(t *testing.T, flanked bool) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	r.Exec(`CREATE TABLE {s}.deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	type misstep func(context.Context, *sqlx.Tx) error
	run := func(query string) misstep {
		return func(ctx context.Context, tx *sqlx.Tx) error {
			_, err := tx.ExecContext(ctx, r.SQL(query))
			return err
		}
	}
	swallow := func(query string) misstep {
		return func(ctx context.Context, tx *sqlx.Tx) error {
			_ = run(query)(ctx, tx)
			return nil
		}
	}
	const ended = "committed or rolled back its transaction itself"
	cases := map[string]struct {
		do       misstep
		attempts int
		says     string
	}{
		"returns an error":      {func(context.Context, *sqlx.Tx) error { return errors.New("no luck") }, 3, "no luck"},
		"panics":                {func(context.Context, *sqlx.Tx) error { panic("oops") }, 3, "panic: oops"},
		"runs failing SQL":      {run(`SELECT 1/0`), 3, "division by zero"},
		"swallows an SQL error": {swallow(`SELECT 1/0`), 3, "did not return its error"},
		"fails at commit":       {run(`INSERT INTO {s}.deferred VALUES (1), (1)`), 3, "duplicate key"},
		"commits":               {func(_ context.Context, tx *sqlx.Tx) error { return tx.Commit() }, 1, ended},
		"rolls back":            {func(_ context.Context, tx *sqlx.Tx) error { return tx.Rollback() }, 1, ended},
		"commits in SQL":        {swallow(`COMMIT`), 1, ended},
		"begins anew in SQL":    {run(`ROLLBACK; BEGIN`), 1, ended},
		"leaves rows open": {func(_ context.Context, tx *sqlx.Tx) error {
			rows, err := tx.Query(`SELECT generate_series(1, 10000)`) //nolint:sqlclosecheck // the mistake under test
			return errors.Join(err, rows.Err())
		}, 3, "close"},
		"loses its connection": {run(`SELECT pg_terminate_backend(pg_backend_pid())`), 3, ""},
	}
	all := []steps.Step[order]{steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		o.N++
		if err := addEffect(r.Schema)(ctx, tx, o); err != nil || o.Note == "healthy" {
			return err
		}
		return cases[o.Note].do(ctx, tx)
	}).Retry(retryAtOnce)}
	if flanked {
		all = []steps.Step[order]{steps.Tx("before", addEffect(r.Schema)), all[0], steps.Tx("after", addEffect(r.Schema))}
	}
	p := Define(r, all...)
	r.StartWorker()

	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			Must(p.Start(t.Context(), name, order{Note: name}))
			result := Reach(t, p, name, orchestrator.StatusFailed)
			if name == "fails at commit" && pgtest.OnCitus(t, r.DB) {
				c.says = "deferred constraint" // only the node's log has the details
			}
			Mentions(t, result.LastError, c.says)
			Equal(t, "attempts and N", []int{result.Attempts, result.Payload.N}, []int{c.attempts, 0})
		})
	}

	Must(p.Start(t.Context(), "healthy", order{Note: "healthy"}))
	Must(p.Await(t.Context(), "healthy"))
	Equal(t, "effects", Value[string](r, `SELECT string_agg(DISTINCT key, ',') FROM {s}.effect WHERE step <> 'before'`), "healthy")
	wantEffects := 1
	if flanked {
		wantEffects = len(cases) + 3
	}
	Equal(t, "number of effects", Value[int](r, `SELECT count(*) FROM {s}.effect`), wantEffects)
}

func TestTxStepPastItsTimeoutIsRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{TxConcurrency: 1})
	r.Exec(effectsTable)
	hang := NewGate[order](t)
	slow := Define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		if err := addEffect(r.Schema)(context.WithoutCancel(ctx), tx, o); err != nil || o.N == 0 {
			return errors.Join(err, hang.Block(ctx, o))
		}
		_, err := tx.ExecContext(ctx, `SELECT pg_sleep(5)`)
		return err
	}).Timeout(100*time.Millisecond).Retry(steps.Interval{Attempts: 1}))
	healthy := Register(r, steps.Define("healthy", steps.Tx("s", addEffect(r.Schema))))
	r.StartWorker()

	startNumbered(t, slow, "k", 2)
	r.AwaitInstances(2, `status = 'FAILED' AND last_error LIKE 'timed out after 100ms%'`)
	hang.Open()

	Must(healthy.Start(t.Context(), "healthy", order{}))
	Must(healthy.Await(t.Context(), "healthy"))
	Equal(t, "effects", Value[string](r, `SELECT string_agg(key, ',') FROM {s}.effect`), "healthy")
}

func TestTxStepStuckInAStatementGivesItsConnectionBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	returned := make(chan error, 1)
	p := Define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		err := addEffect(r.Schema)(context.WithoutCancel(ctx), tx, o) // as tx.Exec does
		returned <- err
		return err
	}).Timeout(50*time.Millisecond).Retry(steps.Interval{Attempts: 1}))
	blocker := r.Begin()
	defer blocker.Rollback()
	Must(blocker.Exec(r.SQL(`LOCK TABLE {s}.effect`)))
	r.StartWorker()

	Must(p.Start(t.Context(), "k", order{}))

	Mentions(t, Receive(t, returned).Error(), "statement timeout")
	Mentions(t, Reach(t, p, "k", orchestrator.StatusFailed).LastError, "timed out after 50ms")
}
