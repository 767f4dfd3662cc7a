package tasks_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
	"github.com/steptable/steptable/tasks"
)

func (r *rig) repair(key string, repair orchestrator.Repair) {
	repair.Actor, repair.Reason, repair.Revision = "op", "test", orchestrator.AnyRevision
	Must(r.Repair(r.ctx, Must(r.process.Get(r.ctx, key)).ID, repair))
}

// sweeps checks that a dry run, and then a real one, find these.
func (r *rig) sweeps(want map[sweeper.Kind]int) {
	r.T.Helper()
	s := Must(sweeper.New(r.DB, sweeper.Config{BatchSize: 1}))
	sealed.Open(s)(sealed.Open(r.Engine).Store) // for its schema and frozen clock
	for _, report := range []sweeper.Report{Must(s.DryRun(r.ctx)), Must(s.Sweep(r.ctx))} {
		maps.DeleteFunc(report.Counts, func(kind sweeper.Kind, _ int) bool {
			return !slices.Contains([]sweeper.Kind{sweeper.UntouchedTask, sweeper.ExpiredTask, sweeper.StrayTask}, kind)
		})
		if !maps.Equal(report.Counts, want) {
			r.T.Fatalf("dry run %v found %v, want %v", report.DryRun, report.Counts, want)
		}
	}
}

func TestRepairsCloseTheTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve"), step("a"), step("b"))
	ana := r.desk("ana")
	for _, c := range []struct {
		orchestrator.Repair
		status orchestrator.Status
		trail  string
	}{
		{orchestrator.Repair{Action: orchestrator.ActionSkip}, "DONE", "a b"},
		{orchestrator.Repair{Action: orchestrator.ActionMove, To: "b"}, "DONE", "b"},
		{orchestrator.Repair{Action: orchestrator.ActionCancel}, "CANCELLED", ""},
		{orchestrator.Repair{Action: orchestrator.ActionTerminate}, "CANCELLED", ""},
	} {
		key := string(c.Action)
		id := r.start(key, "approve")
		r.repair(key, c.Repair)
		r.inbox(ana)
		ErrorIs(r.T, ana.Complete(r.ctx, id, nil), tasks.ErrClosed)
		r.reach(key, c.status, c.trail)
	}

	id := r.start("paused", "approve")
	r.repair("paused", orchestrator.Repair{Action: orchestrator.ActionPause})
	Check(r.T, ana.Complete(r.ctx, id, nil))
	r.reach("paused", "PAUSED", "")
	r.repair("paused", orchestrator.Repair{Action: orchestrator.ActionResume})
	r.reach("paused", "DONE", "ana: a b")
}

func TestSweeperReportsAndExpiresUntouchedTasks(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("first").Users("ana"), steps.Scope("limited", approval("second").RejectWhenUntouched()).Catch("untouched", step("gave up")))
	ana, idle, worked := r.desk("ana"), r.start("idle", "first"), r.start("worked", "first")
	r.Advance(23 * time.Hour)
	r.sweeps(nil)
	Check(r.T, r.supervisor().Nudge(r.ctx, idle, ""))
	Check(r.T, ana.Comment(r.ctx, worked, "on it"))
	r.Advance(time.Hour)
	r.sweeps(map[sweeper.Kind]int{sweeper.UntouchedTask: 1})
	r.logged("idle", "UNTOUCHED")

	Check(r.T, ana.Complete(r.ctx, idle, nil))
	r.open("idle", "second")
	r.Advance(24 * time.Hour)
	r.sweeps(map[sweeper.Kind]int{sweeper.UntouchedTask: 1, sweeper.ExpiredTask: 1})
	r.reach("idle", "DONE", "ana: gave up")
}

func TestSweeperClosesATaskThatItsInstanceLeftBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, approval("approve"))
	id, ana, tx := r.start("k", "approve"), r.desk("ana"), Must(r.DB.BeginTx(r.ctx, nil))
	Check(r.T, ana.WithTx(tx).Claim(r.ctx, id))
	r.repair("k", orchestrator.Repair{Action: orchestrator.ActionTerminate})
	Check(r.T, tx.Commit())
	r.inbox(ana, id)
	ErrorIs(r.T, ana.Complete(r.ctx, id, nil), tasks.ErrClosed)
	r.sweeps(map[sweeper.Kind]int{sweeper.StrayTask: 1})
	r.inbox(ana)
	r.sweeps(nil)
}
