// Package bpmn compiles BPMN 2.0 files to graphs.
package bpmn

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/schedule/cronspec"
	"github.com/steptable/steptable/internal/text"
)

// Each process keeps a copy of the drawing, and each use of a compensation
// handler a copy of that, so these bound what a small file can grow to.
const (
	maxProcesses   = 20
	maxHandlerUses = 20
)

// loader holds what the processes of one file share.
type loader struct {
	check.File
	root *element
	byID map[string]*element
	// associated lists the elements that each element has an association with.
	associated map[string][]string
	// warned are the foreign namespaces that have been reported.
	warned map[string]bool
	// nodes counts those of all graphs.
	nodes int
	// catches holds the codes of the errors that the file catches, and "" if it catches all.
	catches            map[string]bool
	catchesEscalations bool
	// cronDialect says how the file's engine numbers the weekdays.
	cronDialect string

	// These remember what has been worked out for an element.
	mapped    map[*element]mappings
	listeners map[listenersOf][]listener
	wrapped   map[*element]wrapping
	undoables map[*element]int
}

// Load compiles every executable process of a file.
func Load(data []byte) *check.File {
	l := &loader{
		byID: map[string]*element{}, associated: map[string][]string{}, warned: map[string]bool{}, catches: map[string]bool{}, cronDialect: cronspec.Quartz,
		mapped: map[*element]mappings{}, listeners: map[listenersOf][]listener{}, wrapped: map[*element]wrapping{}, undoables: map[*element]int{},
	}
	l.AllowsUnreachable = true
	l.Graphs.Parts = map[string][]*graph.Graph{}
	root, line, err := parse(data)
	if err != nil {
		l.Fault(check.Place{Line: line}, "cannot read the file: %v", err)
		return &l.File
	}
	if l.root = root; root.name != "definitions" {
		l.Fault(check.Place{Line: root.Line}, "the file is not BPMN 2.0: it begins with <%s>, not with <definitions> of the namespace "+
			"http://www.omg.org/spec/BPMN/20100524/MODEL", root.spelled)
		return &l.File
	}
	if l.index(root); l.nodes > graph.MaxNodes {
		l.Fault(check.Place{}, "the file has %d nodes and the limit is %d; move some into a called process", l.nodes, graph.MaxNodes)
	}
	if len(l.Faults) == 0 {
		l.survey(root)
		for _, e := range l.executable() {
			l.process(e)
		}
	}
	return &l.File
}

func (l *loader) index(e *element) {
	first := l.byID[e.id]
	switch {
	case e.id == "" && (isFlowNode(e) || e.name == "process"):
		l.Fault(e.Place, "a %s has no id; give it one", e.name)
	case e.id == "" || e.Element != e.id && e.name != "error" && first != nil:
	case first == nil || first.Element != e.id && first.name != "error":
		l.byID[e.id] = e
	default:
		l.Fault(e.Place, "has the same id as the %s on line %d; give each its own", first.name, first.Line)
	}
	if isFlowNode(e) {
		l.nodes++
	}
	if source, target := e.ref("sourceRef"), e.ref("targetRef"); e.name == "association" {
		l.associated[source], l.associated[target] = append(l.associated[source], target), append(l.associated[target], source)
	}
	for _, child := range e.children {
		l.index(child)
	}
}

// survey notes what the file as a whole catches, and which engine it was made for.
func (l *loader) survey(e *element) {
	if strings.HasPrefix(e.name, "zeebe:") || slices.ContainsFunc(e.attributes, func(a attribute) bool { return a.spelled == "executionPlatform" && a.value == "Camunda Cloud" }) {
		l.cronDialect = cronspec.Spring
	}
	if e.name == "boundaryEvent" || e.name == "startEvent" {
		switch kind, definition := l.definition(e); {
		case kind == "error" && l.byID[definition.ref("errorRef")] != nil:
			l.catches[l.byID[definition.ref("errorRef")].attr("errorCode")] = true
		case kind == "error":
			l.catches[definition.ref("errorRef")] = true
		case kind == "escalation":
			l.catchesEscalations = true
		}
	}
	for _, child := range e.children {
		l.survey(child)
	}
}

// executable leaves out the pools that only show another party's work. Modellers
// mark a new process as not executable, so that counts only beside one that is.
func (l *loader) executable() []*element {
	processes := slices.DeleteFunc(l.root.all("process"), func(e *element) bool { return !slices.ContainsFunc(e.children, isFlowNode) })
	marked := slices.ContainsFunc(processes, func(e *element) bool { return e.is("isExecutable", false) })
	unmarked := slices.ContainsFunc(processes, func(e *element) bool { return e.is("isExecutable", true) })
	if len(processes) == 0 {
		l.Fault(check.Place{Line: l.root.Line}, "the file has no process with anything in it")
	}
	if len(processes) > maxProcesses {
		l.Fault(check.Place{Line: l.root.Line}, "the file has %d processes and the limit is %d; split it", len(processes), maxProcesses)
		return nil
	}
	return slices.DeleteFunc(processes, func(e *element) bool {
		switch {
		case e.is("isExecutable", !marked):
			return false
		case unmarked:
			l.Warn(e.Place, "is not marked executable, so it is drawn but not deployed")
			return true
		}
		l.Warn(e.Place, "is marked as not executable, but is loaded because no process in the file is")
		return false
	})
}

// builder makes one graph.
type builder struct {
	*loader
	graph  *graph.Graph
	places map[string]check.Place
	// own holds the node that has an element's id, and repeats counts the uses of a generated id.
	own     map[string]*graph.Node
	repeats map[string]int
	// kinds says whether a name is that of a message or of a signal.
	kinds map[string]string
	// owner is the file's process that the graph is, or is a part of.
	owner string
	// initiator is the variable that names who started the instance.
	initiator string
}

func (l *loader) newBuilder(process string, e *element) *builder {
	return &builder{
		loader: l, owner: process, initiator: "initiator", places: map[string]check.Place{"": e.Place},
		own: map[string]*graph.Node{}, repeats: map[string]int{}, kinds: map[string]string{},
		graph: &graph.Graph{Process: process, Title: label(e)},
	}
}

func (l *loader) process(e *element) {
	b := l.newBuilder(e.id, e)
	b.graph.Labels = labelsOf(e)
	starts := e.find("startEvent")
	for _, start := range starts {
		if name := start.attr("camunda:initiator"); name != "" {
			b.initiator = name
			l.Warn(start.Place, "expects the starter's name in the variable %q; pass it in the payload when you start an instance", name)
		}
	}
	e.child("steptable:request").settle() // who may file one, and its numbers, are the designer's business
	b.processContents(e, starts)
	if len(starts) == 0 {
		l.Fault(e.Place, "has no start event; add one")
	} else {
		b.starters(starts)
		b.graph.Drawing = l.drawing(b.graph.Start, nil)
		b.seal()
	}
	l.account(e)
	l.Graphs.Processes = append(l.Graphs.Processes, b.graph)
}

// processContents puts the process in a scope if it has listeners or event sub-processes, which need one.
func (b *builder) processContents(e *element, starts []*element) {
	listeners := b.executionListeners(e)
	if len(listeners) == 0 && !slices.ContainsFunc(e.children, isEventSubProcess) {
		b.contents(e, scope{})
		return
	}
	whole := &graph.Node{ID: graph.ProcessScope, Label: cmp.Or(label(e), e.id), Kind: graph.Scope, Hidden: true, Doors: map[string]string{}}
	b.graph.Nodes, b.places[whole.ID] = append(b.graph.Nodes, whole), e.Place
	in := scope{}.inside(whole)
	for i, entry := range b.contents(e, in) {
		if first := b.listen(e, in, listeners, "start"); len(first) > 0 {
			last := chain(first, nil).ID
			first[len(first)-1].Next, entry = []graph.Edge{{To: entry}}, last
		}
		if whole.Entries = append(whole.Entries, entry); i < len(starts) {
			whole.Doors[starts[i].id] = entry
		}
	}
	whole.Finally = ids(b.listen(e, in, listeners, "end"))
}

func (b *builder) seal() {
	b.Seal(b.graph, func(node string) check.Place { return b.places[node] })
}

func label(e *element) string { return check.Label(e.attr("name")) }

// add makes the node of an element.
func (b *builder) add(e *element, in scope, kind graph.Kind) *graph.Node {
	n := b.newNode(e, in, kind, e.id)
	b.own[e.id] = n
	return n
}

func (b *builder) newNode(e *element, in scope, kind graph.Kind, id string) *graph.Node {
	n := &graph.Node{ID: id, Label: label(e), Kind: kind, Scope: in.node}
	b.graph.Nodes, b.places[id] = append(b.graph.Nodes, n), e.Place
	return n
}

// helper makes a further node that an element needs. No XML id has a space, so its own is free.
func (b *builder) helper(e *element, in scope, kind graph.Kind, part string) *graph.Node {
	if b.repeats[e.id+" "+part]++; b.repeats[e.id+" "+part] > 1 {
		part += " " + strconv.Itoa(b.repeats[e.id+" "+part])
	}
	n := b.newNode(e, in, kind, e.id+" ("+part+")")
	n.Hidden = true
	n.Label = text.Cut(cmp.Or(n.Label, e.id), text.MaxName-len(part)-3) + " (" + part + ")"
	return n
}
