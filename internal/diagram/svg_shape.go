package diagram

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

func (s *shape) isFrame() bool { return s.inner != nil || s.isBand() || s.Element == group }

func (p *painter) shape(s *shape) {
	look, mark := p.state(s), p.marks[s]
	if heat := heatOf(mark); heat != nil && look == &idle {
		look = heat
	}
	class := "d-node"
	if s.isFrame() {
		class += " d-frame"
	}
	if look != &idle {
		class += " d-" + look.name
	}
	p.printf(`<g class="%s"`, class)
	if s.ID != "" {
		p.printf(` data-step="%s"`, escape(s.ID))
	}
	p.WriteString(">")
	if s.Label != "" {
		about := append([]string{s.Label, look.name}, captions(s.node, mark)...)
		if mark.Note != "" && look != &taken || look == &undone || look.glyph == "" {
			about[1] = "" // the caption says it, and more exactly
		}
		p.printf("<title>%s</title>", escape(plain(strings.Join(slices.DeleteFunc(about, func(part string) bool { return part == "" }), " · "))))
	}
	switch {
	case s.isFrame():
		p.frame(s, look)
	case s.card:
		p.card(s, look)
	case s.isActivity():
		p.activity(s, look)
	case s.Element == annotation:
		p.printf(`<path class="d-icon" d="M%sh-10v%sh10" fill="none" stroke="%s"/>`, point(s.Box.X+10, s.Box.Y), num(s.Box.H), lineColour)
		p.lines(s.title, fileFont, true, "start", s.Box.X+5, s.Box.Y+4)
	default:
		p.symbol(s, look)
	}
	p.badges(s, look, mark)
	p.WriteString("</g>\n")
}

// paint is the attributes of an outline.
func paint(look *look, width float64) string {
	if look == &current || look == &failed {
		width = max(width, 2)
	}
	return fmt.Sprintf(`class="d-box" fill="%s" stroke="%s" stroke-width="%g"`, look.fill, look.stroke, width)
}

func (p *painter) icon(s *shape, look *look, x, y, scale float64) {
	if path := s.icon(); path != "" {
		p.printf(`<path class="d-icon" transform="translate(%s) scale(%.2f)" d="%s" fill="none" stroke="%s" stroke-width="1.4"/>`,
			point(x, y), scale, path, look.accent)
	}
}

func (p *painter) text(s *shape, f font, anchor string, x, y float64) {
	p.lines(s.caption, smallFont, true, anchor, x, p.lines(s.title, f, false, anchor, x, y))
}

func (p *painter) frame(s *shape, look *look) {
	b, light := s.Box, *look
	if light.fill = frameColour; look == &idle {
		light.stroke = frameStroke
	}
	if s.Element == group {
		light.fill = "none"
	}
	if !s.isBand() {
		p.printf(`<rect %s %s rx="12"/>`, paint(&light, 1), rect(b))
	} else {
		p.printf(`<rect %s %s/>`, paint(&light, 1), rect(b))
	}
	switch {
	case s.isBand() && b.W >= b.H:
		p.printf(`<g transform="translate(%s) rotate(-90)">`, point(b.X+15, b.Y+b.H/2))
		p.lines(s.title, fileFont, true, "middle", 0, -fileFont.height(s.title)/2)
		p.WriteString("</g>")
	case p.drawn:
		p.text(s, fileFont, "start", b.X+12, b.Y+6)
	default:
		p.WriteString(`<g font-weight="600">`)
		y := p.lines(s.title, titleFont-1, true, "start", b.X+14, b.Y+10)
		p.WriteString("</g>")
		p.lines(s.caption, smallFont, true, "start", b.X+14, y)
	}
}

func (p *painter) card(s *shape, look *look) {
	b := s.Box
	x, y := centre(b)
	if s.isGateway() {
		p.printf(`<path %s d="M%sL%sH%sL%sL%sH%sz"/>`, paint(look, 1.2), point(b.X, y), point(b.X+decisionTip, b.Y), num(b.X+b.W-decisionTip),
			point(b.X+b.W, y), point(b.X+b.W-decisionTip, b.Y+b.H), num(b.X+decisionTip))
		p.text(s, titleFont, "middle", x, y-s.textHeight(titleFont)/2)
		return
	}
	p.printf(`<rect %s %s rx="%d"/>`, paint(look, 1.2), rect(b), cornerRadius)
	p.icon(s, look, b.X+20, b.Y+cardPad+titleFont.leading()/2, 1)
	p.text(s, titleFont, "start", b.X+cardIndent, b.Y+cardPad)
	if s.node.NoReturn {
		p.printf(`<path class="d-icon" d="M%sh%s" fill="none" stroke="%s" stroke-width="3"/>`, point(b.X+cornerRadius, b.Y+b.H), num(b.W-2*cornerRadius), look.accent)
	}
}

// activity draws a task of a file's own layout.
func (p *painter) activity(s *shape, look *look) {
	width := 1.2
	if s.Element == callActivity {
		width = 3
	}
	p.printf(`<rect %s %s rx="10"/>`, paint(look, width), rect(s.Box))
	x, y := centre(s.Box)
	top := y - fileFont.height(s.title)/2
	if top-s.Box.Y >= 16 {
		p.icon(s, look, s.Box.X+13, s.Box.Y+12, 0.8)
	}
	p.text(s, fileFont, "middle", x, top)
}

// symbol draws an event, a gateway or a piece of data, with its name outside.
func (p *painter) symbol(s *shape, look *look) {
	b := s.Box
	x, y := centre(b)
	radius, scale := min(b.W, b.H)/2, min(b.W, b.H)/29
	circle := func(radius, width float64) {
		dash := ""
		if s.isBeside() {
			dash = ` stroke-dasharray="3 3"`
		}
		p.printf(`<circle %s cx="%s" cy="%s" r="%s"%s/>`, paint(look, width), num(x), num(y), num(max(radius, 0)), dash)
	}
	switch {
	case s.isGateway():
		p.printf(`<path %s d="M%sL%sL%sL%sz"/>`, paint(look, 1.2), point(x, b.Y), point(b.X+b.W, y), point(x, b.Y+b.H), point(b.X, y))
		scale *= 0.85
	case s.Element == endEvent:
		circle(radius-1, 3.5)
	case s.Element == startEvent:
		circle(radius, 1.5)
	case s.isEvent():
		circle(radius, 1.2)
		if p.drawn {
			circle(radius-3, 1)
		}
	default:
		p.printf(`<rect %s %s rx="3"/>`, paint(look, 1), rect(b))
	}
	p.icon(s, look, x, y, scale)
	if p.drawn {
		p.text(s, fileFont, "middle", s.LabelBox.X+s.LabelBox.W/2, s.LabelBox.Y)
	} else {
		p.text(s, fileFont, "start", s.LabelBox.X, s.LabelBox.Y)
	}
}

// badges draws the state on a shape's upper left corner and the count on its upper right.
func (p *painter) badges(s *shape, look *look, mark Mark) {
	b := s.Box
	if look != &idle && mark.reached() && (s.isActivity() || look != &taken) {
		p.printf(`<g transform="translate(%s)"><circle class="d-badge" r="8" fill="%s"/><path class="d-glyph" d="%s" fill="none" stroke="%s" stroke-width="1.6"/></g>`,
			point(b.X+1, b.Y+1), look.accent, look.glyph, canvasColour)
	}
	if mark.Count > 0 {
		count := strconv.Itoa(mark.Count)
		w := max(18, smallFont.width(count)+10)
		plate := graph.Box{X: max(b.X+b.W+8-w, b.X+b.W/2+6), Y: b.Y - 9, W: w, H: 18}
		p.printf(`<rect class="d-badge" %s rx="9" fill="%s"/><text class="d-count" x="%s" y="%s" font-size="%g" font-weight="600" text-anchor="middle" fill="%s">%s</text>`,
			rect(plate), look.accent, num(plate.X+w/2), num(b.Y+4), smallFont, canvasColour, count)
	}
	if p.drawn && mark.Note != "" {
		p.lines(smallFont.wrap(mark.Note, max(b.W, bpmnLabel), 1), smallFont, true, "middle", b.X+b.W/2, b.Y-smallFont.leading()-5)
	}
}
