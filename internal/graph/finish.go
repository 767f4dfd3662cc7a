package graph

import "slices"

// CanFinish reports whether a token that enters id can ever come to the end of
// its scope, rather than loop for ever, reject or end the instance.
func (g *Graph) CanFinish(id string) bool { return g.finishing()[id] }

// CanFinishFrom is CanFinish for a token that is in n already. completes says
// whether the node's own work still can.
func (g *Graph) CanFinishFrom(n *Node, completes bool) bool {
	return n.leadsTo(g.finishing(), completes)
}

func (n *Node) leadsTo(finishing map[string]bool, completes bool) bool {
	return completes && (len(n.Next) == 0 || slices.ContainsFunc(n.Next, func(e Edge) bool { return finishing[e.To] })) ||
		slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return !t.Beside && finishing[t.Next] })
}

// findFinishing works backwards, which is mostly the order in which the answer spreads.
func (g *Graph) findFinishing() map[string]bool {
	finishing := map[string]bool{}
	for known := -1; known < len(finishing); {
		known = len(finishing)
		for _, n := range slices.Backward(g.Nodes) {
			if !finishing[n.ID] && n.leadsTo(finishing, n.canComplete(finishing)) {
				finishing[n.ID] = true
			}
		}
	}
	return finishing
}

func (n *Node) canComplete(finishing map[string]bool) bool {
	switch n.Kind {
	case Wait, Throw, Finish, HandOver:
		return false
	case Scope:
		able := 0
		for _, entry := range n.Entries {
			if finishing[entry] {
				able++
			}
		}
		return able == len(n.Entries) || n.Need > 0 && able >= n.Need
	}
	return true
}

// BeginsWithWork reports whether entering n at once runs a handler or hands out work.
func (g *Graph) BeginsWithWork(n *Node) bool {
	switch n.Kind {
	case Call, Tx, Task, External:
		return true
	}
	return slices.ContainsFunc(n.Entries, func(id string) bool { return g.BeginsWithWork(g.byID[id]) })
}
