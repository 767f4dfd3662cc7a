package diagram

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

// BPMN writes the graph as a BPMN 2.0 document with a diagram. It describes the
// flow and holds no code, so its process is not marked executable.
//
// It is written without encoding/xml, which the engine must not link.
func BPMN(g *graph.Graph) string {
	var f *figure
	if showsEverything(g) {
		f = fromDrawing(g)
	} else {
		f = layOut(g, sizer{strict: true})
		const origin = 160 // clear of a modeler's palette
		f.shift(origin, origin/2)
	}
	e := newExporter(g, f)
	e.printf(`<?xml version="1.0" encoding="UTF-8"?>`)
	e.open(`<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:bpmndi="http://www.omg.org/spec/BPMN/20100524/DI"`+
		` xmlns:dc="http://www.omg.org/spec/DD/20100524/DC" xmlns:di="http://www.omg.org/spec/DD/20100524/DI"`+
		` xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" id="%s" targetNamespace="urn:steptable" exporter="steptable">`, e.newID("Definitions"))
	plane := e.processes()
	for _, root := range e.roots {
		e.printf("%s", root)
	}
	e.diagram(plane)
	e.close("definitions")
	return e.String()
}

// showsEverything reports whether the graph has a drawing with a shape for each of its nodes.
func showsEverything(g *graph.Graph) bool {
	if !hasDrawing(g) {
		return false
	}
	drawn := map[string]bool{}
	for _, s := range g.Drawing.Shapes {
		drawn[s.ID] = true
	}
	return !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return !n.Hidden && !drawn[n.ID] })
}

type exporter struct {
	strings.Builder
	depth int
	g     *graph.Graph
	f     *figure

	// used counts the requests for each ID.
	used     map[string]int
	shapeIDs map[*shape]string
	linkIDs  map[*link]string
	// members and flows are what each sub-process or pool holds; nil is outside all.
	members  map[*shape][]*shape
	flows    map[*shape][]*link
	children map[*shape][]*shape
	// ways are the sequence flows into and out of each shape.
	waysIn, waysOut map[*shape][]*link
	pools           []*shape
	// roots are the messages and errors that events refer to, by rootIDs.
	roots   []string
	rootIDs map[string]string
}

func newExporter(g *graph.Graph, f *figure) *exporter {
	e := &exporter{g: g, f: f, used: map[string]int{}, shapeIDs: map[*shape]string{}, linkIDs: map[*link]string{},
		members: map[*shape][]*shape{}, flows: map[*shape][]*link{}, children: map[*shape][]*shape{},
		waysIn: map[*shape][]*link{}, waysOut: map[*shape][]*link{}, rootIDs: map[string]string{}}
	// IDs that XML allows are kept, so they are served first.
	for _, s := range f.shapes {
		if s.ID != "" && xmlID(s.ID) == s.ID {
			e.shapeIDs[s] = e.newID(s.ID)
		}
	}
	for _, s := range f.shapes {
		if e.shapeIDs[s] == "" {
			e.shapeIDs[s] = e.newID(cmp.Or(xmlID(s.ID), elementName(s)))
		}
		e.children[s.parent] = append(e.children[s.parent], s)
		if s.Element == participant {
			e.pools = append(e.pools, s)
		} else {
			e.members[s.container()] = append(e.members[s.container()], s)
		}
	}
	for _, l := range f.links {
		e.linkIDs[l] = e.newID("flow")
		var container *shape
		if !l.crossesPools() {
			container = l.from.container()
		}
		e.flows[container] = append(e.flows[container], l)
		if !l.association {
			e.waysOut[l.source()], e.waysIn[l.to] = append(e.waysOut[l.source()], l), append(e.waysIn[l.to], l)
		}
	}
	return e
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// xmlID reduces a name to the ASCII IDs that modelers accept. It may leave nothing.
func xmlID(name string) string {
	return strings.TrimLeft(notInID.ReplaceAllString(name, "_"), "0123456789._-")
}

func (e *exporter) newID(wanted string) string {
	id := wanted
	// bpmn-js keeps IDs in a JavaScript object, where some are taken from the start.
	for e.used[id] > 0 || slices.Contains(objectProperties, id) {
		e.used[wanted]++
		id = fmt.Sprint(wanted, "_", e.used[wanted])
	}
	e.used[id] = 1
	return id
}

var objectProperties = []string{"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"}

// container is the sub-process or pool that s belongs to, or nil.
func (s *shape) container() *shape {
	outer := s.parent
	for outer != nil && outer.Element == lane {
		outer = outer.parent
	}
	return outer
}

func (s *shape) pool() *shape {
	for s != nil && s.Element != participant {
		s = s.parent
	}
	return s
}

func (l *link) crossesPools() bool { return l.association && l.from.pool() != l.to.pool() }

func (e *exporter) printf(format string, args ...any) {
	e.WriteString(strings.Repeat("  ", min(e.depth, 8)))
	fmt.Fprintf(e, format+"\n", args...)
}

func (e *exporter) open(format string, args ...any) {
	e.printf(format, args...)
	e.depth++
}

func (e *exporter) close(element string) {
	e.depth--
	e.printf("</%s>", element)
}

// attr writes an attribute, or nothing for an empty value.
func attr(name, value string) string {
	if value == "" {
		return ""
	}
	return " " + name + `="` + escape(value) + `"`
}

// processes writes the process, or one for each pool, and returns the ID of what the diagram shows.
func (e *exporter) processes() (plane string) {
	name := cmp.Or(xmlID(e.g.Process), "process")
	if e.pools == nil {
		plane = e.newID(name)
		e.process(plane, nil)
		return plane
	}
	var artifacts []*shape
	e.members[nil] = slices.DeleteFunc(e.members[nil], func(s *shape) bool {
		if s.isArtifact() {
			artifacts = append(artifacts, s)
		}
		return s.isArtifact()
	})
	var between []*link
	e.flows[nil] = slices.DeleteFunc(e.flows[nil], func(l *link) bool {
		if l.association {
			between = append(between, l)
		}
		return l.association
	})
	processIDs := map[*shape]string{}
	for _, pool := range slices.Concat(e.pools, []*shape{nil}) {
		if slices.ContainsFunc(e.members[pool], func(s *shape) bool { return s.node != nil }) {
			processIDs[pool] = e.newID(name)
		} else if len(e.members[pool]) > 0 {
			processIDs[pool] = e.newID("process")
		}
	}
	plane = e.newID("collaboration")
	e.open(`<collaboration id="%s">`, plane)
	for _, pool := range e.pools {
		e.printf(`<participant id="%s"%s%s/>`, e.shapeIDs[pool], attr("name", pool.Label), attr("processRef", processIDs[pool]))
	}
	e.links(between, messageFlow)
	for _, s := range artifacts {
		e.artifact(s)
	}
	e.links(between, association)
	e.close("collaboration")
	for _, pool := range slices.Concat(e.pools, []*shape{nil}) {
		if id := processIDs[pool]; id != "" {
			e.process(id, pool)
		}
	}
	return plane
}

func (e *exporter) process(id string, pool *shape) {
	name := cmp.Or(e.g.Title, e.g.Process)
	if pool != nil {
		name = pool.Label
	}
	e.open(`<process id="%s"%s isExecutable="false">`, id, attr("name", name))
	e.content(pool)
	e.close("process")
}

// content writes what a process or sub-process holds, in the order that the schema asks for.
func (e *exporter) content(container *shape) {
	e.lanes("laneSet", container)
	for _, s := range e.members[container] {
		if !s.isArtifact() && s.Element != lane {
			e.element(s)
		}
	}
	e.links(e.flows[container], sequenceFlow)
	for _, s := range e.members[container] {
		if s.isArtifact() {
			e.artifact(s)
		}
	}
	e.links(e.flows[container], association)
}

func (e *exporter) lanes(set string, outer *shape) {
	if !slices.ContainsFunc(e.children[outer], func(s *shape) bool { return s.Element == lane }) {
		return
	}
	e.open(`<%s id="%s">`, set, e.newID("lanes"))
	for _, band := range e.children[outer] {
		if band.Element != lane {
			continue
		}
		e.open(`<lane id="%s"%s>`, e.shapeIDs[band], attr("name", band.Label))
		for _, s := range e.children[band] {
			if s.isActivity() || s.isEvent() || s.isGateway() {
				e.printf("<flowNodeRef>%s</flowNodeRef>", e.shapeIDs[s])
			}
		}
		e.lanes("childLaneSet", band)
		e.close(lane)
	}
	e.close(set)
}

func (e *exporter) diagram(plane string) {
	e.open(`<bpmndi:BPMNDiagram id="%s">`, e.newID("diagram"))
	e.open(`<bpmndi:BPMNPlane id="%s" bpmnElement="%s">`, e.newID("plane"), plane)
	for _, s := range e.f.shapes {
		id, look := e.shapeIDs[s], ""
		switch {
		case s.isScope():
			look = fmt.Sprintf(` isExpanded="%t"`, s.inner != nil)
		case s.isBand():
			look = fmt.Sprintf(` isHorizontal="%t"`, s.Box.W >= s.Box.H)
		case s.Element == exclusiveGateway:
			look = ` isMarkerVisible="true"`
		}
		e.open(`<bpmndi:BPMNShape id="%s" bpmnElement="%s"%s>`, e.newID(id+"_di"), id, look)
		e.printf("<dc:Bounds %s/>", rect(s.Box))
		e.labelBounds(s.LabelBox)
		e.close("bpmndi:BPMNShape")
	}
	for _, l := range e.f.links {
		e.open(`<bpmndi:BPMNEdge id="%s" bpmnElement="%s">`, e.newID(e.linkIDs[l]+"_di"), e.linkIDs[l])
		for _, p := range l.Points {
			e.printf(`<di:waypoint x="%s" y="%s"/>`, num(p[0]), num(p[1]))
		}
		e.labelBounds(l.LabelBox)
		e.close("bpmndi:BPMNEdge")
	}
	e.close("bpmndi:BPMNPlane")
	e.close("bpmndi:BPMNDiagram")
}

func (e *exporter) labelBounds(b graph.Box) {
	if b.W > 0 {
		e.printf("<bpmndi:BPMNLabel><dc:Bounds %s/></bpmndi:BPMNLabel>", rect(b))
	}
}
