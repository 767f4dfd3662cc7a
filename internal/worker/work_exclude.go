package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
)

// assignExcluding works out whom a task goes to, and who cannot do it.
func (a *attempt) assignExcluding(ctx context.Context, in handler.Input) (machine.Result, error) {
	spec := a.node.Work
	var computed graph.Computed
	for _, ref := range []graph.Ref{spec.Assign, spec.Except} {
		if ref.IsZero() {
			continue
		}
		out, err := a.code[ref](ctx, in)
		if err != nil {
			return machine.Result{}, err
		}
		if err := json.Unmarshal(out.Value, &computed); err != nil {
			return machine.Result{}, &handler.Parked{Err: fmt.Errorf("the task's assignment is not a list of users and groups: %w", err)}
		}
	}
	var frames []int
	for _, frame := range a.Position().Frames {
		frames = append(frames, frame.Run)
	}
	for _, path := range spec.NotIn {
		names := task.NamesAt(graph.Visible(in.Payload, frames), path)
		if len(names) == 0 { // a misspelt field must not let everybody through
			return machine.Result{}, &handler.Parked{Err: fmt.Errorf("the task excludes the person in %q, but the payload names nobody there; edit it, then retry", path)}
		}
		computed.Except = append(computed.Except, names...)
	}
	if len(spec.NotBy) > 0 {
		names, err := lookUp(a, func(tx *store.Tx) ([]string, error) { return task.Answerers(tx, a.instance.ID, spec.NotBy) })
		if err != nil {
			return machine.Result{}, err
		}
		computed.Except = append(computed.Except, names...)
	}
	slices.Sort(computed.Except)
	computed.Except = slices.DeleteFunc(slices.Compact(computed.Except), func(name string) bool { return name == "" })
	if len(computed.Except) > graph.MaxAssignees {
		return machine.Result{}, &handler.Parked{Err: fmt.Errorf("the task excludes %d people, and the limit is %d", len(computed.Except), graph.MaxAssignees)}
	}
	value, err := json.Marshal(computed)
	return machine.Result{Value: value}, err
}
