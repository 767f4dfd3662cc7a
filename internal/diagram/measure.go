package diagram

import (
	"math"

	"github.com/steptable/steptable/internal/graph"
)

const (
	cardWidth    = 200
	cardPad      = 11
	cardIndent   = 38 // room for the icon
	decisionTip  = 16
	framePad     = 18
	labelWidth   = 130
	labelGap     = 8
	bpmnEvent    = 36
	bpmnGateway  = 50
	bpmnLabel    = 90 // modelers wrap outside labels at this width
	undoDistance = 60
)

// A sizer decides how much room each shape and label needs.
type sizer struct {
	strict bool
	marks  map[string]Mark
}

// measure sizes a shape. Until it is placed, its boxes are relative to the
// point where its axis meets the top of its row.
func (z sizer) measure(s *shape) {
	reach := z.spreadPorts(s)
	switch {
	case s.inner != nil:
		z.measureFrame(s, reach)
	case s.card && s.isGateway():
		z.setText(s, titleFont, cardWidth-2*decisionTip-12)
		w := even(max(titleFont.width(s.title...), smallFont.width(s.caption...), 40) + 2*decisionTip + 12)
		s.Box = graph.Box{X: -w / 2, W: w, H: even(s.textHeight(titleFont) + 18)}
	case s.card:
		z.setText(s, titleFont, cardWidth-cardIndent-cardPad)
		s.Box = graph.Box{X: -cardWidth / 2, W: cardWidth/2 + max(cardWidth/2, reach), H: even(s.textHeight(titleFont) + 2*cardPad)}
		if reach > 0 {
			s.Box.H += 6
		}
	case s.isActivity():
		lines := titleFont.wrap(s.Label, 130, 40)
		s.Box = graph.Box{X: -80, W: 80 + max(80, reach), H: even(max(80, titleFont.height(lines)+44))}
	default:
		z.measureSymbol(s)
	}
	s.left, s.right = -s.Box.X, max(s.Box.X+s.Box.W, s.LabelBox.X+s.LabelBox.W)
	s.height = max(s.Box.Y+s.Box.H, s.LabelBox.Y+s.LabelBox.H)
	for _, l := range s.out {
		z.measureLabel(l)
		if l.boundary != nil {
			l.boundary.Box = square(l.port, s.Box.H, z.boundarySize())
			s.height = s.Box.H + z.boundarySize()/2
		}
	}
	if s.undo != nil {
		z.measureUndo(s)
	}
}

func (z sizer) boundarySize() float64 {
	if z.strict {
		return bpmnEvent
	}
	return 22
}

// spreadPorts lines up the boundary events along the shape's lower side, and
// returns how far right of the axis they reach.
func (z sizer) spreadPorts(s *shape) (reach float64) {
	pitch, x := z.boundarySize()+10, 0.0
	for _, l := range s.out {
		if l.boundary == nil {
			x = pitch + 4
			continue
		}
		l.port, reach = x, x+z.boundarySize()/2+12
		x += pitch
	}
	return reach
}

func (z sizer) setText(s *shape, f font, limit float64) {
	s.title = f.wrap(s.Label, limit, 4)
	if z.strict {
		s.title = f.wrap(s.Label, limit, 40)
		return
	}
	for _, remark := range captions(s.node, z.marks[s.ID]) {
		s.caption = append(s.caption, smallFont.wrap(remark, limit, 2)...)
	}
}

func (s *shape) textHeight(f font) float64 { return f.height(s.title) + smallFont.height(s.caption) }

func (z sizer) measureFrame(s *shape, reach float64) {
	content := z.arrange(s.inner)
	s.left = framePad - content.X
	w := max(content.W+2*framePad, s.left+reach, cardWidth+2*framePad)
	if spare := w - max(content.W+2*framePad, s.left+reach); spare > 0 {
		s.left += math.Floor(spare / 2)
	}
	z.setText(s, titleFont, w-2*framePad)
	s.header = s.textHeight(titleFont) + framePad
	s.Box = graph.Box{X: -s.left, W: w, H: even(s.header + content.H + framePad)}
	if reach > 0 {
		s.Box.H += z.boundarySize() / 2
	}
}

// measureSymbol sizes an event or a gateway, which has its name on its right.
func (z sizer) measureSymbol(s *shape) {
	size, limit := 26.0, float64(labelWidth)
	switch {
	case z.strict && s.isGateway():
		size, limit = bpmnGateway, bpmnLabel
	case z.strict:
		size, limit = bpmnEvent, bpmnLabel
	case s.isGateway():
		size = 30
	case s.Label == "" && s.Marker == "":
		size = 16
	}
	s.Box = graph.Box{X: -size / 2, W: size, H: size}
	z.setText(s, fileFont, limit)
	h := s.textHeight(fileFont)
	if h == 0 {
		return
	}
	s.LabelBox = graph.Box{X: size/2 + labelGap, W: even(max(fileFont.width(s.title...), smallFont.width(s.caption...))), H: h}
	if s.leavesSideways() {
		s.Box.Y = max(0, h+4-size/2) // the name stands above the line
	} else {
		s.Box.Y, s.LabelBox.Y = max(0, h-size)/2, max(0, size-h)/2
	}
}

func (z sizer) measureLabel(l *link) {
	limit, lines := float64(labelWidth), 3
	if z.strict {
		limit, lines = bpmnLabel, 40
	}
	if l.text = smallFont.wrap(l.Label, limit, lines); l.text == nil {
		return
	}
	l.LabelBox = graph.Box{W: even(smallFont.width(l.text...) + 14), H: smallFont.height(l.text) + 5}
	l.LabelBox.X = -l.LabelBox.W / 2
	if z.strict {
		l.LabelBox.X = 2 // a modeler draws no plate that would hide the line
	}
}

func (z sizer) measureUndo(s *shape) {
	undo := s.undo.to
	z.measure(undo)
	undo.Box.X = s.right + undoDistance
	const y = 30
	s.undo.boundary.Box = square(s.right, y, bpmnEvent)
	s.undo.Points = [][2]float64{{s.right + bpmnEvent/2, y}, {undo.Box.X, y}}
	s.right, s.height = undo.Box.X+undo.Box.W, max(s.height, undo.Box.H)
}

func square(x, y, size float64) graph.Box {
	return graph.Box{X: x - size/2, Y: y - size/2, W: size, H: size}
}

// even rounds up so that a centred length starts on a whole pixel.
func even(v float64) float64 { return 2 * math.Ceil(v/2) }
