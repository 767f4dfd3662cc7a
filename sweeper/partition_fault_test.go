package sweeper_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

// holdLog keeps a lock on the log, as a report would, until release.
func (r *rig) holdLog() (release func()) {
	tx := r.Begin()
	Must(tx.ExecContext(r.T.Context(), r.SQL(`SET LOCAL idle_in_transaction_session_timeout = 0; LOCK TABLE {s}.process_step_log IN ACCESS SHARE MODE`)))
	return func() { Check(r.T, tx.Rollback()) }
}

// interruptDrop ends a sweep after it has copied the rows that stay, and before it has dropped their partition.
func (r *rig) interruptDrop(rows int) {
	release := r.holdLog()
	defer release()
	stop := Background(r.T, func(ctx context.Context) error {
		_, _ = r.Sweeper().Sweep(ctx) // it cannot succeed
		return nil
	})
	r.AwaitSQL(`to_regclass('{s}.process_step_log_copy') IS NOT NULL`)
	r.AwaitSQL(fmt.Sprintf(`SELECT count(*) = %d FROM {s}.process_step_log_copy`, rows))
	stop()
	// A script that was on its way would still commit.
	r.AwaitSQL(`SELECT count(DISTINCT pid) = 1 FROM pg_locks WHERE relation = '{s}.process_step_log'::regclass`)
}

func TestEveryWriteReachesTheCopyOfAPartition(t *testing.T) {
	old, next := encryption.NewKey("old"), encryption.NewKey("next")
	r := newPartitionedRig(t, sweeper.Config{})
	with := func(keys ...encryption.Key) *rig {
		config := engineConfig(sweeper.Config{Retention: day})
		config.Keys = encryption.Local(keys)
		return rigOf(r.Replica(config))
	}
	r = with(old)
	var undone Notes[int]
	child := steps.Define("child",
		steps.Call("set", func(_ context.Context, o *order) error { o.N = 7; return nil }).
			Undo(func(_ context.Context, o *order) error { undone.Add(o.N); return nil }))
	long := r.define("long", steps.Child("child", child, same, nil), awaitSignal())
	handing := r.define("handing", awaitSignal(), steps.HandOver("on", steps.Named[order]("long"), same))
	r.drive(r.define("short", steps.Call("a", Nothing[order])), "short")
	for _, key := range []string{"cancelled", "erased", "untouched"} {
		r.start(long, key)
	}
	r.start(handing, "handed")
	r.work(`SELECT count(*) = 4 FROM {s}.process_instance WHERE current_step = 'wait' AND status = 'WAITING'`)
	// The partitions ahead exist by the time that the log is held.
	r.Advance(day)
	Must(r.Sweeper().Sweep(t.Context()))
	r.Advance(2 * day)
	Check(t, r.Sweeper().PartitionLog(t.Context(), day))
	r.interruptDrop(r.count("process_step_log") - r.count(orphans))

	Check(t, long.Cancel(t.Context(), "cancelled", "no"))
	Check(t, long.Signal(t.Context(), "erased", goOn.With("1", struct{}{})))
	Check(t, handing.Signal(t.Context(), "handed", goOn.With("1", struct{}{})))
	r.work(`SELECT count(*) = 2 AND bool_and(process = 'long' AND current_step = 'wait') FROM {s}.process_instance WHERE finished_at IS NULL`)
	Must(r.Erase(t.Context(), orchestrator.Erasure{BusinessKey: "erased", Actor: "dpo", Reason: "asked"}))
	Must(with(next, old).Encrypt(t.Context(), nil))

	const live = `SELECT string_agg(l::text, E'\n' ORDER BY l.id) FROM {s}.%s l JOIN {s}.process_instance i ON i.id = instance_id`
	want := Value[string](r, fmt.Sprintf(live, "process_step_log"))
	Equal(t, "the copy", Value[string](r, `SELECT string_agg(l::text, E'\n' ORDER BY l.id) FROM {s}.process_step_log_copy l`), want)

	// A later migration adds a column, and then two sweepers begin again.
	r = with(next)
	r.Exec(`ALTER TABLE {s}.process_step_log ADD COLUMN later text; DELETE FROM {s}.process_turn`)
	Check(t, orchestrator.Open[order](r.Engine, "long").Cancel(t.Context(), "untouched", "no"))
	r.register(steps.Define("long", steps.Child("child", child, same, nil), awaitSignal()))
	r.work(`SELECT count(*) = 1 FROM {s}.process_instance WHERE finished_at IS NULL`)
	want = Value[string](r, fmt.Sprintf(live, "process_step_log"))
	var both sync.WaitGroup
	for _, sweeping := range []*rig{r, with(next)} {
		both.Go(func() {
			if _, err := sweeping.Sweeper().Sweep(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	both.Wait()

	Equal(t, "the history", Value[string](r, fmt.Sprintf(live, "process_step_log")), want)
	Equal(t, "rows with no instance", r.count(orphans), 0)
	Equal(t, "a copy is left", Value[bool](r, `SELECT to_regclass('{s}.process_step_log_copy') IS NOT NULL`), false)
	Equal(t, "the undos saw", undone.All(), []int{7, 7})
}

func TestAHistoryLongerThanABatchOutlivesItsPartition(t *testing.T) {
	r := newPartitionedRig(t, sweeper.Config{Retention: day})
	id := r.drive(r.define("long", awaitSignal()), "long")
	r.clone(id, "long", 600, time.Now())
	r.clone(r.drive(r.define("short", steps.Call("a", Nothing[order])), "short"), "short", 1, time.Now())
	const lengthen = `INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome)
		SELECT id, n, now(), '', 'NOTE' FROM {s}.process_instance, generate_series(10, $2::int) n WHERE business_key = $1`
	r.Exec(lengthen, "long300", 4500)
	r.Exec(lengthen, "short1", 60_000)
	first, before := r.partitionOf(id), Value[string](r, liveDigest)

	r.sweepAfter(day)
	r.sweepAfter(2 * day)

	if r.partitionOf(id) == first {
		t.Errorf("%s was not dropped", first)
	}
	Equal(t, "the live history", Value[string](r, liveDigest), before)
}

func TestStepsRunWhileAConversionWaitsForItsLock(t *testing.T) {
	r := newRigNow(t, sweeper.Config{})
	p := r.define("p", steps.Call("a", Nothing[order]))
	release := r.holdLog()
	converted := make(chan error, 1)
	go func() {
		err := orchestrator.ErrBusy
		for errors.Is(err, orchestrator.ErrBusy) {
			err = r.Sweeper().PartitionLog(t.Context(), day)
		}
		converted <- err
	}()
	r.AwaitSQL(`EXISTS (SELECT FROM pg_locks WHERE relation = '{s}.process_step_log'::regclass AND NOT granted)`)

	r.wantStatus(r.drive(p, "k"), orchestrator.StatusDone)

	release()
	Check(t, Receive(t, converted))
}

func TestAPatrolFinishesAConversionThatWasKilled(t *testing.T) {
	r := newRigNow(t, sweeper.Config{})
	p := r.define("p", steps.Call("a", Nothing[order]))
	r.clone(r.drive(p, "old"), "old", 4000, r.Now().Add(-day))
	// As it stands while the old rows are read, but with a check that would already refuse a start.
	r.Exec(`CREATE TABLE {s}.process_step_log_other ()`)
	Mentions(t, fmt.Sprint(r.Sweeper().PartitionLog(t.Context(), day)), "process_step_log_other")
	Equal(t, "checks left by an error", Value[int](r, `SELECT count(*) FROM pg_constraint WHERE conrelid = '{s}.process_step_log_default'::regclass AND contype = 'c'`), 0)
	r.Exec(`DROP TABLE {s}.process_step_log_other;
		ALTER TABLE {s}.process_step_log_default ADD CONSTRAINT unfinished_run_steptable_partition_log CHECK (false) NOT VALID`)

	r.sweepAfter(0)

	r.wantStatus(r.drive(p, "new"), orchestrator.StatusDone)
	Equal(t, "rows in the default partition", r.count("process_step_log_default"), 0)
	Equal(t, "rows", r.count("process_step_log"), 3*4002)
}

func TestAConversionRefusesWhatItWouldBreak(t *testing.T) {
	r := newRigNow(t, sweeper.Config{})
	convert := func() error { return r.Sweeper().PartitionLog(t.Context(), day) }
	for _, span := range []time.Duration{0, -day, 1500 * time.Millisecond, 400 * day} {
		ErrorIs(t, r.Sweeper().PartitionLog(t.Context(), span), orchestrator.ErrInvalid, "such as 24h")
	}
	r.Exec(`CREATE VIEW {s}.recent AS SELECT step FROM {s}.process_step_log; CREATE INDEX by_step ON {s}.process_step_log (step)`)
	ErrorIs(t, convert(), orchestrator.ErrRefused, "recent")
	r.Exec(`DROP VIEW {s}.recent`)
	r.clone(r.drive(r.define("p", steps.Call("a", Nothing[order])), "k"), "wrong clock", 4000, r.Now().AddDate(20, 0, 0))
	ErrorIs(t, convert(), orchestrator.ErrRefused, "clock is wrong")
	Equal(t, "partitions", r.partitions(), 0)

	r.Exec(`DELETE FROM {s}.process_instance WHERE business_key <> 'k'`)
	Check(t, convert())
	Equal(t, "indexes", Value[string](r, `SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE schemaname = $1 AND tablename = 'process_step_log'`, r.Schema),
		"by_step process_step_log_audit process_step_log_pkey")
}

func TestTheHistoryOfADeletedInstanceIsNotShown(t *testing.T) {
	r := newPartitionedRig(t, sweeper.Config{Retention: day})
	kept := r.drive(r.define("long", awaitSignal()).As("ana"), "long")
	id := r.drive(r.define("short", steps.Call("a", Nothing[order])).As("bo"), "short")
	r.clone(id, "short", 100, time.Now())
	r.sweepAfter(day)
	Equal(t, "rows left for the drop", r.count(orphans), 303)

	for _, err := range r.History(t.Context(), id) {
		ErrorIs(t, err, orchestrator.ErrNotFound)
	}
	inspector := inspect.New(r.Engine)
	ErrorIs(t, ErrOf(inspector.PayloadAfter(t.Context(), id, 1)), orchestrator.ErrNotFound)
	if audit := Must(inspector.Audit(t.Context(), "", 0)); len(audit.Entries) != 1 || audit.Entries[0].InstanceID != kept {
		t.Errorf("the audit is %+v", audit)
	}
}

func TestARoleThatOwnsNothingRunsStepsAndDeletesRows(t *testing.T) {
	if pgtest.BehindPooler() {
		t.Skip("a pooler refuses a role among the options")
	}
	r := newRigNow(t, sweeper.Config{Retention: day})
	role := r.Schema + "_app"
	r.Exec(strings.ReplaceAll(`CREATE ROLE {app} LOGIN PASSWORD 'app'; GRANT USAGE ON SCHEMA {s} TO {app};
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {s} TO {app}`, "{app}", role))
	t.Cleanup(func() { Must(r.DB.ExecContext(context.Background(), `DROP OWNED BY `+role+`; DROP ROLE `+role)) })
	address := Must(url.Parse(pgtest.URL(t)))
	address.User = url.UserPassword(role, "app")
	app := rigOf(r.ReplicaOn(pgtest.OpenURL(t, address.String()), engineConfig(sweeper.Config{Retention: day})))
	Mentions(t, fmt.Sprint(app.Sweeper().PartitionLog(t.Context(), day)), "only the owner")
	Check(t, r.Sweeper().PartitionLog(t.Context(), day))
	app.drive(app.define("short", steps.Call("a", Nothing[order])), "short")
	long := app.define("long", awaitSignal())
	app.drive(long, "long")

	app.Advance(day)
	Mentions(t, fmt.Sprint(ErrOf(app.Sweeper().Sweep(t.Context()))), "run a sweeper as that role")

	Equal(t, "instances", r.CountInstances("true"), 1)
	Equal(t, "rows with no instance", r.count(orphans), 0)

	// Its steps also reach the copy that the owner's sweeper has made.
	r.sweepAfter(day)
	r.Advance(2 * day)
	Check(t, r.Sweeper().PartitionLog(t.Context(), day))
	r.interruptDrop(r.count("process_step_log"))
	Check(t, long.Signal(t.Context(), "long", goOn.With("1", struct{}{})))
	app.work(allEnded)
	Equal(t, "rows in the copy", r.count("process_step_log_copy"), r.count("process_step_log"))
}
