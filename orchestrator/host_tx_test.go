package orchestrator_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var hostLevels = []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// hostBegin opens a transaction that has taken its snapshot.
func hostBegin(r *rig, level sql.IsolationLevel) *sql.Tx {
	tx := must(r.db.BeginTx(r.t.Context(), &sql.TxOptions{Isolation: level}))
	must(tx.Exec(`SELECT 1`))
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
		ctx, p := t.Context(), define(r, faultWait("wait"))
		r.run()
		for _, kind := range []string{"sql", "sqlx"} {
			must(p.SignalWithStart(ctx, kind+" again", order{}, faultGo.With("", 1)))
			must(p.Await(ctx, kind+" again"))
			faultStart(t, p, kind+" waiting", 2)
			r.faultAwaitCount(0, `status = 'RUNNING'`)
			stored := func() int {
				return value[int](r, `SELECT (SELECT count(*) FROM {s}.process_instance) + (SELECT count(*) FROM {s}.process_inbox)`)
			}
			before := stored()

			for _, commit := range []bool{false, true} {
				raw := must(sqlx.NewDb(r.db, "postgres").BeginTxx(ctx, &sql.TxOptions{Isolation: level}))
				in := map[string]*orchestrator.Process[order]{"sql": p.WithTx(raw.Tx), "sqlx": p.WithTx(raw)}[kind]
				must(in.Start(ctx, kind+" start", order{N: 7}))
				must(in.StartMany(ctx, []orchestrator.Request[order]{{BusinessKey: kind + " many"}, {BusinessKey: kind + " start"}}))
				must(in.StartAgain(ctx, kind+" again", 1, order{}))
				must(in.SignalWithStart(ctx, kind+" both", order{}, faultGo.With("", 1)))
				check(t, in.Signal(ctx, kind+" waiting0", faultGo.With("", 1)))
				check(t, in.Cancel(ctx, kind+" waiting1", ""))
				faultEqual(t, "N, read in the transaction", must(in.Get(ctx, kind+" start")).Payload.N, 7)
				// A refusal leaves the transaction usable.
				faultIs(t, in.Signal(ctx, "nobody", faultGo.With("", 1)), orchestrator.ErrNotFound)
				_, err := in.Await(ctx, kind+" start")
				faultIs(t, err, orchestrator.ErrInvalid, "commit it")
				faultEqual(t, "rows before the commit", stored(), before)
				if commit {
					check(t, raw.Commit())
				} else {
					check(t, raw.Rollback())
				}
			}

			for key, status := range map[string]orchestrator.Status{
				"start": "WAITING", "many": "WAITING", "again": "WAITING", "both": "DONE", "waiting0": "DONE", "waiting1": "CANCELLED",
			} {
				reach(t, p, kind+" "+key, status)
			}
		}
		_, err := p.WithTx(nil).Start(ctx, "k", order{})
		faultIs(t, err, orchestrator.ErrInvalid, "nil")
	})
}

func TestStartBehindAnOpenStartOfTheSameKey(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		p := define(r, faultWait("wait"))
		for key, commit := range map[string]bool{"commits": true, "rolls back": false} {
			first, second := hostBegin(r, level), hostBegin(r, level)
			var pid int
			check(t, second.QueryRow(`SELECT pg_backend_pid()`).Scan(&pid))
			must(p.WithTx(first).Start(t.Context(), key, order{N: 1}))
			var started orchestrator.Started
			answered := make(chan error, 1)
			go func() {
				var err error
				started, err = p.WithTx(second).Start(t.Context(), key, order{N: 2})
				answered <- err
			}()
			pgtest.Eventually(t, "the second start waits", func() bool { return value[bool](r, `SELECT pg_blocking_pids($1) <> '{}'`, pid) })

			want := 2
			if commit {
				want = 1
				check(t, first.Commit())
			} else {
				check(t, first.Rollback())
			}

			if err := faultReceive(t, answered); commit && level != sql.LevelReadCommitted {
				faultIs(t, err, orchestrator.ErrBusy)
				check(t, second.Rollback())
			} else {
				check(t, errors.Join(err, second.Commit()))
				faultEqual(t, "created", started.Created, !commit)
			}
			faultEqual(t, "N", must(p.Get(t.Context(), key)).Payload.N, want)
		}
		faultEqual(t, "instances", r.faultCount("true"), 2)
	})
}

func TestCancelInAnOpenTransactionHoldsBackTheLastStep(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		r.exec(faultEffectsTable)
		r.run()
		for i, commit := range []bool{true, false, true, false} {
			gate, name, inTx := newFaultGate(t), fmt.Sprint("p", i), i >= 2
			last := steps.Call("last", gate.block)
			if inTx {
				last = steps.Tx("last", func(ctx context.Context, tx *sqlx.Tx, o *order) error {
					return errors.Join(faultEffect(r.schema)(ctx, tx, o), gate.block(ctx, o))
				})
			}
			p := register(r, steps.Define(name, faultUndoable("first"), last.UndoTx(faultEffect(r.schema))))
			must(p.Start(t.Context(), name, order{}))
			gate.awaitEntries(t, 1)
			tx := hostBegin(r, level)
			check(t, p.WithTx(tx).Cancel(t.Context(), name, ""))
			gate.open()
			// Others finish meanwhile, and this one has had time to.
			other := register(r, steps.Define(name+" other", steps.Call("s", increment)))
			must(other.Start(t.Context(), "k", order{}))
			must(other.Await(t.Context(), "k"))
			faultEqual(t, "status", must(p.Get(t.Context(), name)).Status, orchestrator.StatusRunning)

			want, effects := orchestrator.StatusDone, map[bool][]string{true: {"last"}, false: {""}}[inTx]
			if commit {
				want, effects = orchestrator.StatusCancelled, map[bool][]string{true: {"", "last,last (undo)"}, false: {"last (undo)"}}[inTx]
				check(t, tx.Commit())
			} else {
				check(t, tx.Rollback())
			}

			reach(t, p, name, want)
			got := value[string](r, `SELECT coalesce(string_agg(step, ',' ORDER BY id), '') FROM {s}.effect WHERE key = $1`, name)
			if got != effects[0] && got != effects[len(effects)-1] {
				t.Errorf("%s ended as %s with the effects %q", name, want, got)
			}
		}
	})
}

func TestCancelFromASnapshotOlderThanTheEndIsRefused(t *testing.T) {
	t.Parallel()
	hostAtEachLevel(t, func(t *testing.T, r *rig, level sql.IsolationLevel) {
		gate := newFaultGate(t)
		p := define(r, steps.Call("a", gate.pass), steps.Call("b", increment))
		r.run()
		must(p.Start(t.Context(), "k", order{}))
		gate.awaitEntries(t, 1)
		tx := hostBegin(r, level)
		defer tx.Rollback()
		gate.open()
		must(p.Await(t.Context(), "k"))

		err := p.WithTx(tx).Cancel(t.Context(), "k", "")

		faultIs(t, err, map[bool]error{true: orchestrator.ErrFinished, false: orchestrator.ErrBusy}[level == sql.LevelReadCommitted])
	})
}

func TestTxStepCanStartAndSignalInItsOwnTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	self, other := orchestrator.Open[order](r.Engine, "p"), register(r, steps.Define("other", steps.Call("s", increment)))
	p := define(r, steps.Tx("s", func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
		attempt := steps.From(ctx).Attempt
		_, err := other.WithTx(tx).Start(ctx, "k", order{N: 10 * attempt})
		if err = errors.Join(err, self.WithTx(tx).Signal(ctx, "k", faultGo.With("", attempt))); attempt == 1 {
			return errors.New("once")
		}
		return err
	}).Retry(faultAtOnce), faultWait("wait"))
	r.run()
	must(p.Start(t.Context(), "k", order{}))

	faultEqual(t, "items", must(p.Await(t.Context(), "k")).Payload.Items, []int{2})
	faultEqual(t, "N", must(other.Await(t.Context(), "k")).Payload.N, 21)
}
