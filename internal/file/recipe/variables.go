package recipe

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
)

// privatePrefix begins the payload's keys that hold a scope's variables or a
// loop's state. Expressions and handlers do not see them.
const privatePrefix = graph.LocalsPrefix

func isPrivate(name string, _ formula.Value) bool { return strings.HasPrefix(name, privatePrefix) }

// variables is a payload as seen from inside some scopes. Values are shared and
// never changed: a write replaces every object on the way to it.
type variables struct {
	before, root formula.Object
	scopes       []string
	at           graph.Position
	// pinned are, for an undo, the local variables as its step left them.
	pinned formula.Object
}

func readVariables(stored json.RawMessage, scopes []string) (*variables, error) {
	root, err := readObject("the payload", stored)
	if err != nil {
		return nil, err
	}
	return &variables{before: root, root: maps.Clone(root), scopes: slices.Clip(scopes)}, nil
}

// readObject takes null, or nothing at all, as no variables.
func readObject(what string, data json.RawMessage) (formula.Object, error) {
	if len(data) == 0 {
		return formula.Object{}, nil
	}
	value, err := formula.Decode(data)
	if err != nil {
		return nil, park("%s is not JSON: %w", what, err)
	}
	return asVariables(what, value)
}

func asVariables(what string, value formula.Value) (formula.Object, error) {
	if value == nil {
		return formula.Object{}, nil
	}
	vars, ok := value.(formula.Object)
	if !ok {
		return nil, park("%s is %s, but must be a JSON object whose fields are variables", what, formula.Describe(value))
	}
	return vars, nil
}

func (v *variables) local(scope string) formula.Object {
	local, _ := v.root[privatePrefix+scope].(formula.Object)
	return local
}

// view returns a new map of all visible variables.
func (v *variables) view() formula.Object {
	view := maps.Clone(v.root)
	for _, scope := range v.scopes {
		maps.Copy(view, v.local(scope))
	}
	maps.Copy(view, v.passCounters())
	maps.Copy(view, v.pinned)
	maps.DeleteFunc(view, isPrivate)
	return view
}

// set writes to the innermost scope that has the variable, else to the process.
func (v *variables) set(path []string, value formula.Value) { v.setIn(v.scopes, path, value) }

func (v *variables) setIn(scopes, path []string, value formula.Value) {
	if strings.HasPrefix(path[0], privatePrefix) {
		return
	}
	for _, scope := range slices.Backward(scopes) {
		if _, has := v.local(scope)[path[0]]; has {
			put(v.root, append([]string{privatePrefix + scope}, path...), value)
			return
		}
	}
	// An undo's write to a variable of a scope that has ended goes nowhere.
	if _, wasLocal := v.pinned[path[0]]; !wasLocal {
		put(v.root, path, value)
	}
}

func (v *variables) setAll(vars formula.Object) {
	for name, value := range vars {
		v.set([]string{name}, value)
	}
}

// put changes into, and nothing that into shares with others.
func put(into formula.Object, path []string, value formula.Value) {
	if len(path) > 1 {
		inner := formula.Object{}
		if old, ok := into[path[0]].(formula.Object); ok {
			inner = maps.Clone(old)
		}
		put(inner, path[1:], value)
		value = inner
	}
	into[path[0]] = value
}

// changes returns what was written.
func (a *attempt) changes() (handler.Output, error) {
	a.tidy()
	before, err := json.Marshal(a.vars.before)
	if err != nil {
		return handler.Output{}, handler.Unstorable(err)
	}
	after, err := payload.Encode(a.vars.root)
	if err != nil {
		return handler.Output{}, handler.Unstorable(err)
	}
	patch := payload.Diff(before, after)
	for _, scope := range a.Pinned {
		// A difference from nothing is the whole value, under its escaped path.
		pinned, err := json.Marshal(formula.Object{privatePrefix + scope: a.vars.local(scope)})
		if err != nil {
			return handler.Output{}, handler.Unstorable(err)
		}
		// It is removed first, because an object would merge with that of a later pass.
		set := payload.Diff(json.RawMessage("{}"), pinned)
		patch = slices.Concat(patch, set.Reverse(), set)
	}
	return handler.Output{Patch: patch}, nil
}
