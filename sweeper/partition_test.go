package sweeper_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

// newRigNow freezes the clock at the present, because ids follow the real one.
func newRigNow(t *testing.T, config sweeper.Config) *rig {
	pgtest.SkipOnCitus(t, "a distributed log cannot be partitioned")
	t.Parallel()
	r := newRig(t, config)
	r.Freeze(time.Now())
	return r
}

func newPartitionedRig(t *testing.T, config sweeper.Config) *rig {
	r := newRigNow(t, config)
	Check(t, r.Sweeper().PartitionLog(t.Context(), day))
	return r
}

// sweepAfter returns how many partitions a sweep drops.
func (r *rig) sweepAfter(d time.Duration) int {
	r.T.Helper()
	r.Advance(d)
	report, err := r.Sweeper().Sweep(r.T.Context())
	Check(r.T, err)
	return report.Counts[sweeper.DroppedPartition]
}

// clone copies an instance and its history n times, with ids of the given time.
func (r *rig) clone(id, prefix string, n int, at time.Time) {
	r.Exec(`
		WITH made AS (
			INSERT INTO {s}.process_instance (id, business_key, created_at, updated_at, process, process_version, generation, priority,
				state_format, status, current_step, state, payload, finished_at)
			SELECT (lpad(to_hex($4::bigint), 12, '0') || left(md5($2), 8) || lpad(to_hex(n), 12, '0'))::uuid, $2 || n, created_at, updated_at, process, process_version, 1, 0,
				state_format, status, current_step, state, payload, finished_at - n * interval '1 microsecond'
			FROM {s}.process_instance, generate_series(1, $3::int) n WHERE id = $1 RETURNING id
		)
		INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, duration, run, attempt, step, outcome, detail, actor, change)
		SELECT made.id, seq, occurred_at, duration, run, attempt, step, outcome, detail, actor, change FROM made, {s}.process_step_log WHERE instance_id = $1 ORDER BY 1, 2`,
		id, prefix, n, at.UnixMilli())
}

const (
	orphans    = `process_step_log l WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = l.instance_id)`
	liveDigest = `SELECT md5(string_agg(l::text, '' ORDER BY l.id)) FROM {s}.process_step_log l JOIN {s}.process_instance i ON i.id = instance_id WHERE finished_at IS NULL`
)

func (r *rig) partitions() int {
	return Value[int](r, `SELECT count(*) FROM pg_inherits WHERE inhparent = '{s}.process_step_log'::regclass`)
}

func (r *rig) partitionOf(id string) string {
	return Value[string](r, `SELECT DISTINCT relname FROM {s}.process_step_log l JOIN pg_class c ON c.oid = l.tableoid WHERE instance_id = $1`, id)
}

func TestAPartitionIsDroppedAndALongLivedInstanceStillUndoes(t *testing.T) {
	var archived Notes[int]
	r := newPartitionedRig(t, sweeper.Config{Retention: 2 * day, Archive: func(_ context.Context, all []sweeper.Archived) error {
		for _, a := range all {
			archived.Add(len(a.History))
		}
		return nil
	}})
	var undone Notes[int]
	long := r.define("long",
		steps.Call("set", func(_ context.Context, o *order) error { o.N = 7; return nil }).
			Undo(func(_ context.Context, o *order) error { undone.Add(o.N); return nil }),
		awaitSignal())
	id := r.drive(long, "long")
	r.clone(r.drive(r.define("short", steps.Call("a", Nothing[order])), "short"), "short", 300, time.Now())
	first, before := r.partitionOf(id), Value[string](r, liveDigest)

	Equal(t, "dropped as the instances expire", r.sweepAfter(2*day), 0)
	Equal(t, "rows left for the drop", r.count(orphans), 301*3)
	Equal(t, "archived", len(archived.All()), 301)
	for _, entries := range archived.All() {
		Equal(t, "entries archived", entries, 3)
	}
	if r.sweepAfter(day) == 0 || r.partitionOf(id) == first {
		t.Fatalf("%s was not dropped", first)
	}
	Equal(t, "rows with no instance", r.count(orphans), 0)
	Equal(t, "the live history", Value[string](r, liveDigest), before)

	for range 6 {
		r.sweepAfter(day)
	}
	Equal(t, "partitions: the old rows, two days kept, today, three ahead and the default", r.partitions(), 8)
	Check(t, long.Cancel(t.Context(), "long", "too late"))
	r.work(allEnded)
	Equal(t, "the undo saw", undone.All(), []int{7})
	r.sweepAfter(2 * day)
	Equal(t, "rows in the end", r.count("process_step_log"), 0)
}

func TestALogConvertsWhileStepsRun(t *testing.T) {
	for name, copies := range map[string]int{"small": 10, "large": 4000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pgtest.SkipOnCitus(t, "a distributed log cannot be partitioned")
			r := rigOf(NewRig(t, engineConfig(sweeper.Config{})))
			p := r.define("p", steps.Call("a", Nothing[order]))
			r.clone(r.drive(p, "old"), "old", copies, time.Now().Add(-30*day))
			r.StartWorker()
			converted := make(chan error)
			started := 0
			for done := false; !done || started < 10; started++ {
				if started == 3 {
					go func() { converted <- r.Sweeper().PartitionLog(t.Context(), day) }()
				}
				r.start(p, fmt.Sprint("new ", started))
				Must(p.Await(t.Context(), fmt.Sprint("new ", started)))
				select {
				case err := <-converted:
					Check(t, err)
					done = true
				default:
				}
			}
			Check(t, r.Sweeper().PartitionLog(t.Context(), day))

			Equal(t, "entries with ids of their own", Value[int](r, `SELECT count(DISTINCT id) FROM {s}.process_step_log`), 3*(1+copies+started))
			Equal(t, "rows in the default partition", r.count("process_step_log_default"), 0)
			Equal(t, "the partition in three days", Value[bool](r, `SELECT to_regclass($1) IS NOT NULL`,
				r.Schema+".process_step_log_"+time.Now().UTC().Add(3*day-time.Hour).Format("20060102")+"_000000"), true)
		})
	}
}

func TestAMissingPartitionFailsNoStepAndIsMadeLater(t *testing.T) {
	r := newPartitionedRig(t, sweeper.Config{})
	p := r.define("p", steps.Call("a", Nothing[order]))
	r.Exec(`DROP TABLE {s}.` + r.partitionOf(r.drive(p, "lost")))

	id := r.drive(p, "k")

	r.wantStatus(id, orchestrator.StatusDone)
	Equal(t, "its partition", r.partitionOf(id), "process_step_log_default")
	r.clone(id, "from a wrong clock", 1, r.Now().AddDate(20, 0, 0))
	r.sweepAfter(0)
	Equal(t, "its history", r.outcomes(id), "STARTED OK FINISHED")
	Equal(t, "rows in the default partition", r.count("process_step_log_default"), 3)

	// The sweeper stays away for longer than it had planned ahead.
	r.clone(id, "unswept", 4000, r.Now().Add(10*day))
	r.Exec(`DELETE FROM {s}.process_step_log WHERE instance_id = (SELECT id FROM {s}.process_instance WHERE business_key LIKE 'from a%')`)
	r.sweepAfter(11 * day)
	Equal(t, "rows in the default partition", r.count("process_step_log_default"), 0)
	Equal(t, "rows", r.count("process_step_log"), 3*4001)
}

func TestWhatIsNotArchivedOrDeliveredOutlivesItsPartition(t *testing.T) {
	failure := errors.New("the bucket is full")
	var archived Notes[int]
	r := newPartitionedRig(t, sweeper.Config{Retention: day, Archive: func(_ context.Context, all []sweeper.Archived) error {
		if failure == nil {
			archived.Add(len(all[0].History))
		}
		return failure
	}})
	p := r.define("p", steps.Call("a", Nothing[order]))
	r.drive(p, "unarchived")
	Must(r.Subscribe(t.Context(), "audit"))
	id := r.drive(p, "unsent")
	first := r.partitionOf(id)

	for range 3 {
		r.Advance(2 * day)
		ErrorIs(t, ErrOf(r.Sweeper().Sweep(t.Context())), failure)
	}

	if r.partitionOf(id) == first {
		t.Fatalf("%s was not dropped", first)
	}
	failure = nil
	r.sweepAfter(0)
	Equal(t, "entries archived", archived.All(), []int{3})
	Equal(t, "events", r.count(`process_event JOIN {s}.process_step_log USING (instance_id, seq)`), 3)
	Equal(t, "rows", r.count("process_step_log"), 3)
}

func TestDeletedHistoryGoesWithinTwoSpans(t *testing.T) {
	for name, c := range map[string]struct {
		live      int
		retention time.Duration
	}{
		"most instances are live":    {1500, day},
		"some instances are live":    {600, day},
		"the retention is removed":   {1, 0},
		"the retention is made long": {1, 1000 * day},
	} {
		t.Run(name, func(t *testing.T) {
			r := newPartitionedRig(t, sweeper.Config{Retention: day})
			r.clone(r.drive(r.define("long", awaitSignal()), "long"), "long", c.live, time.Now())
			r.clone(r.drive(r.define("short", steps.Call("a", Nothing[order])), "short"), "short", 200, time.Now())
			before := Value[string](r, liveDigest)
			r.sweepAfter(day)
			Equal(t, "rows left for the drop", r.count(orphans), 201*3)

			r.replica(sweeper.Config{Retention: c.retention}).sweepAfter(2 * day)

			Equal(t, "rows with no instance", r.count(orphans), 0)
			Equal(t, "the live history", Value[string](r, liveDigest), before)
		})
	}
}

func TestDeletingRowsSparesThoseInTheSamePlaceOfAnotherPartition(t *testing.T) {
	r := newPartitionedRig(t, sweeper.Config{Retention: day})
	live := r.drive(r.define("long", awaitSignal()), "long")
	r.clone(r.drive(r.define("short", steps.Call("a", Nothing[order])), "short"), "old", 1, r.Now().Add(-30*day))
	before := r.outcomes(live)

	_, err := r.DB.ExecContext(t.Context(), r.SQL(
		`DELETE FROM {s}.process_step_log WHERE ctid = ANY(ARRAY(SELECT ctid FROM {s}.process_step_log WHERE instance_id <> '`+live+`' LIMIT 10000))`))
	Mentions(t, fmt.Sprint("the first release's statement: ", err), "upgrade this replica")
	r.sweepAfter(day)

	Equal(t, "the live history", r.outcomes(live), before)
	Equal(t, "rows with no instance", r.count(orphans), 3)
}
