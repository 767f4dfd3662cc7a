package sweeper_test

import (
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestAScheduleFollowsARunWhoseEarlierGenerationsArePruned(t *testing.T) {
	t.Parallel()
	loop := steps.Define("loop",
		steps.If("again", func(o *order) bool { return o.N < 3 },
			steps.HandOver("next", steps.Named[order]("loop"), func(o *order) order { return order{o.N + 1} })),
		awaitSignal())
	for name, definition := range map[string]steps.Definition[order]{
		"in its own process": loop,
		"in another process": steps.Define("p", steps.HandOver("on", loop, same)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sweeper.Config{Retention: 2 * day})
			fireNextWeek := func() int {
				r.Advance(7 * day)
				Must(r.Sweeper().Sweep(t.Context()))
				return Must(schedule.Fire(t.Context(), r.Store())).Started
			}
			Check(t, r.register(definition).SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "s", Cron: "@weekly", Overlap: orchestrator.OverlapSkip}))
			fireNextWeek()
			r.work(`SELECT count(*) = 1 FROM {s}.process_instance WHERE current_step = 'wait' AND status = 'WAITING'`)

			if started := fireNextWeek(); started != 0 || r.count(`process_instance WHERE process = 'loop'`) != 1 {
				t.Fatalf("it started %d beside the live run, and %d instances are left", started, r.count("process_instance"))
			}

			Check(t, orchestrator.Open[order](r.Engine, "loop").Signal(t.Context(), "s@2030-01-06T00:00:00Z", goOn.With("1", struct{}{})))
			r.work(allEnded)
			if started := fireNextWeek(); started != 1 {
				t.Errorf("it started %d after the run had ended", started)
			}
		})
	}
}

func TestAPruningThatNobodyRunsIsForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{Retention: day})
	stop := Background(t, r.Sweeper().Run)
	r.AwaitSQL(`SELECT count(*) = 2 FROM {s}.process_sweep_job`)
	stop()
	planned := func(after time.Duration) bool {
		r.Advance(after)
		defer Background(t, r.replica(sweeper.Config{}).Sweeper().Run)()
		r.AwaitSQL(`SELECT next_run_at > {now} FROM {s}.process_sweep_job WHERE job = 'patrol'`)
		return r.count(`process_sweep_job WHERE job = 'prune'`) == 1
	}

	if !planned(time.Hour) {
		t.Error("a pruning that had just come due was forgotten")
	}
	r.Exec(`INSERT INTO {s}.process_turn VALUES ('sweeper prune', gen_random_uuid(), {now} + interval '90 minutes')`)
	if !planned(time.Hour) {
		t.Error("a running pruning was forgotten")
	}
	if planned(time.Hour) {
		t.Error("the pruning is still planned")
	}
}

func TestAFileThatWasHandedOverOutlivesItsInstance(t *testing.T) {
	t.Parallel()
	const passedOn, left = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
	r := newRig(t, sweeper.Config{Retention: day})
	p := Must(orchestrator.Register(t.Context(), r.Engine, steps.Define("p",
		steps.If("handed over?", func(f *steps.File) bool { return f.ID != "" }, steps.Wait("wait", steps.On[steps.File](goOn, nil))),
		steps.HandOver("on", steps.Named[steps.File]("p"), func(*steps.File) steps.File { return steps.File{ID: passedOn} }))))
	id := Must(p.Start(t.Context(), "k", steps.File{})).ID
	Must(p.Drive(t.Context(), "k"))
	r.Exec(`INSERT INTO {s}.process_task_file (id, instance_id, uploaded_at, size, uploaded_by, name, content)
		SELECT unnest(ARRAY[$2, $3]::uuid[]), $1, now(), 0, 'pat', 'a.pdf', ''`, id, passedOn, left)
	r.Advance(2 * day)

	Must(r.Sweeper().Sweep(t.Context()))

	if kept := Value[string](r, `SELECT string_agg(f.id || ' ' || generation, ', ') FROM {s}.process_task_file f JOIN {s}.process_instance i ON i.id = instance_id`); kept != passedOn+" 2" {
		t.Errorf("kept %s", kept)
	}
}
