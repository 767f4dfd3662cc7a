package steps

import "github.com/steptable/steptable/internal/graph"

// limit is one bound on how a step's attempts run.
type limit[P any] struct{ graph.Limit }

func (c *compiler[P]) limit(n *graph.Node, limits []limit[P]) {
	for _, l := range limits {
		n.Limits = append(n.Limits, l.Limit)
	}
}
