package bpmn

import (
	"cmp"
	"regexp"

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
		Index:   cmp.Or(e.attr("camunda:elementIndexVariable"), "loopCounter"),
		Element: cmp.Or(zeebe.attr("inputElement"), e.attr("camunda:elementVariable"), e.child("inputDataItem").attr("name")),
		Into:    zeebe.attr("outputCollection"),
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

// inTurn builds a sequential multi-instance activity as a loop, so that each
// pass sees what the earlier ones wrote.
func (b *builder) inTurn(a activity, characteristics *element, in scope) unit {
	e, loop := a.element, b.loop(characteristics)
	whole := b.helper(e, in, graph.Scope, "loop")
	in.node = whole.ID
	first := b.step(e, in, "first pass", recipe.Recipe{Do: recipe.First, Local: whole.ID, Loop: loop})
	more := b.helper(e, in, graph.Choice, "more")
	pass := b.once(a, in.withLocals(whole.ID))
	next := b.step(e, in, "next pass", recipe.Recipe{Do: recipe.Next, Local: whole.ID, Loop: loop})
	whole.Entries = []string{first.ID}
	more.Next = []graph.Edge{
		{To: pass.entry.ID, Label: "another pass", When: recipe.Recipe{Do: recipe.More, Local: whole.ID}.Ref(graph.RoleCondition, more.ID)},
		{To: b.helper(e, in, graph.Pass, "end").ID, Label: "no more passes", Default: true},
	}
	lead(first, more)
	lead(pass.exit, next)
	lead(next, more)
	return single(whole)
}

// atOnce builds a parallel multi-instance activity: a child instance for each
// item, of a process that holds only the activity.
func (b *builder) atOnce(a activity, characteristics *element, in scope) unit {
	e := a.element
	if e.name == "receiveTask" || b.holds(e, "message") {
		b.Warn(e.Place, "waits for a message in parallel passes; each is a child instance, so send the message to that child's key")
	}
	child := b.newBuilder(e.id, e)
	child.owner, child.initiator = b.owner, b.initiator
	child.graph.Start = child.once(a, scope{}).entry.ID
	if e.name == "subProcess" {
		child.graph.Drawing = b.drawing(e.id, child.places)
	}
	child.seal()
	// The name holds the content's fingerprint. So a new version of the file
	// never changes the children of instances that run on an old one.
	_, fingerprint, err := child.graph.Encode()
	if err != nil {
		b.Fault(e.Place, "%v", err)
	}
	child.graph.Process = text.Cut(b.owner+"/"+e.id, text.MaxName-16) + "@" + text.Cut(fingerprint, 12)
	b.Graphs.Parts[b.owner] = append(b.Graphs.Parts[b.owner], child.graph)

	r := recipe.Recipe{Scopes: in.locals, Loop: b.loop(characteristics)}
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
