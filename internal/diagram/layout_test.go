package diagram

import (
	"fmt"
	"math"
	"testing"

	"github.com/steptable/steptable/internal/graph"
)

func overlap(a, b graph.Box) bool {
	const slack = 0.01
	return a.X+slack < b.X+b.W && b.X+slack < a.X+a.W && a.Y+slack < b.Y+b.H && b.Y+slack < a.Y+a.H
}

func holds(outer, inner graph.Box) bool {
	return distance(outer, inner.X, inner.Y) <= 0 && distance(outer, inner.X+inner.W, inner.Y+inner.H) <= 0
}

func segments(l *link) (boxes []graph.Box) {
	for i, b := range l.Points[1:] {
		a := l.Points[i]
		boxes = append(boxes, graph.Box{X: min(a[0], b[0]), Y: min(a[1], b[1]), W: math.Abs(a[0] - b[0]), H: math.Abs(a[1] - b[1])})
	}
	return boxes
}

// checkGeometry compares the things in each frame with each other and with the frame.
func checkGeometry(t *testing.T, f *figure) {
	t.Helper()
	type thing struct {
		name  string
		box   graph.Box
		shape *shape
		link  *link
	}
	things := map[*shape][]thing{}
	for _, s := range f.shapes {
		things[s.parent] = append(things[s.parent], thing{name: s.Element + " " + s.ID, box: s.Box, shape: s})
		if s.LabelBox.W > 0 {
			things[s.parent] = append(things[s.parent], thing{name: "name of " + s.ID, box: s.LabelBox})
		}
	}
	for _, l := range f.links {
		if l.text != nil {
			things[l.from.parent] = append(things[l.from.parent], thing{name: "label from " + l.from.ID, box: l.LabelBox, link: l})
		}
	}
	for frame, list := range things {
		for i, a := range list {
			if frame != nil && !holds(frame.Box, a.box) {
				t.Errorf("%s sticks out of %s", a.name, frame.ID)
			}
			for _, b := range list[:i] {
				if attached := a.shape != nil && b.shape != nil && a.shape.host == b.shape; !attached && overlap(a.box, b.box) {
					t.Errorf("%s overlaps %s", a.name, b.name)
				}
			}
		}
	}
	for _, l := range f.links {
		name := l.from.ID + " → " + l.to.ID
		first, last := l.Points[0], l.Points[len(l.Points)-1]
		if math.Abs(distance(l.source().Box, first[0], first[1]))+math.Abs(distance(l.to.Box, last[0], last[1])) > 0.01 {
			t.Errorf("%s does not touch both its shapes", name)
		}
		for _, segment := range segments(l) {
			if segment.W > 0.01 && segment.H > 0.01 {
				t.Errorf("%s is slanted", name)
			}
			if frame := l.from.parent; frame != nil && !holds(frame.Box, segment) {
				t.Errorf("%s leaves %s", name, frame.ID)
			}
			for _, other := range things[l.from.parent] {
				if other.link != l && overlap(segment, other.box) {
					t.Errorf("%s crosses %s", name, other.name)
				}
			}
		}
	}
}

func TestLayoutKeepsThingsApart(t *testing.T) {
	graphs := []*graph.Graph{checkout(t), loan(t)}
	for seed := range 300 {
		graphs = append(graphs, tangle(t, uint64(seed), 1+seed%40))
	}
	for i, g := range graphs {
		for _, strict := range []bool{false, true} {
			f := layOut(g, sizer{strict: strict})
			checkGeometry(t, f)
			drawn := map[string]bool{}
			for _, s := range f.shapes {
				drawn[s.ID] = true
			}
			for _, n := range g.Nodes {
				if want := !n.Hidden && (strict || n.UndoOf == ""); want && !drawn[n.ID] {
					t.Errorf("%s is not drawn", n.ID)
				}
			}
			if t.Failed() {
				t.Fatalf("in graph %d, BPMN notation %v", i, strict)
			}
		}
	}
}

func TestStructuredProcessesHaveNoCrossings(t *testing.T) {
	for _, g := range []*graph.Graph{checkout(t), loan(t)} {
		links := layOut(g, sizer{}).links
		for i, a := range links {
			for _, b := range links[:i] {
				for _, one := range segments(a) {
					for _, other := range segments(b) {
						if overlap(one, other) {
							t.Errorf("%s → %s crosses %s → %s", a.from.ID, a.to.ID, b.from.ID, b.to.ID)
						}
					}
				}
			}
		}
	}
}

func TestMainPathIsStraightAndPlumbingIsNotDrawn(t *testing.T) {
	axes := map[string]float64{}
	for _, s := range layOut(checkout(t), sizer{}).shapes {
		axes[s.ID], _ = centre(s.Box)
	}
	for _, id := range []string{"large order?", "charge card", "await pickup", "send receipt"} {
		if axes[id] != axes["reserve stock"] {
			t.Errorf("%s is at x = %v, off the main path at %v", id, axes[id], axes["reserve stock"])
		}
	}
	for _, id := range []string{"merged", "charge card (undo)"} {
		if _, drawn := axes[id]; drawn {
			t.Errorf("%s is drawn", id)
		}
	}
}

// largest are the shapes of graph that cost most, at the limit of nodes.
func largest(t testing.TB) map[string]*graph.Graph {
	const last = graph.MaxNodes - 1
	id := func(i int) string { return fmt.Sprint("s", i) }
	graphs := map[string]*graph.Graph{}
	for name, build := range map[string]func(i int) *node{
		"chain":       func(i int) *node { return call(id(i), id(i+1)) },
		"one handler": func(i int) *node { return with(call(id(i), id(i+1)), caught("", id(last))) },
		"start again": func(i int) *node { return with(call(id(i), id(i+1)), caught("", id(0))) },
		"nested": func(i int) *node {
			return &node{ID: id(i), Kind: graph.Scope, Entries: []string{id(i + 1)}}
		},
		"wide": func(i int) *node {
			if i > 0 {
				return call(id(i), id(last))
			}
			fork := &node{ID: id(0), Kind: graph.Split}
			for branch := 1; branch < last; branch++ {
				fork.Next = append(fork.Next, graph.Edge{To: id(branch)})
			}
			return fork
		},
	} {
		g := &graph.Graph{Process: name, Start: id(0)}
		for i := range last {
			g.Nodes = append(g.Nodes, build(i))
		}
		g.Nodes = append(g.Nodes, call(id(last)))
		graphs[name] = stored(t, g)
	}
	return graphs
}

func BenchmarkDraw(b *testing.B) {
	graphs := largest(b)
	graphs["checkout"] = checkout(b)
	for name, g := range graphs {
		marks := map[string]Mark{}
		for _, n := range g.Nodes {
			marks[n.ID] = Mark{Taken: true}
		}
		b.Run("SVG/"+name, func(b *testing.B) {
			for b.Loop() {
				SVG(g, marks)
			}
		})
		b.Run("BPMN/"+name, func(b *testing.B) {
			for b.Loop() {
				BPMN(g)
			}
		})
	}
}
