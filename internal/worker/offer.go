package worker

import (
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

// performForOffer runs the code on either side of a task or a piece of external work.
func (a *attempt) performForOffer(ctx context.Context, in handler.Input) (machine.Result, error) {
	if a.Token.Phase == machine.Accepting {
		return a.applyResults(ctx, in)
	}
	ref := a.node.Offer.Assign
	if a.node.Kind == graph.External {
		ref = a.node.Offer.Input
	}
	switch {
	case !ref.IsZero():
		out, err := a.code[ref](ctx, in)
		return machine.Result{Value: out.Value}, err
	case a.node.Kind == graph.External && a.Token.Undoing != nil:
		return machine.Result{Value: in.Payload}, nil
	}
	return machine.Result{}, nil
}

// applyResults writes each answer to the payload in turn. A rejection ends
// that, but keeps the changes so far: they say who refused, and why.
func (a *attempt) applyResults(ctx context.Context, in handler.Input) (machine.Result, error) {
	answers, err := a.answers()
	if err != nil {
		return machine.Result{}, err
	}
	apply := mergeResult
	// The variables that come with a worker's rejection are not the result that Apply expects.
	if o := a.Token.Offer; !a.node.Offer.Apply.IsZero() && (o == nil || o.Verdict == nil || o.Verdict.Kind == machine.WorkDone) {
		apply = a.code[a.node.Offer.Apply]
	}
	var r machine.Result
	for _, answer := range answers {
		in.Body = answer.result
		out, err := apply(handler.WithOrigin(ctx, answer.Origin), in)
		r.Patch = append(r.Patch, out.Patch...)
		if rejection, ok := errors.AsType[*handler.Rejection](err); ok {
			r.Code, r.Error = rejection.Code, err.Error()
			break
		}
		if err != nil {
			return machine.Result{}, err
		}
		in.Payload = out.Patch.Apply(in.Payload)
	}
	return r, nil
}

// answer is one result to apply.
type answer struct {
	handler.Origin
	result json.RawMessage
}

func (a *attempt) answers() ([]answer, error) {
	id, read := store.WorkID{InstanceID: a.instance.ID, Run: a.Run}, peoplesAnswers
	if a.node.Kind == graph.External {
		read = workersAnswer
	}
	return lookUp(a, func(tx *store.Tx) ([]answer, error) {
		answers, err := read(tx, id)
		if errors.Is(err, store.ErrNotFound) {
			err = fmt.Errorf("%w: the row that held the step's result is gone", store.ErrDamaged)
		}
		return answers, err
	})
}

func peoplesAnswers(tx *store.Tx, id store.WorkID) (answers []answer, err error) {
	t, err := tx.Task(id)
	if err != nil {
		return nil, err
	}
	for _, given := range t.Results() {
		answers = append(answers, answer{handler.Origin{By: given.By, At: given.At.Std()}, given.Result})
	}
	return answers, nil
}

func workersAnswer(tx *store.Tx, id store.WorkID) ([]answer, error) {
	given, err := tx.ExternalResult(id)
	return []answer{{handler.Origin{Locals: given.Locals}, given.Result}}, err
}

// mergeResult makes each field of the result a field of the payload, replacing it whole.
func mergeResult(_ context.Context, in handler.Input) (handler.Output, error) {
	var result, fields map[string]json.RawMessage
	if err := json.Unmarshal(in.Body, &result); err != nil || len(result) == 0 {
		return handler.Output{}, err
	}
	if err := json.Unmarshal(in.Payload, &fields); err != nil {
		return handler.Output{}, fmt.Errorf("the result has fields, but the payload is not an object that could hold them: %w", err)
	}
	replaced := map[string]json.RawMessage{}
	for name := range result {
		if old, ok := fields[name]; ok {
			replaced[name] = old
		}
	}
	before, err := json.Marshal(replaced)
	if err != nil {
		return handler.Output{}, err
	}
	after, err := json.Marshal(result)
	return handler.Output{Patch: payload.Diff(before, after)}, err
}
