// Package diagram draws a version of a process as SVG, Mermaid or BPMN.
//
//	g, err := engine.Graph(ctx, "checkout", 0)
//	svg := diagram.SVG(g, nil)
//
// A Graph that did not come from an engine is drawn empty.
package diagram

import (
	draw "github.com/steptable/steptable/internal/diagram"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
)

// SVG draws the process with marks, which are keyed by step ID and may be nil.
// A process from a BPMN file keeps the file's layout. All text is escaped, and
// the result has no styles or scripts, so it is safe to inline in a page.
func SVG(g *orchestrator.Graph, marks map[string]orchestrator.Mark) string {
	converted := make(map[string]draw.Mark, len(marks))
	for id, mark := range marks {
		converted[id] = draw.Mark(mark)
	}
	return draw.SVG(open(g), converted)
}

// Mermaid writes the process as a Mermaid flowchart.
func Mermaid(g *orchestrator.Graph) string { return draw.Mermaid(open(g)) }

// BPMN writes the process as a BPMN 2.0 document for a modeler to open. It shows
// the flow and holds no handlers or conditions that could run.
func BPMN(g *orchestrator.Graph) string { return draw.BPMN(open(g)) }

func open(g *orchestrator.Graph) *graph.Graph {
	if inner := sealed.Open[*graph.Graph](g); inner != nil {
		return inner
	}
	return &graph.Graph{Process: g.Process, Title: g.Title}
}
