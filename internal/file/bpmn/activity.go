package bpmn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

// activity is an activity with what is attached to it.
type activity struct {
	*element
	// undo is its compensation handler.
	undo *element
	// listens says that it has boundary events.
	listens bool
}

func (c *container) activity(e *element) unit {
	a := activity{element: e, undo: c.compensation(e), listens: len(c.boundaries[e.id]) > 0}
	switch loop := e.child("multiInstanceLoopCharacteristics"); {
	case loop == nil:
		return c.once(a, c.in)
	case loop.is("isSequential", false):
		return c.inTurn(a, loop, c.in)
	default:
		return c.atOnce(a, loop, c.in)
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
	switch a.name {
	case "transaction", "adHocSubProcess":
		b.refuse(a.element, a.spelled, "use a plain sub-process, with compensation boundaries on its steps if it must be taken back")
		return b.refused(a.element, in)
	case "subProcess":
		return b.subProcess(a, in)
	case "callActivity":
		if a.undo != nil {
			b.Warn(a.Place, "has a compensation handler; the called process's own handlers run too, after it")
		}
		return b.undoneAsOne(a, in, b.callActivity)
	case "receiveTask":
		return b.undoneAsOne(a, in, b.wait)
	}
	n := b.add(a.element, in, graph.Pass)
	job := b.task(a.element, in, n)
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
		job.Recipe.Pinned = in.locals
		var undo *graph.Node
		if _, shared := b.places[handler.id]; shared {
			undo = b.helper(handler, in, graph.Call, "for "+n.ID)
		} else {
			undo = b.add(handler, in, graph.Call)
		}
		handler.used, n.Undo, undo.UndoOf = true, undo.ID, n.ID
		undoJob := b.task(handler, in, undo)
		if undoJob.Kind == graph.Pass {
			undoJob.Kind = graph.Call
		}
		undoJob.Fill(undo)
	}
	job.Fill(n)
}

// undoneAsOne builds an activity that cannot have an undo itself. If it has a
// handler, an empty step after it carries that.
func (b *builder) undoneAsOne(a activity, in scope, build func(*element, scope) unit) unit {
	if a.undo == nil {
		return build(a.element, in)
	}
	whole := b.helper(a.element, in, graph.Scope, "whole")
	in.node = whole.ID
	inner := build(a.element, in)
	done := b.helper(a.element, in, graph.Call, "done")
	b.fill(done, check.Job{Kind: graph.Call}, a.undo, in)
	whole.Entries = []string{inner.entry.ID}
	lead(inner.exit, done)
	return single(whole)
}

// step adds a hidden step that runs r.
func (b *builder) step(e *element, in scope, part string, r recipe.Recipe) *graph.Node {
	n := b.helper(e, in, graph.Call, part)
	r.Scopes = in.locals
	n.Handler = r.Ref(graph.RoleCall, n.ID)
	return n
}

func (b *builder) subProcess(a activity, in scope) unit {
	if a.undo != nil && b.holds(a.element, "compensate") {
		b.Fault(a.Place, "has a compensation handler and so do steps inside it, and both would run; keep one or the other")
	}
	if len(a.find("startEvent")) > 1 {
		b.Fault(a.Place, "has several start events; keep one, and follow it with a parallel gateway")
	}
	return b.undoneAsOne(a, in, func(e *element, in scope) unit {
		r := b.mappings(e, in)
		if len(r.Inputs)+len(r.Outputs) == 0 {
			return single(b.enclose(e, in))
		}
		mapped := b.helper(e, in, graph.Scope, "mapped")
		in.node = mapped.ID
		enter := b.step(e, in, "inputs", recipe.Recipe{Do: recipe.Enter, Local: e.id, Inputs: r.Inputs})
		inner := b.enclose(e, in.withLocals(e.id))
		mapped.Entries = []string{enter.ID}
		lead(enter, inner)
		lead(inner, b.step(e, in, "outputs", recipe.Recipe{Do: recipe.Leave, Local: e.id, Outputs: r.Outputs}))
		return single(mapped)
	})
}

func (b *builder) enclose(e *element, in scope) *graph.Node {
	n := b.add(e, in, graph.Scope)
	in.node = n.ID
	// One entry that fans out keeps the check for spinning loops linear in the depth of nesting.
	if n.Entries = b.contents(e, in); len(n.Entries) > 1 {
		start := b.helper(e, in, graph.Pass, "start")
		for _, entry := range n.Entries {
			start.Next = append(start.Next, graph.Edge{To: entry})
		}
		n.Entries = []string{start.ID}
	}
	return n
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

func (b *builder) callActivity(e *element, in scope) unit {
	n, zeebe := b.add(e, in, graph.Spawn), e.child("zeebe:calledElement")
	process := cmp.Or(zeebe.attr("processId"), e.attr("calledElement"))
	if binding := cmp.Or(zeebe.attr("bindingType"), e.attr("camunda:calledElementBinding"), "latest"); binding != "latest" {
		b.Fault(e.Place, "binds to the %q of the called process, which is not supported; it calls the latest version, so use a new process id to keep an old one", binding)
	}
	if process == "" || check.IsComputed(process) {
		b.Fault(e.Place, "must name the process that it calls with a fixed id; to choose one, use a gateway and a call activity for each")
		process = e.id
	}
	own := b.mappings(e, in)
	send := recipe.Recipe{Do: recipe.Send, Scopes: in.locals, Inputs: own.Inputs, All: e.is("camunda:inheritVariables", false)}
	receive := recipe.Recipe{Do: recipe.Receive, Scopes: in.locals, Private: zeebe == nil && len(own.Outputs) == 0}
	if zeebe != nil {
		send.All = zeebe.is("propagateAllParentVariables", true)
		receive.All = zeebe.is("propagateAllChildVariables", true) && len(own.Outputs) == 0
	}
	b.passed(e, "camunda:in", &send.Inputs, &send.All)
	b.passed(e, "camunda:out", &receive.Outputs, &receive.All)
	receive.Outputs = append(receive.Outputs, own.Outputs...)
	n.Handler = send.Ref(graph.RoleItems, e.id)
	n.Children = &graph.Children{Process: process, Limit: 1}
	if receive.All || len(receive.Outputs) > 0 {
		n.Children.Collect = receive.Ref(graph.RoleCollect, e.id)
	}
	return single(n)
}

// passed reads the variables that go to or come from a called process.
func (b *builder) passed(e *element, name string, mappings *[]recipe.Mapping, all *bool) {
	for _, m := range e.all(name) {
		source, expression, target := m.attr("source"), m.attr("sourceExpression"), m.attr("target")
		switch {
		case m.is("local", false):
			b.refuse(m, "passing only local variables", "name each variable with source and target")
		case m.attr("businessKey") != "":
			b.Warn(m.Place, "passes a business key, but a called process gets a key of its own; pass the value as a variable if it needs it")
		case m.attr("variables") == "all":
			*all = true
		case target == "" || source+expression == "":
			b.Fault(m.Place, "has a %s with no source or no target", m.spelled)
		case expression != "":
			*mappings = append(*mappings, recipe.Mapping{To: []string{target}, Code: b.Read(m.Place, "mapping", expression, check.Template)})
		default:
			*mappings = append(*mappings, recipe.Mapping{To: []string{target}, Code: formula.Optional(source)})
		}
	}
}
