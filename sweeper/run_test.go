package sweeper_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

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
		r.pass(d)
		for range 3 {
			defer background(t, r.replica(config).Sweeper().Run)()
		}
		r.await(`SELECT next_run_at > {now} AND NOT EXISTS (SELECT FROM {s}.process_turn) FROM {s}.process_sweep_job`)
	}
	for range 8 {
		restartAfter(20 * time.Second)
	}
	restartAfter(time.Hour)

	var slots []string
	for _, report := range must(r.Sweeper().Recent(t.Context(), 100)) {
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
	r.drive(r.define("p", steps.Call("a", nothing)), "a")
	stop := background(t, r.Sweeper().Run)
	r.await(`SELECT count(*) = 2 FROM {s}.process_sweep_job`)
	stop()
	r.pass(time.Hour)
	stop = background(t, r.Sweeper().Run)
	<-began
	stop()

	// As if that replica had died instead, and its turn had since run out.
	r.exec(`INSERT INTO {s}.process_turn VALUES ('sweeper prune', gen_random_uuid(), {now})`)
	background(t, r.replica(sweeper.Config{Retention: time.Second}).Sweeper().Run)
	r.await(`SELECT total = 1 FROM {s}.process_sweep_total WHERE kind = 'pruned'`)
}

func TestAnEngineSweepsByDefaultOnAPoolOfThree(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	pool := pgtest.Open(t)
	pool.SetMaxOpenConns(3)
	engine := must(orchestrator.New(pool, orchestrator.Config{
		Schema: r.store.Schema, PollInterval: 10 * time.Millisecond, Sweeper: sweeper.Config{Schedule: "@every 1s"},
	}))
	p := must(orchestrator.Register(t.Context(), engine, steps.Define("p", steps.Call("a", nothing))))
	id := r.start(p, "a")
	r.exec(`UPDATE {s}.process_instance SET next_attempt_at = NULL`)
	background(t, engine.Run)
	r.await(allEnded)
	wantText(t, r.outcomes(id), "REPAIRED OK")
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
			wantText(t, err.Error(), want)
		}
	}
	if err := must(sweeper.New(db, sweeper.Config{Schema: pgtest.Schema(t, db)})).Run(t.Context()); !errors.Is(err, orchestrator.ErrSchema) {
		t.Errorf("Run without tables: %v", err)
	}
}
