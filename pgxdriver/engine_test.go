package pgxdriver_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/pgxdriver"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

func succeed(context.Context, pgx.Tx, *order) error { return nil }

func approval() steps.TaskStep[order] {
	return steps.Task("approve", func(o *order, a steps.Answer[order]) error { o.N += a.Result.N; return nil })
}

// wrapped hides pgx's connection as an instrumenting connector does, and still shows pgx's driver.
type wrapped struct{ driver.Connector }

type wrappedConn struct{ *stdlib.Conn }

func (w wrapped) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := w.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return wrappedConn{conn.(*stdlib.Conn)}, nil
}

func TestRegisterRefusesWhatTheDriverCannotGive(t *testing.T) {
	s := newShop(t)
	plain := steps.Call("plain", Nothing[order])
	needs := map[string]steps.Definition[order]{
		"a":       steps.Define("step", pgxdriver.Tx("a", succeed)),
		"plain":   steps.Define("undo", pgxdriver.UndoTx(plain, succeed).Timeout(time.Minute)),
		"approve": steps.Define("task", pgxdriver.UndoTx(approval(), succeed)),
		"ship":    steps.Define("external", pgxdriver.UndoTx(steps.External[order]("ship", "topic"), succeed)),
		"old":     steps.Define("retired", plain).Retired(pgxdriver.Tx("old", succeed)),
		"inner":   steps.Define("nested", steps.Parallel("both", plain, pgxdriver.Tx("inner", succeed))),
	}
	for _, db := range []*sql.DB{Must(sql.Open("postgres", pgtest.URL(t))), sql.OpenDB(wrapped{stdlib.GetPoolConnector(s.pool)})} {
		defer db.Close()
		other := s.ReplicaOn(db, orchestrator.Config{})
		for step, definition := range needs {
			ErrorIs(t, ErrOf(orchestrator.Register(t.Context(), other.Engine, definition)), orchestrator.ErrInvalidDefinition, strconv.Quote(step), "pgxdriver.New")
		}
		Equal(t, "versions", Value[int](s, `SELECT count(*) FROM {s}.process_definition WHERE process <> 'replaced'`), 0)
		Register(other, steps.Define("replaced", pgxdriver.UndoTx(plain, succeed).Undo(Nothing[order])))
	}
	for _, definition := range needs {
		Register(s, definition)
	}
	ErrorIs(t, ErrOf(orchestrator.Register(t.Context(), s.Engine, steps.Define("nil", pgxdriver.Tx[order]("a", nil)))), orchestrator.ErrInvalidDefinition, "nil")
	ErrorIs(t, ErrOf(pgxdriver.New(nil, orchestrator.Config{})), orchestrator.ErrInvalid, "nil")
}

func TestAChangeOfDriverKeepsTheVersion(t *testing.T) {
	s := newShop(t)
	viaSQL := func(context.Context, *sqlx.Tx, *order) error { return errors.New("the old code ran") }
	old := Define(s.Replica(orchestrator.Config{}), steps.Tx("a", viaSQL).UndoTx(viaSQL))
	started := Must(old.Start(t.Context(), "old", order{}))
	fresh := s.play(orchestrator.StatusDone, pgxdriver.Tx("a", succeed).UndoTx(succeed))
	Reach(t, old, "old", orchestrator.StatusDone)
	Equal(t, "version", fresh.ProcessVersion, s.Stored(started.ID).ProcessVersion)
}

func TestRequestsHappenOnlyIfTheHostCommits(t *testing.T) {
	s, ctx := newShop(t), t.Context()
	paid := steps.NewSignal[int]("paid")
	p := Define(s, steps.Wait("pay", steps.On(paid, func(o *order, n int) { o.N += n })), approval(), steps.Wait("hold", steps.On[order](paid, nil)))
	s.StartWorker()
	// twice makes a request that is rolled back, with 100, and one that is committed, with 1.
	twice := func(request func(tx orchestrator.Tx, n int) error) {
		t.Helper()
		tx := s.begin()
		Check(t, request(pgxdriver.Wrap(tx), 100))
		Check(t, tx.Rollback(ctx))
		tx = s.begin()
		Check(t, request(pgxdriver.Wrap(tx), 1))
		Check(t, tx.Commit(ctx))
	}
	twice(func(tx orchestrator.Tx, n int) error {
		Must(p.WithTx(tx).Start(ctx, "k", order{N: n}))
		ErrorIs(t, ErrOf(p.Get(ctx, "k")), orchestrator.ErrNotFound)
		seen := Must(p.WithTx(tx).Get(ctx, "k"))
		Equal(t, "n in the transaction", seen.Payload.N, n)
		Equal(t, "started a moment ago", time.Since(seen.CreatedAt).Abs() < time.Hour, true)
		return ErrOf(p.WithTx(tx).StartMany(ctx, []orchestrator.Request[order]{{BusinessKey: "k"}, {BusinessKey: fmt.Sprint("other", n)}}))
	})
	twice(func(tx orchestrator.Tx, n int) error { return p.WithTx(tx).Signal(ctx, "k", paid.With("event", n)) })
	desk := tasks.For(s.Engine, tasks.Person{ID: "sue", Supervisor: true})
	var open []tasks.Task
	pgtest.Eventually(t, "the task is open", func() bool {
		open = Must(desk.OfInstance(ctx, Must(p.Get(ctx, "k")).ID))
		return len(open) > 0
	})
	twice(func(tx orchestrator.Tx, n int) error { return desk.WithTx(tx).Complete(ctx, open[0].ID, order{N: n}) })
	s.AwaitInstances(1, `business_key = 'k' AND payload->>'n' = '3'`)
	twice(func(tx orchestrator.Tx, n int) error { return p.WithTx(tx).Cancel(ctx, "k", fmt.Sprint("reason ", n)) })
	Equal(t, "reason", Reach(t, p, "k", orchestrator.StatusCancelled).Reason, "reason 1")
	Equal(t, "instances", s.CountInstances("true"), 2)

	tx := s.begin()
	ErrorIs(t, p.WithTx(pgxdriver.Wrap(tx)).Signal(ctx, "nobody", paid.With("", 1)), orchestrator.ErrNotFound)
	Check(t, tx.Commit(ctx))
	ErrorIs(t, ErrOf(p.WithTx(pgxdriver.Wrap(tx)).Start(ctx, "late", order{})), pgx.ErrTxClosed)
	ErrorIs(t, ErrOf(p.WithTx(pgxdriver.Wrap(nil)).Start(ctx, "nil", order{})), orchestrator.ErrInvalid, "nil")
}

func TestAStepStartsAnotherProcessInItsTransaction(t *testing.T) {
	s := newShop(t)
	other := Register(s, steps.Define("other", pgxdriver.Tx("a", s.adding("other"))))
	s.play(orchestrator.StatusDone, pgxdriver.Tx("a", func(ctx context.Context, tx pgx.Tx, _ *order) error {
		attempt := steps.From(ctx).Attempt
		if Must(other.WithTx(pgxdriver.Wrap(tx)).Start(ctx, fmt.Sprint(attempt), order{})); attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	}).Retry(steps.Interval{Attempts: 2, Every: time.Millisecond}))
	Reach(t, other, "2", orchestrator.StatusDone)
	Equal(t, "instances", s.CountInstances("true"), 2)
}

func TestTheKitTheSweeperAndTheConsoleWork(t *testing.T) {
	s := newShop(t)
	db := pgxdriver.DB(s.pool)
	t.Cleanup(func() { Check(t, db.Close()) })
	kit := orchestratortest.New(t, db, orchestratortest.Config{})
	p := Must(orchestrator.Register(t.Context(), kit.Engine(), steps.Define("p", pgxdriver.Tx("a", s.adding("a")).UndoTx(s.adding("-a")), steps.Fail[order]("no"))))
	started := Must(p.Start(t.Context(), "order-7", order{}))
	kit.Settle()
	s.wantEffects("a -a")

	Must(Must(sweeper.New(db, sweeper.Config{Schema: kit.Schema()})).Sweep(t.Context()))
	console := Must(admin.New(kit.Engine(), admin.Config{Authorize: func(*http.Request) (admin.Actor, error) {
		return admin.Actor{Name: "ana", Role: admin.RoleAdmin}, nil
	}}))
	page := httptest.NewRecorder()
	console.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), "GET", "/instances/"+started.ID, nil))
	Equal(t, "status", page.Code, http.StatusOK)
	Mentions(t, page.Body.String(), "order-7")
}
