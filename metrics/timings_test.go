package metrics_test

import (
	"errors"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/metrics"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func TestStaysAndPromisesAreMeasured(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	collector := metrics.New(kit.Engine(), metrics.Config{Refresh: time.Nanosecond})
	arrived, note := steps.NewSignal[int]("arrived"), steps.NewSignal[int]("note")
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Call("send", Nothing[order]).Retry(steps.Interval{Attempts: 2, Every: time.Hour}),
		steps.Scope("transit", steps.Wait("await", steps.On[order](arrived, nil))).Meanwhile(steps.On(note, func(*order, int) {})),
	).Promise("delivered", 5*time.Hour))
	kit.Fail("send", 1, errors.New("down"))
	for _, key := range []string{"early", "late", "overdue", "cancelled"} {
		p.Start(key, order{})
	}
	p.Signal("early", arrived.With("", 1))
	p.Cancel("cancelled", "no")
	kit.Advance(6 * time.Hour)
	p.Signal("late", note.With("", 1))
	p.Signal("late", arrived.With("", 1))

	got := scrape(t, collector)
	for key, want := range map[string]float64{
		"promises_total p delivered KEPT": 1, "promises_total p delivered MISSED": 2, "promises_total p delivered DROPPED": 1, "overdue_promises p delivered": 1,
		"instance_duration_seconds p DONE": 2, "step_stay_seconds p send": 4, "step_stay_seconds p await": 3,
	} {
		Equal(t, key, got[key], want)
	}
	registry, hours := prometheus.NewRegistry(), map[string]float64{}
	registry.MustRegister(collector)
	for _, family := range Must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			if sum := m.GetHistogram().GetSampleSum(); sum >= 3600 {
				hours[m.GetLabel()[1].GetValue()] = sum / 3600
			}
		}
	}
	Equal(t, "hours", hours, map[string]float64{"DONE": 7, "send": 1, "await": 6, "transit": 6})
}
