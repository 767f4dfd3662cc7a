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

func same(o *order) order { return *o }

func TestNothingIsPrunedWithoutARetention(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	id := r.drive(r.define("p", steps.Call("a", Nothing[order])), "a")
	r.Advance(1000 * day)
	r.sweep(counts{})
	r.wantStatus(id, orchestrator.StatusDone)
}

func TestTreesAreArchivedWholeAndThenDeleted(t *testing.T) {
	t.Parallel()
	var (
		r        *rig
		archived []sweeper.Archived
		trouble  = errors.New("the bucket is full")
	)
	r = newRig(t, sweeper.Config{Retention: day, BatchSize: 2, Archive: func(_ context.Context, some []sweeper.Archived) error {
		if trouble == nil {
			archived = append(archived, some...)
		}
		return trouble
	}})
	p := r.define("p", threeOf(steps.Define("child", threeOf(steps.Define("grandchild", steps.Call("a", Nothing[order]))))), awaitSignal())
	root := r.start(p, "ends")
	r.start(p, "lives")
	Check(t, p.Signal(t.Context(), "ends", goOn.With("1", struct{}{})))
	r.work(`SELECT count(*) = 1 AND min(current_step) = 'wait' FROM {s}.process_instance WHERE finished_at IS NULL`)
	logged := r.count("process_step_log")
	r.Advance(day - time.Second)
	r.sweep(counts{})

	r.Advance(time.Second)
	if report, err := r.Sweeper().Sweep(t.Context()); !errors.Is(err, trouble) || report.Error == "" || r.count("process_instance") != 26 {
		t.Fatalf("with a failing archive: %v, and %d instances", err, r.count("process_instance"))
	}
	trouble = nil
	r.sweep(counts{sweeper.Pruned: 13})
	entries := 0
	for _, a := range archived {
		if entries += len(a.History); a.RootID != root {
			t.Errorf("%s was archived under root %s", a.BusinessKey, a.RootID)
		}
	}
	Mentions(t, string(archived[0].Instance), `"business_key": "ends"`)
	Mentions(t, string(archived[0].History[0]), "STARTED")
	if len(archived) != 13 || entries != logged-r.count("process_step_log") || r.count("process_inbox") != 0 ||
		r.count("process_instance WHERE business_key LIKE 'lives%'") != 13 {
		t.Errorf("%d instances and %d entries were archived, of %d entries deleted", len(archived), entries, logged-r.count("process_step_log"))
	}
}

func TestATreeWithARecentChildStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{Retention: day})
	r.start(r.define("p", threeOf(steps.Define("child", steps.Call("a", Nothing[order])))), "a")
	r.work(allEnded)
	r.Advance(2 * day)
	r.Exec(`UPDATE {s}.process_instance SET finished_at = {now} WHERE parent_item = 2`)
	if f := r.sweep(counts{sweeper.Retained: 1}).Findings[0]; f.BusinessKey != "a" || f.Process != "p" {
		t.Errorf("the finding does not name the root: %+v", f)
	}
	r.Exec(`DELETE FROM {s}.process_instance WHERE parent_id IS NULL`)
	r.sweep(counts{sweeper.Pruned: 2}) // each is now a root
}

func TestHandOverKeepsItsKeyUntilTheChainExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{Retention: day})
	loop := steps.Define("loop",
		steps.If("again", func(o *order) bool { return o.N < 3 },
			steps.HandOver("next", steps.Named[order]("loop"), func(o *order) order { return order{o.N + 1} })),
		awaitSignal())
	head := r.start(r.define("p", steps.HandOver("on", loop, same)), "a")
	r.work(`SELECT count(*) = 1 FROM {s}.process_instance WHERE current_step = 'wait' AND status = 'WAITING'`)
	r.Advance(2 * day)
	r.sweep(counts{sweeper.Pruned: 3}) // the loop's earlier generations
	r.wantStatus(head, orchestrator.StatusDone)

	Check(t, orchestrator.Open[order](r.Engine, "loop").Signal(t.Context(), "a", goOn.With("1", struct{}{})))
	r.work(allEnded)
	r.Advance(2 * day)
	r.sweep(counts{sweeper.Pruned: 2})
}

func TestLongHistoriesArePrunedInParts(t *testing.T) {
	pgtest.SkipOnCitus(t, "a table can have no trigger")
	t.Parallel()
	entries := 0
	r := newRig(t, sweeper.Config{Retention: day, Archive: func(_ context.Context, some []sweeper.Archived) error {
		for _, a := range some {
			entries += len(a.History)
		}
		return nil
	}})
	p := r.define("p", steps.Call("a", Nothing[order]))
	r.drive(p, "a")
	r.drive(p, "b")
	r.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome)
		SELECT id, n, {now}, 'a', 'RETRY' FROM {s}.process_instance, generate_series(4, 5500) n`)
	// No statement may delete more than 10,000 of them.
	r.Exec(`CREATE FUNCTION {s}.bounded() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ASSERT (SELECT count(*) FROM gone) <= 10000; RETURN NULL; END $$;
		CREATE TRIGGER bounded AFTER DELETE ON {s}.process_step_log REFERENCING OLD TABLE AS gone EXECUTE FUNCTION {s}.bounded()`)
	r.Advance(2 * day)
	r.sweep(counts{sweeper.Pruned: 2})
	if entries != 11_000 || r.count("process_step_log") != 0 {
		t.Errorf("%d entries were archived and %d are left", entries, r.count("process_step_log"))
	}
}

func TestATreeThatChangesDuringTheArchiveStays(t *testing.T) {
	t.Parallel()
	var r *rig
	r = newRig(t, sweeper.Config{Retention: day, Archive: func(context.Context, []sweeper.Archived) error {
		r.Exec(`UPDATE {s}.process_instance SET version = version + 1 WHERE parent_id IS NULL`)
		return nil
	}})
	r.start(r.define("p", threeOf(steps.Define("child", steps.Call("a", Nothing[order])))), "a")
	r.work(allEnded)
	r.Advance(2 * day)
	if Must(r.Sweeper().Sweep(t.Context())); r.count("process_instance") != 4 {
		t.Errorf("%d of 4 instances are left", r.count("process_instance"))
	}
}

func TestOnlyUnusedVersionsAreRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{Retention: 10 * day})
	deploy := func(version int) (*rig, *orchestrator.Process[order]) {
		replica := r.replica(sweeper.Config{})
		return replica, replica.define("p", steps.Sleep[order]("sleep", time.Duration(version)*100*day))
	}
	deploy(1) // unused
	_, withLive := deploy(2)
	r.drive(withLive, "live")
	_, withFinished := deploy(3)
	r.drive(withFinished, "finished")
	Check(t, withFinished.Cancel(t.Context(), "finished", ""))
	Must(withFinished.Drive(t.Context(), "finished"))
	running, _ := deploy(4)
	deploy(5)
	deploy(6) // the highest
	deploy(5) // and the current one
	r.sweep(counts{})

	r.Advance(2 * day)
	running.Advance(100 * day) // so that its heartbeat outlasts the test
	Background(t, running.Run)
	r.AwaitSQL(`SELECT count(*) = 1 FROM {s}.process_worker`)
	for _, c := range []struct {
		want counts
		left string
	}{{counts{sweeper.RemovedVersion: 1}, "{2,3,4,5,6}"}, {counts{sweeper.Pruned: 1, sweeper.RemovedVersion: 1}, "{2,4,5,6}"}} {
		report := Must(r.Sweeper().Sweep(t.Context()))
		left := Value[string](r, `SELECT array_agg(version ORDER BY version)::text FROM {s}.process_definition`)
		if left != c.left || fmt.Sprint(report.Counts) != fmt.Sprint(c.want) {
			t.Errorf("versions %s are left after %v, want %s after %v", left, report.Counts, c.left, c.want)
		}
		r.Advance(10 * day)
	}
}
