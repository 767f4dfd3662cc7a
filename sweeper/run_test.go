package sweeper_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestEachSlotRunsOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	config := sweeper.Config{Schedule: "* * * * *"}
	r := newRig(t, config) // at 00:00:30
	restartAfter := func(d time.Duration) {
		r.Advance(d)
		for range 3 {
			defer Background(t, r.replica(config).Sweeper().Run)()
		}
		r.AwaitSQL(`SELECT next_run_at > {now} AND NOT EXISTS (SELECT FROM {s}.process_turn) FROM {s}.process_sweep_job`)
	}
	for range 8 {
		restartAfter(20 * time.Second)
	}
	restartAfter(time.Hour)

	var slots []string
	for _, report := range Must(r.Sweeper().Recent(t.Context(), 100)) {
		slots = append(slots, report.Slot.Format("15:04"))
	}
	if want := []string{"00:04", "00:03", "00:02", "00:01"}; !slices.Equal(slots, want) {
		t.Errorf("it swept for %v, want %v: each slot once, and once for the hour that was missed", slots, want)
	}
}

func TestASweepThatIsCutShortRunsAgain(t *testing.T) {
	t.Parallel()
	began := make(chan struct{})
	r := newRig(t, sweeper.Config{Retention: time.Second, Archive: func(ctx context.Context, _ []sweeper.Archived) error {
		close(began)
		<-ctx.Done()
		return ctx.Err()
	}})
	r.drive(r.define("p", steps.Call("a", Nothing[order])), "a")
	stop := Background(t, r.Sweeper().Run)
	r.AwaitSQL(`SELECT count(*) = 2 FROM {s}.process_sweep_job`)
	stop()
	r.Advance(time.Hour)
	stop = Background(t, r.Sweeper().Run)
	<-began
	stop()

	// As if that replica had died instead, and its turn had since run out.
	r.Exec(`INSERT INTO {s}.process_turn VALUES ('sweeper prune', gen_random_uuid(), {now})`)
	Background(t, r.replica(sweeper.Config{Retention: time.Second}).Sweeper().Run)
	r.AwaitSQL(`SELECT total = 1 FROM {s}.process_sweep_total WHERE kind = 'pruned'`)
}

func TestAnEngineSweepsByDefaultOnAPoolOfThree(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	pool := pgtest.Open(t)
	pool.SetMaxOpenConns(3)
	engine := Must(orchestrator.New(pool, orchestrator.Config{
		Schema: r.Store().Schema, PollInterval: 10 * time.Millisecond, Sweeper: sweeper.Config{Schedule: "@every 1s"},
	}))
	p := Must(orchestrator.Register(t.Context(), engine, steps.Define("p", steps.Call("a", Nothing[order]))))
	id := r.start(p, "a")
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = NULL`)
	Background(t, engine.Run)
	r.AwaitSQL(allEnded)
	Mentions(t, r.outcomes(id), "REPAIRED OK")
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t)
	for want, config := range map[string]sweeper.Config{
		"Schedule: invalid input: cron": {Schedule: "CRON_TZ=UTC"},
		"PruneSchedule":                 {PruneSchedule: "0 0 30 2 *"},
		"Mars/Olympus":                  {TimeZone: "Mars/Olympus"},
		"Retention must be positive":    {Retention: -day},
		"set Retention too":             {Archive: func(context.Context, []sweeper.Archived) error { return nil }},
		"BatchSize":                     {BatchSize: -1},
	} {
		if _, err := sweeper.New(db, config); !errors.Is(err, orchestrator.ErrInvalid) {
			t.Errorf("%s: got %v", want, err)
		} else {
			Mentions(t, err.Error(), want)
		}
	}
	if err := Must(sweeper.New(db, sweeper.Config{Schema: pgtest.Schema(t, db)})).Run(t.Context()); !errors.Is(err, orchestrator.ErrSchema) {
		t.Errorf("Run without tables: %v", err)
	}
}
