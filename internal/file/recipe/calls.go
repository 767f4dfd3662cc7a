package recipe

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
)

// Needs is what the recipe's expressions ask of the service.
func (r *Recipe) Needs() (all formula.Needs) {
	if r.Decision != nil {
		all.Decisions = append(all.Decisions, r.Decision.Key)
	}
	for _, code := range r.codes() {
		needs := formula.NeedsOf(code)
		all.Handlers = append(all.Handlers, needs.Handlers...)
		all.Decisions = append(all.Decisions, needs.Decisions...)
		all.Getters = append(all.Getters, needs.Getters...)
	}
	return all
}

// registered finds a handler, whatever it needs.
func (g *Registry) registered(name string) (Handler, bool) {
	stored, _ := g.handlers.Load(name)
	h, ok := stored.(Handler)
	return h, ok
}

// host answers the calls in one expression, which sees vars.
type host struct {
	*attempt
	vars formula.Object
}

// Call gives the handler the variables, and the call's arguments among them.
func (h host) Call(name string, args []formula.Value) (formula.Value, error) {
	found, ok := h.registry.registered(name)
	if !ok {
		return nil, park("%s() needs a variable that has the field, or a handler of that name; edit the payload or add the handler, and retry", name)
	}
	vars := maps.Clone(h.vars)
	vars[Arguments] = args
	return h.invoke(name, found, vars)
}

func (a *attempt) invoke(name string, h Handler, view formula.Object) (formula.Value, error) {
	if h.InTx && a.in.Tx == nil {
		return nil, park("the handler %q needs a transaction, and %q has none; register it with files.Handle", name, a.name)
	}
	if a.Listener != nil {
		view = maps.Clone(view)
		delete(view, eventNameVariable)
	}
	vars, err := json.Marshal(view)
	if err != nil {
		return nil, err
	}
	result, err := h.Run(context.WithValue(context.WithValue(a.ctx, runningKey{}, name), settingsKey{}, a.Settings), a.in.Tx, vars)
	if err != nil {
		return nil, &handler.Retryable{Err: err}
	}
	return formula.Decode(result)
}

func (h host) Fact(name string) formula.Value {
	switch info := handler.InfoFrom(h.ctx); name {
	case "processDefinitionKey":
		return info.Process
	case "currentActivityId":
		// A listener's or a mapping's own step is named after its element, with its part in brackets.
		element, _, _ := strings.Cut(info.Step, " (")
		return element
	default:
		return info.InstanceID
	}
}
