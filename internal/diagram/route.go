package diagram

import (
	"cmp"
	"slices"
)

// Links run vertically through rows, in lanes of their own, and horizontally
// only in the channel below each row, where no shape or label stands.

const trackPitch = 10

// A run is a horizontal stretch, shared by the links that fan out from one
// port or in to one shape.
type run struct {
	// anchor is the x of that port or shape.
	anchor, low, high float64
	track             int
	y                 float64
}

type channel struct {
	runs     []*run
	byAnchor map[float64]*run
}

// join makes the channel connect anchor with x. It returns nil if they are in line.
func (c *channel) join(anchor, x float64) *run {
	if anchor == x {
		return nil
	}
	r := c.byAnchor[anchor]
	if r == nil {
		if c.byAnchor == nil {
			c.byAnchor = map[float64]*run{}
		}
		r = &run{anchor: anchor, low: anchor, high: anchor}
		c.byAnchor[anchor], c.runs = r, append(c.runs, r)
	}
	r.low, r.high = min(r.low, x), max(r.high, x)
	return r
}

// stack gives runs that overlap different heights from y down, and returns the
// height used. Runs that head the same way are nested so as not to cross.
func (c *channel) stack(y float64, fanOut bool) float64 {
	slices.SortStableFunc(c.runs, func(a, b *run) int {
		if fanOut {
			return cmp.Compare(b.anchor, a.anchor)
		}
		return cmp.Compare(a.anchor, b.anchor)
	})
	tracks := 0
	for i, r := range c.runs {
		for _, above := range c.runs[:i] {
			if above.low <= r.high+trackPitch && r.low <= above.high+trackPitch {
				r.track = max(r.track, above.track+1)
			}
		}
		r.y, tracks = y+float64(r.track)*trackPitch, max(tracks, r.track+1)
	}
	return float64(tracks) * trackPitch
}

// route sets the height of every row, moves the shapes there and draws the links.
func (v *level) route(rows int) {
	channels, heights := make([]channel, rows), make([]float64, rows)
	for _, s := range v.shapes {
		heights[shapeRow(s)] = max(heights[shapeRow(s)], s.height)
		for _, l := range s.out {
			heights[l.labelRow] = max(heights[l.labelRow], l.LabelBox.H)
			if !l.sideways {
				l.leave = channels[shapeRow(s)].join(s.x+l.port, l.lane)
			}
			if !l.sideways || !l.back {
				l.enter = channels[shapeRow(l.to)-1].join(l.to.x, l.lane)
			}
		}
	}
	tops, y := make([]float64, rows), 0.0
	for row := range rows {
		tops[row] = y
		y += heights[row]
		switch {
		case row%2 == 0 && channels[row].runs != nil:
			y += 14 + channels[row].stack(y+14, true)
		case row%2 == 0:
			y += 10
		case channels[row].runs != nil:
			y += 20 + channels[row].stack(y+10, false)
		default:
			y += 18
		}
	}
	for _, s := range v.shapes {
		s.shift(s.x, tops[shapeRow(s)])
	}
	for _, s := range v.shapes {
		for _, l := range s.out {
			l.trace()
			if l.text != nil {
				l.LabelBox.X += l.lane
				l.LabelBox.Y = tops[l.labelRow]
			}
		}
	}
}

func (l *link) trace() {
	from, to := l.source().Box, l.to.Box
	_, fromY := centre(from)
	_, toY := centre(to)
	port := l.from.x + l.port
	switch {
	case l.sideways && l.back:
		l.Points = [][2]float64{{from.X, fromY}, {l.lane, fromY}, {l.lane, toY}, {to.X, toY}}
		return
	case l.sideways:
		l.Points = [][2]float64{{from.X + from.W, fromY}, {l.lane, fromY}}
	case l.leave != nil:
		l.Points = [][2]float64{{port, from.Y + from.H}, {port, l.leave.y}, {l.lane, l.leave.y}}
	default:
		l.Points = [][2]float64{{port, from.Y + from.H}}
	}
	if l.enter != nil {
		l.Points = append(l.Points, [2]float64{l.lane, l.enter.y}, [2]float64{l.to.x, l.enter.y})
	}
	l.Points = append(l.Points, [2]float64{l.to.x, to.Y})
}
