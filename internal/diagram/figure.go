package diagram

import (
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

// The BPMN element names that shapes are told apart by.
const (
	startEvent       = "startEvent"
	endEvent         = "endEvent"
	catchEvent       = "intermediateCatchEvent"
	throwEvent       = "intermediateThrowEvent"
	boundaryEvent    = "boundaryEvent"
	exclusiveGateway = "exclusiveGateway"
	parallelGateway  = "parallelGateway"
	inclusiveGateway = "inclusiveGateway"
	complexGateway   = "complexGateway"
	eventGateway     = "eventBasedGateway"
	serviceTask      = "serviceTask"
	userTask         = "userTask"
	receiveTask      = "receiveTask"
	callActivity     = "callActivity"
	subProcess       = "subProcess"
	participant      = "participant"
	lane             = "lane"
	group            = "group"
	annotation       = "textAnnotation"
)

// A figure is a picture ready to be written out. A shape comes after the frame
// that holds it and the shape that it is attached to.
type figure struct {
	shapes []*shape
	links  []*link
}

type shape struct {
	graph.Shape
	// node is nil for a shape that the graph has no node for.
	node *graph.Node
	// trigger is the event that the shape catches.
	trigger *graph.Trigger
	// starter is what begins an instance at a start event.
	starter graph.Starter
	parent  *shape
	// host is the shape on whose boundary this one sits.
	host *shape
	// card marks a shape with its text inside, sized to fit.
	card           bool
	title, caption []string
	// inner is what a frame holds, in a computed layout.
	inner *level
	// undo is drawn beside the shape in BPMN notation, from a boundary of its own.
	undo *link
	out  []*link
	slot
}

type link struct {
	graph.Line
	from, to *shape
	// boundary is the event on from's boundary that the link leaves by, if any.
	boundary *shape
	edge     graph.Edge
	// association marks a link that no token travels.
	association bool
	text        []string
	course
}

// source is the shape that the link's line starts at.
func (l *link) source() *shape {
	if l.boundary != nil {
		return l.boundary
	}
	return l.from
}

func (s *shape) isEvent() bool   { return strings.HasSuffix(s.Element, "Event") }
func (s *shape) isGateway() bool { return strings.HasSuffix(s.Element, "Gateway") }
func (s *shape) isBand() bool    { return s.Element == participant || s.Element == lane }

func (s *shape) isScope() bool {
	return s.Element == subProcess || s.Element == "transaction"
}

func (s *shape) isActivity() bool {
	return s.Element == "task" || strings.HasSuffix(s.Element, "Task") || s.Element == callActivity || s.isScope()
}

// isBeside reports whether the shape is an event that leaves its host running.
func (s *shape) isBeside() bool { return s.trigger != nil && s.trigger.NonInterrupting }

func centre(b graph.Box) (x, y float64) { return b.X + b.W/2, b.Y + b.H/2 }

// bounds is the smallest box that holds everything in the figure.
func (f *figure) bounds() graph.Box {
	if len(f.shapes) == 0 {
		return graph.Box{}
	}
	first := f.shapes[0].Box
	left, top, right, bottom := first.X, first.Y, first.X, first.Y
	take := func(b graph.Box) {
		if b != (graph.Box{}) {
			left, top, right, bottom = min(left, b.X), min(top, b.Y), max(right, b.X+b.W), max(bottom, b.Y+b.H)
		}
	}
	for _, s := range f.shapes {
		take(s.Box)
		take(s.LabelBox)
	}
	for _, l := range f.links {
		take(l.LabelBox)
		for _, p := range l.Points {
			take(graph.Box{X: p[0], Y: p[1]})
		}
	}
	return graph.Box{X: left, Y: top, W: right - left, H: bottom - top}
}
