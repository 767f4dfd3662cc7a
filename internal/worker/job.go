package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/store"
)

// Limits on the children of one step; docs/guarantees.md states them.
const (
	maxItems      = 100_000
	maxItemsBytes = 64 << 20
	childrenPage  = 200
)

// perform runs the code that the token's phase calls for.
func (a *attempt) perform() (machine.Result, error) {
	if a.code == nil {
		return machine.Result{}, transientError{errors.New("this binary has no code for the instance's version")}
	}
	if err := a.prepareInfo(); err != nil {
		return machine.Result{}, err
	}
	if a.Token.Undoing != nil {
		return a.performUndo()
	}
	return a.performOn(a.instance.Payload)
}

func (a *attempt) performOn(view json.RawMessage) (machine.Result, error) {
	if err := a.ctx.Err(); err != nil {
		return machine.Result{}, transientError{err}
	}
	in := handler.Input{Payload: view, Now: a.runtime.store.Clock.Now().Std(), Token: a}
	in.InDoubt = a.Token.Doubt || a.Token.Undoing != nil && a.Token.Undoing.Unknown
	if report := a.runtime.catalog.dropped.Load(); report != nil {
		in.Dropped = func(field string) { (*report)(a.node.ID, field) }
	}
	if a.Token.Phase == machine.Acting {
		return a.act(in)
	}
	ctx, cancel := a.start()
	defer cancel()
	switch a.Token.Phase {
	case machine.ResolvingDates:
		return a.findDates(ctx, in)
	case machine.Choosing:
		return a.askConditions(ctx, in)
	case machine.Applying:
		return a.applyBody(ctx, a.node.Trigger(a.Token.Trigger).Apply, in)
	case machine.Watching:
		return a.askTriggers(ctx, in)
	case machine.Listing:
		return a.listItems(ctx, in)
	case machine.Checking:
		return a.checkProgress(ctx, in)
	case machine.Collecting:
		in.Children = a.children(0, a.Token.Children.Started)
		out, err := a.code[a.node.Children.Collect](ctx, in)
		return machine.Result{Patch: out.Patch}, err
	default:
		return a.performForWork(ctx, in)
	}
}

// Position implements handler.Input's Token.
func (a *attempt) Position() graph.Position {
	return a.instance.State.Position(a.instance.Graph, a.Token)
}

func (a *attempt) findDates(ctx context.Context, in handler.Input) (machine.Result, error) {
	dates, cycles := map[string]machine.Time{}, map[string]string{}
	for _, trigger := range a.node.Triggers {
		if trigger.On != graph.OnDate {
			continue
		}
		out, err := a.code[trigger.Date](ctx, in)
		if err != nil {
			return machine.Result{}, err
		}
		if out.Time.IsZero() {
			return machine.Result{}, &handler.Parked{Err: fmt.Errorf("the date that %q waits for is not set; edit the payload and retry", a.node.Title())}
		}
		dates[trigger.Name], cycles[trigger.Name] = machine.TimeOf(out.Time), out.Cycle
	}
	return machine.Result{Dates: dates, Cycles: cycles}, nil
}

func (a *attempt) askConditions(ctx context.Context, in handler.Input) (machine.Result, error) {
	var r machine.Result
	for _, edge := range a.node.Next {
		if edge.Default {
			continue
		}
		holds := edge.When.IsZero()
		if !holds {
			out, err := a.code[edge.When](ctx, in)
			if err != nil {
				return machine.Result{}, err
			}
			holds = out.Holds
		}
		if holds {
			if r.Holding = append(r.Holding, edge.When); a.node.Kind == graph.Choice {
				break
			}
		}
	}
	return r, nil
}

// askTriggers asks the conditions of triggers.
func (a *attempt) askTriggers(ctx context.Context, in handler.Input) (r machine.Result, _ error) {
	for _, name := range a.Token.Conditions {
		when := a.node.Trigger(name).When
		out, err := a.code[when](ctx, in)
		if err != nil {
			return machine.Result{}, err
		}
		if out.Holds {
			r.Holding = append(r.Holding, when)
		}
	}
	return r, nil
}

// applyBody writes the body of the token's message, or what it has caught, to the payload.
func (a *attempt) applyBody(ctx context.Context, apply graph.Ref, in handler.Input) (machine.Result, error) {
	var err error
	if a.Token.Caught != nil {
		in.Body, err = json.Marshal(a.Token.Caught)
	} else {
		in.Body, err = lookUp(a, func(tx *store.Tx) ([]byte, error) { return tx.Body(a.Token.Message) })
	}
	if err != nil {
		return machine.Result{}, err
	}
	out, err := a.code[apply](ctx, in)
	if err == nil && out.Value != nil {
		if tooLarge := payload.CheckSize("the answer", out.Value, a.runtime.store.MaxPayload); tooLarge != nil {
			err = handler.Unstorable(tooLarge)
		}
	}
	return machine.Result{Patch: out.Patch, Value: out.Value}, err
}

func (a *attempt) listItems(ctx context.Context, in handler.Input) (machine.Result, error) {
	out, err := a.code[a.node.Handler](ctx, in)
	if err != nil {
		return machine.Result{}, err
	}
	total := 0
	for _, item := range out.Items {
		if err := payload.CheckSize("a child's payload", item, a.runtime.store.MaxPayload); err != nil {
			return machine.Result{}, handler.Unstorable(err)
		}
		total += payload.Size(item)
	}
	if len(out.Items) > maxItems || total > maxItemsBytes {
		return machine.Result{}, handler.Unstorable(fmt.Errorf("%d items of %d bytes in all are past the limits of %d and %d; split them into batches, each a child",
			len(out.Items), total, maxItems, maxItemsBytes))
	}
	process := cmp.Or(out.Process, a.node.Children.Process)
	callee := a.runtime.worker.OwnVersion(process)
	if callee == nil {
		if callee, err = lookUp(a, func(tx *store.Tx) (*store.Version, error) { return tx.Current(process) }); err != nil {
			return machine.Result{}, err
		}
	}
	return machine.Result{Items: out.Items, Callee: callee.Number, Process: out.Process, CalleeFromFile: a.node.Handler.Spec != "" && callee.Graph.FromFile()}, nil
}

func (a *attempt) checkProgress(ctx context.Context, in handler.Input) (machine.Result, error) {
	b, until := a.Token.Children, a.node.Children.Until
	if len(b.Unchecked) == 0 {
		return machine.Result{}, nil
	}
	ended := b.Ended - len(b.Unchecked) + 1
	in.Children = a.children(b.Unchecked[0], b.Unchecked[0]+1)
	in.Progress = handler.Progress{Total: b.Total, Ended: ended, Active: b.Started - ended}
	out, err := a.code[until](ctx, in)
	if err != nil || !out.Holds {
		return machine.Result{}, err
	}
	return machine.Result{Holding: []graph.Ref{until}}, nil
}

// children reads the token's children, from one item up to another, a page at a time.
func (a *attempt) children(first, end int) func(yield func(handler.Child, error) bool) {
	return func(yield func(handler.Child, error) bool) {
		for next := first; next < end; next += childrenPage {
			from := next
			page, err := lookUp(a, func(tx *store.Tx) ([]store.Child, error) {
				return tx.Children(a.instance.ID, a.Run, from, min(from+childrenPage, end))
			})
			if err != nil {
				yield(handler.Child{}, err)
				return
			}
			for _, c := range page {
				if !yield(handler.Child{Item: c.Item, Key: c.Key, Payload: c.Payload, Done: c.Status == machine.StatusDone, Reason: c.Reason}, nil) {
					return
				}
			}
		}
	}
}
