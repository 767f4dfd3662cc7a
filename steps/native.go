package steps

import (
	"context"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/pg/native"
)

func init() {
	native.MarkStep = func(step any) { step.(interface{ doWork() *work }).doWork().lendConnection() }
	native.MarkUndo = func(step any) { step.(interface{ undoWork() *work }).undoWork().lendConnection() }
}

func (a Action[P]) doWork() *work         { return a.do }
func (a Action[P]) undoWork() *work       { return a.undo }
func (t TaskStep[P]) undoWork() *work     { return t.undo }
func (e ExternalStep[P]) undoWork() *work { return e.undo }

// lendConnection puts the driver's connection in the handler's context. The mark
// is no part of the graph, so a change of driver makes no new version.
func (w *work) lendConnection() {
	run := w.run
	w.needsPgx, w.run = true, func(ctx context.Context, in handler.Input) (handler.Output, error) {
		return run(native.With(ctx, in.Loan), in)
	}
}

// bindWork is bind for a step's handler or undo.
func (c *compiler[P]) bindWork(node string, role graph.Role, w *work) graph.Ref {
	if w.needsPgx {
		c.needPgx = append(c.needPgx, node)
	}
	return c.bind(node, graph.Ref{Role: role, Name: node}, w.present, w.run)
}
