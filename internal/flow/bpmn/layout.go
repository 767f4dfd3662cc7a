package bpmn

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/text"
)

// The sizes of the drawing, which runs from left to right with later branches below the first.
const (
	taskWidth, taskHeight = 120, 80
	eventSize             = 36
	gatewaySize           = 50
	gap                   = 50
	// branchGap leaves room for a branch's name.
	branchGap = 110
	padding   = 35
)

type box struct{ x, y, w, h int }

func (b box) right() int  { return b.x + b.w }
func (b box) bottom() int { return b.y + b.h }
func (b box) centre() int { return b.x + b.w/2 }

type point struct{ x, y int }

// A builder makes the elements of a flow and their drawing, in one pass.
type builder struct {
	*reading
	boxes map[*element]box
	// drawn are the old drawing's shapes and edges, by the id of their element. plane is the new one's.
	drawn map[string]*element
	plane []*element
	// inside collects the nodes and flows of the process, or of the sub-process, that is being built.
	inside []*element
	// lowest is the bottom of all that has been drawn in the current branch.
	lowest int
	err    error
}

// A cursor is the open end of a column.
type cursor struct {
	from *element
	// way is the sequence flow to use, if it is a branch's first. x and y are where the next node begins.
	way  *element
	x, y int
}

// rebuild connects the file's elements as f says, adds and removes some, and draws them all again.
func (r *reading) rebuild(f *flow.Flow) error {
	b := &builder{reading: r, boxes: map[*element]box{}, drawn: map[string]*element{}}
	plane := r.root.child("bpmndi:BPMNDiagram").child("bpmndi:BPMNPlane")
	if plane == nil {
		plane = r.root.add(r.make("bpmndi:BPMNDiagram", "id", "Diagram")).add(r.make("bpmndi:BPMNPlane", "id", "Plane", "bpmnElement", f.Key))
	}
	for _, e := range plane.children {
		b.drawn[e.get("bpmnElement")] = e
	}
	at := cursor{x: 160, y: 100 + b.rise(f.Cards)}
	b.step(&at, r.start, eventSize, eventSize)
	if len(f.Form) > 0 {
		request := b.element(flow.RequestStep, "userTask")
		r.applyRequest(request, f)
		b.step(&at, request, taskWidth, taskHeight)
	}
	b.column(&at, f.Cards)
	b.step(&at, r.end, eventSize, eventSize)
	b.fill(r.process)
	b.finish(plane)
	return b.err
}

// fill replaces the nodes and flows of a process or sub-process, and keeps the rest.
func (b *builder) fill(container *element) {
	var before, after []*element
	for _, e := range container.children {
		switch {
		case isNode(e) || e.name == "sequenceFlow" || slices.Contains(b.inside, e):
		case e.name == "textAnnotation" || e.name == "association" || e.name == "group":
			after = append(after, e)
		default:
			before = append(before, e)
		}
	}
	// BPMN wants associations after all nodes and flows.
	slices.SortStableFunc(b.inside, func(x, y *element) int {
		return cmp.Compare(flag(x.name == "association"), flag(y.name == "association"))
	})
	container.children = slices.Concat(before, b.inside, after)
}

// finish drops what refers to deleted elements, and keeps the old drawing of all that was not drawn again.
func (b *builder) finish(plane *element) {
	exists := map[string]bool{}
	b.process.walk(func(e *element) { exists[e.id()] = true })
	b.process.walk(func(e *element) {
		e.children = slices.DeleteFunc(e.children, func(link *element) bool {
			dangles := link.name == "association" && (!exists[link.get("sourceRef")] || !exists[link.get("targetRef")])
			if dangles {
				delete(exists, link.id())
			}
			return dangles
		})
	})
	for _, e := range plane.children {
		if id := e.get("bpmnElement"); id != "" && exists[id] && b.drawn[id] == e {
			b.plane = append(b.plane, e)
		}
	}
	plane.children = b.plane
}

// element returns the file's element with this id, or a new one.
func (b *builder) element(id, name string) *element {
	if e := b.byID[id]; e != nil {
		return e
	}
	return b.make(name, "id", id)
}

// drawing returns an empty shape or edge for e, with the old one's colours if there is one.
func (b *builder) drawing(e *element, name string) *element {
	d := b.drawn[e.id()]
	if delete(b.drawn, e.id()); d == nil {
		d = b.make(name, "id", e.id()+"_di", "bpmnElement", e.id())
	}
	d.children, b.plane = nil, append(b.plane, d)
	return d
}

func (b *builder) bounds(at box) *element {
	return b.make("dc:Bounds", "x", strconv.Itoa(at.x), "y", strconv.Itoa(at.y), "width", strconv.Itoa(at.w), "height", strconv.Itoa(at.h))
}

func (b *builder) place(e *element, at box) *element {
	e.remove("incoming", "outgoing")
	b.inside, b.boxes[e], b.lowest = append(b.inside, e), at, max(b.lowest, at.bottom())
	shape := b.drawing(e, "bpmndi:BPMNShape")
	shape.add(b.bounds(at))
	if e.name == "exclusiveGateway" {
		if b.set(shape, "isMarkerVisible", "true"); e.get("name") != "" {
			shape.add(b.make("bpmndi:BPMNLabel")).add(b.bounds(box{at.centre() - 45, at.y - 32, 90, 27}))
		}
	}
	return shape
}

func (b *builder) line(link, from, to *element, points ...point) *element {
	b.inside = append(b.inside, b.set(link, "sourceRef", from.id(), "targetRef", to.id()))
	edge := b.drawing(link, "bpmndi:BPMNEdge")
	for _, p := range points {
		edge.add(b.make("di:waypoint", "x", strconv.Itoa(p.x), "y", strconv.Itoa(p.y)))
	}
	return edge
}

// connect leads from the cursor to a node that has been placed, along the cursor's line.
func (b *builder) connect(at cursor, to *element) {
	way := at.way
	if old := b.out[at.from.id()]; way == nil && len(old) == 1 && old[0].id() != "" {
		way = old[0]
	} else if way == nil {
		way = b.make("sequenceFlow", "id", at.from.id()+outID)
	}
	from, target := b.boxes[at.from], b.boxes[to]
	points := []point{{from.right(), at.y}}
	if at.y > from.bottom() {
		points = []point{{from.centre(), from.bottom()}, {from.centre(), at.y}}
	}
	if at.y > target.bottom() {
		points = append(points, point{target.centre(), at.y}, point{target.centre(), target.bottom()})
	} else {
		points = append(points, point{target.x, at.y})
	}
	if edge := b.line(way, at.from, to, points...); at.way != nil && way.get("name") != "" {
		edge.add(b.make("bpmndi:BPMNLabel")).add(b.bounds(box{from.right() + 8, at.y - 32, 90, 27}))
	}
	at.from.add(b.make("outgoing").setText(way.id()))
	to.add(b.make("incoming").setText(way.id()))
}

// step places a node at the cursor, and moves on.
func (b *builder) step(at *cursor, e *element, w, h int) *element {
	shape := b.place(e, box{at.x, at.y - h/2, w, h})
	b.pass(at, e)
	return shape
}

func (b *builder) pass(at *cursor, e *element) {
	if at.from != nil {
		b.connect(*at, e)
	}
	*at = cursor{from: e, x: b.boxes[e].right() + gap, y: at.y}
}

// isWrapped reports whether parallel branches lie in a sub-process, as all do but those of another tool.
func (b *builder) isWrapped(c *flow.Card) bool {
	return c.Kind == flow.Parallel && (b.byID[c.ID] == nil || b.byID[c.ID].name == "subProcess")
}

// rise is how far a column reaches above its line.
func (b *builder) rise(cards []*flow.Card) int {
	rise := taskHeight/2 + 20
	for _, c := range cards {
		own := b.oldBox(c).h / 2
		if len(c.Branches) > 0 {
			own = b.rise(c.Branches[0].Cards)
		}
		if b.isWrapped(c) {
			own += padding
		}
		rise = max(rise, own)
	}
	return rise
}

var elementNames = map[flow.Kind]string{
	flow.Approval: "userTask", flow.Task: "userTask", flow.Copy: "userTask", flow.Condition: "exclusiveGateway", flow.Parallel: "subProcess",
	flow.Wait: "intermediateCatchEvent", flow.Table: "businessRuleTask", flow.Automatic: "serviceTask", flow.Call: "callActivity",
}

// elementOf returns a card's element, with its settings written, and the card as the file had it.
func (b *builder) elementOf(c *flow.Card) (e *element, old *flow.Card) {
	e, old = b.byID[c.ID], b.cards[c.ID]
	switch like := b.cards[c.Like]; {
	case old != nil && old.Kind == c.Kind:
	case e != nil || c.Kind == flow.Other && (like == nil || slices.ContainsFunc(b.byID[c.Like].children, isNode)):
		b.err = text.Invalid("“%s” cannot be copied, or has the id of another part of the file; delete it", c.Title())
		return b.make("task", "id", c.ID), c
	case like != nil && like.Kind == c.Kind && len(c.Branches) == 0:
		// The original may have been edited already, so the copy is compared with what it says now.
		e = b.set(b.byID[c.Like].clone(), "id", c.ID)
		old = readCard(e)
	default:
		e, old = b.make(cmp.Or(elementNames[c.Kind], "task"), "id", c.ID), new(flow.Card)
	}
	b.apply(e, old, c)
	return e, old
}

func (b *builder) column(at *cursor, cards []*flow.Card) {
	for _, c := range cards {
		e, old := b.elementOf(c)
		switch own := b.oldBox(c); {
		case b.isWrapped(c):
			b.wrap(at, e, c)
		case c.Kind == flow.Condition || c.Kind == flow.Parallel:
			b.branch(at, e, c)
		case own.w > 0:
			b.shift(e, at.x-own.x, at.y-own.h/2-own.y)
			b.step(at, e, own.w, own.h)
		case c.Kind == flow.Wait || e.name == "intermediateCatchEvent" || e.name == "intermediateThrowEvent":
			b.step(at, e, eventSize, eventSize)
		default:
			b.step(at, e, taskWidth, taskHeight)
		}
		b.attach(at, e, old, c)
	}
}

// oldBox is where the file drew a step that only it knows the size of, such as a sub-process.
func (b *builder) oldBox(c *flow.Card) box {
	if c.Kind != flow.Other {
		return box{}
	}
	at := b.drawn[c.ID].child("dc:Bounds")
	return box{number(at, "x"), number(at, "y"), number(at, "width"), number(at, "height")}
}

func number(e *element, name string) int {
	n, _ := strconv.ParseFloat(e.get(name), 64) // a missing one is 0
	return int(n)
}

// shift moves the drawing of all that is inside e.
func (b *builder) shift(e *element, dx, dy int) {
	e.walk(func(inner *element) {
		if d := b.drawn[inner.id()]; d != nil && inner != e && inner.id() != "" {
			d.walk(func(p *element) {
				if p.get("x") != "" {
					b.set(p, "x", strconv.Itoa(number(p, "x")+dx), "y", strconv.Itoa(number(p, "y")+dy))
				}
			})
		}
	})
}

func (b *builder) branch(at *cursor, gateway *element, c *flow.Card) {
	b.step(at, gateway, gatewaySize, gatewaySize)
	b.set(gateway, "default", "")
	lowest, right, ends := b.lowest, 0, make([]cursor, len(c.Branches))
	var ways []*element
	for i, branch := range c.Branches {
		ways = append(ways, b.element(branch.ID, "sequenceFlow"))
		end := cursor{from: gateway, way: ways[i], x: at.x - gap + branchGap, y: at.y}
		if i > 0 {
			end.y = b.lowest + 20 + b.rise(branch.Cards)
		}
		if b.applyBranch(end.way, c, branch); branch.Otherwise {
			b.set(gateway, "default", branch.ID)
		}
		b.lowest = end.y + gatewaySize/2
		b.column(&end, branch.Cards)
		ends[i], right = end, max(right, end.x)
	}
	b.lowest = max(b.lowest, lowest)
	join := b.joins[gateway.id()]
	if join == nil {
		join = b.make(gateway.name, "id", c.ID+joinID)
	}
	b.place(join, box{right, at.y - gatewaySize/2, gatewaySize, gatewaySize})
	for _, end := range ends {
		b.connect(end, join)
	}
	// The first condition that holds wins, and an empty branch's flow was made last.
	b.inside = append(slices.DeleteFunc(b.inside, func(e *element) bool { return slices.Contains(ways, e) }), ways...)
	gateway.remove("outgoing")
	for _, branch := range c.Branches {
		gateway.add(b.make("outgoing").setText(branch.ID))
	}
	*at = cursor{from: join, x: right + gatewaySize + gap, y: at.y}
}

func (b *builder) wrap(at *cursor, sub *element, c *flow.Card) {
	outer, lowest, top := b.inside, b.lowest, at.y-b.rise([]*flow.Card{c})
	first := len(b.plane)
	b.inside, b.lowest = nil, at.y
	inner := cursor{x: at.x + padding, y: at.y}
	b.step(&inner, b.element(c.ID+startID, "startEvent"), eventSize, eventSize)
	b.branch(&inner, b.element(c.ID+forkID, "parallelGateway"), c)
	b.step(&inner, b.element(c.ID+endID, "endEvent"), eventSize, eventSize)
	b.fill(sub)
	whole := box{at.x, top, inner.x - gap + padding - at.x, b.lowest + padding - top}
	b.inside, b.lowest = outer, lowest
	// A shape covers those before it, so the sub-process goes before its contents.
	shape := b.set(b.place(sub, whole), "isExpanded", "true")
	b.plane = slices.Insert(b.plane[:len(b.plane)-1], first, shape)
	b.pass(at, sub)
}

const deadlineError = "Deadline_missed"

// attach hangs a card's deadline and its undo below it.
func (b *builder) attach(at *cursor, host *element, old, c *flow.Card) {
	on := b.boxes[host]
	var timer, undoer *element
	if c.Deadline != "" {
		late := b.element(c.ID+lateID, "endEvent")
		if timer = b.element(c.ID+deadlineID, "boundaryEvent"); len(late.children) == 0 {
			b.set(late, "name", "Too late").add(b.make("errorEventDefinition", "errorRef", deadlineError))
			b.declareDeadlineError()
		}
		from := box{on.x + 4, on.bottom() - eventSize/2, eventSize, eventSize}
		b.place(b.set(timer, "attachedToRef", c.ID), from)
		below := cursor{from: timer, x: from.right() + 10, y: on.bottom() + 55}
		b.step(&below, late, eventSize, eventSize)
		b.lowest += 20
	}
	if c.Undo != (flow.Action{}) {
		undo := b.element(c.ID+undoID, "boundaryEvent")
		if undoer = b.element(c.ID+undoerID, "serviceTask"); len(undo.children) == 0 {
			b.set(undo, "attachedToRef", c.ID).add(b.make("compensateEventDefinition"))
			b.set(undoer, "name", "Undo", "isForCompensation", "true")
		}
		from, to := box{on.right() - eventSize/2, on.bottom() - eventSize/2, eventSize, eventSize}, box{on.right() + 30, on.bottom() + 30, 100, taskHeight}
		b.place(undo, from)
		b.place(undoer, to)
		link := b.set(b.element(c.ID+undoLinkID, "association"), "associationDirection", "One")
		b.line(link, undo, undoer, point{from.centre(), from.bottom()}, point{from.centre(), to.y + to.h/2}, point{to.x, to.y + to.h/2})
		at.x = to.right() + 20
	}
	b.applyAttachments(timer, undoer, old, c)
}

func (b *builder) declareDeadlineError() {
	if !slices.ContainsFunc(b.root.all("error"), func(e *element) bool { return e.id() == deadlineError }) {
		declared := b.make("error", "id", deadlineError, "name", "Deadline missed", "errorCode", "deadline missed")
		b.root.children = slices.Insert(b.root.children, slices.Index(b.root.children, b.process)+1, declared)
	}
}
