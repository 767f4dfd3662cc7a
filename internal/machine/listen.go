package machine

import "github.com/steptable/steptable/internal/graph"

// WaitsFor reports whether the signal would fire a trigger, now or once the
// token has worked out its dates.
func (s *State) WaitsFor(g *graph.Graph, signal string) bool {
	for _, t := range s.Tokens {
		triggers := g.Node(t.Node).Triggers
		for i := range triggers {
			if trigger := &triggers[i]; trigger.On == graph.OnSignal && trigger.Signal == signal &&
				(s.Listens(t, trigger) || t.Phase == ResolvingDates && !s.Stopping(t)) {
				return true
			}
		}
	}
	return false
}
