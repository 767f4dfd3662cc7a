package bpmn

import (
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/graph"
)

// activity is an activity with what is attached to it.
type activity struct {
	*element
	// undo is its compensation handler.
	undo *element
	// listens says that it has boundary events, interrupted that one of them stops it, and watched that one is conditional.
	listens, interrupted, watched bool
	// isPass says that it lies directly in a pass of its own loop.
	isPass bool
}

func (c *container) activity(e *element) unit {
	boundaries := c.boundaries[e.id]
	has := func(kind string) bool {
		return slices.ContainsFunc(boundaries, func(b *element) bool { return len(b.find(kind+definitionSuffix)) > 0 })
	}
	a := activity{element: e, undo: c.compensation(e), listens: len(boundaries) > 0, interrupted: slices.ContainsFunc(boundaries, c.interrupts), watched: has("conditional")}
	in := c.in
	in.cancellable = has("cancel")
	switch loop := e.child("multiInstanceLoopCharacteristics"); {
	case e.name == "userTask" && e.is("steptable:rework", false):
		if loop != nil || a.listens {
			c.Fault(e.Place, "is the request's own form, so it can have no boundary event and no loop")
		}
		return c.onlyOnReturn(e, in, c.once(a, in))
	case loop == nil:
		return c.once(a, in)
	case e.is("steptable:children", false) && !loop.is("isSequential", false):
		return c.asChildren(a, loop, in)
	default:
		return c.passes(a, loop, in)
	}
}

// compensation finds the handler of e's compensation boundary.
func (c *container) compensation(e *element) (undo *element) {
	for _, boundary := range c.boundaries[e.id] {
		if kind, _ := c.definition(boundary); kind != "compensate" {
			continue
		}
		var handlers []*element
		for _, id := range c.associated[boundary.id] {
			if other := c.byID[id]; other != nil && isActivity(other) {
				handlers = append(handlers, other)
			}
		}
		switch {
		case len(handlers) != 1 || undo != nil || !handlers[0].is("isForCompensation", false):
			c.Fault(boundary.Place, "needs an association with one activity that is marked for compensation, and must be its activity's only compensation boundary")
		case !strings.HasSuffix(strings.ToLower(handlers[0].name), "task") || handlers[0].name == "receiveTask":
			c.refuse(handlers[0], "a "+handlers[0].spelled+" as a compensation handler", "use a service, send, script or user task")
		case len(c.associated[handlers[0].id]) > maxHandlerUses:
			c.Fault(handlers[0].Place, "has more than %d associations; give some of the activities a compensation handler of their own", maxHandlerUses)
		default:
			undo = handlers[0]
		}
	}
	return undo
}

// once builds one pass of an activity.
func (b *builder) once(a activity, in scope) unit {
	if a.name == "adHocSubProcess" {
		b.refuse(a.element, a.spelled, "use a plain sub-process with an inclusive gateway")
		return b.refused(a.element, in)
	}
	in.stoppable = in.stoppable || a.interrupted
	return b.wrap(a, in, func(in scope) unit { return b.work(a, in) })
}

// work builds an activity without its local variables and listeners.
func (b *builder) work(a activity, in scope) unit {
	switch a.name {
	case "subProcess", "transaction":
		if a.undo != nil && b.holds(a.element, "compensate") {
			b.Fault(a.Place, "has a compensation handler and so do steps inside it, and both would run; keep one or the other")
		}
		if len(a.find("startEvent")) > 1 {
			b.Fault(a.Place, "has several start events; keep one, and follow it with a parallel gateway")
		}
		return b.undoneAsOne(a, in, b.subProcess)
	case "callActivity":
		if a.undo != nil {
			b.Warn(a.Place, "has a compensation handler; the called process's own handlers run too, after it")
		}
		return b.undoneAsOne(a, in, b.callActivity)
	case "receiveTask":
		return b.undoneAsOne(a, in, b.wait)
	}
	n := b.add(a.element, in, graph.Pass)
	job := b.task(a.element, n)
	if r := job.Recipe; job.Kind == graph.Pass && (a.listens || len(r.Inputs)+len(r.Outputs) > 0) {
		job.Kind = graph.Call
	}
	b.fill(n, job, a.undo, in)
	return single(n)
}

// refused stands in for an element that is a fault, so that the rest is still checked.
func (b *builder) refused(e *element, in scope) unit {
	n := b.add(e, in, graph.Call)
	check.Job{Kind: graph.Call}.Fill(n)
	return single(n)
}

// fill gives n its job, and the node that takes the job back.
func (b *builder) fill(n *graph.Node, job check.Job, handler *element, in scope) {
	if handler != nil {
		job.Recipe.Pins = in.hasLocals
		var undo *graph.Node
		if _, shared := b.places[handler.id]; shared {
			undo = b.helper(handler, in, graph.Call, "for "+n.ID)
		} else {
			undo = b.add(handler, in, graph.Call)
		}
		handler.used, n.Undo, undo.UndoOf = true, undo.ID, n.ID
		undoJob := b.task(handler, undo)
		undoJob.HasLocals = in.hasLocals
		if undoJob.Kind == graph.Pass {
			undoJob.Kind = graph.Call
		}
		undoJob.Fill(undo)
	}
	job.HasLocals = in.hasLocals
	job.Fill(n)
}

// undoneAsOne builds an activity that cannot have an undo itself. If it has a
// handler, an empty step after it carries that.
func (b *builder) undoneAsOne(a activity, in scope, build func(activity, scope) unit) unit {
	if a.undo == nil {
		return build(a, in)
	}
	whole := b.helper(a.element, in, graph.Scope, "whole")
	in = in.inside(whole)
	inner := build(a, in)
	done := b.helper(a.element, in, graph.Call, "done")
	b.fill(done, check.Job{Kind: graph.Call}, a.undo, in)
	whole.Entries = []string{inner.entry.ID}
	lead(inner.exit, done)
	return single(whole)
}

func (b *builder) subProcess(a activity, in scope) unit {
	e := a.element
	n := b.add(e, in, graph.Scope)
	in = in.inside(n)
	// One entry that fans out keeps the check for spinning loops linear in the depth of nesting.
	if n.Entries = b.contents(e, in); len(n.Entries) > 1 {
		start := b.helper(e, in, graph.Pass, "start")
		for _, entry := range n.Entries {
			start.Next = append(start.Next, graph.Edge{To: entry})
		}
		n.Entries = []string{start.ID}
	}
	return single(n)
}

// holds reports whether anything inside e catches an event of this kind.
func (b *builder) holds(e *element, kind string) bool {
	return slices.ContainsFunc(e.children, func(child *element) bool {
		if child.name == "boundaryEvent" || child.name == "intermediateCatchEvent" {
			return len(child.find(kind+definitionSuffix)) > 0
		}
		return kind == "message" && child.name == "receiveTask" || b.holds(child, kind)
	})
}
