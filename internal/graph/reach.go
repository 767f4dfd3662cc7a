package graph

import "slices"

// reachability says, by node id, how a token that enters the node can end.
type reachability struct {
	// finishing holds the nodes from which it can come to the end of their scope.
	finishing map[string]bool
	// escaping holds those from which it can reject, or end the instance.
	escaping map[string]bool
}

// CanFinish reports whether a token that enters id can come to the end of its scope.
func (g *Graph) CanFinish(id string) bool { return g.reachability().finishing[id] }

// CanFinishFrom is CanFinish for a token that is in n already. completes says
// whether the node's own work still can.
func (g *Graph) CanFinishFrom(n *Node, completes bool) bool {
	return n.leadsTo(g.reachability().finishing, completes)
}

// CanEscape reports whether a token that enters id can come to a node that rejects, or ends the instance.
func (g *Graph) CanEscape(id string) bool { return g.reachability().escaping[id] }

func (n *Node) leadsTo(finishing map[string]bool, completes bool) bool {
	return completes && (len(n.Next) == 0 || slices.ContainsFunc(n.Next, func(e Edge) bool { return finishing[e.To] })) ||
		slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return !t.NonInterrupting && finishing[t.Next] })
}

// findReachability works backwards, which is mostly the order in which the answers spread.
func (g *Graph) findReachability() reachability {
	r := reachability{map[string]bool{}, map[string]bool{}}
	for known := -1; known < len(r.finishing)+len(r.escaping); {
		known = len(r.finishing) + len(r.escaping)
		for _, n := range slices.Backward(g.Nodes) {
			if n.leadsTo(r.finishing, n.canComplete(r.finishing)) {
				r.finishing[n.ID] = true
			}
			if n.escapes() || slices.ContainsFunc(append(n.Successors(), n.Entries...), func(id string) bool { return r.escaping[id] }) {
				r.escaping[n.ID] = true
			}
		}
	}
	return r
}

func (n *Node) escapes() bool { return n.Kind == Throw || n.Kind == Finish || n.Kind == HandOver }

func (n *Node) canComplete(finishing map[string]bool) bool {
	if n.Kind != Scope {
		return n.Kind != Wait && !n.escapes()
	}
	able := 0
	for _, entry := range n.Entries {
		if finishing[entry] {
			able++
		}
	}
	return able == len(n.Entries) || n.Need > 0 && able >= n.Need
}

// BeginsWithWork reports whether entering n at once runs a handler or hands out work.
func (g *Graph) BeginsWithWork(n *Node) bool {
	switch n.Kind {
	case Call, Tx, Task, External:
		return true
	}
	return slices.ContainsFunc(n.Entries, func(id string) bool { return g.BeginsWithWork(g.byID[id]) })
}
