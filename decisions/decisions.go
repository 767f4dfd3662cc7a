// Package decisions evaluates DMN decisions: tables of rules that change without a new version of any process.
//
// Deploy a DMN file as any other, with files.Load and Engine.Deploy. A step written in Go then asks it:
//
//	approver, err := decisions.Evaluate[string](ctx, "approver", order)
//
// [Parse] checks and evaluates a file with no database, for tests.
// docs/decisions.md has the rest.
package decisions

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

// ErrNoMatch is the error of a table that gives one result, and has no rule for the inputs.
var ErrNoMatch = dmn.ErrNoMatch

// Evaluate asks the current version of a deployed decision, and records that in
// the instance's history. ctx must be that of a step.
//
// The JSON fields of inputs are the variables that the decision reads. Out is
// the one output's type, a struct for several outputs, or a slice of either if
// the hit policy gives a list.
//
// Return its error from the step: that parks the instance if the rules or the
// inputs are at fault, and retries otherwise.
func Evaluate[Out, In any](ctx context.Context, key string, inputs In) (out Out, err error) {
	encoded, err := json.Marshal(inputs)
	if err == nil {
		err = text.CheckName("the decision's key", key)
	}
	if err != nil {
		return out, &handler.Parked{Err: fmt.Errorf("the decision %.80q: %w", key, err)}
	}
	result, err := decide(ctx, key, encoded)
	if err != nil {
		return out, err
	}
	if err := json.Unmarshal(result, &out); err != nil {
		return out, &handler.Parked{Err: fmt.Errorf("the result of the decision %q does not fit %T: %w; deploy corrected rules or another type, and retry", key, out, err)}
	}
	return out, nil
}

func decide(ctx context.Context, key string, inputs json.RawMessage) (json.RawMessage, error) {
	variables, err := variablesOf(inputs)
	if err != nil {
		return nil, &handler.Parked{Err: err}
	}
	if attempt := handler.DecisionsFrom(ctx); attempt != nil {
		if standIn := attempt.StandIn(key); standIn != nil {
			if out, err := standIn(ctx, handler.Input{Payload: inputs}); out.Value != nil || err != nil {
				return out.Value, err
			}
		}
	}
	value, _, err := dmn.Decide(ctx, handler.DecisionRef{Key: key}, "", variables)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func variablesOf(inputs json.RawMessage) (formula.Object, error) {
	if len(inputs) == 0 {
		return nil, nil
	}
	value, err := formula.Decode(inputs)
	if err != nil {
		return nil, text.Invalid("a decision's inputs are not JSON: %w", err)
	}
	variables, ok := value.(formula.Object)
	if !ok && value != nil {
		return nil, text.Invalid("a decision's inputs must be a struct, a map or a JSON object, not %s", formula.Describe(value))
	}
	return variables, nil
}
