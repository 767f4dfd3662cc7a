package steps

import (
	"context"
	"fmt"
	"reflect"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/sealed"
)

// Question is a kind of request that carries a Q and is answered with an A.
// Declare it once, and use it both to [Reply] and to ask.
type Question[Q, A any] struct{ name string }

// NewQuestion returns the question with this name, which no signal of the same
// process may have. Use json.RawMessage for a type that you do not know.
func NewQuestion[Q, A any](name string) Question[Q, A] { return Question[Q, A]{name: name} }

// Name returns the question's name.
func (q Question[Q, A]) Name() string { return q.name }

// Request is a question with its body, ready for orchestrator.Ask, which returns an A.
type Request[A any] struct{ message }

// With returns a request to ask. Requests of one question with the same id reach
// a business key once, and all get the first one's answer. An empty id is never a duplicate.
func (q Question[Q, A]) With(id string, body Q) Request[A] {
	data, err := payload.Encode(body)
	return Request[A]{sealed.New(handler.Message{Signal: q.name, ID: id, Body: data, Err: err})}
}

// Reply answers a question, as a case of [ScopeStep.Meanwhile] or of a [Wait]. The
// answer is stored together with reply's changes to the payload; the steps in then follow.
//
// Return [Reject] to refuse. Any other error goes to the caller, who may ask again.
// Neither changes anything, and a wait goes on. Like a [Call], reply runs at least
// once. No step begins while it runs, so keep it short.
func Reply[P, Q, A any](question Question[Q, A], reply func(ctx context.Context, p *P, request Q) (A, error), then ...Step[P]) Case[P] {
	run := func(ctx context.Context, in handler.Input) (handler.Output, error) {
		request, err := handler.DecodeBody[Q](in.Body)
		if err != nil {
			return handler.Output{}, err
		}
		var answer A
		out, err := handler.Mutate(in, func(p *P) (err error) {
			answer, err = reply(ctx, p, *request)
			return err
		})
		if err != nil {
			return handler.Output{}, err
		}
		if out.Value, err = payload.Encode(&answer); err != nil {
			return handler.Output{}, handler.Unstorable(fmt.Errorf("the answer: %w", err))
		}
		return out, nil
	}
	return Case[P]{trigger[P]{
		Trigger: graph.Trigger{Name: question.name, On: graph.OnSignal, Signal: question.name, Question: true},
		then:    then,
		bind: func(c *compiler[P], node string, t *graph.Trigger) {
			c.types.AddBody(question.name, reflect.TypeFor[Q]())
			c.types.Answers[question.name] = reflect.TypeFor[A]()
			t.Apply = c.bind(node, graph.Ref{Role: graph.RoleReply, Name: node + ": " + t.Name}, reply != nil, run)
		},
	}}
}
