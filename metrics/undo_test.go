package metrics_test

import (
	"context"
	"errors"
	"testing"

	"github.com/steptable/steptable/metrics"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestAParkedUndoIsCountedUnderTheStepItTakesBack(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	engine, _ := newEngine(t)
	collector := metrics.New(engine, metrics.Config{})
	parks := func(context.Context, *order) error { return steps.Park(errors.New("down")) }
	p := must(orchestrator.Register(ctx, engine, steps.Define("p", steps.Call("charge", parks).Undo(parks))))
	must(p.Start(ctx, "k", order{}))
	must(p.Drive(ctx, "k"))
	must(0, p.Cancel(ctx, "k", "no"))
	must(p.Drive(ctx, "k"))

	if got := scrape(t, collector); got["undos_parked_total p charge"] != 1 || got["step_outcomes_total FAILED p charge"] != 1 ||
		got["undo_last_parked_timestamp_seconds p charge"] == 0 {
		t.Error(got)
	}
}
