package bpmn

import (
	"cmp"
	"slices"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

// wrapping says how an element lies in a hidden scope, which holds its local
// variables and runs its mappings and listeners.
type wrapping struct {
	// defersOutputs leaves Camunda 7's outputs to the step that closes the scope.
	defersOutputs bool
	// drafts says that the task's listeners decide who does it.
	drafts bool
}

// wrap builds an activity or a catch event, in a scope of its own if it needs one.
// Camunda 7's order is inputs, start listeners, the work, end listeners, outputs.
func (b *builder) wrap(a activity, in scope, build func(scope) unit) unit {
	e := a.element
	io, listeners := b.readMappings(e), b.executionListeners(e)
	var ofTask []listener
	if e.name == "userTask" {
		ofTask = b.taskListeners(e)
	}
	stoppable := in.stoppable || a.interrupted
	if len(listeners)+len(ofTask) == 0 && !a.watched && !needsLocals(e, io, stoppable) {
		return build(in)
	}
	how := wrapping{drafts: len(ofTask) > 0}
	how.defersOutputs = isSubProcess(e) || a.watched || slices.ContainsFunc(slices.Concat(listeners, ofTask), func(l listener) bool {
		return l.event == "end" || l.event == "complete" || l.event == "assignment"
	})
	b.wrapped[e] = how
	whole := b.helper(e, in, graph.Scope, "scope")
	whole.Locals = true
	in = in.inside(whole)

	var before []*graph.Node
	if len(io.inputs) > 0 {
		before = append(before, b.step(e, in, "inputs", recipe.Recipe{Do: recipe.Open, Inputs: io.inputs}))
	}
	before = append(before, b.listen(e, in, listeners, "start")...)
	if how.drafts {
		before = slices.Concat(before, []*graph.Node{b.draft(e, in)}, b.listen(e, in, ofTask, "create"), b.listen(e, in, ofTask, "assignment"))
	}
	inner := build(in)
	whole.Entries = []string{chain(before, inner.entry).ID}
	if after := append(b.listen(e, in, ofTask, "assignment"), b.listen(e, in, ofTask, "complete")...); len(after) > 0 {
		lead(inner.exit, chain(after, nil))
	}
	b.timeouts(e, in, ofTask, inner.entry)

	deleted := b.listen(e, in, ofTask, "delete")
	for _, n := range deleted {
		n.WhenStopped = true
	}
	closing := recipe.Recipe{Do: recipe.Close, Wrapped: true, Outputs: io.outputs, WhenDone: how.defersOutputs, WhenStopped: true}
	if isSubProcess(e) && len(io.zeebeOutputs) > 0 {
		closing.Outputs, closing.WhenStopped = slices.Concat(io.outputs, io.zeebeOutputs), false
	}
	whole.Finally = ids(slices.Concat(deleted, b.listen(e, in, listeners, "end"), []*graph.Node{b.step(e, in, "outputs", closing)}))
	return single(whole)
}

// needsLocals reports whether an element's mappings outlive one call of its own code.
func needsLocals(e *element, io mappings, stoppable bool) bool {
	passesLocals := slices.ContainsFunc(slices.Concat(e.find("camunda:in"), e.find("camunda:out")), func(m *element) bool { return m.is("local", false) })
	return passesLocals || len(io.inputs) > 0 && (waits(e) || isSubProcess(e)) ||
		len(io.outputs) > 0 && stoppable || isSubProcess(e) && len(io.outputs)+len(io.zeebeOutputs) > 0
}

// waits reports whether an element hands its work to somebody else, or waits for an event.
func waits(e *element) bool {
	has := func(name string, values ...string) bool {
		return slices.ContainsFunc(e.attributes, func(a attribute) bool { return a.name == name && slices.Contains(values, a.value) })
	}
	return slices.Contains([]string{"userTask", "receiveTask", "callActivity", "intermediateCatchEvent"}, e.name) ||
		has("camunda:type", "external", "external-worker") || has("steptable:execution", "external", "hybrid")
}

// chain leads through steps to last, which may be nil, and returns where that begins.
func chain(steps []*graph.Node, last *graph.Node) *graph.Node {
	for _, n := range slices.Backward(steps) {
		if last != nil {
			lead(n, last)
		}
		last = n
	}
	return last
}

func ids(nodes []*graph.Node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.ID)
	}
	return list
}

// step adds a hidden step that runs r.
func (b *builder) step(e *element, in scope, part string, r recipe.Recipe) *graph.Node {
	n := b.helper(e, in, graph.Call, part)
	n.Handler = r.Ref(graph.RoleCall, cmp.Or(r.Handler, n.ID))
	return n
}
