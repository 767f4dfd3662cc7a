package machine

import (
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// LabelsOn returns what the instance is labelled by while it is on g.
func (s *State) LabelsOn(g *graph.Graph) []graph.Label {
	if s.Labels != nil {
		return *s.Labels
	}
	return g.Labels
}

// Relabel has the instance labelled as another version says.
type Relabel struct{ Labels []graph.Label }

func (r Relabel) apply(m *machine) error {
	m.Labels = nil
	if !slices.Equal(r.Labels, m.graph.Labels) {
		m.Labels = new(append([]graph.Label{}, r.Labels...))
	}
	return nil
}
