package pgxdriver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
	"github.com/steptable/steptable/steps"
)

func TestStepsAndUndosTakeEffectOnce(t *testing.T) {
	s := newShop(t)
	flaky := func(ctx context.Context, tx pgx.Tx, o *order) error {
		if err := s.adding("b")(ctx, tx, o); err != nil || steps.From(ctx).Attempt > 1 {
			return err
		}
		return errors.New("not yet")
	}
	viaSQL := func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
		return ErrOf(tx.ExecContext(ctx, s.SQL(`INSERT INTO {s}.effect (name) VALUES ('sql')`)))
	}
	s.play(orchestrator.StatusCompensated,
		pgxdriver.Tx("a", s.adding("a")).UndoTx(s.adding("-a")),
		steps.Tx("sql", viaSQL),
		pgxdriver.Tx("b", flaky).Retry(steps.Interval{Attempts: 2, Every: time.Millisecond}),
		pgxdriver.UndoTx(steps.Call("c", Nothing[order]), s.adding("-c")),
		steps.Fail[order]("no"))
	s.wantEffects("a sql b -c -a")
}

func TestAHandlerCannotEndTheTransaction(t *testing.T) {
	for name, end := range map[string]func(context.Context, pgx.Tx) error{
		"Commit":   func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) },
		"Rollback": func(ctx context.Context, tx pgx.Tx) error { return tx.Rollback(ctx) },
		"COMMIT":   func(ctx context.Context, tx pgx.Tx) error { return ErrOf(tx.Exec(ctx, "COMMIT")) },
		"ROLLBACK": func(ctx context.Context, tx pgx.Tx) error { return ErrOf(tx.Exec(ctx, "ROLLBACK")) },
		"on Conn":  func(ctx context.Context, tx pgx.Tx) error { return ErrOf(tx.Conn().Exec(ctx, "COMMIT")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			got := s.play(orchestrator.StatusFailed, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, _ *order) error {
				err := s.add(ctx, tx, "before")
				_ = end(ctx, tx)
				if after := s.add(ctx, tx, "after"); !errors.Is(after, pgx.ErrTxClosed) {
					t.Errorf("a statement after the end gave %v", after)
				}
				return err
			}))
			Mentions(t, got.LastError, "committed or rolled back its transaction itself")
			s.wantEffects("")
		})
	}
}

func TestNothingWorksAfterTheHandlerHasReturned(t *testing.T) {
	s := newShop(t)
	var (
		kept, nested pgx.Tx
		rows         pgx.Rows
		row          pgx.Row
		batch        pgx.BatchResults
	)
	one := func() *pgx.Batch { b := new(pgx.Batch); b.Queue("SELECT 1"); return b }
	keep := func(ctx context.Context, tx pgx.Tx, _ *order) error {
		kept, nested = tx, Must(tx.Begin(ctx))
		batch = tx.SendBatch(ctx, one())
		Must(0, batch.Close())
		row = tx.QueryRow(ctx, "SELECT 1")
		Must(0, row.Scan(new(int)))
		rows = Must(tx.Query(ctx, "SELECT generate_series(1, 3)")) //nolint:sqlclosecheck // left open on purpose
		return nil
	}
	// The next step has the same connection, in a transaction of its own.
	s.play(orchestrator.StatusDone, pgxdriver.Tx("keep", keep), pgxdriver.Tx("next", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		objects := kept.LargeObjects()
		late, _ := kept.Query(ctx, "SELECT 1")
		defer late.Close()
		for i, err := range []error{
			s.add(ctx, kept, "late"), s.add(ctx, nested, "late"), kept.Commit(ctx), kept.Rollback(ctx), nested.Rollback(ctx), ErrOf(kept.Begin(ctx)),
			late.Err(), kept.QueryRow(ctx, "SELECT 1").Scan(new(int)), kept.SendBatch(ctx, one()).Close(), ErrOf(kept.Prepare(ctx, "p", "SELECT 1")),
			ErrOf(kept.CopyFrom(ctx, pgx.Identifier{s.Schema, "effect"}, []string{"name"}, pgx.CopyFromRows(nil))), ErrOf(objects.Create(ctx, 0)),
			rows.Err(), rows.Scan(new(int)), ErrOf(rows.Values()), row.Scan(new(int)), ErrOf(batch.Exec()), batch.QueryRow().Scan(new(int)),
		} {
			if !errors.Is(err, pgx.ErrTxClosed) {
				t.Errorf("use %d gave %v", i, err)
			}
		}
		if late.Next() || rows.Next() || kept.Conn() != nil || rows.Conn() != nil {
			t.Error("the connection can still be reached")
		}
		return s.add(ctx, tx, "next")
	}))
	s.wantEffects("next")
}

func TestAGoroutineThatOutlivesItsHandlerIsStopped(t *testing.T) {
	s := newShop(t)
	stopped := make(chan error, 1)
	s.play(orchestrator.StatusDone, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		began := make(chan struct{})
		begin := sync.OnceFunc(func() { close(began) })
		go func() {
			var err error
			for ; err == nil; begin() {
				err = tx.QueryRow(context.WithoutCancel(ctx), "SELECT 1").Scan(new(int))
			}
			stopped <- err
		}()
		<-began
		return nil
	}).Retry(once), pgxdriver.Tx("b", s.adding("b")).Retry(once))
	ErrorIs(t, Receive(t, stopped), pgx.ErrTxClosed)
	s.wantEffects("b")
}

func TestAnAbandonedHandlerLosesItsTransaction(t *testing.T) {
	s := newShop(t)
	gate, late := NewGate[order](t), make(chan error, 1)
	got := s.play(orchestrator.StatusDone, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, o *order) error {
		o.N++
		if err := s.add(ctx, tx, "a"); err != nil || steps.From(ctx).Attempt > 1 {
			return err
		}
		rows := Must(tx.Query(context.WithoutCancel(ctx), "SELECT generate_series(1, 3)"))
		defer rows.Close()
		_ = gate.Block(ctx, o)
		late <- s.add(context.WithoutCancel(ctx), tx, "late")
		return nil
	}).Timeout(2*time.Second).Retry(steps.Interval{Attempts: 5, Every: time.Millisecond}))
	gate.Open()
	ErrorIs(t, Receive(t, late), pgx.ErrTxClosed)
	Equal(t, "n", got.Payload.N, 1)
	s.wantEffects("a")
}

func TestWhatIsLeftOpenIsClosed(t *testing.T) {
	for name, leave := range map[string]func(context.Context, pgx.Tx, string){
		"rows": func(ctx context.Context, tx pgx.Tx, query string) { _, _ = tx.Query(ctx, query) }, //nolint:sqlclosecheck // on purpose
		"row":  func(ctx context.Context, tx pgx.Tx, query string) { tx.QueryRow(ctx, query) },
		"batch": func(ctx context.Context, tx pgx.Tx, query string) {
			b := new(pgx.Batch)
			b.Queue(query)
			tx.SendBatch(ctx, b)
			tx.QueryRow(ctx, "SELECT 1") // finds the connection busy
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			insert := func(ctx context.Context, tx pgx.Tx, _ *order) error {
				leave(ctx, tx, s.SQL(`INSERT INTO {s}.effect (name) VALUES ('a') RETURNING id, name`))
				return nil
			}
			got := s.play(orchestrator.StatusFailed, pgxdriver.Tx("first", insert).Retry(once), pgxdriver.Tx("duplicate", insert).Retry(once))
			Mentions(t, got.LastError, "did not close", "23505")
			s.wantEffects("a")
		})
	}
}

func TestAPanicWithOpenRowsIsAFailedAttempt(t *testing.T) {
	s := newShop(t)
	got := s.play(orchestrator.StatusFailed, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		Must(0, s.add(ctx, tx, "a"))
		return tx.QueryRow(ctx, "SELECT 1").Scan(panics{})
	}).Retry(once))
	Mentions(t, got.LastError, "in a scanner")
	s.wantEffects("")
}

type panics struct{}

func (panics) Scan(any) error { panic("in a scanner") }

func TestAllOfPgxWorksInAStep(t *testing.T) {
	s := newShop(t)
	s.play(orchestrator.StatusDone, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		Must(0, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			if pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return errors.Join(s.add(ctx, tx, "lost"), s.add(ctx, tx, "lost")) }) == nil {
				t.Error("a duplicate was stored")
			}
			return s.add(ctx, tx, "nested")
		}))
		Must(tx.CopyFrom(ctx, pgx.Identifier{s.Schema, "effect"}, []string{"name"}, pgx.CopyFromRows([][]any{{"copy1"}, {"copy2"}})))

		b := new(pgx.Batch)
		b.Queue(s.SQL(`INSERT INTO {s}.effect (name) VALUES ($1)`), "batch")
		b.Queue(s.SQL(`SELECT count(*) FROM {s}.effect`))
		b.Queue(s.SQL(`SELECT name FROM {s}.effect ORDER BY id`))
		results, count := tx.SendBatch(ctx, b), 0
		Must(results.Exec())
		Must(0, results.QueryRow().Scan(&count))
		type effect struct{ Name string }
		names := Must(pgx.CollectRows(Must(results.Query()), pgx.RowToStructByName[effect]))
		Must(0, results.Close())
		Equal(t, "read", fmt.Sprint(count, names), "4 [{nested} {copy1} {copy2} {batch}]")

		b = new(pgx.Batch)
		b.BeginTx(pgx.TxOptions{})
		Mentions(t, fmt.Sprint(tx.SendBatch(ctx, b).Close()), "remove Batch.BeginTx")

		objects := tx.LargeObjects()
		Must(0, objects.Unlink(ctx, Must(objects.Create(ctx, 0))))
		return s.add(ctx, Must(tx.Begin(ctx)), "unreleased")
	}).Retry(once))
	s.wantEffects("nested copy1 copy2 batch unreleased")
}

func TestSettingsArePutBack(t *testing.T) {
	s := newShop(t)
	var seen Notes[string]
	look := func(ctx context.Context, tx pgx.Tx, _ *order) error {
		var settings string
		err := tx.QueryRow(ctx, `SELECT concat_ws(' ', current_user, current_setting('search_path'), current_setting('enable_seqscan'))`).Scan(&settings)
		seen.Add(settings)
		return err
	}
	s.play(orchestrator.StatusDone, pgxdriver.Tx("before", look), pgxdriver.Tx("change", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		return ErrOf(tx.Exec(ctx, `SET search_path = pg_catalog; SET ROLE pg_monitor`))
	}), pgxdriver.Tx("after", look))
	Equal(t, "the next step's settings", seen.All()[1], seen.All()[0])
	for _, conn := range s.pool.AcquireAllIdle(t.Context()) {
		Check(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return look(t.Context(), tx, nil) }))
		conn.Release()
	}
	Equal(t, "the pool's settings", slices.Compact(seen.All()), seen.All()[:1])
}

func TestABatchCopiesItsItemsOnce(t *testing.T) {
	s := newShop(t)
	p := Define(s, pgxdriver.TxBatch("post", 100, func(ctx context.Context, tx pgx.Tx, items []*order) error {
		Must(tx.CopyFrom(ctx, pgx.Identifier{s.Schema, "effect"}, []string{"name"},
			pgx.CopyFromSlice(len(items), func(i int) ([]any, error) { return []any{strconv.Itoa(items[i].N)}, nil })))
		if at := slices.IndexFunc(items, func(o *order) bool { return o.N == 7 }); at >= 0 {
			return steps.ItemErrors{at: steps.Reject("no")}
		}
		return nil
	}))
	for n := range 30 {
		Must(p.Start(t.Context(), strconv.Itoa(n), order{N: n}))
	}
	s.StartWorker()
	s.AwaitInstances(29, `status = 'DONE'`)
	Reach(t, p, "7", orchestrator.StatusCompensated)
	Equal(t, "effects", Value[string](s, `SELECT count(*) || ' ' || sum(name::int) FROM {s}.effect`), "29 428")
}
