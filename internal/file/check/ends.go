package check

import (
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// onward lists where the token in n can go itself, which leaves out the tokens that start beside it.
func onward(n *graph.Node) []string {
	var ids []string
	for _, edge := range n.Next {
		ids = append(ids, edge.To)
	}
	for _, trigger := range n.Triggers {
		if !trigger.NonInterrupting {
			ids = append(ids, trigger.Next)
		}
	}
	return ids
}

// checkEnds reports, once each, the loops that a token can never leave.
func (f *File) checkEnds(g *graph.Graph, where func(string) Place) {
	sources := map[string][]string{}
	var ends []string
	for _, n := range g.Nodes {
		for _, to := range onward(n) {
			sources[to] = append(sources[to], n.ID)
		}
		if len(n.Next) == 0 && n.Kind != graph.Wait || len(onward(n)) == 0 {
			ends = append(ends, n.ID)
		}
	}
	settled := map[string]bool{}
	settle := func(queue ...string) {
		for ; len(queue) > 0; queue = queue[1:] {
			if !settled[queue[0]] {
				settled[queue[0]] = true
				queue = append(queue, sources[queue[0]]...)
			}
		}
	}
	settle(ends...)
	for _, n := range g.Nodes {
		// Whatever follows a trapped node is trapped too, so walking on finds the loop.
		for seen := map[string]bool{}; n != nil && !settled[n.ID] && !seen[n.ID]; n = g.Node(onward(n)[0]) {
			seen[n.ID] = true
		}
		if n == nil || settled[n.ID] {
			continue
		}
		settle(n.ID)
		if stoppable(g, n) {
			f.Warn(where(n.ID), "is on a loop with no way out; it ends only if an event or another branch stops it")
		} else {
			f.Fault(where(n.ID), "is on a loop with no way to an end; add a gateway with a way out")
		}
	}
}

// stoppable reports whether something other than the token in n could end it.
func stoppable(g *graph.Graph, n *graph.Node) bool {
	return slices.ContainsFunc(g.Nodes, func(other *graph.Node) bool {
		switch other.Kind {
		case graph.Finish, graph.Throw, graph.Exit:
			return true
		case graph.Scope:
			return len(onward(other)) > len(other.Next) && g.Within(n.ID, other.ID)
		}
		return false
	})
}
