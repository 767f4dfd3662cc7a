package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// activity counts what this replica has committed.
type activity struct {
	started, finished, outcomes, parkedUndos, branches *prometheus.CounterVec
	duration                                           *prometheus.HistogramVec
	// lastParkedUndo shows a new one where a restart has brought the counter back to its old value.
	lastParkedUndo *prometheus.GaugeVec
	timings        *timings
}

func newActivity(buckets []float64) *activity {
	if len(buckets) == 0 {
		buckets = []float64{.005, .025, .1, .25, 1, 2.5, 10, 60, 300}
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &activity{
		timings:     newTimings(),
		started:     counter("steptable_instances_started_total", "Instances that this replica created.", "process"),
		finished:    counter("steptable_instances_finished_total", "Instances that this replica ended.", "process", "status"),
		outcomes:    counter("steptable_step_outcomes_total", "History entries about a step, such as OK, RETRY and FAILED.", "process", "step", "outcome"),
		parkedUndos: counter("steptable_undos_parked_total", "Undos that parked, by the step whose effect still stands.", "process", "step"),
		branches:    counter("steptable_branches_total", "Ways taken out of a condition.", "process", "step", "branch"),
		lastParkedUndo: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "steptable_undo_last_parked_timestamp_seconds", Help: "When an undo last parked on this replica.",
		}, []string{"process", "step"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "steptable_step_duration_seconds", Help: "How long one attempt of a handler took.",
			Buckets: slices.Compact(slices.Sorted(slices.Values(buckets))), // any other order would panic in the middle of a commit
		}, []string{"process", "step"}),
	}
}

func (a *activity) parts() []prometheus.Collector {
	return []prometheus.Collector{a.started, a.finished, a.outcomes, a.parkedUndos, a.lastParkedUndo, a.branches, a.duration, a.timings.whole, a.timings.stay, a.timings.promises}
}

func (a *activity) hear(news *store.CommitEvent) {
	for _, started := range news.Started {
		a.started.WithLabelValues(started.Lane.Process).Inc()
	}
	for _, w := range news.Writes {
		a.timings.hear(w)
		process := w.After.Process
		for _, entry := range w.Log {
			switch {
			case entry.Outcome == machine.LogFinished:
				a.finished.WithLabelValues(process, string(w.Status)).Inc()
			case entry.Outcome == machine.LogBranch:
				a.branches.WithLabelValues(process, entry.Step, entry.Detail).Inc()
			case entry.Step != "":
				a.outcomes.WithLabelValues(process, entry.Step, entry.Outcome).Inc()
			}
			if entry.Outcome == machine.LogFailed {
				if n := w.After.Graph.Node(entry.Step); n != nil && n.UndoOf != "" {
					a.parkedUndos.WithLabelValues(process, n.UndoOf).Inc()
					a.lastParkedUndo.WithLabelValues(process, n.UndoOf).Set(float64(w.Now.Std().UnixMilli()) / 1000)
				}
			}
			if entry.Attempt > 0 && entry.Duration > 0 {
				a.duration.WithLabelValues(process, stepOf(w, entry)).Observe(entry.Duration.Seconds())
			}
		}
	}
}

// stepOf names the code that ran. A finished undo is logged under the step that it took back.
func stepOf(w *store.Write, entry machine.Entry) string {
	if n := w.After.Graph.Node(entry.Step); n != nil && entry.Outcome == machine.LogCompensated && n.Undo != "" {
		return n.Undo
	}
	return entry.Step
}
