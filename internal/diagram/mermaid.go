package diagram

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/steptable/steptable/internal/graph"
)

// Mermaid writes the graph as a Mermaid flowchart.
func Mermaid(g *graph.Graph) string {
	m := &flowchart{ids: map[*shape]int{}}
	m.WriteString("flowchart TD\n")
	m.level(outline(g, false), 1)
	return m.String()
}

type flowchart struct {
	strings.Builder
	ids map[*shape]int
}

func (m *flowchart) level(v *level, depth int) {
	indent := strings.Repeat("  ", min(depth, 8))
	for _, s := range v.shapes {
		m.ids[s] = len(m.ids) + 1
		if s.inner == nil {
			fmt.Fprintf(m, "%sn%d%s\n", indent, m.ids[s], mermaidShape(s))
			continue
		}
		fmt.Fprintf(m, "%ssubgraph n%d [%s]\n%[1]s  direction TB\n", indent, m.ids[s], mermaidName(s, " "))
		m.level(s.inner, depth+1)
		fmt.Fprintf(m, "%send\n", indent)
	}
	for _, s := range v.shapes {
		for _, l := range s.out {
			arrow := "-->"
			if l.Dashed {
				arrow = "-.->"
			}
			if label := mermaidText(l.Label); label != "" {
				arrow += `|"` + label + `"|`
			}
			fmt.Fprintf(m, "%sn%d %s n%d\n", indent, m.ids[s], arrow, m.ids[l.to])
		}
	}
}

func mermaidShape(s *shape) string {
	switch {
	case s.Element == exclusiveGateway:
		return "{{" + mermaidName(s, "?") + "}}"
	case s.isGateway():
		return "{" + mermaidName(s, "#43;") + "}"
	case s.Element == startEvent:
		return "([" + mermaidName(s, "start") + "])"
	case s.isEvent():
		return "([" + mermaidName(s, "end") + "])"
	case s.Element == callActivity:
		return "[[" + mermaidName(s, " ") + "]]"
	}
	return "(" + mermaidName(s, " ") + ")"
}

func mermaidName(s *shape, unnamed string) string {
	name := cmp.Or(mermaidText(s.Label), unnamed)
	for _, remark := range remarks(s.node) {
		name += "<br>(" + mermaidText(remark) + ")"
	}
	return `"` + name + `"`
}

// mermaidText writes ASCII signs as entities: Mermaid reads HTML, Markdown,
// icons, formulas and its own directives even between quotes.
func mermaidText(s string) string {
	var b strings.Builder
	for _, r := range plain(s) {
		harmless := r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ?,'", r)
		// "direction TB" is a statement wherever it stands in a line.
		if harmless && (r != ' ' || !strings.HasSuffix(b.String(), "direction")) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
