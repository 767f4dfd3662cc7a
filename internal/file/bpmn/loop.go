package bpmn

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

var leadingName = regexp.MustCompile(`^=\s*([\pL_][\pL\pN_]*)\s*(\.|$)`)

func (b *builder) loop(e *element) *recipe.Loop {
	zeebe := e.child("zeebe:loopCharacteristics")
	loop := &recipe.Loop{
		Sequential: e.is("isSequential", false),
		Index:      cmp.Or(e.attr("camunda:elementIndexVariable"), "loopCounter"),
		Element:    cmp.Or(zeebe.attr("inputElement"), e.attr("camunda:elementVariable"), e.child("inputDataItem").attr("name")),
		Into:       zeebe.attr("outputCollection"),
	}
	collection := cmp.Or(zeebe.attr("inputCollection"), e.attr("camunda:collection"), e.child("loopDataInputRef").text())
	switch cardinality := e.child("loopCardinality"); {
	case collection != "" && cardinality.text() != "":
		b.Fault(e.Place, "has both a collection and a loop cardinality; keep one")
	case cardinality.text() != "":
		loop.Items = "number(" + b.expression(cardinality, "loop cardinality") + ")"
	case check.IsComputed(collection):
		loop.Items = b.Read(e.Place, "collection", collection, formula.Expression)
	case collection != "":
		loop.Items = formula.Variable(collection)
	default:
		b.Fault(e.Place, "is multi-instance, but has neither a collection nor a loop cardinality")
	}
	if until := e.child("completionCondition"); until.text() != "" {
		loop.Until = b.expression(until, "completion condition")
	}
	if zeebe != nil {
		loop.Base = 1
	}
	if output := zeebe.attr("outputElement"); loop.Into != "" {
		loop.Output = b.Read(e.Place, "output element", output, formula.Expression)
		if name := leadingName.FindStringSubmatch(output); name != nil && name[1] != loop.Element && name[1] != loop.Index {
			loop.Own = name[1]
		}
	}
	return loop
}

// Parallel passes begin while the instance has fewer branches than this. A pass
// that is a sub-process may branch itself, and an automatic one takes a goroutine.
const (
	waitingPasses    = 900
	subProcessPasses = 200
	automaticPasses  = 50
)

// passes builds a multi-instance activity as a loop in the instance, so that its passes share the process's variables.
func (b *builder) passes(a activity, characteristics *element, in scope) unit {
	e, loop := a.element, b.loop(characteristics)
	whole := b.helper(e, in, graph.Scope, "passes")
	whole.Exclusive = !loop.Sequential && e.is("camunda:exclusive", true) && characteristics.is("camunda:exclusive", true)
	switch whole.Locals = true; {
	case loop.Sequential:
		whole.Passes = 1
	case isSubProcess(e):
		whole.Passes = subProcessPasses
	case waits(e):
		whole.Passes = waitingPasses
	default:
		whole.Passes = automaticPasses
	}
	if count, _ := strconv.Atoi(characteristics.child("loopCardinality").text()); !loop.Sequential && count > whole.Passes && whole.Passes != automaticPasses {
		b.Warn(e.Place, "has %d passes, of which at most %d are open at once; the rest begin as those end", count, whole.Passes)
	}
	in = in.inside(whole)
	// Each step gets only its part, so that it needs only the handlers of that part.
	part := func(op recipe.Op, keep func(l *recipe.Loop)) recipe.Recipe {
		l := *loop
		l.Items, l.Until, l.Output = "", "", ""
		keep(&l)
		return recipe.Recipe{Do: op, Loop: &l}
	}
	count := b.step(e, in, "count", part(recipe.Count, func(l *recipe.Loop) { l.Items = loop.Items }))
	pass := b.helper(e, in, graph.Scope, "pass")
	whole.Entries, pass.Locals = []string{count.ID}, true
	whole.Finally = []string{b.step(e, in, "results", part(recipe.Close, func(*recipe.Loop) {})).ID}
	lead(count, pass)

	in = in.inside(pass)
	in.stoppable = in.stoppable || loop.Until != "" && !loop.Sequential
	a.isPass, a.watched = true, false
	begin, work := b.step(e, in, "item", part(recipe.BeginPass, func(*recipe.Loop) {})), b.once(a, in)
	pass.Entries = []string{chain([]*graph.Node{begin}, work.entry).ID}
	after := []*graph.Node{work.exit}
	if loop.Into != "" {
		after = append(after, b.step(e, in, "result", part(recipe.KeepResult, func(l *recipe.Loop) { l.Output = loop.Output })))
	}
	if loop.Until != "" {
		ask, enough := b.helper(e, in, graph.Choice, "completion condition"), b.helper(e, in, graph.Exit, "complete")
		ask.EndsPass, enough.Outer = true, whole.ID
		until := part(recipe.Complete, func(l *recipe.Loop) { l.Until = loop.Until })
		ask.Next = []graph.Edge{
			{To: enough.ID, Label: "complete", When: until.Ref(graph.RoleCondition, ask.ID)},
			{To: b.helper(e, in, graph.Pass, "not complete").ID, Label: "not complete", Default: true},
		}
		after = append(after, ask)
	}
	chain(after, nil)
	return single(whole)
}

// asChildren builds a parallel multi-instance activity as a child instance for
// each item, of a process that holds only the activity.
func (b *builder) asChildren(a activity, characteristics *element, in scope) unit {
	e := a.element
	if e.name == "receiveTask" || b.holds(e, "message") {
		b.Warn(e.Place, "waits for a message in parallel passes; each is a child instance, so send the message to that child's key")
	}
	child := b.newBuilder(e.id, e)
	child.owner, child.initiator = b.owner, b.initiator
	child.graph.Start = child.once(activity{element: e, undo: a.undo, listens: a.listens}, scope{cancellable: in.cancellable}).entry.ID
	if e.name == "subProcess" {
		child.graph.Drawing = b.drawing(e.id, child.places)
	}
	child.seal()
	// The name holds the content's fingerprint. So a new version of the file
	// never changes the children of instances that run on an old one.
	_, fingerprint, err := child.graph.WithoutDrawing().Encode()
	if err != nil {
		b.Fault(e.Place, "%v", err)
	}
	child.graph.Process = text.Cut(b.owner+"/"+e.id, text.MaxName-16) + "@" + text.Cut(fingerprint, 12)
	b.Graphs.Parts[b.owner] = append(b.Graphs.Parts[b.owner], child.graph)

	r := recipe.Recipe{Loop: b.loop(characteristics)}
	ref := func(op recipe.Op, role graph.Role) graph.Ref {
		r.Do = op
		return r.Ref(role, e.id)
	}
	n := b.add(e, in, graph.Spawn)
	n.Handler = ref(recipe.Scatter, graph.RoleItems)
	n.Children = &graph.Children{Process: child.graph.Process, Limit: graph.MaxChildrenAtOnce, Collect: ref(recipe.Gather, graph.RoleCollect)}
	if r.Loop.Until != "" {
		n.Children.Until = ref(recipe.Enough, graph.RoleCondition)
	}
	return single(n)
}
