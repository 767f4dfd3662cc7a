package graph

// File is what a definition file compiles to.
type File struct {
	// Processes are the file's own, in its order.
	Processes []*Graph
	// Parts are the child processes generated from each one's multi-instance activities.
	Parts map[string][]*Graph
	// Decisions are those of a DMN file, which is stored whole as Source.
	Decisions []Decision
	Source    []byte
}

// Decision is one decision of a DMN file.
type Decision struct{ Key, Name, Tag, Fingerprint string }

// All lists the processes, each followed by its parts.
func (f File) All() []*Graph {
	var all []*Graph
	for _, g := range f.Processes {
		all = append(append(all, g), f.Parts[g.Process]...)
	}
	return all
}

// Starter is a way to begin an instance at a node other than Graph.Start.
type Starter struct {
	Node string `json:"node"`
	// Signal begins an instance when it is sent with a start.
	Signal string `json:"signal,omitempty"`
	// Broadcast says that a broadcast of Signal begins one too.
	Broadcast bool `json:"broadcast,omitempty"`
	// Cron begins an instance on a schedule.
	Cron string `json:"cron,omitempty"`
}

// Drawing is the layout that a definition file came with, in its own pixels.
type Drawing struct {
	Shapes []Shape `json:"shapes,omitempty"`
	Lines  []Line  `json:"lines,omitempty"`
}

// Shape is where one element stands.
type Shape struct {
	// ID is a node's ID, or the file's own for a pool, lane or note.
	ID string `json:"id"`
	// Element is the BPMN element's name: "userTask", "boundaryEvent", "lane".
	Element string `json:"element"`
	// Marker is an event's kind: "timer", "message", "error", "compensate", "terminate", "link".
	Marker string `json:"marker,omitempty"`
	Label  string `json:"label,omitempty"`
	Box    Box    `json:"box"`
	// LabelBox is where the file puts an outside label.
	LabelBox Box `json:"labelBox,omitzero"`
}

// Box is a rectangle.
type Box struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
	W float64 `json:"w"`
	H float64 `json:"h"`
}

// Line is the route of a flow between two shapes.
type Line struct {
	From     string       `json:"from"`
	To       string       `json:"to"`
	Label    string       `json:"label,omitempty"`
	LabelBox Box          `json:"labelBox,omitzero"`
	Points   [][2]float64 `json:"points"`
	// Dashed marks an association or a message flow.
	Dashed bool `json:"dashed,omitempty"`
}
