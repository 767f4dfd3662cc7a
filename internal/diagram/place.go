package diagram

import (
	"cmp"
	"math"
	"slices"
)

// A level is a grid of rows: each rank has one for its shapes and, below it, one
// for the labels of the links that leave them. Shapes stand in straight columns,
// each as far left as those placed before it allow. Placing them depth first
// nests the branches of a structured process without a crossing.

const (
	columnGap = 24
	loopGap   = 22
)

// A course is a link's way through its level.
type course struct {
	// back marks a link that runs upwards.
	back bool
	// port is where it leaves its shape, from the axis.
	port float64
	// lane is the x of its long vertical stretch.
	lane float64
	// sideways marks a link that leaves by the side: a loop on the left of its
	// column, or a gateway's branch on the right.
	sideways bool
	labelRow int
	// leave and enter are its horizontal stretches, where it has them.
	leave, enter *run
}

func shapeRow(s *shape) int { return 2 * s.rank }

// A span is the room that a column takes in one row, on each side of its axis.
type span struct{ left, right float64 }

type placer struct {
	// skyline is, for each row, the right edge of what has been placed.
	skyline []float64
}

func (v *level) place(rows int) {
	p := &placer{skyline: slices.Repeat([]float64{math.Inf(-1)}, rows)}
	for _, root := range v.roots {
		if root.column == nil {
			p.placeColumn(nil, root)
		}
	}
	v.centreFork()
}

// placeColumn places a link, the unplaced shapes straight on from it, and then
// all that branches off them. The first column of a level has no link.
func (p *placer) placeColumn(entry *link, first *shape) {
	var shapes []*shape
	var links []*link
	var spans []span
	top, least := shapeRow(first), 0.0
	if entry != nil {
		top, least = shapeRow(entry.from)+1, entry.from.x+entry.port
		if entry.sideways {
			top, spans = top-1, []span{{}}
		}
	}
	for l, s := entry, first; ; l, s = s.straight(), s.straight().to {
		if l != nil {
			l.labelRow = shapeRow(l.from) + 1
			links, spans = append(links, l), append(spans, l.labelSpan())
			spans = append(spans, make([]span, shapeRow(s)-l.labelRow-1)...)
		}
		if s.column != nil {
			break
		}
		s.column = first
		shapes, spans = append(shapes, s), append(spans, span{s.left, s.right})
		if s.straight() == nil {
			break
		}
	}
	loops := reserveLoops(shapes, spans, top)
	x := p.fit(top, spans, least)
	for _, s := range shapes {
		s.x = x
	}
	for _, l := range slices.Concat(links, loops) {
		l.lane += x
	}
	for _, s := range slices.Backward(shapes) {
		p.placeBranches(s)
	}
}

func (l *link) labelSpan() span { return span{-l.LabelBox.X, l.LabelBox.X + l.LabelBox.W} }

// fit finds the leftmost axis for spans that start in row top, and takes the room.
func (p *placer) fit(top int, spans []span, least float64) float64 {
	x := least
	for i, s := range spans {
		x = max(x, p.skyline[top+i]+columnGap+s.left)
	}
	for i, s := range spans {
		p.skyline[top+i] = x + s.right
	}
	return x
}

func (p *placer) placeBranches(s *shape) {
	row := shapeRow(s)
	clear := s.x + s.right
	for _, l := range s.out {
		if l.back || l == s.straight() {
			continue
		}
		l.sideways = s.leavesSideways() && p.skyline[row] == clear
		p.placeColumn(l, l.to)
		if l.sideways {
			clear = l.lane
		}
	}
	// Everything inside a loop is placed by now, so its way back goes round it all.
	slices.SortStableFunc(s.returns, shortestFirst)
	for _, l := range s.returns {
		if !l.sideways {
			l.labelRow = shapeRow(l.from)
			spans := make([]span, l.labelRow-row+1)
			spans[len(spans)-1] = l.labelSpan()
			l.lane = p.fit(row, spans, s.x)
		}
	}
}

func shortestFirst(a, b *link) int {
	return cmp.Compare(a.from.rank-a.to.rank, b.from.rank-b.to.rank)
}

// reserveLoops widens a column on its left for the loops that stay within it,
// and returns them with their lanes relative to its axis.
func reserveLoops(shapes []*shape, spans []span, top int) []*link {
	var loops []*link
	for _, s := range shapes {
		for _, l := range s.returns {
			if l.from != s && l.from.column == s.column && l.boundary == nil {
				loops = append(loops, l)
			}
		}
	}
	slices.SortStableFunc(loops, shortestFirst)
	for _, l := range loops {
		l.sideways, l.labelRow = true, shapeRow(l.from)-1
		covered := spans[shapeRow(l.to)-top : shapeRow(l.from)-top+1]
		label, labelled := l.labelSpan(), &spans[l.labelRow-top]
		offset := labelled.left + labelGap + label.right
		for _, s := range covered {
			offset = max(offset, s.left+loopGap)
		}
		for i := range covered {
			covered[i].left = offset
		}
		labelled.left += label.left
		l.lane = -offset
	}
	return loops
}

// centreFork moves a fork and its join, which have their rows to themselves,
// to the middle of their branches.
func (v *level) centreFork() {
	if v.fork == nil || len(v.fork.out) == 0 {
		return
	}
	middle := math.Round((v.fork.out[0].lane + v.fork.out[len(v.fork.out)-1].lane) / 2)
	for _, l := range v.fork.out {
		if math.Abs(l.lane-middle) < 2*columnGap {
			middle = l.lane
			break
		}
	}
	for _, s := range v.shapes {
		if s == v.fork || s == v.roots[0] || v.closes(s) {
			s.x = middle
			if l := s.straight(); l != nil && s != v.fork {
				l.lane = middle
			}
		}
	}
}
