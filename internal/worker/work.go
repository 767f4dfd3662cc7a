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
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
)

// performForWork runs the code on either side of a task or a piece of external work.
func (a *attempt) performForWork(ctx context.Context, in handler.Input) (machine.Result, error) {
	if a.Token.Phase == machine.Accepting {
		return a.accept(ctx, in)
	}
	ref := a.node.Work.Assign
	if a.node.Kind == graph.External {
		ref = a.node.Work.Input
	}
	switch {
	case a.node.Work.Excludes():
		return a.assignExcluding(ctx, in)
	case !ref.IsZero():
		out, err := a.code[ref](ctx, in)
		return machine.Result{Value: out.Value}, err
	case a.node.Kind == graph.External && a.Token.Undoing != nil:
		return machine.Result{Value: in.Payload}, nil
	}
	return machine.Result{}, nil
}

// accept applies the answers. An outside worker's is a change to the payload
// that it fetched, which others may have changed since.
func (a *attempt) accept(ctx context.Context, in handler.Input) (machine.Result, error) {
	o, current := a.Token.Work, in.Payload
	if o == nil || o.Seen == 0 {
		return a.applyResults(ctx, in)
	}
	fetched, err := a.payloadSeen(o)
	if err != nil {
		return machine.Result{}, err
	}
	if fetched != nil {
		in.Payload = fetched
	}
	r, err := a.applyResults(ctx, in)
	if err != nil {
		return r, err
	}
	resolve := payload.SideBySide(a.instance.Graph.FromFile)
	if o.Verdict != nil && o.Verdict.Kind != machine.WorkDone {
		resolve = func(c payload.Clash) (string, error) { return c.Ours, nil } // a rejection is not asked for again
	}
	if r.Patch, err = r.Patch.Rebase(in.Payload, current, resolve); err != nil {
		return machine.Result{Outcome: machine.Outdated, Error: err.Error()}, nil
	}
	return r, nil
}

// payloadSeen replays the log up to a worker's fetch, and then the variables that
// its account has set since. It returns nil if nobody else has changed the payload.
func (a *attempt) payloadSeen(work *machine.WorkItem) (json.RawMessage, error) {
	id, last := a.instance.ID, a.instance.State.Seq
	return readLog(a, func(tx *store.Tx) (doc json.RawMessage, err error) {
		var own payload.Patch
		changed := false
		err = tx.EachEntry(id, work.Seen, last, func(e machine.Entry) {
			if e.Outcome == machine.LogEdited && work.Verdict != nil && e.Actor == work.Verdict.Actor {
				own = append(own, e.Change...)
			} else {
				changed = changed || len(e.Change) > 0
			}
		})
		if err != nil || !changed {
			return nil, err
		}
		doc = json.RawMessage("null")
		err = tx.EachEntry(id, 0, work.Seen, func(e machine.Entry) { doc = e.Change.Apply(doc) })
		return own.Apply(doc), err
	})
}

// applyResults writes each answer to the payload in turn. A rejection ends
// that, but keeps the changes so far: they say who refused, and why.
func (a *attempt) applyResults(ctx context.Context, in handler.Input) (machine.Result, error) {
	answers, err := a.answers()
	if err != nil {
		return machine.Result{}, err
	}
	apply := a.mergeResult
	// The variables that come with a worker's rejection are not the result that Apply expects.
	if o := a.Token.Work; !a.node.Work.Apply.IsZero() && (o == nil || o.Verdict == nil || o.Verdict.Kind == machine.WorkDone) {
		apply = a.code[a.node.Work.Apply]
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
	if w := a.Token.Work; w != nil && w.Verdict != nil && len(w.Verdict.Answers) > 0 {
		var carried []answer
		for _, given := range w.Verdict.Answers {
			carried = append(carried, answer{handler.Origin{By: given.By, At: given.At.Std()}, given.Result})
		}
		return carried, nil
	}
	id, read := task.ID{InstanceID: a.instance.ID, Run: a.Run}, peoplesAnswers
	if a.node.Kind == graph.External {
		read = workersAnswer
	}
	return lookUp(a, func(tx *store.Tx) ([]answer, error) {
		answers, err := read(tx, id)
		if errors.Is(err, pg.ErrNotFound) {
			err = fmt.Errorf("%w: the row that held the step's result is gone", pg.ErrDamaged)
		}
		return answers, err
	})
}

func peoplesAnswers(tx *store.Tx, id task.ID) (answers []answer, err error) {
	t, err := task.Read(tx, id)
	if err != nil {
		return nil, err
	}
	for _, given := range t.Results() {
		answers = append(answers, answer{handler.Origin{By: given.By, At: given.At.Std()}, given.Result})
	}
	return answers, nil
}

func workersAnswer(tx *store.Tx, id task.ID) ([]answer, error) {
	given, err := task.ReadExternalResult(tx, id)
	return []answer{{handler.Origin{Locals: given.Locals}, given.Result}}, err
}

// mergeResult makes each field of the result a field of the payload, replacing it whole.
func (a *attempt) mergeResult(_ context.Context, in handler.Input) (handler.Output, error) {
	patch, err := a.runtime.worker.SetFields(a.instance.Process, in.Payload, in.Body)
	return handler.Output{Patch: patch}, err
}
