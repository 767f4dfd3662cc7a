package check

import (
	"math/big"

	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

// checkOverlap warns of a scope with variables of its own that two tokens may be
// in at once. They would share those variables, which are kept by the scope's id.
func (f *File) checkOverlap(g *graph.Graph, where func(string) Place) {
	var openers []*graph.Node
	for _, node := range g.Nodes {
		if !node.Hidden {
			continue
		}
		if r, err := recipe.Of(node.Handler); err == nil && (r.Do == recipe.First || r.Do == recipe.Enter) {
			openers = append(openers, node)
		}
	}
	if len(openers) == 0 {
		return
	}
	n := newNet(g)
	if len(n.places) > maxPlaces {
		return
	}
	if n.synchroniseMerges(); !n.explore() {
		return
	}
	for _, opener := range openers {
		for outer := g.Node(opener.Scope); outer != nil; outer = g.Node(outer.Scope) {
			if p := n.places[[2]string{outer.ID}]; n.together[p].Bit(p) == 1 {
				f.Warn(where(opener.ID), "may be entered by a second branch while the first is inside, and the two would share its loop or "+
					"input variables; join the branches before it, or move it into a called process")
			}
		}
	}
}

// synchroniseMerges makes each inclusive join leave no token behind that could have reached it.
func (n *net) synchroniseMerges() {
	sources := map[int][]int{}
	for _, m := range n.moves {
		for _, p := range m.to {
			sources[p] = append(sources[p], m.from...)
		}
	}
	for i := range n.moves {
		m := &n.moves[i]
		if !m.merges {
			continue
		}
		m.drained = new(big.Int)
		for queue := []int{m.from[0]}; len(queue) > 0; queue = queue[1:] {
			if m.drained.Bit(queue[0]) == 0 {
				m.drained.SetBit(m.drained, queue[0], 1)
				queue = append(queue, sources[queue[0]]...)
			}
		}
	}
}
