// Package trial runs a process on the real machine, in memory. People agree at
// once, time jumps, and no handler runs but those that it is given.
package trial

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/task"
)

// maxRounds ends a loop of a file from elsewhere, which the same answers would go round for ever.
const maxRounds = 5000

// Sample is what a trial runs on.
type Sample struct {
	Payload json.RawMessage
	// Results are what each node's people or handler answer. A missing one is {}.
	Results map[string]json.RawMessage
	// Handlers are those that expressions may call. They must have no effects.
	Handlers *recipe.Registry
	// Table returns the DMN file of a decision.
	Table func(key string) ([]byte, error)
	Now   time.Time
}

// Visit is one node on the way.
type Visit struct {
	Node string
	// To is whom a task went to, and Decided what a table gave.
	To      *graph.Assignment
	Decided []string
	// Way counts the gateway's conditions before the one that held, or is -1 if none did.
	Way int
}

// Outcome is how a trial went.
type Outcome struct {
	Visits []*Visit
	// Status is RUNNING or WAITING if the trial could not go on. Step and Reason say where and why it did not succeed.
	Status       machine.Status
	Step, Reason string
}

type run struct {
	Sample
	graph   *graph.Graph
	state   machine.State
	now     machine.Time
	visits  map[int]*Visit
	outcome Outcome
	// current is the visit whose code is running.
	current *Visit
	files   map[string][]byte
}

// Run starts an instance and takes it as far as it goes.
func Run(ctx context.Context, g *graph.Graph, sample Sample) (Outcome, error) {
	r := &run{Sample: sample, graph: g, state: machine.New(g.Start, 0), now: machine.TimeOf(sample.Now), visits: map[int]*Visit{}, files: map[string][]byte{}}
	ctx = handler.WithDecisions(handler.WithInfo(ctx, func() handler.Info { return handler.Info{Process: g.Process, BusinessKey: "sample"} }), r)
	var events []machine.Event
	for range maxRounds {
		if err := ctx.Err(); err != nil {
			return Outcome{}, err
		}
		var err error
		if events, err = r.round(ctx, events); err != nil {
			return Outcome{}, err
		}
		if len(events) > 0 {
			continue
		}
		summary := r.state.Summarize(g, r.now)
		if summary.Due <= r.now || summary.Status == machine.StatusFailed {
			r.outcome.Status, r.outcome.Step, r.outcome.Reason = summary.Status, summary.Step, cmp.Or(summary.LastError, summary.Reason)
			return r.outcome, nil
		}
		r.now = summary.Due
	}
	r.outcome.Status, r.outcome.Reason = machine.StatusRunning, "with these answers it goes round and round"
	return r.outcome, nil
}

// round applies events, and returns the next ones: the results of all that has been opened.
func (r *run) round(ctx context.Context, events []machine.Event) (next []machine.Event, err error) {
	var effects machine.Effects
	if r.state, effects, err = machine.Apply(r.graph, r.state, r.now, append(events, machine.Dispatch{})...); err != nil {
		return nil, err
	}
	for _, entry := range effects.Log {
		if r.Payload = entry.Change.Apply(r.Payload); entry.Step != "" {
			r.visit(entry.Run, entry.Step)
		}
	}
	for _, order := range effects.Work {
		verdict := machine.Verdict{Kind: machine.WorkDone}
		if n := r.graph.Node(order.Node); order.Action != machine.HandOut {
			verdict.Kind = machine.WorkCancelled
		} else if to, err := n.Work.Assignees(order.Value); err == nil && n.Kind != graph.External {
			r.visit(order.Run, n.ID).To = &to
		}
		next = append(next, machine.WorkUpdate{Run: order.Run, Step: order.Node, Verdict: &verdict})
	}
	// One at a time, so that each sees what the one before has written.
	if open := r.state.OpenAttempts(); len(open) > 0 {
		t := open[0].Token
		r.current = r.visit(t.Run, t.Node)
		result, err := r.perform(ctx, t, r.graph.Node(t.Node))
		if err != nil {
			result = machine.Result{Outcome: machine.Parked, Error: err.Error()}
		}
		result.AttemptID, result.Base = open[0].AttemptID, r.Payload
		next = append(next, result)
	}
	return next, nil
}

func (r *run) visit(number int, node string) *Visit {
	if r.visits[number] == nil {
		r.visits[number] = &Visit{Node: node, Way: -1}
		r.outcome.Visits = append(r.outcome.Visits, r.visits[number])
	}
	return r.visits[number]
}

// position implements handler.Input's Token.
type position graph.Position

func (p position) Position() graph.Position { return graph.Position(p) }

func (r *run) perform(ctx context.Context, t *machine.Token, n *graph.Node) (result machine.Result, _ error) {
	call := func(ref graph.Ref) (handler.Output, error) {
		code, err := r.Handlers.Resolve(ref)
		if err != nil {
			return handler.Output{}, errors.New("it needs the service’s own code, which a trial does not run")
		}
		return code(ctx, handler.Input{Payload: r.Payload, Now: r.now.Std(), Body: r.Results[n.ID], Token: position(r.state.Position(r.graph, t))})
	}
	switch t.Phase {
	case machine.Choosing:
		return r.choose(n, call)
	case machine.Assigning:
		return r.assign(n.Work, call)
	case machine.ResolvingDates:
		result.Dates = map[string]machine.Time{}
		for _, trigger := range n.Triggers {
			if trigger.On == graph.OnDate {
				out, err := call(trigger.Date)
				if result.Dates[trigger.Name] = machine.TimeOf(out.Time); err != nil {
					return result, err
				}
			}
		}
		return result, nil
	case machine.Acting, machine.Accepting:
		ref := n.Handler
		if t.Phase == machine.Accepting {
			ref = n.Work.Apply
		}
		if does, err := recipe.Of(ref); err == nil && does.Handler == "" && does.HTTP == nil {
			out, err := call(ref)
			return machine.Result{Patch: out.Patch}, err
		}
		if given := r.Results[n.ID]; given != nil {
			result.Patch = payload.Diff(r.Payload, payload.Merge(r.Payload, given))
		}
	}
	return result, nil // a sub-process gets no items, and so ends at once
}

func (r *run) choose(n *graph.Node, call func(graph.Ref) (handler.Output, error)) (result machine.Result, _ error) {
	for i, edge := range slices.DeleteFunc(slices.Clone(n.Next), func(e graph.Edge) bool { return e.Default }) {
		if !edge.When.IsZero() {
			if out, err := call(edge.When); err != nil {
				return result, err
			} else if !out.Holds {
				continue
			}
		}
		if result.Holding, r.current.Way = append(result.Holding, edge.When), i; n.Kind == graph.Choice {
			break
		}
	}
	return result, nil
}

func (r *run) assign(work *graph.WorkSpec, call func(graph.Ref) (handler.Output, error)) (result machine.Result, err error) {
	var computed graph.Computed
	if !work.Assign.IsZero() {
		out, err := call(work.Assign)
		if err = cmp.Or(err, json.Unmarshal(out.Value, &computed)); err != nil {
			return result, err
		}
	}
	for _, path := range work.NotIn {
		computed.Except = append(computed.Except, task.NamesAt(r.Payload, path)...)
	}
	result.Value, err = json.Marshal(computed)
	return result, err
}

// FindDecision implements handler.Decisions, as do the methods that follow.
func (r *run) FindDecision(ref handler.DecisionRef) (version int, file string, _ error) {
	source, err := r.Table(ref.Key)
	if err != nil {
		return 0, "", fmt.Errorf("the table %q: %w", ref.Key, err)
	}
	sum := sha256.Sum256(source)
	file = hex.EncodeToString(sum[:])
	r.files[file] = source
	return 0, file, nil
}

func (r *run) DecisionSource(file string) ([]byte, error) { return r.files[file], nil }
func (r *run) StandIn(string) handler.Func                { return nil }
func (r *run) DecisionTime() time.Time                    { return r.now.Std() }

func (r *run) RecordDecision(_ string, facts json.RawMessage) {
	r.current.Decided = append(r.current.Decided, string(facts))
}
