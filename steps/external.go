package steps

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
)

// ExternalStep is a step that a worker outside the service does. [External] makes one.
type ExternalStep[P any] struct {
	node      graph.Node
	topic     string
	undo      *work
	undoTopic *string
	triggers  triggers[P]
}

// External waits for a worker, in any language, to fetch the topic from package
// external's handler. The payload's JSON fields are the worker's variables, and
// those that it sends back replace them. Like a [Call], it runs at least once.
func External[P any](name, topic string) ExternalStep[P] {
	return ExternalStep[P]{node: graph.Node{ID: name}, topic: topic}
}

// UndoExternal has the workers of another topic take the step back.
func (e ExternalStep[P]) UndoExternal(topic string) ExternalStep[P] {
	e.undo, e.undoTopic = nil, &topic
	return e
}

// Undo takes the step back in this service. See [Action.Undo].
func (e ExternalStep[P]) Undo(undo func(ctx context.Context, p *P) error) ExternalStep[P] {
	e.undo, e.undoTopic = callWork(undo), nil
	return e
}

// UndoTx is [ExternalStep.Undo] in a transaction, so it takes effect exactly once.
func (e ExternalStep[P]) UndoTx(undo func(ctx context.Context, tx *sqlx.Tx, p *P) error) ExternalStep[P] {
	e.undo, e.undoTopic = txWork(undo), nil
	return e
}

// Retry replaces the policy for failures whose worker does not say how many retries are left.
func (e ExternalStep[P]) Retry(policy RetryPolicy) ExternalStep[P] {
	e.node.Retry = retryOf(policy)
	return e
}

// UndoWhenExhausted rejects with the code "exhausted" when no retries are left, instead of parking.
func (e ExternalStep[P]) UndoWhenExhausted() ExternalStep[P] {
	e.node.RejectWhenExhausted = true
	return e
}

// PointOfNoReturn makes everything done so far final once this step succeeds.
func (e ExternalStep[P]) PointOfNoReturn() ExternalStep[P] {
	e.node.NoReturn = true
	return e
}

// Remind runs steps once, beside this one, if it has not ended after d.
func (e ExternalStep[P]) Remind(d time.Duration, steps ...Step[P]) ExternalStep[P] {
	e.triggers = e.triggers.with(reminder(d, 0, steps))
	return e
}

// Timeout calls the work back after d, runs then, and goes on. A worker that
// holds it is waited for until its lock ends, and its completion wins.
func (e ExternalStep[P]) Timeout(d time.Duration, then ...Step[P]) ExternalStep[P] {
	e.triggers = e.triggers.with(timer("timeout", d, then))
	return e
}

// OnReject runs then, and goes on, if the worker reports a business error. Earlier steps stand.
func (e ExternalStep[P]) OnReject(then ...Step[P]) ExternalStep[P] {
	e.triggers = e.triggers.with(catch("", then))
	return e
}

func (e ExternalStep[P]) compile(c *compiler[P], in ways) ways {
	n := c.add(in, &e.node)
	n.Kind, n.Work = graph.External, &graph.WorkSpec{Topic: e.topic}
	c.addUndo(n, e.undo, nil)
	if e.undoTopic != nil {
		n.Undo = c.add(nil, &graph.Node{ID: derived(n.ID, "undo"), Kind: graph.External, UndoOf: n.ID, Work: &graph.WorkSpec{Topic: *e.undoTopic}}).ID
	}
	return append(onward(n), c.listen(n, e.triggers)...)
}
