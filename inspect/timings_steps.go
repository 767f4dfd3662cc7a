package inspect

import (
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

// StepTiming is how long instances stay at a step, or in a scope: from entering
// it to leaving, with the wait for a worker, retries, and the time spent parked.
type StepTiming struct {
	Step  string `json:"step"`
	Title string `json:"title"`
	// Kind is as in orchestrator.GraphStep.
	Kind string `json:"kind"`
	// Passed counts the times that an instance has left it, which Median and P95 are of.
	Passed int           `json:"passed"`
	Median time.Duration `json:"median_ns"`
	P95    time.Duration `json:"p95_ns"`
	// Here counts those that are still there, and Longest is the longest of their stays so far.
	Here    int           `json:"here"`
	Longest time.Duration `json:"longest_here_ns"`
	// Share is its part, from 0 to 1, of the time spent at all steps, with the stays that go on. A scope's is that of its steps.
	Share float64 `json:"share"`
}

// visit is one instance's stay at one step.
type visit struct {
	member  int
	step    string
	took    time.Duration
	ongoing bool
}

// ownOutcomes are those that only a step's own run logs. A signal that a step takes
// beside its work is logged under the step too, but as a run without any of these.
var ownOutcomes = map[string]bool{
	machine.LogWaiting: true, machine.LogOffered: true, machine.LogOK: true, machine.LogRetry: true, machine.LogFailed: true,
	machine.LogNotYet: true, machine.LogLost: true, machine.LogInterrupted: true, machine.LogRejected: true,
	machine.LogStopped: true, machine.LogPassed: true, machine.LogCompensated: true, machine.LogCaught: true,
}

// visitsOf works out one instance's stays from its history and its open runs.
func visitsOf(member int, g *graph.Graph, history []search.Mark, open []search.OpenRun, now machine.Time) (visits []visit) {
	type run struct {
		step       string
		from, till machine.Time
		own        bool
	}
	runs := map[int]*run{}
	for i, mark := range history {
		if mark.Run == 0 {
			continue
		}
		r := runs[mark.Run]
		if r == nil {
			r = &run{step: mark.Step, from: entered(history[:i], mark)}
			runs[mark.Run] = r
		}
		if mark.Outcome == machine.LogCompensated { // logged under the step that it took back
			if r.step = ""; g.Node(mark.Step) != nil {
				r.step = g.Node(mark.Step).Undo
			}
		}
		r.from, r.till, r.own = min(r.from, mark.At.Add(-mark.Duration)), mark.At, r.own || ownOutcomes[mark.Outcome]
	}
	for _, o := range open {
		since := o.Since
		if r := runs[o.Run]; r != nil {
			since = min(since, r.from)
		} else if len(history) > 0 {
			since = max(since, history[0].At)
		}
		delete(runs, o.Run)
		visits = append(visits, visit{member, o.Step, max(now.Sub(since), 0), true})
	}
	for _, r := range runs {
		if r.own {
			visits = append(visits, visit{member, r.step, r.till.Sub(r.from), false})
		}
	}
	return visits
}

// entered returns when the run of a first entry began. Entering a step is not logged,
// but runs are numbered as they begin, so that is when an earlier run last logged.
// In parallel branches it may be another branch's, and the wait for a worker then counts too short.
func entered(earlier []search.Mark, first search.Mark) machine.Time {
	for _, mark := range slices.Backward(earlier) {
		promise := mark.Outcome == string(machine.PromiseMissed)
		if mark.Outcome == machine.LogStarted || mark.Outcome == machine.LogCancel || mark.Run != 0 && mark.Run < first.Run && !promise {
			return mark.At
		}
	}
	return first.At
}

func isTimed(n *graph.Node) bool { return !n.Hidden && (n.IsStep() || n.Kind == graph.Scope) }

// stepTimings sums up the visits. scale is how many instances each detailed one stands for.
func (s *survey) stepTimings(scale float64) []StepTiming {
	byStep := map[string][]visit{}
	for _, v := range s.visits {
		byStep[v.step] = append(byStep[v.step], v)
	}
	timings, listed, spent, total := []StepTiming{}, map[string]bool{}, map[string]float64{}, 0.0
	for n := range s.nodes {
		unused := len(byStep[n.ID]) == 0 && (n.UndoOf != "" || s.graphs[s.shown].Node(n.ID) == nil)
		if listed[n.ID] || !isTimed(n) || unused {
			continue
		}
		listed[n.ID] = true
		t := StepTiming{Step: n.ID, Title: n.Title(), Kind: string(n.Kind)}
		var ended []time.Duration
		var seconds float64
		for _, v := range byStep[n.ID] {
			if seconds += v.took.Seconds(); v.ongoing {
				t.Longest = max(t.Longest, v.took)
			} else {
				ended = append(ended, v.took)
			}
		}
		t.Passed, t.Here = rounded(scale*float64(len(ended))), rounded(scale*float64(len(byStep[n.ID])-len(ended)))
		t.Median, t.P95 = percentiles(ended)
		if n.IsStep() {
			total += seconds
			for around := n; around != nil; around = s.graphs[s.shown].Node(around.Scope) {
				spent[around.ID] += seconds
			}
		}
		timings = append(timings, t)
	}
	if total > 0 {
		for i := range timings {
			timings[i].Share = min(spent[timings[i].Step]/total, 1)
		}
	}
	return timings
}

// Marks shows the timings on Graph's diagram as a heat map: give them to diagram.SVG.
func (t *Timings) Marks() map[string]orchestrator.Mark {
	hottest := 0.0
	for _, step := range t.Steps {
		if step.Kind != string(graph.Scope) {
			hottest = max(hottest, step.Share)
		}
	}
	marks := map[string]orchestrator.Mark{}
	for _, step := range t.Steps {
		var mark orchestrator.Mark
		if step.Passed > 0 {
			mark.Note = "median " + Span(step.Median)
		} else if step.Here > 0 {
			mark.Note = "none has passed"
		}
		if step.Kind != string(graph.Scope) && hottest > 0 {
			mark.Heat = step.Share / hottest
		}
		marks[step.Step] = mark
	}
	return marks
}
