package diagram

import (
	"cmp"
	"math"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// hasDrawing reports whether the graph came with a layout that shows anything.
func hasDrawing(g *graph.Graph) bool { return g.Drawing != nil && len(g.Drawing.Shapes) > 0 }

// fromDrawing makes a figure of the layout that a definition file came with.
func fromDrawing(g *graph.Graph) *figure {
	f, byID := new(figure), map[string]*shape{}
	for _, drawn := range g.Drawing.Shapes {
		if byID[drawn.ID] == nil {
			s := &shape{Shape: drawn, node: g.Node(drawn.ID)}
			f.shapes, byID[s.ID] = append(f.shapes, s), s
		}
	}
	// What holds a shape is larger than it, and so is painted first.
	slices.SortStableFunc(f.shapes, func(a, b *shape) int { return cmp.Compare(b.Box.W*b.Box.H, a.Box.W*a.Box.H) })
	for _, n := range g.Nodes {
		if s := byID[n.ID]; s != nil && n.Kind == graph.Wait && !s.isGateway() {
			s.trigger = awaited(n)
		}
		for i, t := range n.Triggers {
			if s := byID[t.Name]; s != nil {
				s.trigger = &n.Triggers[i]
			}
		}
	}
	for _, starter := range g.Starters {
		if s := byID[starter.Node]; s != nil {
			s.starter = starter
		}
	}
	f.nest()
	for _, s := range f.shapes {
		s.fitText()
	}
	for _, line := range g.Drawing.Lines {
		if from, to := byID[line.From], byID[line.To]; from != nil && to != nil && len(line.Points) > 1 {
			f.links = append(f.links, drawnLink(line, from, to))
		}
	}
	return f
}

// nest finds the frame that each shape stands in, and each boundary event's host.
func (f *figure) nest() {
	var frames, activities []*shape
	for _, s := range f.shapes {
		x, y := centre(s.Box)
		for _, frame := range frames {
			if distance(frame.Box, x, y) < 0 {
				s.parent = frame
			}
		}
		if s.isScope() || s.isBand() {
			frames = append(frames, s)
		}
		if s.isActivity() {
			activities = append(activities, s)
		}
	}
	for _, s := range f.shapes {
		if s.Element == boundaryEvent && activities != nil {
			x, y := centre(s.Box)
			s.host = slices.MinFunc(activities, func(a, b *shape) int {
				return cmp.Compare(math.Abs(distance(a.Box, x, y)), math.Abs(distance(b.Box, x, y)))
			})
			s.parent = s.host.parent
		}
		if s.parent != nil && s.parent.inner == nil {
			s.parent.inner = new(level)
		}
	}
}

// distance is how far a point lies outside a box; negative is inside.
func distance(b graph.Box, x, y float64) float64 {
	return max(b.X-x, x-b.X-b.W, b.Y-y, y-b.Y-b.H)
}

// fitText wraps a name to the room that the file gives it.
func (s *shape) fitText() {
	lines := func(room float64) int { return max(1, int(room/fileFont.leading())) }
	switch {
	case s.isBand() && s.Box.W >= s.Box.H:
		s.title = fileFont.wrap(s.Label, s.Box.H-8, 2)
	case s.isBand() || s.inner != nil:
		s.title = fileFont.wrap(s.Label, s.Box.W-2*framePad, 1)
	case s.isActivity():
		s.title = fileFont.wrap(s.Label, s.Box.W-4, lines(s.Box.H-4))
	case s.Element == annotation:
		s.title = fileFont.wrap(s.Label, s.Box.W, lines(s.Box.H)+2)
	default:
		x, _ := centre(s.Box)
		s.title, s.LabelBox = fitLabel(s.Label, fileFont, s.LabelBox, x, s.Box.Y+s.Box.H+5)
	}
}

// fitLabel wraps an outside label, centred in the file's box for it or else on x from y down.
func fitLabel(label string, f font, given graph.Box, x, y float64) ([]string, graph.Box) {
	lines := f.wrap(label, max(given.W+8, bpmnLabel+8), 5)
	if lines == nil {
		return nil, graph.Box{}
	}
	if given != (graph.Box{}) {
		x, y = given.X+given.W/2, given.Y
	}
	w := f.width(lines...)
	return lines, graph.Box{X: x - w/2, Y: y, W: w, H: f.height(lines)}
}

func drawnLink(line graph.Line, from, to *shape) *link {
	l := &link{Line: line, from: from, to: to, association: line.Dashed}
	if from.host != nil {
		l.from, l.boundary = from.host, from
	}
	if n := l.from.node; n != nil {
		if i := slices.IndexFunc(n.Next, func(e graph.Edge) bool { return e.To == to.ID }); i >= 0 && l.boundary == nil {
			l.edge = n.Next[i]
		}
	}
	a, b := line.Points[(len(line.Points)-1)/2], line.Points[(len(line.Points)-1)/2+1]
	l.text, l.LabelBox = fitLabel(line.Label, smallFont, line.LabelBox, (a[0]+b[0])/2, (a[1]+b[1])/2-smallFont.leading()-3)
	if !l.association {
		l.from.out = append(l.from.out, l)
	}
	return l
}
