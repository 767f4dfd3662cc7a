package sweeper_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

// claim leases an instance for 30 seconds, as a worker does that then falls silent.
func (r *rig) claim(id string) *store.Instance {
	claimed := Must(store.InTx(r.T.Context(), r.Store(), pg.Write, func(tx *store.Tx) ([]*store.Claimed, error) { return tx.ClaimOne(30*time.Second, id, 1) }))
	return &claimed[0].Instance
}

func TestExpiredLeaseIsReleasedByASweeperWithoutTheHandlers(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	p := r.define("p", steps.Call("charge", Nothing[order]))
	id := r.start(p, "a")
	r.claim(id)

	old := r.replica(sweeper.Config{})
	old.Advance(time.Minute)
	old.sweep(counts{}) // workers still have their chance
	old.Advance(time.Minute)
	old.sweep(counts{sweeper.ExpiredLease: 1})
	old.sweep(counts{})
	if !Value[bool](old, `SELECT lease_token IS NULL AND next_attempt_at = {now} AND state::jsonb @> '{"tokens": [{"losses": 1}]}' FROM {s}.process_instance`) {
		t.Error("the instance is not released, due, and charged with one loss")
	}
	r.Advance(2 * time.Minute)
	r.work(allEnded)
	Mentions(t, r.outcomes(id), "STARTED REPAIRED LOST OK FINISHED")
}

func TestSweepLeavesWhatChangedAfterItsRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	p := r.define("p", steps.Call("charge", Nothing[order]))
	finished, taken := r.start(p, "finished"), r.start(p, "taken")
	late := r.claim(finished)
	r.claim(taken)
	r.Advance(time.Hour)

	const rows = `SELECT string_agg(i::text, '' ORDER BY id) || (SELECT count(*) FROM {s}.process_step_log) FROM {s}.process_instance i`
	var before string
	report, err := r.Sweeper().MendAfter(t.Context(), func(suspicions int) {
		if suspicions != 2 {
			t.Fatalf("the read found %d expired leases, want 2", suspicions)
		}
		success := machine.Result{AttemptID: late.State.OpenAttempts()[0].AttemptID}
		Must(store.Change(t.Context(), r.Store(), finished, func(l *store.Locked) (*store.Write, error) { return l.Plan(success) }))
		r.claim(taken)
		before = Value[string](r, rows)
	})
	Check(t, err)
	r.wantStatus(finished, orchestrator.StatusDone)
	if len(report.Findings) > 0 || Value[string](r, rows) != before {
		t.Errorf("the sweep changed or reported something: %+v", report.Findings)
	}
}

func TestUnmendableRowsHideNoOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{BatchSize: 10})
	p := r.define("p", steps.Call("charge", Nothing[order]))
	for i := range 12 {
		r.start(p, fmt.Sprint("bad ", i))
	}
	good := r.start(p, "good")
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = NULL`)
	r.Exec(`UPDATE {s}.process_instance SET status = 'FAILED' WHERE business_key LIKE 'bad%'`)
	r.Exec(`UPDATE {s}.process_instance SET state = '{"tokens": 7}' WHERE business_key LIKE 'bad _'`)
	r.Exec(`UPDATE {s}.process_instance SET state_format = 99 WHERE business_key = 'bad 11'`)

	r.sweep(counts{sweeper.Unmendable: 11, sweeper.LostWakeUp: 1})
	r.work(`SELECT status = 'DONE' FROM {s}.process_instance WHERE id = '` + good + `'`)
	if n := r.count(`process_instance WHERE status = 'FAILED' AND version = 1`); n != 12 {
		t.Errorf("%d of the 12 rows that were set aside are untouched", n)
	}
}

func TestUnservedVersionsAreReportedWithWhatIsMissing(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	p := r.define("p", awaitSignal(), steps.Call("fax", Nothing[order]))
	r.drive(p, "a")
	r.drive(p, "b")
	Mentions(t, r.sweep(counts{}).Findings[0].Detail, "no running worker")

	next := r.replica(sweeper.Config{})
	next.drive(next.define("p", awaitSignal(), steps.Call("email", Nothing[order])), "c")
	Background(t, next.Run)
	r.AwaitSQL(`SELECT count(*) = 1 FROM {s}.process_worker`)
	found := r.sweep(counts{}).Findings
	if len(found) != 1 || found[0].Instances != 2 || found[0].ProcessVersion != 1 || !slices.Equal(found[0].Missing, []string{`call "fax"`}) {
		t.Errorf("findings: %+v", found)
	}

	Background(t, r.Run)
	r.AwaitSQL(`SELECT count(*) = 2 FROM {s}.process_worker`)
	if found := r.sweep(counts{}).Findings; len(found) > 0 {
		t.Errorf("with a worker for each version: %+v", found)
	}
}

func threeOf(child steps.Definition[order]) steps.ChildStep[order] {
	return steps.Each("each", child, 3, func(*order) []order { return []order{{1}, {2}, {3}} }, func(o *order, c steps.Ended[order]) { o.N++ })
}

const childrenWait = `SELECT count(*) = 3 FROM {s}.process_instance WHERE parent_id IS NOT NULL AND status = 'WAITING'`

func TestOrphanedChildrenAreStopped(t *testing.T) {
	t.Parallel()
	const end = `UPDATE {s}.process_instance SET finished_at = {now}, `
	for name, c := range map[string]struct {
		harm   string
		undone int
	}{
		"gone":                               {`DELETE FROM {s}.process_instance`, 3},
		"done":                               {end + `status = 'DONE'`, 3},
		"cancelled with a misleading reason": {end + `status = 'CANCELLED', reason = 'terminated without undo: fraud'`, 3},
		"terminated": {`WITH logged AS (
			INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome)
			SELECT id, 100, {now}, '', 'TERMINATE' FROM {s}.process_instance WHERE parent_id IS NULL) ` + end + `status = 'CANCELLED'`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sweeper.Config{})
			child := steps.Define("child", steps.Call("book", Nothing[order]).Undo(func(context.Context, *order) error { return nil }), awaitSignal())
			r.start(r.define("p", threeOf(child)), "a")
			r.work(childrenWait)
			r.Advance(time.Hour)
			r.sweep(counts{})

			r.Exec(c.harm + ` WHERE parent_id IS NULL`)
			r.Advance(time.Hour)
			r.sweep(counts{sweeper.OrphanedChild: 3})
			r.sweep(counts{})
			r.work(allEnded)
			if undone := r.count(`process_step_log WHERE outcome = 'COMPENSATED'`); undone != c.undone || r.count(`process_instance WHERE process = 'child' AND status = 'CANCELLED'`) != 3 {
				t.Errorf("%d were undone, want %d and all cancelled", undone, c.undone)
			}
		})
	}
}
