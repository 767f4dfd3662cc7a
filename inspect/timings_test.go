package inspect_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

var newYear = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func newKit(t *testing.T) (*orchestratortest.Kit, *Rig) {
	t.Parallel()
	db := pgtest.Open(t)
	kit := orchestratortest.New(t, db, orchestratortest.Config{Engine: orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}})
	return kit, OnSchema(t, db, kit.Schema())
}

func timings(t *testing.T, kit *orchestratortest.Kit, cohort inspect.Cohort) *inspect.Timings {
	t.Helper()
	cohort.Process = "p"
	found, err := inspect.New(kit.Engine()).Timings(t.Context(), cohort)
	Check(t, err)
	return found
}

// stepLines has "step passed median p95 here longest" for each step.
func stepLines(found *inspect.Timings) string {
	var lines []string
	for _, s := range found.Steps {
		lines = append(lines, fmt.Sprintf("%s %d %v %v %d %v", s.Step, s.Passed, s.Median.Round(time.Minute), s.P95.Round(time.Minute), s.Here, s.Longest))
	}
	return strings.ReplaceAll(strings.Join(lines, "\n"), "h0m0s", "h")
}

func keysOf(found *inspect.Stays) (keys []string) {
	for _, stay := range found.Stays {
		keys = append(keys, stay.BusinessKey)
	}
	return keys
}

func TestTimingsAreExactForFewInstances(t *testing.T) {
	kit, _ := newKit(t)
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Call("charge", Nothing[order]).Undo(Nothing[order]).Retry(steps.Interval{Attempts: 5, Every: time.Hour}),
		steps.If("refused", func(o *order) bool { return o.N < 0 }, steps.Fail[order]("no")),
		awaitPickup(),
	).Promise("delivered", 10*time.Hour))
	for n := 1; n <= 20; n++ { // order n is picked up after n hours
		p.Start(fmt.Sprint(n), order{})
	}
	p.Start("rejected", order{N: -1})
	p.Start("waits", order{})
	for n := 1; n <= 20; n++ {
		kit.Advance(time.Hour)
		p.Signal(fmt.Sprint(n), pickedUp.With("", 1))
	}
	kit.AdvanceTo(newYear.AddDate(0, 0, 2))
	kit.Fail("charge", 2, errors.New("down"))
	p.Start("retried", order{})
	kit.Advance(3 * time.Hour)
	p.Cancel("retried", "changed her mind")

	found := timings(t, kit, inspect.Cohort{From: newYear})
	Equal(t, "figures", found.Figures, inspect.Figures{Started: 23, Done: 20, Rejected: 1, Cancelled: 1, Live: 1, Median: 10 * time.Hour, P95: 19 * time.Hour})
	Equal(t, "sampled", found.Sampled || found.StepsSampled, false)
	Equal(t, "slices", fmt.Sprint(found.Unit, len(found.Slices), found.Slices[0].Started, found.Slices[1].Started, found.Slices[2].Cancelled), "day3 22 0 1")
	Equal(t, "steps", stepLines(found), "charge 23 0s 0s 0 0s\ncharge (undo) 2 0s 0s 0 0s\nawait pickup 21 10h 19h 1 51h")
	Equal(t, "promises", found.Promises, []inspect.PromiseCount{{Name: "delivered", Within: 10 * time.Hour, Kept: 9, Missed: 12, Dropped: 2, MissedExact: true}})
	Equal(t, "heat", found.Marks()["await pickup"], orchestrator.Mark{Note: "median 10 h", Heat: 1})

	last := inspect.Cohort{From: newYear.AddDate(0, 0, 2)}
	Equal(t, "steps of the last day", stepLines(timings(t, kit, last)), "charge 1 2h 2h 0 0s\ncharge (undo) 1 0s 0s 0 0s\nawait pickup 1 1h 1h 0 0s")
	Equal(t, "started before it", timings(t, kit, inspect.Cohort{Until: last.From}).Started, 22)

	in, all := inspect.New(kit.Engine()), inspect.Cohort{Process: "p"}
	Equal(t, "slowest", keysOf(Must(in.Slowest(t.Context(), all, "")))[:3], []string{"waits", "20", "19"})
	Equal(t, "slowest at a step", keysOf(Must(in.Slowest(t.Context(), all, "charge")))[0], "retried")
	missed := Must(in.Missed(t.Context(), all, "delivered", ""))
	Equal(t, "missed", len(missed.Stays), 12)
	last.Process = "p"
	Equal(t, "missed on the last day", len(Must(in.Missed(t.Context(), last, "delivered", "")).Stays), 0)
	waits := missed.Stays[slices.Index(keysOf(missed), "waits")]
	Equal(t, "the one that waits", fmt.Sprint(waits.Took, waits.Late, waits.Ongoing), "51h0m0s 41h0m0s true")
}

func TestTimingsCoverTasksChildrenScopesAndVersions(t *testing.T) {
	kit, _ := newKit(t)
	note := steps.NewSignal[int]("note")
	define := func(more ...steps.Step[order]) *orchestratortest.Process[order] {
		child := steps.Define("child", steps.Sleep[order]("rest", 3*time.Hour))
		return orchestratortest.Register(kit, steps.Define("p", append(more,
			steps.Scope("fulfil",
				steps.Parallel[order]("both",
					steps.Task("approve", func(*order, steps.Answer[order]) error { return nil }),
					steps.Child("pack", child, func(*order) order { return order{} }, nil)),
			).Meanwhile(steps.On[order](note, nil)))...))
	}
	old := define(steps.Sleep[order]("cool off", time.Hour))
	old.Start("old", order{})
	kit.Advance(2 * time.Hour)
	old.Signal("old", note.With("", 1))
	kit.Advance(4 * time.Hour)
	desk := tasks.For(kit.Engine(), tasks.Person{ID: "sue", Supervisor: true})
	Check(t, desk.Complete(t.Context(), Must(desk.OfInstance(t.Context(), old.Get("old").ID))[0].ID, order{}))
	kit.Settle()
	kit.Deploy()
	define().Start("new", order{})
	kit.Advance(time.Hour)

	found := timings(t, kit, inspect.Cohort{})
	Equal(t, "steps", stepLines(found), "fulfil 1 5h 5h 1 1h\nboth 1 5h 5h 1 1h\napprove 1 5h 5h 1 1h\npack 1 3h 3h 1 1h\ncool off 1 1h 1h 0 0s")
	Equal(t, "shares", fmt.Sprintf("%.2f %.2f", found.Steps[0].Share, found.Steps[2].Share), "0.91 0.55")
	Equal(t, "versions", found.Versions, []inspect.VersionFigures{
		{Version: 2, Figures: inspect.Figures{Started: 1, Live: 1}},
		{Version: 1, Figures: inspect.Figures{Started: 1, Done: 1, Median: 6 * time.Hour, P95: 6 * time.Hour}},
	})
	Equal(t, "version 1", stepLines(timings(t, kit, inspect.Cohort{Version: 1})), "cool off 1 1h 1h 0 0s\nfulfil 1 5h 5h 0 0s\nboth 1 5h 5h 0 0s\napprove 1 5h 5h 0 0s\npack 1 3h 3h 0 0s")
}

// copySQL copies the instance with key $1, with its history and promises, $2 times.
const copySQL = `
WITH original AS (SELECT * FROM {s}.process_instance WHERE business_key = $1), copies AS (
	INSERT INTO {s}.process_instance (id, created_at, process_version, generation, priority, state_format, process, business_key, finished_at, status, updated_at, current_step, state, payload)
	SELECT (left(id::text, 24) || left(md5($1 || n), 12))::uuid, created_at, process_version, 1, 0, state_format, process, $1 || n, finished_at, status, updated_at, current_step, state, payload
	FROM original, generate_series(1, $2::int) n RETURNING id
), promises AS (
	INSERT INTO {s}.process_promise (instance_id, started_at, due_at, ended_at, run, process_version, process, step, name, status)
	SELECT c.id, started_at, due_at, ended_at, run, process_version, process, step, name, status FROM copies c, {s}.process_promise WHERE instance_id = (SELECT id FROM original)
)
INSERT INTO {s}.process_step_log (instance_id, occurred_at, duration, seq, run, step, outcome)
SELECT c.id, occurred_at, duration, seq, run, step, outcome FROM copies c, {s}.process_step_log WHERE instance_id = (SELECT id FROM original) AND outcome IN ('WAITING', 'SIGNAL')`

func TestTimingsOfManyInstancesAreSampledAndSaySo(t *testing.T) {
	kit, db := newKit(t)
	p := orchestratortest.Register(kit, steps.Define("p", awaitPickup()).Promise("delivered", 10*time.Hour))
	orchestratortest.Register(kit, steps.Define("rare", awaitPickup())).Start("k", order{})
	p.Start("quick", order{})
	p.Start("slow", order{})
	kit.Advance(time.Hour)
	p.Signal("quick", pickedUp.With("", 1))
	kit.Advance(24 * time.Hour)
	p.Signal("slow", pickedUp.With("", 1))
	p.Start("waits", order{})
	Must(p.Handle().Start(t.Context(), "due", order{}))
	// Each kind starts in one instant, as in a batch.
	for key, n := range map[string]int{"quick": 30_000, "slow": 120, "due": 6000, "waits": 1000} {
		db.Exec(copySQL, key, n-1)
	}
	found := timings(t, kit, inspect.Cohort{})
	near := func(what string, got, want int, tolerance float64) {
		t.Helper()
		if math.Abs(float64(got-want)) > tolerance*float64(want) {
			t.Errorf("%s = %d, want about %d", what, got, want)
		}
	}
	Equal(t, "sampled", found.Sampled && found.StepsSampled && found.Read < 34_000, true)
	near("done", found.Done, 30_120, 0.04)
	near("live", found.Live, 7000, 0.05)
	near("passed the step", found.Steps[0].Passed, 30_120, 0.1)
	near("kept", found.Promises[0].Kept, 30_000, 0.1)
	Equal(t, "medians", fmt.Sprint(found.Median, found.Steps[0].Median), "1h0m0s 1h0m0s")
	Equal(t, "missed", fmt.Sprint(found.Promises[0].Missed, found.Promises[0].MissedExact), "120 true")

	in, listed := inspect.New(kit.Engine()), map[string]bool{}
	for page, pages := new(inspect.Stays), 0; pages == 0 || page.Next != ""; pages++ {
		page = Must(in.Missed(t.Context(), inspect.Cohort{Process: "p"}, "delivered", page.Next))
		for _, key := range keysOf(page) {
			listed[key] = true
		}
	}
	Equal(t, "listed", len(listed), 120)
	confined := Must(in.Timings(orchestrator.Confine(t.Context(), orchestrator.Scope{Tenants: []string{""}, Processes: []string{"p"}}), inspect.Cohort{Process: "p"}))
	Equal(t, "for a confined caller", fmt.Sprint(confined.Figures, confined.Promises), fmt.Sprint(found.Figures, found.Promises))
	other := Must(in.Timings(t.Context(), inspect.Cohort{Process: "rare"}))
	Equal(t, "a rare process", fmt.Sprint(other.Started, other.Sampled), "1 false")
}

func TestSlicesFollowTheCalendar(t *testing.T) {
	kit, _ := newKit(t)
	orchestratortest.Register(kit, steps.Define("p", awaitPickup()))
	for _, c := range []struct {
		zone, from string
		length     time.Duration
		want       string
	}{
		{"Asia/Kolkata", "2030-01-01 09:10", 5 * time.Hour, "hour 6 2030-01-01T10:00:00+05:30 2030-01-01T11:00:00+05:30"},
		{"UTC", "2030-01-01 09:12", time.Hour, "5 minutes 13 2030-01-01T09:15:00Z 2030-01-01T09:20:00Z"},
		{"Europe/Berlin", "2030-03-30 00:00", 71 * time.Hour, "day 3 2030-03-31T00:00:00+01:00 2030-04-01T00:00:00+02:00"},
		{"America/Sao_Paulo", "2018-11-03 00:00", 71 * time.Hour, "day 3 2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00"},
		{"UTC", "2030-01-01 00:00", 90 * 24 * time.Hour, "week 13 2030-01-07T00:00:00Z 2030-01-14T00:00:00Z"},
		{"UTC", "2030-01-31 00:00", 365 * 24 * time.Hour, "month 13 2030-02-01T00:00:00Z 2030-03-01T00:00:00Z"},
	} {
		from := Must(time.ParseInLocation("2006-01-02 15:04", c.from, Must(time.LoadLocation(c.zone))))
		found := timings(t, kit, inspect.Cohort{From: from, Until: from.Add(c.length)})
		Equal(t, c.zone, fmt.Sprintf("%s %d %s %s", found.Unit, len(found.Slices), found.Slices[1].From.Format(time.RFC3339), found.Slices[2].From.Format(time.RFC3339)), c.want)
	}
}

func TestABadCohortIsRefused(t *testing.T) {
	kit, _ := newKit(t)
	orchestratortest.Register(kit, steps.Define("p", awaitPickup()))
	in, ctx := inspect.New(kit.Engine()), t.Context()
	ErrorIs(t, ErrOf(in.Timings(ctx, inspect.Cohort{Process: "q"})), orchestrator.ErrNotFound, `"q"`)
	ErrorIs(t, ErrOf(in.Timings(ctx, inspect.Cohort{Process: "p", Version: 2})), orchestrator.ErrNotFound)
	ErrorIs(t, ErrOf(in.Timings(ctx, inspect.Cohort{Process: "p", From: newYear, Until: newYear})), orchestrator.ErrInvalid, "not before its end")
	ErrorIs(t, ErrOf(in.Timings(ctx, inspect.Cohort{Process: "p", From: newYear.AddDate(-2000, 0, 0)})), orchestrator.ErrInvalid, "100 years")
	ErrorIs(t, ErrOf(in.Timings(ctx, inspect.Cohort{Process: "p", Tenant: "a\x00"})), orchestrator.ErrInvalid, "tenant")
	ErrorIs(t, ErrOf(in.Slowest(ctx, inspect.Cohort{Process: "p"}, "nowhere")), orchestrator.ErrNotFound, "nowhere")
	ErrorIs(t, ErrOf(in.Missed(ctx, inspect.Cohort{Process: "p"}, "x", "1.2.3")), orchestrator.ErrInvalid, "first page")
}
