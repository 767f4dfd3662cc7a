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

var hostLevels = []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// hostBegin opens a transaction that has taken its snapshot.
func hostBegin(r *rig, level sql.IsolationLevel) *sql.Tx {
	tx := Must(r.DB.BeginTx(r.T.Context(), &sql.TxOptions{Isolation: level}))
	Must(tx.Exec(r.SQL(`SELECT FROM {s}.process_schema`))) // takes the snapshot, on Citus on the schema's node
	return tx
}

func hostAtEachLevel(t *testing.T, test func(t *testing.T, r *rig, level sql.IsolationLevel)) {
	for _, level := range hostLevels {
		t.Run(level.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, orchestrator.Config{}), level)
		})
	}
}

func TestCallsInAHostTransactionHappenOnlyIfItCommits(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		ctx, p := t.Context(), Define(r, waitForGo("wait"))
		r.StartWorker()
		for _, kind := range []string{"sql", "sqlx"} {
			Must(p.SignalWithStart(ctx, kind+" again", order{}, goSignal.With("", 1)))
			Must(p.Await(ctx, kind+" again"))
			startNumbered(t, p, kind+" waiting", 2)
			r.AwaitInstances(0, `status = 'RUNNING'`)
			stored := func() int {
				return Value[int](r, `SELECT (SELECT count(*) FROM {s}.process_instance) + (SELECT count(*) FROM {s}.process_inbox)`)
			}
			before := stored()

			for _, commit := range []bool{false, true} {
				raw := Must(sqlx.NewDb(r.DB, "postgres").BeginTxx(ctx, &sql.TxOptions{Isolation: level}))
				in := map[string]*orchestrator.Process[order]{"sql": p.WithTx(raw.Tx), "sqlx": p.WithTx(raw)}[kind]
				Must(in.Start(ctx, kind+" start", order{N: 7}))
				Must(in.StartMany(ctx, []orchestrator.Request[order]{{BusinessKey: kind + " many"}, {BusinessKey: kind + " start"}}))
				Must(in.StartAgain(ctx, kind+" again", 1, order{}))
				Must(in.SignalWithStart(ctx, kind+" both", order{}, goSignal.With("", 1)))
				Check(t, in.Signal(ctx, kind+" waiting0", goSignal.With("", 1)))
				Check(t, in.Cancel(ctx, kind+" waiting1", ""))
				Equal(t, "N, read in the transaction", Must(in.Get(ctx, kind+" start")).Payload.N, 7)
				// A refusal leaves the transaction usable.
				ErrorIs(t, in.Signal(ctx, "nobody", goSignal.With("", 1)), orchestrator.ErrNotFound)
				_, err := in.Await(ctx, kind+" start")
				ErrorIs(t, err, orchestrator.ErrInvalid, "commit it")
				Equal(t, "rows before the commit", stored(), before)
				if commit {
					Check(t, raw.Commit())
				} else {
					Check(t, raw.Rollback())
				}
			}

			for key, status := range map[string]orchestrator.Status{
				"start": "WAITING", "many": "WAITING", "again": "WAITING", "both": "DONE", "waiting0": "DONE", "waiting1": "CANCELLED",
			} {
				Reach(t, p, kind+" "+key, status)
			}
		}
		_, err := p.WithTx(nil).Start(ctx, "k", order{})
		ErrorIs(t, err, orchestrator.ErrInvalid, "nil")
	})
}

func TestStartBehindAnOpenStartOfTheSameKey(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		p := Define(r, waitForGo("wait"))
		for key, commit := range map[string]bool{"commits": true, "rolls back": false} {
			first, second := hostBegin(r, level), hostBegin(r, level)
			var pid int
			Check(t, second.QueryRow(r.SQL(`SELECT pg_backend_pid()`+fromNode)).Scan(&pid))
			Must(p.WithTx(first).Start(t.Context(), key, order{N: 1}))
			var started orchestrator.Started
			answered := make(chan error, 1)
			go func() {
				var err error
				started, err = p.WithTx(second).Start(t.Context(), key, order{N: 2})
				answered <- err
			}()
			pgtest.Eventually(t, "the second start waits", func() bool { return Value[bool](r, `SELECT pg_blocking_pids($1) <> '{}'`+fromNode, pid) })

			want := 2
			if commit {
				want = 1
				Check(t, first.Commit())
			} else {
				Check(t, first.Rollback())
			}

			if err := Receive(t, answered); commit && level != sql.LevelReadCommitted {
				ErrorIs(t, err, orchestrator.ErrBusy)
				Check(t, second.Rollback())
			} else {
				Check(t, errors.Join(err, second.Commit()))
				Equal(t, "created", started.Created, !commit)
			}
			Equal(t, "N", Must(p.Get(t.Context(), key)).Payload.N, want)
		}
		Equal(t, "instances", r.CountInstances("true"), 2)
	})
}

func TestCancelInAnOpenTransactionHoldsBackTheLastStep(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		r.Exec(effectsTable)
		r.StartWorker()
		for i, commit := range []bool{true, false, true, false} {
			gate, name, inTx := NewGate[order](t), fmt.Sprint("p", i), i >= 2
			last := steps.Call("last", gate.Block)
			if inTx {
				last = steps.Tx("last", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
					return errors.Join(addEffect(r.Schema)(ctx, tx, o), gate.Block(ctx, o))
				})
			}
			p := Register(r, steps.Define(name, undoableStep("first"), last.UndoTx(addEffect(r.Schema))))
			Must(p.Start(t.Context(), name, order{}))
			gate.AwaitEntries(t, 1)
			tx := hostBegin(r, level)
			Check(t, p.WithTx(tx).Cancel(t.Context(), name, ""))
			gate.Open()
			// Others finish meanwhile, and this one has had time to.
			other := Register(r, steps.Define(name+" other", steps.Call("s", increment)))
			Must(other.Start(t.Context(), "k", order{}))
			Must(other.Await(t.Context(), "k"))
			Equal(t, "status", Must(p.Get(t.Context(), name)).Status, orchestrator.StatusRunning)

			want, effects := orchestrator.StatusDone, map[bool][]string{true: {"last"}, false: {""}}[inTx]
			if commit {
				want, effects = orchestrator.StatusCancelled, map[bool][]string{true: {"", "last,last (undo)"}, false: {"last (undo)"}}[inTx]
				Check(t, tx.Commit())
			} else {
				Check(t, tx.Rollback())
			}

			Reach(t, p, name, want)
			got := Value[string](r, `SELECT coalesce(string_agg(step, ',' ORDER BY id), '') FROM {s}.effect WHERE key = $1`, name)
			if got != effects[0] && got != effects[len(effects)-1] {
				t.Errorf("%s ended as %s with the effects %q", name, want, got)
			}
		}
	})
}

func TestCancelFromASnapshotOlderThanTheEndIsRefused(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		gate := NewGate[order](t)
		p := Define(r, steps.Call("a", gate.Pass), steps.Call("b", increment))
		r.StartWorker()
		Must(p.Start(t.Context(), "k", order{}))
		gate.AwaitEntries(t, 1)
		tx := hostBegin(r, level)
		defer tx.Rollback()
		gate.Open()
		Must(p.Await(t.Context(), "k"))

		err := p.WithTx(tx).Cancel(t.Context(), "k", "")

		ErrorIs(t, err, map[bool]error{true: orchestrator.ErrFinished, false: orchestrator.ErrBusy}[level == sql.LevelReadCommitted])
	})
}

func TestTxStepCanStartAndSignalInItsOwnTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	self, other := orchestrator.Open[order](r.Engine, "p"), Register(r, steps.Define("other", steps.Call("s", increment)))
	p := Define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
		attempt := steps.From(ctx).Attempt
		_, err := other.WithTx(tx).Start(ctx, "k", order{N: 10 * attempt})
		if err = errors.Join(err, self.WithTx(tx).Signal(ctx, "k", goSignal.With("", attempt))); attempt == 1 {
			return errors.New("once")
		}
		return err
	}).Retry(retryAtOnce), waitForGo("wait"))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))

	Equal(t, "items", Must(p.Await(t.Context(), "k")).Payload.Items, []int{2})
	Equal(t, "N", Must(other.Await(t.Context(), "k")).Payload.N, 21)
}
