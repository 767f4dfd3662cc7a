package recipe

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// These keys of a frame hold the engine's own data, which expressions do not see.
const (
	itemsKey   = privatePrefix + "items"
	resultsKey = privatePrefix + "results"
	// mappedKey says that the step inside has applied its own outputs.
	mappedKey = privatePrefix + "mapped"
	taskKey   = privatePrefix + "task"
	// sameAssigneeKey says that the task was done by the assignee that it opened with.
	sameAssigneeKey = privatePrefix + "same assignee"
	// pinPrefix, with a run's number, holds the local variables that the run's undo sees.
	pinPrefix = privatePrefix + "undo "
)

func scopeName(frame graph.Frame) string { return strings.TrimPrefix(frame.Key(), privatePrefix) }

// locate adds the frames around the token to the scopes that the recipe names.
func (v *variables) locate(at graph.Position) {
	v.at = at
	for _, frame := range at.Frames {
		v.scopes = append(v.scopes, scopeName(frame))
	}
	if at.Undo && len(at.Frames) > 0 {
		v.pinned, _ = v.frame(0)[pinPrefix+strconv.Itoa(at.Run)].(formula.Object)
	}
}

// frameKey returns the payload's key for the frame that lies out steps outside the innermost.
func (v *variables) frameKey(out int) string {
	if out >= len(v.at.Frames) {
		return ""
	}
	return v.at.Frames[len(v.at.Frames)-1-out].Key()
}

func (v *variables) frame(out int) formula.Object {
	frame, _ := v.root[v.frameKey(out)].(formula.Object)
	return frame
}

// setLocal writes to the innermost frame.
func (v *variables) setLocal(name string, value formula.Value) {
	if key := v.frameKey(0); key != "" {
		put(v.root, []string{key, name}, value)
	}
}

// innermost returns the variables of the innermost count frames.
func (v *variables) innermost(count int) formula.Object {
	locals := formula.Object{}
	for out := count - 1; out >= 0; out-- {
		maps.Copy(locals, v.frame(out))
	}
	maps.DeleteFunc(locals, isPrivate)
	return locals
}

// passCounters returns the counters of the innermost pass, which change while it runs.
func (v *variables) passCounters() formula.Object {
	for _, frame := range slices.Backward(v.at.Frames) {
		if frame.Pass == 0 {
			continue
		}
		local := v.local(scopeName(frame))
		total, active := integer(local[totalName]), integer(local[activeName])
		if active == total {
			active -= frame.Completed
		}
		return counters(total, frame.Completed, active)
	}
	return nil
}

func integer(value formula.Value) int {
	digits, _ := value.(json.Number)
	n, _ := strconv.Atoi(string(digits))
	return n
}

// tidy keeps the local variables for the step's undo, and removes the frames that nothing can read any more.
func (a *attempt) tidy() {
	at := a.vars.at
	if at.Undo || at.Live == nil {
		return
	}
	if a.Pins && len(at.Frames) > 0 {
		a.vars.setLocal(pinPrefix+strconv.Itoa(at.Run), a.vars.innermost(len(at.Frames)))
	}
	maps.DeleteFunc(a.vars.root, func(key string, _ formula.Value) bool {
		run := graph.FrameRun(key)
		return run != 0 && !at.Live[run] && !at.Doubtful[run]
	})
}

func (a *attempt) open() (handler.Output, error) {
	_, inputs, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	for name, value := range inputs {
		a.vars.setLocal(name, value)
	}
	return a.changes()
}

func (a *attempt) close() (handler.Output, error) {
	at := a.vars.at
	var err error
	switch {
	case a.Loop != nil && a.Loop.Into != "" && !at.Stopped:
		a.vars.set([]string{a.Loop.Into}, a.results(0))
	case at.Stopped && a.WhenStopped && (a.WhenDone || a.vars.frame(0)[mappedKey] == nil), !at.Stopped && a.WhenDone:
		err = a.applyOutputs(a.vars.view())
	}
	if err != nil {
		return handler.Output{}, err
	}
	if key := a.vars.frameKey(0); !at.Doubtful[graph.FrameRun(key)] {
		delete(a.vars.root, key)
	}
	return a.changes()
}

// count begins a loop. The items are kept, because the collection may change while it runs.
func (a *attempt) count() (handler.Output, error) {
	items, err := a.items()
	if err != nil {
		return handler.Output{}, err
	}
	if a.vars.setLocal(privatePrefix+totalName, number(len(items))); a.Loop.Element != "" {
		a.vars.setLocal(itemsKey, items)
	}
	out, err := a.changes()
	out.Passes = len(items)
	return out, err
}

// passIndex returns the number, from 0, of the pass that the step lies directly in.
func (a *attempt) passIndex() (int, error) {
	frames := a.vars.at.Frames
	if len(frames) < 2 || frames[len(frames)-1].Pass > integer(a.vars.frame(1)[privatePrefix+totalName]) {
		return 0, park("the loop's state in the payload's %q field was changed; restore it from the history and retry", a.vars.frameKey(1))
	}
	return max(frames[len(frames)-1].Pass-1, 0), nil
}

func (a *attempt) beginOwnPass() (handler.Output, error) {
	at, err := a.passIndex()
	if err != nil {
		return handler.Output{}, err
	}
	loop := a.vars.frame(1)
	items, _ := loop[itemsKey].([]formula.Value)
	total := loop[privatePrefix+totalName]
	active := total
	if a.Loop.Sequential {
		active = number(1)
	}
	for name, value := range a.Loop.pass(formula.Object{totalName: total, activeName: active}, items, at) {
		a.vars.setLocal(name, value)
	}
	return a.changes()
}

// keepResult stores a pass's output element under its number, so that passes never write to one value.
func (a *attempt) keepResult() (handler.Output, error) {
	at, err := a.passIndex()
	if err != nil {
		return handler.Output{}, err
	}
	result, err := a.eval("the output element", a.Loop.Output, a.vars.view())
	if err != nil {
		return handler.Output{}, err
	}
	put(a.vars.root, []string{a.vars.frameKey(1), resultsKey, strconv.Itoa(at)}, result)
	return a.changes()
}

// results returns the output collection of the loop whose frame lies out steps outside the innermost.
func (a *attempt) results(out int) []formula.Value {
	loop := a.vars.frame(out)
	kept, _ := loop[resultsKey].(formula.Object)
	results := make([]formula.Value, min(max(integer(loop[privatePrefix+totalName]), 0), MaxPasses))
	for at := range results {
		results[at] = kept[strconv.Itoa(at)]
	}
	return results
}

func (a *attempt) complete() (handler.Output, error) {
	view := a.vars.view()
	if a.Loop.Into != "" {
		view[a.Loop.Into] = a.results(1)
	}
	if a.Loop.Sequential {
		maps.Copy(view, counters(integer(view[totalName]), integer(view[completedName]), 0))
	}
	holds, err := a.holds("the completion condition", a.Loop.Until, view)
	return handler.Output{Holds: holds}, err
}
