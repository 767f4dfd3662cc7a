package graph

import "slices"

// ListensFor reports whether any step has a trigger for the signal.
func (g *Graph) ListensFor(signal string) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool {
		return slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return t.On == OnSignal && t.Signal == signal })
	})
}
