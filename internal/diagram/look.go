package diagram

import "github.com/steptable/steptable/internal/graph"

// A look is the light theme's colours for one state.
type look struct {
	// name is the state for people, and its class after "d-".
	name                 string
	fill, stroke, accent string
	// glyph is the badge that tells the state without colour.
	glyph string
}

var (
	idle    = look{"", "#ffffff", "#b6c0cf", "#64748b", ""}
	taken   = look{"taken", "#f0fdf6", "#34b27b", "#0f8a55", "M-3.5 0l2.5 2.5l4.5-5"}
	current = look{"current", "#eff6ff", "#2563eb", "#2563eb", "M-1.5-3l4 3l-4 3z"}
	failed  = look{"failed", "#fef2f2", "#dc2626", "#dc2626", "M0-3.5v4M0 3.5v.1"}
	stopped = look{"stopped", "#f1f5f9", "#64748b", "#64748b", "M-3.5 0h7"}
	undone  = look{"undone", "#fffbeb", "#d99a1c", "#b45309", "M-1-4l-2.5 2.5l2.5 2.5M-3.5-1.5h4a2.7 2.7 0 0 1 0 5.4h-1"}
)

// heats are the looks of a heat map, from cool to hot.
var heats = []look{
	{"heat-1", "#fff7ed", "#fdba74", "#9a3412", ""},
	{"heat-2", "#ffe8cc", "#fb923c", "#9a3412", ""},
	{"heat-3", "#fed0a0", "#f97316", "#9a3412", ""},
	{"heat-4", "#fdb38a", "#c2410c", "#7c2d12", ""},
}

// heatOf returns nil for a heat too low to show.
func heatOf(m Mark) *look {
	if m.Heat >= 0.02 {
		return &heats[min(int(min(m.Heat, 1)*float64(len(heats))), len(heats)-1)]
	}
	return nil
}

const (
	canvasColour = "#ffffff"
	frameColour  = "#f8fafc"
	frameStroke  = "#d5dce6"
	lineColour   = "#8a97ab"
	textColour   = "#0f172a"
	mutedColour  = "#5b6b82"
)

// icons are strokes within 8 pixels of the origin.
var icons = map[string]string{
	"call":        "M1-7l-6 8h4.5l-.5 6l6-8h-4.5z",
	"database":    "M-6-4.5a6 2.5 0 0 1 12 0a6 2.5 0 0 1-12 0v9a6 2.5 0 0 0 12 0v-9M-6 0a6 2.5 0 0 0 12 0",
	"person":      "M-3-3.5a3 3 0 0 1 6 0a3 3 0 0 1-6 0M-6 7a6 5 0 0 1 12 0",
	"outside":     "M-1-5h-5v11h11v-5M2-7h5v5M7-7l-7 7",
	"children":    "M-7-3h10v10h-10zM-3-3v-4h10v10h-4",
	"message":     "M-6.5-4.5h13v9h-13zM-6.5-4.5l6.5 5l6.5-5",
	"timer":       "M-7 0a7 7 0 0 1 14 0a7 7 0 0 1-14 0M0-4v4l3 2",
	"error":       "M-5.5 6l3-11l4.5 6.5l3.5-7.5l-3 11l-4.5-6.5z",
	"compensate":  "M-1-4.5v9l-6-4.5zM5-4.5v9l-6-4.5z",
	"terminate":   "M-4-4h8v8h-8z",
	"link":        "M-6 0h12M2-4l4 4l-4 4",
	"signal":      "M0-6.5l6 10.5h-12z",
	"escalation":  "M0-6.5l5 12l-5-4.5l-5 4.5z",
	"conditional": "M-4.5-6h9v12h-9zM-2.5-3h5M-2.5 0h5M-2.5 3h5",
	"cancel":      "M-4.5-4.5l9 9M4.5-4.5l-9 9",

	exclusiveGateway: "M-4.5-4.5l9 9M4.5-4.5l-9 9",
	parallelGateway:  "M-6 0h12M0-6v12",
	inclusiveGateway: "M-6 0a6 6 0 0 1 12 0a6 6 0 0 1-12 0",
	complexGateway:   "M-6 0h12M0-6v12M-4.2-4.2l8.4 8.4M4.2-4.2l-8.4 8.4",
	eventGateway:     "M0-6l6 4.4l-2.3 7h-7.4l-2.3-7z",
}

// icon is the path of the symbol that tells what kind of shape s is, or "".
func (s *shape) icon() string {
	switch {
	case s.isGateway():
		return icons[s.Element]
	case s.isEvent():
		return icons[s.Marker]
	case s.node == nil:
		return ""
	case s.node.Kind == graph.Wait && s.trigger != nil:
		return icons[triggerMarker(s.trigger)]
	case s.Element == receiveTask && !s.card:
		return icons["message"]
	}
	return icons[kindIcons[s.node.Kind]]
}

var kindIcons = map[graph.Kind]string{
	graph.Call: "call", graph.Tx: "database", graph.Task: "person", graph.External: "outside",
	graph.Wait: "timer", graph.Spawn: "children",
}
