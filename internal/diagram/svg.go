package diagram

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

const (
	margin       = 20
	cornerRadius = 8
	arrowLength  = 7
)

type painter struct {
	strings.Builder
	*trail
	// drawn is set for a file's own layout, whose labels have no room for plates.
	drawn bool
}

// SVG draws the graph with marks, which are keyed by node ID.
func SVG(g *graph.Graph, marks map[string]Mark) string {
	f := figureOf(g, marks)
	p := &painter{trail: follow(g, f, marks), drawn: hasDrawing(g)}
	b := f.bounds()
	b = graph.Box{X: math.Floor(b.X - margin), Y: math.Floor(b.Y - margin), W: math.Ceil(b.W + 2*margin), H: math.Ceil(b.H + 2*margin)}
	title := escape("Diagram of " + plain(cmp.Or(g.Title, g.Process)))
	p.printf(`<svg xmlns="http://www.w3.org/2000/svg" class="diagram" role="img" aria-label="%s" width="%s" height="%s" viewBox="%s %s %[2]s %[3]s"`+
		` font-family="'Segoe UI','Helvetica Neue',Arial,sans-serif" stroke-linecap="round" stroke-linejoin="round">`+"\n<title>%[1]s</title>\n",
		title, num(b.W), num(b.H), num(b.X), num(b.Y))
	p.printf(`<rect class="d-canvas" %s fill="%s"/>`+"\n", rect(b), canvasColour)
	for _, s := range f.shapes {
		if s.isFrame() {
			p.shape(s)
		}
	}
	// Links share stretches, and there the one taken must lie on top.
	for _, lit := range []bool{false, true} {
		for _, l := range f.links {
			if p.taken[l] == lit {
				p.link(l)
			}
		}
	}
	for _, s := range f.shapes {
		if !s.isFrame() {
			p.shape(s)
		}
	}
	p.WriteString("</svg>\n")
	return p.String()
}

func figureOf(g *graph.Graph, marks map[string]Mark) *figure {
	if hasDrawing(g) {
		return fromDrawing(g)
	}
	return layOut(g, sizer{marks: marks})
}

func (p *painter) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

func rect(b graph.Box) string {
	return fmt.Sprintf(`x="%s" y="%s" width="%s" height="%s"`, num(b.X), num(b.Y), num(b.W), num(b.H))
}

func point(x, y float64) string { return num(x) + " " + num(y) }

// lines writes text from y down, and returns the y below it.
func (p *painter) lines(lines []string, f font, muted bool, anchor string, x, y float64) float64 {
	class, colour := "d-text", textColour
	if muted {
		class, colour = "d-muted", mutedColour
	}
	for _, line := range lines {
		p.printf(`<text class="%s" x="%s" y="%s" font-size="%g" text-anchor="%s" fill="%s">%s</text>`,
			class, num(x), num(y+f.leading()/2+0.35*float64(f)), f, anchor, colour, escape(line))
		y += f.leading()
	}
	return y
}

func (p *painter) link(l *link) {
	class, colour, plate, width := "d-edge", lineColour, frameStroke, 1.3
	if p.taken[l] {
		class, colour, plate, width = "d-edge d-taken", taken.accent, taken.stroke, 2
	}
	dash := ""
	if l.Dashed {
		dash = ` stroke-dasharray="4 5"`
	}
	tip, before := l.Points[len(l.Points)-1], l.Points[len(l.Points)-2]
	pointed := l.to.Element != annotation && l.from.Element != annotation && tip != before
	end := tip
	if pointed {
		end = towards(tip, before, arrowLength)
	}
	p.printf(`<g class="%s"><path class="d-line" d="%s" fill="none" stroke="%s" stroke-width="%g"%s/>`, class, rounded(l.Points, end), colour, width, dash)
	if pointed {
		dx, dy := (tip[1]-end[1])*0.55, (end[0]-tip[0])*0.55
		p.printf(`<path class="d-arrow" d="M%sL%sL%sz" fill="%s"/>`, point(tip[0], tip[1]), point(end[0]+dx, end[1]+dy), point(end[0]-dx, end[1]-dy), colour)
	}
	if l.text != nil {
		if !p.drawn {
			p.printf(`<rect class="d-chip" %s rx="10" fill="%s" stroke="%s"/>`, rect(l.LabelBox), canvasColour, plate)
		}
		x, y := centre(l.LabelBox)
		p.printf("<title>%s</title>", escape(plain(l.Label)))
		p.lines(l.text, smallFont, p.drawn, "middle", x, y-smallFont.height(l.text)/2)
	}
	p.WriteString("</g>\n")
}

// rounded is the path through points, with soft corners, stopping at end instead of the last.
func rounded(points [][2]float64, end [2]float64) string {
	var b strings.Builder
	b.WriteString("M" + point(points[0][0], points[0][1]))
	for i := 1; i < len(points)-1; i++ {
		before, at, after := points[i-1], points[i], points[i+1]
		radius := min(cornerRadius, length(before, at)/2, length(at, after)/2)
		in, out := towards(at, before, radius), towards(at, after, radius)
		b.WriteString("L" + point(in[0], in[1]) + "Q" + point(at[0], at[1]) + " " + point(out[0], out[1]))
	}
	return b.String() + "L" + point(end[0], end[1])
}

func length(a, b [2]float64) float64 { return math.Hypot(b[0]-a[0], b[1]-a[1]) }

func towards(from, to [2]float64, by float64) [2]float64 {
	if from == to {
		return from
	}
	part := by / length(from, to)
	return [2]float64{from[0] + (to[0]-from[0])*part, from[1] + (to[1]-from[1])*part}
}
