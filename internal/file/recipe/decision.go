package recipe

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

// Decision is what a business-rule task evaluates.
type Decision struct {
	// Key is the decision's id. If that is computed, the recipe's Code gives it.
	Key string `json:"key,omitempty"`
	// Version and Tag are code.
	Version string `json:"version,omitempty"`
	Tag     string `json:"tag,omitempty"`
	// Mapping is one of dmn.Mappings, or "" for DMN's own form.
	Mapping string `json:"mapping,omitempty"`
}

// DecisionResult is the variable in which Camunda 7 shows a decision's result to the output mappings.
const DecisionResult = "decisionResult"

func (d *Decision) codes() []string {
	if d == nil {
		return nil
	}
	return []string{d.Version, d.Tag}
}

// decide gives the result of a business-rule task, and adds DecisionResult to view.
func (a *attempt) decide(view formula.Object) (formula.Value, error) {
	ref, err := a.decisionRef(view)
	if err != nil {
		return nil, err
	}
	if h, ok := a.registry.registered(ref.Key); ok {
		return a.invoke(ref.Key, h, view)
	}
	value, result, err := dmn.Decide(a.ctx, ref, a.Decision.Mapping, view)
	if err != nil {
		return nil, err
	}
	shown := formula.Object{"resultList": result.Rows, "firstResult": nil, "empty": len(result.Rows) == 0}
	if len(result.Rows) > 0 {
		shown["firstResult"] = result.Rows[0]
	}
	for _, mapping := range []string{"singleEntry", "singleResult"} {
		if single, err := result.Mapped(mapping); err == nil {
			shown[mapping] = single
		}
	}
	view[DecisionResult] = shown
	if a.Wrapped {
		a.vars.setLocal(DecisionResult, shown) // listeners and output mappings are then steps of their own
	}
	if a.Result == "" {
		return nil, nil
	}
	return value, nil
}

func (a *attempt) decisionRef(view formula.Object) (ref handler.DecisionRef, err error) {
	ref.Key = a.Decision.Key
	var version string
	for _, part := range []struct {
		what, code string
		into       *string
	}{{"the decision's id", a.Code, &ref.Key}, {"the decision's version", a.Decision.Version, &version}, {"the decision's tag", a.Decision.Tag, &ref.Tag}} {
		if part.code == "" {
			continue
		}
		value, err := a.eval(part.what, part.code, view)
		if err != nil {
			return ref, err
		}
		if *part.into, err = formula.Text(value); err != nil || value == nil || text.NameFault(*part.into) != "" {
			return ref, park("found %s where %s is needed; edit the payload and retry", formula.Describe(value), part.what)
		}
	}
	if version != "" {
		number, err := strconv.ParseInt(version, 10, 32)
		if ref.Version = int(number); err != nil || number < 1 {
			return ref, park("%q is not a decision's version; edit the payload and retry", version)
		}
	}
	return ref, nil
}

// Decide answers decide() in an expression.
func (h host) Decide(key string, inputs formula.Object) (formula.Value, error) {
	if inputs == nil {
		inputs = h.vars
	}
	if found, ok := h.registry.registered(key); ok {
		return h.invoke(key, found, inputs)
	}
	value, _, err := dmn.Decide(h.ctx, handler.DecisionRef{Key: key}, "", inputs)
	return value, err
}

type runningKey struct{}

// standIn makes the handler with a decision's name serve a step written in Go.
func (g *Registry) standIn(key string) (handler.Func, error) {
	h, ok := g.registered(key)
	if !ok || h.InTx {
		return nil, fmt.Errorf("no handler is registered as %q", key)
	}
	return func(ctx context.Context, in handler.Input) (out handler.Output, err error) {
		// The handler may itself evaluate the table that it stands in for.
		if ctx.Value(runningKey{}) == key {
			return out, nil
		}
		var result json.RawMessage
		result, err = h.Run(context.WithValue(ctx, runningKey{}, key), nil, in.Payload)
		return handler.Output{Value: result}, err
	}, nil
}
