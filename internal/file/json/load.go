// Package json compiles JSON definition files to graphs.
package json

import (
	"cmp"
	"slices"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/graph"
)

type loader struct {
	document
	graph  *graph.Graph
	places map[string]check.Place
	// defined says which ids the file's nodes have.
	defined map[string]bool
	// expected holds what each join says about its number of incoming edges.
	expected map[*graph.Node]int
}

// Load compiles a file.
func Load(data []byte) *check.File {
	l := &loader{places: map[string]check.Place{}, defined: map[string]bool{}, expected: map[*graph.Node]int{}}
	if top, ok := l.parse(data); ok {
		if file := l.object(top, "", "the file"); top.IsObject() {
			l.process(file)
		}
	}
	return &l.File
}

func (l *loader) process(file *object) {
	file.get("$schema")
	l.graph = &graph.Graph{Process: file.text("id"), Title: check.Label(file.text("name")), Start: file.text("start")}
	l.places[""] = file.Place
	l.labels(file)
	values := file.list("nodes")
	file.finish()
	if len(values) == 0 || len(values) > graph.MaxNodes {
		l.Fault(file.at("nodes"), `"nodes" must list from 1 to %d nodes, not %d`, graph.MaxNodes, len(values))
		return
	}
	var nodes []*object
	for _, value := range values {
		o := l.object(value, value.Get("id").Str, "a node")
		switch id := o.text("id"); {
		case id == "":
			l.Fault(o.Place, `a node has no "id"; give it one`)
		case l.defined[id]:
			l.Fault(o.Place, "has the same id as the node on line %d; give each its own", l.places[id].Line)
		default:
			nodes, l.defined[id], l.places[id] = append(nodes, o), true, o.Place
		}
	}
	for i, o := range nodes {
		following := ""
		if i+1 < len(nodes) {
			following = nodes[i+1].Element
		}
		l.node(o, following)
		o.finish()
	}
	if !l.defined[l.graph.Start] {
		l.Fault(file.at("start"), `"start" must be the id of a node, and is %q`, l.graph.Start)
		return
	}
	l.Seal(l.graph, func(node string) check.Place { return l.places[node] })
	l.checkJoins()
	l.Graphs.Processes = []*graph.Graph{l.graph}
}

func (l *loader) add(o *object, n *graph.Node) *graph.Node {
	l.graph.Nodes = append(l.graph.Nodes, n)
	if !l.defined[n.ID] {
		l.places[n.ID] = o.Place
	}
	return n
}

func (l *loader) node(o *object, following string) {
	n := l.add(o, &graph.Node{ID: o.Element, Label: check.Label(o.text("name")), Kind: graph.Pass})
	kind := o.text("type")
	switch kind {
	case "StartEvent":
	case "EndEvent":
		end(o, n)
	case "ServiceTask", "UserTask":
		l.activity(o, n, kind == "UserTask")
	case "Wait":
		n.Kind = graph.Wait
	case "ExclusiveGateway":
		n.Kind = graph.Choice
	case "InclusiveGateway":
		n.Kind = graph.Merge
	case "ParallelGateway":
		l.parallel(o, n)
	default:
		l.Fault(o.at("type"), "has the type %q; use StartEvent, EndEvent, ServiceTask, UserTask, Wait, ExclusiveGateway, InclusiveGateway or ParallelGateway", kind)
		check.Job{Kind: graph.Call}.Fill(n)
		o.asked = slices.Clone(o.keys)
	}
	edges := l.edges(o, n)
	exit := n
	if n.Kind == graph.Wait {
		exit = l.wait(o, n)
	}
	if n.IsStep() {
		l.events(o, n)
	}
	stated := len(o.list("outgoing_edges")) > 0
	switch {
	case kind == "EndEvent" && stated:
		l.Fault(o.at("outgoing_edges"), "is an end, so it can have no outgoing edges")
	case exit == nil && stated:
		l.Fault(o.at("outgoing_edges"), `has outgoing edges, but no "after", "until" or "signal" that would lead to them`)
	case exit == nil || kind == "EndEvent":
	case stated:
		exit.Next = edges
	case kind == "StartEvent" && following != "":
		n.Next = []graph.Edge{{To: following}}
	default:
		l.Fault(o.Place, "has no way to an end; give it an outgoing edge")
	}
}

func end(o *object, n *graph.Node) {
	code, terminate := o.text("reject"), o.flag("terminate", false)
	switch {
	case code != "" && terminate:
		o.Fault(o.Place, `has both "reject", which undoes, and "terminate", which does not; keep one`)
	case code != "":
		n.Kind, n.Code = graph.Throw, code
	case terminate:
		n.Kind, n.Code = graph.Finish, n.Title()
	}
}

func (l *loader) parallel(o *object, n *graph.Node) {
	switch mode := o.text("mode"); mode {
	case "fork":
		n.Kind = graph.Split
	case "join":
		if n.Kind = graph.Join; o.has("expected") {
			l.expected[n] = o.integer("expected")
		}
	default:
		n.Kind = graph.Merge
		o.get("expected")
		l.Fault(o.at("mode"), `has the mode %q; use "fork" or "join"`, mode)
	}
}

func (l *loader) checkJoins() {
	for _, n := range l.graph.Nodes {
		if expected, stated := l.expected[n]; stated && expected != len(l.graph.Incoming(n.ID)) {
			l.Fault(l.places[n.ID], `expects %d branches, but %d edges lead to it; correct "expected" or the edges`, expected, len(l.graph.Incoming(n.ID)))
		}
	}
}

// target reads where an edge or an event leads, or "" if that is nowhere.
func (l *loader) target(o *object) string {
	id := o.text("target")
	if !l.defined[id] {
		l.Fault(o.at("target"), "leads to %q, which is not the id of a node", id)
		return ""
	}
	return id
}

func (l *loader) edges(o *object, n *graph.Node) []graph.Edge {
	var edges []graph.Edge
	fallbacks := 0
	values := o.list("outgoing_edges")
	for _, value := range values {
		e := l.object(value, o.Element, "an edge")
		edge := graph.Edge{To: l.target(e), Label: check.Label(e.text("name"))}
		switch chooses := n.Kind == graph.Choice || n.Kind == graph.Merge; {
		case e.has("condition") && !chooses:
			l.Fault(e.at("condition"), "has a condition on an edge; put an ExclusiveGateway or InclusiveGateway after it")
		case e.has("condition"):
			edge.When, edge.Default = condition(e.inner("condition"))
		case n.Kind == graph.Choice && len(values) > 1:
			edge.Default = true
			l.Warn(e.Place, `has an edge with no condition, which is taken when no other is; give it {"type": "Default"}`)
		}
		if edge.Default {
			fallbacks++
		}
		if e.finish(); edge.To != "" {
			edge.Label = cmp.Or(edge.Label, edge.When.Name)
			edges = append(edges, edge)
		}
	}
	if fallbacks > 1 {
		l.Fault(o.Place, "cannot choose: %d of its edges are defaults or have no condition; keep at most one", fallbacks)
	}
	return edges
}
