package orchestrator_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// scheduleClock sets the time of day on 1 January 2030.
func (r *rig) scheduleClock(clock string) *store.Store {
	s := sealed.Open(r.Engine).Store
	s.Clock.Freeze(machine.TimeOf(Must(time.Parse(time.DateTime, "2030-01-01 "+clock+":00"))))
	return s
}

// scheduleFires makes three passes at once, as three replicas would.
func (r *rig) scheduleFires(clock string) {
	s := r.scheduleClock(clock)
	var passes sync.WaitGroup
	for range 3 {
		passes.Go(func() {
			if _, err := schedule.Fire(r.T.Context(), s); err != nil {
				r.T.Error(err)
			}
		})
	}
	passes.Wait()
}

func (r *rig) wantScheduled(want string) {
	r.T.Helper()
	if got := Value[string](r, `SELECT coalesce(string_agg(substring(business_key FROM 'T(..):'), ' ' ORDER BY business_key), '') FROM {s}.process_instance`); got != want {
		r.T.Errorf("it started for the hours %q, want %q", got, want)
	}
}

func TestScheduleRulesForMissedSlotsAndOverlap(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		missed  orchestrator.Missed
		overlap orchestrator.Overlap
		// The first run goes on through an outage, and then ends.
		during, after, note string
	}{
		{"", "", "01 04", "01 04", ""},
		{orchestrator.MissedAll, "", "01 02 03 04", "01 02 03 04", ""},
		{orchestrator.MissedSkip, "", "01", "01", "over a minute late"},
		{"", orchestrator.OverlapSkip, "01", "01", "had not ended"},
		{"", orchestrator.OverlapWait, "01", "01 04", "waiting"},
		{orchestrator.MissedAll, orchestrator.OverlapWait, "01", "01 02", "waiting"},
	} {
		t.Run(string(c.missed)+" "+string(c.overlap), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			r.scheduleClock("00:30")
			p := Define(r, steps.Call("a", Nothing[order]))
			schedule := orchestrator.Schedule[order]{Name: "hourly", Cron: "@hourly", Missed: c.missed, Overlap: c.overlap, Payload: order{N: 7}}
			Check(t, p.SetSchedule(t.Context(), schedule))
			r.scheduleFires("00:59")
			r.wantScheduled("")
			r.scheduleFires("01:00")
			r.scheduleFires("01:30")
			r.wantScheduled("01")

			r.scheduleClock("04:30")
			Check(t, p.SetSchedule(t.Context(), schedule)) // as at every start-up
			r.scheduleFires("04:30")
			r.wantScheduled(c.during)
			if note := Must(r.Schedules(t.Context()))[0].Note; !strings.Contains(note, c.note) || c.note == "" && note != "" {
				t.Errorf("the note is %q, want %q", note, c.note)
			}
			if result := Must(p.Drive(t.Context(), "hourly@2030-01-01T01:00:00Z")); result.Payload.N != 7 {
				t.Errorf("the payload is %+v", result.Payload)
			}
			r.scheduleFires("04:31")
			r.wantScheduled(c.after)
		})
	}
}

func TestScheduleIsKeptByRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("a", Nothing[order]))
	r.StartWorker()
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "tick", Cron: "@every 1s"}))
	pgtest.Eventually(t, "a scheduled instance is done", func() bool {
		return Value[bool](r, `SELECT EXISTS (SELECT FROM {s}.process_instance WHERE status = 'DONE' AND business_key LIKE 'tick@%')`)
	})
	Check(t, p.RemoveSchedule(t.Context(), "tick"))
	if left := Must(r.Schedules(t.Context())); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestScheduleThatFailsKeepsItsSlotAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.scheduleClock("00:30")
	p := Define(r, steps.Call("a", Nothing[order]))
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "broken", Cron: "0 1 * * *"}))
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "sound", Cron: "0 11 * * *", TimeZone: "Asia/Tokyo"}))
	r.Exec(`UPDATE {s}.process_schedule SET cron = 'CRON_TZ=UTC' WHERE name = 'broken'`)
	if _, err := schedule.Fire(t.Context(), r.scheduleClock("03:00")); err == nil || !strings.Contains(Must(r.Schedules(t.Context()))[0].Note, "cannot start") {
		t.Errorf("the broken schedule is not reported: %v", err)
	}
	r.wantScheduled("02")
	r.Exec(`UPDATE {s}.process_schedule SET cron = '0 1 * * *' WHERE name = 'broken'`)
	r.scheduleFires("03:01")
	r.wantScheduled("01 02")
}

func TestScheduleOfATimerStartFollowsItsGraph(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	s := r.scheduleClock("00:30")
	p := Define(r, steps.Call("a", Nothing[order]), steps.Call("b", Nothing[order]))
	Check(t, p.SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "own", Cron: "@yearly"}))
	deploy := func(starters ...graph.Starter) {
		Check(t, store.Do(t.Context(), s, pg.Write, func(tx *store.Tx) error {
			return schedule.SetTimerStarts(tx, &graph.Graph{Process: "p", Starters: starters})
		}))
	}
	deploy(graph.Starter{Node: "b", Cron: "@hourly"})
	r.scheduleFires("01:00")
	r.WantPath(Must(p.Drive(t.Context(), "b@2030-01-01T01:00:00Z")).ID, "b OK", orchestrator.OutcomeOK)
	deploy()
	if left := Must(r.Schedules(t.Context())); len(left) != 1 || left[0].Name != "own" {
		t.Errorf("left: %+v", left)
	}
}

func TestScheduleRefusesBadInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, steps.Call("a", Nothing[order]))
	for want, schedule := range map[string]orchestrator.Schedule[order]{
		"name is empty": {Cron: "@daily"},
		"at most 200":   {Name: strings.Repeat("n", 201), Cron: "@daily"},
		"five fields":   {Name: "n", Cron: "daily"},
		"time zone":     {Name: "n", Cron: "@daily", TimeZone: "Berlin"},
		"missed slots":  {Name: "n", Cron: "@daily", Missed: "some"},
		"let them wait": {Name: "n", Cron: "@daily", Missed: orchestrator.MissedAll, Overlap: orchestrator.OverlapSkip},
	} {
		if err := p.SetSchedule(t.Context(), schedule); !errors.Is(err, orchestrator.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	err := orchestrator.Open[order](r.Engine, "typo").SetSchedule(t.Context(), orchestrator.Schedule[order]{Name: "n", Cron: "@daily"})
	if !errors.Is(err, orchestrator.ErrNotFound) {
		t.Errorf("for an unknown process: %v", err)
	}
}
