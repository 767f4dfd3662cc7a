package orchestrator_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTxHandlersRoleAndSettingsEndWithItsStep(t *testing.T) {
	t.Parallel()
	admin, server := newPrivateRig(t, nil, orchestrator.Config{})
	admin.Exec(`
		CREATE ROLE tenant;
		CREATE TABLE public.entry (n int);
		CREATE TABLE public.audit (who text);
		GRANT INSERT ON public.entry, public.audit TO tenant;
		CREATE FUNCTION public.audit() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN INSERT INTO public.audit VALUES (current_user || ' ' || current_setting('enable_seqscan')); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON public.entry INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.audit()`)
	const session = `SELECT concat_ws(' ', session_user, current_user, current_setting('search_path'), current_setting('TimeZone'), current_setting('lock_timeout'))`
	const timeout = ` || current_setting('statement_timeout')`
	pool := pgtest.OpenURL(t, server.URL)
	r := admin.replicaOn(pool, orchestrator.Config{})
	p := Define(r,
		steps.Tx("set", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			_, err := tx.ExecContext(ctx, o.Note+`; INSERT INTO public.entry VALUES (1)`)
			return err
		}).Retry(steps.Interval{Attempts: 1}),
		steps.Tx("look", func(ctx context.Context, tx *sqlx.Tx, o *order) error { return tx.GetContext(ctx, &o.Note, session) }))
	stop := r.StartWorker()

	for _, set := range []string{
		`SET LOCAL ROLE tenant`, `SET ROLE tenant`, `SET SESSION AUTHORIZATION tenant`, `RESET ALL; SET LOCAL ROLE tenant; RESET ROLE`,
		`SET ROLE tenant; SET search_path = nowhere; SET TimeZone = 'Asia/Tokyo'; SET lock_timeout = 77; SET statement_timeout = '1h'`,
	} {
		Must(p.Start(t.Context(), set, order{Note: set}))
		Equal(t, "the next step's session after "+set, Must(p.Await(t.Context(), set)).Payload.Note, Value[string](r, session))
	}
	stop()

	Equal(t, "deferred triggers run as the tenant", Value[int](r, `SELECT count(*) FROM public.audit WHERE who = 'tenant on'`), 4)
	for range pool.Stats().Idle {
		conn := Must(pool.Conn(t.Context()))
		defer conn.Close()
		var got string
		Check(t, conn.QueryRowContext(t.Context(), session+timeout).Scan(&got))
		Equal(t, "the pool's session", got, Value[string](r, session+timeout))
	}
}

func TestTxIsDoneOnceItsHandlerHasReturned(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	kept := make(chan *sqlx.Tx, 1)
	p := Define(r,
		steps.Tx("keep", func(_ context.Context, tx *sqlx.Tx, _ *order) error {
			kept <- tx
			return nil
		}),
		steps.Tx("next", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			late := <-kept
			for _, err := range []error{addEffect(r.Schema)(ctx, late, o), late.GetContext(ctx, &o.N, `SELECT 1`), late.Rollback(), late.Commit()} {
				if !errors.Is(err, sql.ErrTxDone) {
					t.Errorf("a late use gave %v", err)
				}
			}
			return addEffect(r.Schema)(ctx, tx, o)
		}))
	r.StartWorker()

	for i := range 5 {
		Must(p.Start(t.Context(), fmt.Sprint(i), order{}))
		Must(p.Await(t.Context(), fmt.Sprint(i)))
	}

	Equal(t, "effects", Value[int](r, `SELECT count(*) FROM {s}.effect`), 5)
}

func TestRawBytesLeftOpenCostNoConnection(t *testing.T) {
	t.Parallel()
	base, server := newPrivateRig(t, nil, orchestrator.Config{})
	for name, open := range hostPools {
		t.Run(name, func(t *testing.T) {
			pool := open(t, server.URL, 4, 0)
			r := onSchema(t, base.DB, base.Schema).replicaOn(pool, orchestrator.Config{})
			p := Register(r, steps.Define(name, steps.Tx("a", func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
				rows, err := tx.QueryContext(ctx, `SELECT generate_series(1, 3)::text`) //nolint:sqlclosecheck // the mistake under test
				if err != nil || !rows.Next() {
					return err
				}
				return errors.Join(rows.Err(), rows.Scan(new(sql.RawBytes)))
			}).Retry(steps.Interval{Attempts: 1})))
			stop := r.StartWorker()

			Must(p.Start(t.Context(), "k", order{}))

			Mentions(t, Reach(t, p, "k", orchestrator.StatusFailed).LastError, "close the rows")
			stop()
			pgtest.Eventually(t, "every connection is given back", func() bool { return pool.Stats().InUse == 0 })
			for range 4 {
				conn := Must(pool.Conn(t.Context()))
				defer conn.Close()
				Check(t, conn.PingContext(t.Context()))
			}
		})
	}
}

func TestCommitThatTheDatabaseRefusesIsACountedFailure(t *testing.T) {
	pgtest.SkipOnCitus(t, "a table can have no trigger")
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(`
		CREATE TABLE {s}.entry (code text);
		CREATE FUNCTION {s}.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today' USING ERRCODE = NEW.code; END $$;
		CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON {s}.entry INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {s}.refuse();
		CREATE FUNCTION {s}.fail(code text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today' USING ERRCODE = code; END $$`)
	// A held cursor is evaluated by COMMIT itself.
	ways := map[string]string{"trigger": `INSERT INTO {s}.entry VALUES ('%s')`, "cursor": `DECLARE late CURSOR WITH HOLD FOR SELECT {s}.fail('%s')`}
	p := Define(r, steps.Tx("post", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		_, err := tx.ExecContext(ctx, r.SQL(o.Note))
		return err
	}).Retry(retryAtOnce), steps.Tx("next", hostNothing))
	r.StartWorker()

	for way, statement := range ways {
		for _, code := range []string{"55P03", "40001", "40P01", "23505"} {
			started := Must(p.Start(t.Context(), way+code, order{Note: fmt.Sprintf(statement, code)}))
			result := Reach(t, p, way+code, orchestrator.StatusFailed)
			Mentions(t, result.LastError, "commit", "not today")
			r.WantPath(started.ID, "post RETRY, post RETRY, post FAILED", "RETRY", "FAILED")
		}
	}
}

func TestBusyInstanceCostsATxStepNoAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	gate := NewGate[order](t)
	p := Define(r, steps.Tx("a", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
		return errors.Join(gate.Pass(ctx, o), addEffect(r.Schema)(ctx, tx, o))
	}).Retry(steps.Interval{Attempts: 1}))
	r.StartWorker()
	started := Must(p.Start(t.Context(), "k", order{}))
	gate.AwaitEntries(t, 1)
	blocker := r.Begin()
	Must(blocker.Exec(r.SQL(`SELECT FROM {s}.process_instance FOR NO KEY UPDATE`)))

	gate.Open()
	r.AwaitLog("cannot commit a Tx step")
	Check(t, blocker.Rollback())

	Must(p.Await(t.Context(), "k"))
	r.WantPath(started.ID, "a OK", "OK", "RETRY")
	r.wantEffectsAsLogged()
}
