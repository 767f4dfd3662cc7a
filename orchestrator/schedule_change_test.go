package orchestrator_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestChangingAScheduleDropsNoDueSlot(t *testing.T) {
	t.Parallel()
	type settings = orchestrator.Schedule[order]
	const all, wait = orchestrator.MissedAll, orchestrator.OverlapWait
	hourly := settings{Cron: "@hourly", Missed: all, Overlap: wait}
	// The first run lasts until 07:30. The changes are at 04:30 and 06:30.
	for name, c := range map[string]struct {
		before  settings
		changes []settings
		want    string
	}{
		"another spelling":   {hourly, []settings{{Cron: "0 * * * *", Missed: all, Overlap: wait}}, "01 02 03 04 05 06 07"},
		"fewer slots":        {hourly, []settings{{Cron: "0 6 * * *", Missed: all, Overlap: wait}}, "01 02 03 04 06"},
		"more slots":         {settings{Cron: "0 1,2 * * *", Missed: all, Overlap: wait}, []settings{hourly}, "01 02 05 06 07"},
		"twice":              {hourly, []settings{{Cron: "0 6 * * *", Missed: all, Overlap: wait}, hourly}, "01 02 03 04 06 07"},
		"the zone":           {settings{Cron: "0 1-3 * * *", Missed: all, Overlap: wait}, []settings{{Cron: "0 1-3 * * *", TimeZone: "Etc/GMT+5", Missed: all, Overlap: wait}}, "01 02 03 06 07"},
		"only the latest":    {hourly, []settings{{Cron: "@hourly", Overlap: wait}}, "01 02 03 04 07"},
		"skip overlap":       {hourly, []settings{{Cron: "0 9 * * *", Overlap: orchestrator.OverlapSkip}}, "01 02 03 04"},
		"skip what is late":  {settings{Cron: "@hourly", Overlap: wait}, []settings{{Cron: "@hourly", Missed: orchestrator.MissedSkip, Overlap: wait}}, "01 04"},
		"with no slot due":   {settings{Cron: "0 1,5 * * *", Missed: all, Overlap: wait}, []settings{{Cron: "0 6 * * *", Missed: all, Overlap: wait}}, "01 06"},
		"the latest is held": {settings{Cron: "@hourly", Overlap: wait}, []settings{{Cron: "@yearly", Overlap: wait}}, "01 04"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			p := Define(r, steps.Call("a", Nothing[order]))
			setAt := func(clock string, s settings) {
				r.scheduleClock(clock)
				s.Name = "s"
				Check(t, p.SetSchedule(t.Context(), s))
				r.scheduleFires(clock)
			}
			setAt("00:30", c.before)
			r.scheduleFires("01:00")
			for i, change := range c.changes {
				setAt([]string{"04:30", "06:30"}[i], change)
			}

			for live := "s@2030-01-01T01:00:00Z"; live != ""; {
				Must(p.Drive(t.Context(), live))
				r.scheduleFires("07:30")
				live = Value[string](r, `SELECT coalesce(string_agg(business_key, ' and '), '') FROM {s}.process_instance WHERE finished_at IS NULL`)
			}

			r.wantScheduled(c.want)
			if Value[bool](r, `SELECT former IS NOT NULL FROM {s}.process_schedule`) {
				t.Error("the former settings are still stored")
			}
		})
	}
}

func TestAScheduleReportsASlotWhoseKeyWasTaken(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.scheduleClock("00:30")
	p := Define(r, steps.Call("a", Nothing[order]))
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "s", Cron: "@hourly"}))
	Must(p.Start(t.Context(), "s@2030-01-01T01:00:00Z", order{}))

	r.scheduleFires("01:00")

	if s := Must(r.Schedules(t.Context()))[0]; s.Skipped != 1 || !strings.Contains(s.Note, "already been started") {
		t.Errorf("skipped %d, with the note %q", s.Skipped, s.Note)
	}
}

func TestSchedulesOfOneNameDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.scheduleClock("00:30")
	quick, slow := Define(r, steps.Call("a", Nothing[order])), Register(r, steps.Define("slow", steps.Sleep[order]("a", 24*time.Hour)))
	for _, p := range []*orchestrator.Process[order]{quick, slow} {
		Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "s", Cron: "@hourly", Overlap: orchestrator.OverlapSkip}))
	}
	r.scheduleFires("01:00")
	Must(quick.Drive(t.Context(), "s@2030-01-01T01:00:00Z"))

	r.scheduleFires("02:00")

	r.wantScheduled("01 01 02")
}
