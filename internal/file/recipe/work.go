package recipe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

type settingsKey struct{}

// SettingsFrom returns a copy of the constants that the file gives the running handler.
func SettingsFrom(ctx context.Context) map[string]string {
	settings, _ := ctx.Value(settingsKey{}).(map[string]string)
	return maps.Clone(settings)
}

// withInputs returns the visible variables with the step's inputs on top, and those inputs alone.
func (a *attempt) withInputs() (view, inputs formula.Object, err error) {
	view, inputs = a.vars.view(), formula.Object{}
	a.showEvent(view)
	for _, m := range a.Inputs {
		value, err := a.eval(fmt.Sprintf("the input %q", strings.Join(m.To, ".")), m.Code, view)
		if err != nil {
			return nil, nil, err
		}
		put(inputs, m.To, value)
		view[m.To[0]] = inputs[m.To[0]]
	}
	return view, inputs, nil
}

func (a *attempt) applyOutputs(view formula.Object) error {
	scopes := a.vars.scopes
	if a.Wrapped && len(a.Outputs) > 0 && len(scopes) > 0 {
		scopes = scopes[:len(scopes)-1]
		a.vars.setLocal(mappedKey, true)
	}
	for _, m := range a.Outputs {
		value, err := a.eval(fmt.Sprintf("the output %q", strings.Join(m.To, ".")), m.Code, view)
		if a.skips(err) {
			continue
		} else if err != nil {
			return err
		}
		a.vars.setIn(scopes, m.To, value)
		put(view, m.To, value)
	}
	return nil
}

func (a *attempt) work() (handler.Output, error) {
	view, inputs, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	written, err := a.written(view)
	if err != nil {
		return handler.Output{}, err
	}
	if by := handler.OriginFrom(a.ctx).By; a.Wrapped && by != "" && a.task() != nil {
		a.noteCompleter(by)
	}
	// An outside worker's local variables are for the output mappings alone.
	if encoded := handler.OriginFrom(a.ctx).Locals; encoded != nil {
		locals, err := formula.Decode(encoded)
		if err != nil {
			return handler.Output{}, err
		}
		object, _ := locals.(formula.Object)
		for name, value := range object {
			if view[name] = value; a.Wrapped && !isPrivate(name, value) {
				a.vars.setLocal(name, value)
			}
		}
	}
	for name, value := range written {
		view[name] = value
		if _, own := inputs[name]; !own && !a.Private {
			a.vars.set([]string{name}, value)
		}
	}
	if err := a.applyOutputs(view); err != nil {
		return handler.Output{}, err
	}
	return a.changes()
}

// written does the work, and returns the variables that its result sets.
func (a *attempt) written(view formula.Object) (formula.Object, error) {
	result, err := a.produce(view)
	if err != nil || a.Result != "" {
		return formula.Object{a.Result: result}, err
	}
	return asVariables("the result", result)
}

func (a *attempt) produce(view formula.Object) (formula.Value, error) {
	switch {
	case a.Do == Accept && len(a.in.Body) > 0:
		return formula.Decode(a.in.Body)
	case a.Handler != "":
		return a.run(a.Handler, view)
	case a.Decision != nil:
		return a.decide(view)
	case a.HTTP != nil:
		return a.call(view)
	case a.Code != "":
		value, err := a.eval("the expression "+a.name, a.Code, view)
		if a.Result == "" {
			value = nil
		}
		return value, err
	}
	return nil, nil
}

func (a *attempt) run(name string, view formula.Object) (formula.Value, error) {
	return a.invoke(name, a.handlers[name], view)
}

func (a *attempt) show() (handler.Output, error) {
	view, _, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	value, err := json.Marshal(view)
	return handler.Output{Value: value}, err
}

// Arguments is the variable that holds the arguments of a method call in a file.
const Arguments = "arguments"

func (a *attempt) assign() (handler.Output, error) {
	view, _, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	var who graph.Assignment
	if who.Users, err = a.names(a.Users, view); err != nil {
		return handler.Output{}, err
	}
	if who.Groups, err = a.names(a.Groups, view); err != nil {
		return handler.Output{}, err
	}
	if len(who.Users)+len(who.Groups) == 0 {
		return handler.Output{}, park("the task's assignment names nobody; edit the payload and retry")
	}
	value, err := json.Marshal(who)
	return handler.Output{Value: value}, err
}

func (a *attempt) names(sources []People, view formula.Object) ([]string, error) {
	var names []string
	for _, people := range sources {
		value, err := a.eval("who may do the task", people.Code, view)
		if err == nil && people.Handler != "" {
			view[Arguments] = value
			value, err = a.run(people.Handler, view)
		}
		if err != nil {
			return nil, err
		}
		found, err := Names(value)
		if err != nil {
			return nil, park("cannot assign the task: %w; edit the payload and retry", err)
		}
		names = append(names, found...)
	}
	return names, nil
}

// Names reads a list of names, or text with commas between them.
func Names(value formula.Value) ([]string, error) {
	items, isList := value.([]formula.Value)
	if s, ok := value.(string); ok {
		for name := range strings.SplitSeq(s, ",") {
			items = append(items, strings.TrimSpace(name))
		}
	} else if !isList {
		items = []formula.Value{value}
	}
	if len(items) > graph.MaxAssignees {
		return nil, fmt.Errorf("there are more than %d names; use a group", graph.MaxAssignees)
	}
	var names []string
	for _, item := range items {
		name, isText := item.(string)
		number, isNumber := item.(json.Number)
		if !isText && !isNumber && item != nil {
			return nil, fmt.Errorf("found %s where a name is needed", formula.Describe(item))
		}
		if name = cmp.Or(name, string(number)); name == "" || slices.Contains(names, name) {
			continue
		}
		if fault := text.NameFault(name); fault != "" {
			return nil, fmt.Errorf("a name %s", fault)
		}
		names = append(names, name)
	}
	return names, nil
}

func (a *attempt) enter() (handler.Output, error) {
	_, inputs, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	a.vars.root[privatePrefix+a.Local] = inputs
	return a.changes()
}

func (a *attempt) leave() (handler.Output, error) {
	view := a.vars.view()
	maps.Copy(view, a.vars.local(a.Local))
	delete(a.vars.root, privatePrefix+a.Local)
	if err := a.applyOutputs(view); err != nil {
		return handler.Output{}, err
	}
	return a.changes()
}

func (a *attempt) send() (handler.Output, error) {
	view, inputs, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	if a.All {
		inputs = view
	}
	item, err := json.Marshal(inputs)
	return handler.Output{Items: []json.RawMessage{item}}, err
}

func (a *attempt) receive() (handler.Output, error) {
	if a.vars.at.Stopped {
		return handler.Output{}, nil
	}
	view := a.vars.view()
	if a.Private {
		view = formula.Object{}
	}
	for child, err := range a.in.Children {
		if err != nil {
			return handler.Output{}, err
		}
		vars, err := readVariables(child.Payload, nil)
		if err != nil {
			return handler.Output{}, err
		}
		if maps.Copy(view, vars.view()); a.All {
			a.vars.setAll(vars.view())
		}
	}
	if err := a.applyOutputs(view); err != nil {
		return handler.Output{}, err
	}
	return a.changes()
}
