package recipe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// Transfer says which variables pass to or from a called process, or go with a signal.
type Transfer struct {
	All bool `json:"all,omitempty"`
	// AllLocal sends only the local variables, or receives all as local ones.
	AllLocal bool      `json:"allLocal,omitempty"`
	Mappings []Mapping `json:"mappings,omitempty"`
	// Locals is how many of the innermost frames are the element's own.
	Locals int `json:"locals,omitempty"`
}

// CalledVariable holds a called process's variables, for the handler that maps its results.
const CalledVariable = "subInstance"

// outgoing returns the variables that Transfer sends. No mapping sees what another has set.
func (a *attempt) outgoing() (formula.Object, error) {
	t, view := a.Transfer, a.vars.view()
	sent, locals := formula.Object{}, a.vars.innermost(t.Locals)
	if t.All {
		maps.Copy(sent, view)
	} else if t.AllLocal {
		maps.Copy(sent, locals)
	}
	for _, m := range t.Mappings {
		from := view
		if m.Local {
			from = locals
		}
		value, err := a.eval(fmt.Sprintf("the variable %q", m.To[0]), m.Code, from)
		if err != nil {
			return nil, err
		}
		sent[m.To[0]] = value
	}
	return sent, nil
}

// mapped runs the handler that stands for a variable-mapping class, if there is one.
func (a *attempt) mapped(view formula.Object) (formula.Object, error) {
	if a.Handler == "" {
		return nil, nil
	}
	result, err := a.run(a.Handler, view)
	if err != nil {
		return nil, err
	}
	return asVariables("the result", result)
}

// named evaluates Code to the name of a process, a signal or an error.
func (a *attempt) named(what string) (string, error) {
	value, err := a.eval(what, a.Code, a.vars.view())
	if err != nil {
		return "", err
	}
	name, isText := value.(string)
	if digits, isNumber := value.(json.Number); isNumber {
		name, isText = string(digits), true
	}
	if !isText || text.NameFault(name) != "" {
		return "", park("found %s as %s, which needs a name; edit the payload and retry", formula.Describe(value), what)
	}
	return name, nil
}

func (a *attempt) callProcess() (out handler.Output, err error) {
	if a.Code != "" {
		if out.Process, err = a.named("the process to call"); err != nil {
			return out, err
		}
	}
	sent, err := a.outgoing()
	if err != nil {
		return out, err
	}
	more, err := a.mapped(a.vars.view())
	if err != nil {
		return out, err
	}
	maps.Copy(sent, more)
	item, err := json.Marshal(sent)
	out.Items = []json.RawMessage{item}
	return out, err
}

func (a *attempt) takeResults() (handler.Output, error) {
	for child, err := range a.in.Children {
		if err != nil {
			return handler.Output{}, err
		}
		vars, err := readVariables(child.Payload, nil)
		if err == nil {
			err = a.incoming(vars.view())
		}
		if err != nil {
			return handler.Output{}, err
		}
	}
	// If the child did not finish, the step that closes the activity has the outputs.
	if !a.vars.at.Stopped {
		if err := a.applyOutputs(a.vars.view()); err != nil {
			return handler.Output{}, err
		}
	}
	return a.changes()
}

func (a *attempt) incoming(theirs formula.Object) error {
	t := a.Transfer
	for name, value := range theirs {
		if t.All {
			a.vars.set([]string{name}, value)
		} else if t.AllLocal {
			a.vars.setLocal(name, value)
		}
	}
	for _, m := range t.Mappings {
		switch value, err := a.eval(fmt.Sprintf("the result %q", m.To[0]), m.Code, theirs); {
		case a.skips(err):
		case err != nil:
			return err
		case m.Local:
			a.vars.setLocal(m.To[0], value)
		default:
			a.vars.set(m.To, value)
		}
	}
	view := a.vars.view()
	view[CalledVariable] = theirs
	more, err := a.mapped(view)
	a.vars.setAll(more)
	return err
}

// skips reports whether a mapping is left out because stopped work never set what it reads.
func (a *attempt) skips(err error) bool { return a.vars.at.Stopped && errors.Is(err, formula.ErrUnset) }

func (a *attempt) broadcast() (handler.Output, error) {
	name, err := a.named("the signal")
	if err != nil {
		return handler.Output{}, err
	}
	sent, err := a.outgoing()
	if err != nil {
		return handler.Output{}, err
	}
	body, err := payload.Encode(sent)
	if err != nil {
		return handler.Output{}, handler.Unstorable(err)
	}
	// The instance's own listeners are fired at once, with no message to read.
	if slices.Contains(a.vars.at.Broadcasts, name) {
		a.vars.setAll(sent)
	}
	if err := a.applyOutputs(a.vars.view()); err != nil {
		return handler.Output{}, err
	}
	out, err := a.changes()
	out.Broadcast = &graph.Broadcast{Name: name, Body: body}
	return out, err
}

// thrown is a rejection whose reason is the error's message.
type thrown struct {
	rejection handler.Rejection
	message   string
}

func (t *thrown) Error() string { return cmp.Or(t.message, t.rejection.Code) }
func (t *thrown) Unwrap() error { return &t.rejection }

func (a *attempt) throw() (handler.Output, error) {
	code, err := a.named("the error code")
	if err != nil {
		return handler.Output{}, err
	}
	failure := &thrown{rejection: handler.Rejection{Code: code}}
	if a.Message != "" {
		message, err := a.eval("the error message", a.Message, a.vars.view())
		if err != nil {
			return handler.Output{}, err
		}
		if message != nil {
			failure.message, _ = formula.Text(message) // a value that is no text leaves the code as the reason
		}
	}
	return handler.Output{}, failure
}

func (a *attempt) catch() (handler.Output, error) {
	var cause struct{ Code, Reason string }
	if err := json.Unmarshal(a.in.Body, &cause); err != nil {
		return handler.Output{}, err
	}
	if a.Result != "" {
		a.vars.set([]string{a.Result}, cause.Code)
	}
	if a.Reason != "" {
		var message formula.Value
		if cause.Reason != cause.Code {
			message = strings.TrimPrefix(cause.Reason, cause.Code+": ")
		}
		a.vars.set([]string{a.Reason}, message)
	}
	return a.changes()
}

// await is the condition of an event, which is asked long before its variables are set.
func (a *attempt) await() (handler.Output, error) {
	out, err := a.test()
	if errors.Is(err, formula.ErrUnset) {
		return handler.Output{}, nil
	}
	return out, err
}
