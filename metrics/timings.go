package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// timings are the figures of the console's reports, as they happen.
type timings struct {
	whole, stay *prometheus.HistogramVec
	promises    *prometheus.CounterVec
}

func newTimings() *timings {
	const minute, hour, day = 60, 3600, 86400
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.1, 1, 10, minute, 10 * minute, hour, 4 * hour, 12 * hour, day, 2 * day, 4 * day, 7 * day, 30 * day}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &timings{
		whole: histogram("steptable_instance_duration_seconds", "Time from an instance's start to its end.", "process", "status"),
		stay:  histogram("steptable_step_stay_seconds", "Time from entering a step or scope to leaving it, with waits and retries.", "process", "step"),
		promises: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "steptable_promises_total", Help: "Promises that were decided: KEPT, MISSED or DROPPED.",
		}, []string{"process", "promise", "status"}),
	}
}

func (t *timings) hear(w *store.Write) {
	process := w.After.Process
	for _, entry := range w.Log {
		switch {
		case entry.Outcome == machine.LogFinished && !w.Before.Status.Final():
			t.whole.WithLabelValues(process, string(w.Status)).Observe(max(w.Now.Sub(w.After.CreatedAt), 0).Seconds())
		case entry.Outcome == machine.LogWaiting && w.Before.State.Token(entry.Run) == nil && w.After.State.Token(entry.Run) == nil:
			t.stay.WithLabelValues(process, entry.Step).Observe(0) // its signal had come already
		}
	}
	for _, token := range w.Before.State.Tokens {
		if n := w.Before.Graph.Node(token.Node); hasLeft(w, token) && !n.Hidden && (n.IsStep() || n.Kind == graph.Scope) {
			t.stay.WithLabelValues(process, n.ID).Observe(max(w.Now.Sub(max(token.Since, w.Before.CreatedAt)), 0).Seconds())
		}
	}
	for _, p := range w.Promises {
		// One that was missed while its work went on has another update when that ends.
		if p.Status != machine.PromiseOpen && (!p.Missed || p.Ended == 0) {
			t.promises.WithLabelValues(process, p.Name, string(p.Status)).Inc()
		}
	}
}

// hasLeft reports whether a write ends a stay. A token that follows a trigger
// beside another at the same node, with the same parent or inside it, is no stay of its own.
func hasLeft(w *store.Write, token *machine.Token) bool {
	return w.After.State.Token(token.Run) == nil && token.Phase != machine.Watching &&
		!slices.ContainsFunc(w.Before.State.Tokens, func(other *machine.Token) bool {
			return other.Run < token.Run && other.Node == token.Node && (other.Run == token.Parent || other.Parent == token.Parent && other.Since == token.Since && token.Trigger != "")
		})
}
