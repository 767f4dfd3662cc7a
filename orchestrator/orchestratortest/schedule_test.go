package orchestratortest_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func TestSchedulesFireAsTheClockMoves(t *testing.T) {
	t.Parallel()
	kit := newKit(t)
	var ran []string
	nightly := orchestratortest.Register(kit, steps.Define("nightly", steps.Call("close the day", func(context.Context, *Order) error {
		ran = append(ran, kit.Now().Format("Jan 2 15:04"))
		return nil
	})))
	if err := nightly.Handle().SetSchedule(t.Context(), orchestrator.Schedule[Order]{Name: "at two", Cron: "0 2 * * *"}); err != nil {
		t.Fatal(err)
	}
	never := steps.NewSignal[struct{}]("never")
	p := orchestratortest.Register(kit, steps.Define("p", steps.Sleep[Order]("a day", day), steps.Wait("wait", steps.On[Order](never, nil))))

	kit.Advance(day + 2*time.Hour)
	p.Start("k", Order{})
	result := p.Finish("k")

	if want := []string{"Jan 1 02:00", "Jan 2 02:00", "Jan 3 02:00"}; !slices.Equal(ran, want) || result.CurrentStep != "wait" {
		t.Errorf("ran at %v, want %v; Finish stopped at %q", ran, want, result.CurrentStep)
	}
}
