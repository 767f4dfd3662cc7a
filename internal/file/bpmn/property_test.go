package bpmn_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/file/bpmn"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

var seeds = flag.Int("seeds", 150, "how many random files to run")

// TestRandomFiles runs random files on the machine, with their own recipes, while things go wrong around them.
func TestRandomFiles(t *testing.T) {
	for seed := range uint64(*seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		source := (&generator{Rand: r}).file()
		loaded := bpmn.Load([]byte(source))
		if len(loaded.Faults) > 0 {
			t.Fatalf("seed %d: %v\n%s", seed, loaded.Faults, source)
		}
		w := newWorld(r, loaded.Graphs.Processes[0])
		if err := cmp.Or(w.run(), w.checkEnding()); err != nil {
			state, _ := w.state.Encode()
			t.Fatalf("seed %d: %v\n%s\n%s\n%s\n%s", seed, err, strings.Join(w.trace[max(0, len(w.trace)-40):], "\n"), state, w.payload, source)
		}
	}
}

// world plays the workers and the people around one instance.
type world struct {
	*rand.Rand
	graph    *graph.Graph
	registry recipe.Registry
	state    machine.State
	payload  json.RawMessage
	now      machine.Time
	trace    []string

	// running holds what the open attempts will report, and inbox what else is on its way.
	running []machine.Result
	inbox   []machine.Event
	// tasks are the open ones, by run.
	tasks   []int
	signals int64
	// begun counts, by the run of an element's scope, start listeners less end listeners.
	begun          map[int]int
	scopeOf        map[int]int
	unruly, unsure bool
}

func newWorld(r *rand.Rand, g *graph.Graph) *world {
	w := &world{Rand: r, graph: g, payload: []byte(`{"n":0}`), now: machine.TimeOf(time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC))}
	w.state, w.begun, w.scopeOf = machine.New(g.Start, w.now), map[int]int{}, map[int]int{}
	for _, ref := range g.Refs() {
		needs, _ := recipe.Of(ref)
		for _, name := range needs.Handlers() {
			_ = w.registry.Add(name, recipe.Handler{Run: func(context.Context, *sqlx.Tx, json.RawMessage) (json.RawMessage, error) { return []byte("null"), nil }})
		}
	}
	return w
}

func (w *world) run() error {
	for turn := 0; w.state.End == nil; turn++ {
		w.unruly = turn < 80
		events, err := w.next()
		if turn == 1500 { // a condition's handler may fire it again for ever
			events = append(events, machine.Cancel{})
		}
		if err == nil && turn > 20_000 {
			err = errors.New("it never ends")
		}
		if err == nil {
			err = w.apply(events)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *world) next() ([]machine.Event, error) {
	one := func(e machine.Event) ([]machine.Event, error) { return []machine.Event{e}, nil }
	switch summary := w.state.Summarize(w.graph, w.now); {
	case w.unruly && w.IntN(6) == 0:
		return w.disturb(), nil
	case len(w.inbox) > 0:
		event := w.inbox[0]
		w.inbox = w.inbox[1:]
		return one(event)
	case len(w.tasks) > 0 && (w.IntN(4) == 0 || len(w.running) == 0 && summary.Due == 0):
		return one(w.closeTask(w.tasks[w.IntN(len(w.tasks))], machine.WorkDone))
	case len(w.running) > 0:
		at := w.IntN(len(w.running))
		r := w.running[at]
		w.running = slices.Delete(w.running, at, at+1)
		var err error
		if r.Patch, err = r.Patch.Rebase(r.Base, w.payload, payload.LaterWins); err != nil {
			r = machine.Result{AttemptID: r.AttemptID, Outcome: machine.Conflicted, Error: err.Error()}
		}
		return one(r)
	case summary.Status == machine.StatusPaused:
		return one(machine.Resume{})
	case summary.Status == machine.StatusFailed:
		return one(machine.Retry{})
	case summary.Due != 0:
		w.now = max(w.now, summary.Due)
		return nil, nil
	default:
		return nil, fmt.Errorf("it is %s, and nothing can wake it", summary.Status)
	}
}

func (w *world) disturb() []machine.Event {
	switch roll := w.IntN(40); {
	case roll == 0:
		return []machine.Event{machine.Cancel{}}
	case roll < 4:
		return []machine.Event{machine.Pause{}}
	case roll < 8:
		w.running = nil
		return []machine.Event{machine.LeaseLost{}}
	case roll < 20:
		w.signals++
		return []machine.Event{machine.Signal{ID: w.signals, Name: []string{"sig", "msg"}[w.IntN(2)], At: w.now}}
	}
	w.now = w.now.Add(time.Duration(w.IntN(40)) * time.Second)
	return nil
}

func (w *world) closeTask(run int, kind machine.VerdictKind) machine.Event {
	w.tasks = slices.DeleteFunc(w.tasks, func(open int) bool { return open == run })
	return machine.WorkUpdate{Run: run, At: w.now, Verdict: &machine.Verdict{Kind: kind}}
}

func (w *world) apply(events []machine.Event) error {
	w.trace = append(w.trace, fmt.Sprintf("> %T", append(events, nil)[0]))
	before := w.state
	state, effects, err := machine.Apply(w.graph, before, w.now, append(events, machine.Dispatch{})...)
	if errors.Is(err, machine.ErrRefused) {
		return nil
	}
	// Each state goes through its stored form, as it would between workers.
	stored, _ := state.Encode()
	w.state = machine.State{}
	if err := cmp.Or(err, json.Unmarshal(stored, &w.state), w.state.Check(w.graph)); err != nil {
		return err
	}
	for _, entry := range effects.Log {
		w.trace, w.payload = append(w.trace, fmt.Sprintf("  %s#%d %s %s", entry.Step, entry.Run, entry.Outcome, entry.Detail)), entry.Change.Apply(w.payload)
		if entry.Outcome == machine.LogOK || entry.Outcome == machine.LogRejected {
			w.begun[w.scopeOf[entry.Run]] += map[string]int{"+": 1, "-": -1}[w.graph.Node(entry.Step).Handler.Name]
		}
	}
	for _, order := range effects.Work {
		switch {
		case order.Action == machine.HandOut:
			w.tasks = append(w.tasks, order.Run)
		case order.Action == machine.Refresh:
			w.inbox = append(w.inbox, machine.WorkUpdate{Run: order.Run})
		case slices.Contains(w.tasks, order.Run):
			w.inbox = append(w.inbox, w.closeTask(order.Run, machine.WorkCancelled))
		}
	}
	for _, open := range w.state.OpenAttempts() {
		w.unsure = w.unsure || open.Token.Undoing != nil && open.Token.Undoing.Unknown
		if before.IsOpen(open.AttemptID) {
			continue
		}
		r, err := w.perform(open.Token)
		if err != nil {
			return fmt.Errorf("%s: %w", open.Token.Node, err)
		}
		r.AttemptID, r.Base = open.AttemptID, w.payload
		w.running, w.scopeOf[open.Run] = append(w.running, r), open.Token.Parent
	}
	w.unsure = w.unsure || slices.ContainsFunc(w.state.Undo, func(done machine.Done) bool { return done.Unknown })
	return nil
}

type position graph.Position

func (p position) Position() graph.Position { return graph.Position(p) }

// perform runs the recipe that the token's phase calls for.
func (w *world) perform(t *machine.Token) (r machine.Result, _ error) {
	n := w.graph.Node(t.Node)
	if w.unruly && t.Phase == machine.Acting && !strings.Contains(n.Handler.Spec, `"do":"close"`) && w.IntN(12) == 0 {
		return machine.Result{Outcome: []machine.Outcome{machine.Failed, machine.Parked, machine.Rejected}[w.IntN(3)], Code: "no", Error: "no"}, nil
	}
	ref := n.Handler
	switch t.Phase {
	case machine.Accepting:
		ref = n.Work.Apply
	case machine.Applying:
		ref = n.Trigger(t.Trigger).Apply
	case machine.Choosing:
		ref = n.Next[0].When
	case machine.Watching:
		ref = n.Trigger(t.Conditions[0]).When
	}
	code, err := w.registry.Resolve(ref)
	if err != nil {
		return r, err
	}
	out, err := code(context.Background(), handler.Input{Payload: w.payload, Body: []byte("{}"), Token: position(w.state.Position(w.graph, t))})
	if r.Patch, r.Passes, r.Broadcast = out.Patch, out.Passes, out.Broadcast; out.Holds {
		r.Holding = []graph.Ref{ref}
	}
	return r, err
}

func (w *world) checkEnding() error {
	for run, open := range w.begun {
		// An element that is stopped before its start listener has run still ends.
		if open != 0 && open != -1 {
			return fmt.Errorf("run %d had %d more start listeners than end listeners", run, open)
		}
	}
	if len(w.tasks) > 0 {
		return fmt.Errorf("the tasks of runs %v are still open", w.tasks)
	}
	if !w.unsure && bytes.Contains(w.payload, []byte(graph.LocalsPrefix)) {
		return errors.New("local variables are left in the payload")
	}
	return nil
}
