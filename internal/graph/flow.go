package graph

import "slices"

// checkFlow finds faults in how tokens can move. Unreachable nodes are
// reported only in an otherwise sound graph, where they are not a side effect.
func (c *checker) checkFlow(sound bool) {
	c.checkSpinning()
	if sound {
		c.checkReachable()
	}
}

func (c *checker) checkReachable() {
	reached := map[string]bool{}
	for queue := c.starts(); len(queue) > 0; queue = queue[1:] {
		if n := c.byID[queue[0]]; n != nil && !reached[n.ID] {
			reached[n.ID] = true
			queue = append(queue, slices.Concat(n.Successors(), n.Entries, []string{n.Undo})...)
		}
	}
	for _, n := range c.Nodes {
		if !reached[n.ID] && !n.Hidden && n.UndoOf == "" {
			c.faults = append(c.faults, Fault{Node: n.ID, Problem: "can never be reached; remove it or lead to it", Unreachable: true})
		}
	}
}

// checkSpinning refuses a cycle that a token can go round without a step:
// nothing in it could change the payload, so it would never end.
func (c *checker) checkSpinning() {
	const visiting, visited = 1, 2
	marks := map[string]int{}
	var path []*Node
	var visit func(id string)
	visit = func(id string) {
		n := c.byID[id]
		if n == nil || marks[id] == visited {
			return
		}
		if marks[id] == visiting {
			cycle := path[slices.Index(path, n):]
			c.fault(cycle[len(cycle)-1].ID, "is on a loop that can go round with no step in it; put a step or a wait on every way round")
			return
		}
		marks[id], path = visiting, append(path, n)
		for _, next := range c.instantSuccessors(n) {
			visit(next)
		}
		marks[id], path = visited, path[:len(path)-1]
	}
	for _, n := range c.Nodes {
		visit(n.ID)
	}
}

// instantSuccessors lists where a token entering n can be next without a step.
func (c *checker) instantSuccessors(n *Node) []string {
	// Where a name is used twice, it is unknown which node an edge means.
	if n.IsStep() || c.ambiguous[n.ID] || n.Kind == Join && len(c.incoming[n.ID]) > 1 {
		return nil
	}
	var ids []string
	if n.Kind == Scope && !c.completesInstantly(n) {
		return nil
	}
	for _, edge := range n.Next {
		ids = append(ids, edge.To)
	}
	if len(ids) == 0 && n.Kind != Throw && n.Kind != Finish && n.Kind != HandOver {
		return []string{""} // the token ends
	}
	return ids
}

func (c *checker) completesInstantly(scope *Node) bool {
	if instant, known := c.instant[scope]; known {
		return instant
	}
	c.instant[scope] = false // until known, for a scope that wrongly contains itself
	ending := 0
	for _, entry := range scope.Entries {
		if c.endsInstantly(entry, map[string]bool{}) {
			ending++
		}
	}
	c.instant[scope] = ending == len(scope.Entries) || scope.Need > 0 && ending >= scope.Need
	return c.instant[scope]
}

func (c *checker) endsInstantly(id string, seen map[string]bool) bool {
	n := c.byID[id]
	if n == nil || seen[id] {
		return id == ""
	}
	seen[id] = true
	return slices.ContainsFunc(c.instantSuccessors(n), func(next string) bool {
		return c.endsInstantly(next, seen)
	})
}
