package diagram

import "github.com/steptable/steptable/internal/graph"

// layOut computes a figure for a graph, whatever drawing it came with.
func layOut(g *graph.Graph, z sizer) *figure {
	top := outline(g, z.strict)
	content := z.arrange(top)
	f := new(figure)
	f.collect(top, nil, -content.X, 0)
	return f
}

// arrange lays out one level, and returns its extent from the axis of its start.
func (z sizer) arrange(v *level) graph.Box {
	if len(v.roots) == 0 {
		return graph.Box{}
	}
	rows := 2 * v.rank()
	for _, s := range v.shapes {
		z.measure(s)
	}
	v.place(rows)
	v.route(rows)
	var own figure
	for _, s := range v.shapes {
		own.add(s)
	}
	content := own.bounds()
	content.X -= v.roots[0].x
	return content
}

// add takes in a shape with all that is attached to it, but not what it holds.
func (f *figure) add(s *shape) {
	f.shapes = append(append(f.shapes, s), s.attached()...)
	f.links = append(f.links, s.out...)
	if s.undo != nil {
		f.links = append(f.links, s.undo)
	}
}

func (s *shape) attached() []*shape {
	var shapes []*shape
	for _, l := range s.out {
		if l.boundary != nil {
			shapes = append(shapes, l.boundary)
		}
	}
	if s.undo != nil {
		shapes = append(shapes, s.undo.boundary, s.undo.to)
	}
	return shapes
}

// collect takes in a level and those within it, with its start's axis at x and its top at y.
func (f *figure) collect(v *level, parent *shape, x, y float64) {
	if len(v.roots) == 0 {
		return
	}
	x -= v.roots[0].x
	for _, s := range v.shapes {
		s.shift(x, y)
		for _, l := range s.out {
			l.shift(x, y)
		}
		for _, member := range append(s.attached(), s) {
			member.parent = parent
		}
		f.add(s)
		if s.inner != nil {
			f.collect(s.inner, s, x+s.x, s.Box.Y+s.header)
		}
	}
}

func (f *figure) shift(dx, dy float64) {
	for _, s := range f.shapes {
		shiftBox(&s.Box, dx, dy)
		shiftBox(&s.LabelBox, dx, dy)
	}
	for _, l := range f.links {
		l.shift(dx, dy)
	}
}

func (s *shape) shift(dx, dy float64) {
	for _, member := range append(s.attached(), s) {
		shiftBox(&member.Box, dx, dy)
		shiftBox(&member.LabelBox, dx, dy)
	}
	if s.undo != nil {
		s.undo.shift(dx, dy)
	}
}

func (l *link) shift(dx, dy float64) {
	shiftBox(&l.LabelBox, dx, dy)
	for i := range l.Points {
		l.Points[i][0] += dx
		l.Points[i][1] += dy
	}
}

func shiftBox(b *graph.Box, dx, dy float64) {
	if *b != (graph.Box{}) {
		b.X, b.Y = b.X+dx, b.Y+dy
	}
}
