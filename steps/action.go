package steps

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// Action is a step that runs a handler. [Call], [Tx] and [TxBatch] make one.
type Action[P any] struct {
	node      graph.Node
	do, undo  *work
	undoRetry *graph.Retry
	limits    []limit[P]
	triggers  triggers[P]
}

// work is a handler with its type erased.
type work struct {
	kind     graph.Kind
	present  bool
	run      handler.Func
	needsPgx bool
	batch    *handler.Batch
}

func callWork[P any](f func(context.Context, *P) error) *work {
	return &work{kind: graph.Call, present: f != nil, run: func(ctx context.Context, in handler.Input) (handler.Output, error) {
		return handler.Mutate(in, func(p *P) error { return f(ctx, p) })
	}}
}

func txWork[P any](f func(context.Context, *sqlx.Tx, *P) error) *work {
	return &work{kind: graph.Tx, present: f != nil, run: func(ctx context.Context, in handler.Input) (handler.Output, error) {
		return handler.Mutate(in, func(p *P) error { return f(ctx, in.Tx, p) })
	}}
}

// Call is a step that talks to the outside world. It runs at least once, with
// no transaction open: pass [Info].IdempotencyKey to whatever it calls. Its
// changes to the payload are kept only if it returns nil.
func Call[P any](name string, do func(ctx context.Context, p *P) error) Action[P] {
	return Action[P]{node: graph.Node{ID: name}, do: callWork(do)}
}

// Tx is a step that works in the engine's own database. Its transaction, at
// READ COMMITTED, also records the step, so it takes effect exactly once. The
// handler must neither commit nor roll back. Once it has returned, tx gives
// sql.ErrTxDone; do not keep tx.Tx or its statements either.
//
// It may change its role and search path: deferred triggers run under them, and
// they are then put back. Use SET LOCAL for other settings.
func Tx[P any](name string, do func(ctx context.Context, tx *sqlx.Tx, p *P) error) Action[P] {
	return Action[P]{node: graph.Node{ID: name}, do: txWork(do)}
}

// Undo takes the step back after a rejection or a cancel. It runs at least
// once, and also when the step's own outcome is unknown: see [Info].ForwardKey.
func (a Action[P]) Undo(undo func(ctx context.Context, p *P) error) Action[P] {
	a.undo = callWork(undo)
	return a
}

// UndoTx is [Action.Undo] in a transaction, so it takes effect exactly once.
func (a Action[P]) UndoTx(undo func(ctx context.Context, tx *sqlx.Tx, p *P) error) Action[P] {
	a.undo = txWork(undo)
	return a
}

// Retry replaces the default policy, the zero [Backoff].
func (a Action[P]) Retry(policy RetryPolicy) Action[P] {
	a.node.Retry = retryOf(policy)
	return a
}

// UndoRetry replaces the undo's policy. That is the zero [Backoff] unless set,
// whatever the step's own.
func (a Action[P]) UndoRetry(policy RetryPolicy) Action[P] {
	a.undoRetry = new(retryOf(policy))
	return a
}

// Timeout ends the context of each attempt, and of each attempt of the undo,
// after d. The default is five minutes for a Call and one minute for a Tx.
func (a Action[P]) Timeout(d time.Duration) Action[P] {
	a.node.Timeout = d
	return a
}

// UndoWhenExhausted rejects with the code "exhausted" when the last attempt
// fails. Without it the instance parks, and nothing is undone. A point of no
// return that may have happened parks all the same.
func (a Action[P]) UndoWhenExhausted() Action[P] {
	a.node.RejectWhenExhausted = true
	return a
}

// PointOfNoReturn makes everything done so far final once this step succeeds.
// A later rejection or cancel undoes only what came after.
//
// A stop lets a running Call of this kind finish. If its outcome stays unknown,
// the instance parks and nothing is undone, unless the step has an Undo of its own.
func (a Action[P]) PointOfNoReturn() Action[P] {
	a.node.NoReturn = true
	return a
}

// OnReject runs then, and goes on, if this step rejects. Earlier steps stand.
func (a Action[P]) OnReject(then ...Step[P]) Action[P] {
	a.triggers = a.triggers.with(catch("", then))
	return a
}

func (a Action[P]) compile(c *compiler[P], in ways) ways {
	if a.do == nil {
		c.fault("", "one of its steps is a zero Action; make it with Call or Tx")
		return in
	}
	n := c.add(in, &a.node)
	n.Kind = a.do.kind
	role := map[graph.Kind]graph.Role{graph.Call: graph.RoleCall, graph.Tx: graph.RoleTx}[n.Kind]
	n.Handler = c.bindWork(n.ID, role, a.do)
	c.bindBatch(n, a.do.batch)
	c.limit(n, a.limits)
	c.addUndo(n, a.undo, a.undoRetry)
	return append(onward(n), c.listen(n, a.triggers)...)
}

// addUndo adds the node that takes n back, if there is an undo.
func (c *compiler[P]) addUndo(n *graph.Node, undo *work, retry *graph.Retry) {
	if undo == nil {
		return
	}
	role := map[graph.Kind]graph.Role{graph.Call: graph.RoleUndo, graph.Tx: graph.RoleUndoTx}[undo.kind]
	u := c.add(nil, &graph.Node{ID: derived(n.ID, "undo"), Kind: undo.kind, UndoOf: n.ID, Timeout: n.Timeout, Limits: n.Limits})
	u.Handler = c.bindWork(n.ID, role, undo)
	n.Undo = u.ID
	if retry != nil {
		u.Retry = *retry
	}
}
