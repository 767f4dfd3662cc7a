package check

import (
	"math/big"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// Past these sizes the check of joins gives no verdict. The machine still parks
// an instance whose join is stranded.
const (
	maxPlaces = 4000
	maxVisits = 200_000
)

// net is a graph as a Petri net: a place is a node, or one way into a join.
type net struct {
	places map[[2]string]int
	moves  []move
	// together[p] has a bit for each place that may hold a token while p does.
	together []big.Int
	marked   big.Int
}

type move struct {
	from, to []int
	join     *graph.Node
	possible bool
	// merges marks the move of an inclusive join. After it, the places in drained are empty.
	merges  bool
	drained *big.Int
}

// checkJoins finds the joins whose incoming flows can never all hold a token at
// one time. It takes every condition as possible, so it refuses no sound graph.
func (f *File) checkJoins(g *graph.Graph, where func(string) Place) {
	n := newNet(g)
	if len(n.places) > maxPlaces || !n.explore() {
		return
	}
	for _, m := range n.moves {
		if m.join != nil && !m.possible && slices.ContainsFunc(m.from, n.isMarked) {
			f.Fault(where(m.join.ID), "is a join that can never fire, because its %d incoming flows are never all taken; "+
				"bring alternatives and loops together with an exclusive gateway", len(m.from))
		}
	}
}

func newNet(g *graph.Graph) *net {
	n := &net{places: map[[2]string]int{}}
	at := func(source string, ids ...string) []int {
		var places []int
		for _, id := range ids {
			key := [2]string{id}
			if target := g.Node(id); target != nil && target.Kind == graph.Join {
				key[1] = source
			}
			if _, known := n.places[key]; !known {
				n.places[key] = len(n.places)
			}
			places = append(places, n.places[key])
		}
		return places
	}
	n.moves = append(n.moves, move{to: at("", g.Start)})
	for _, starter := range g.Starters {
		n.moves = append(n.moves, move{to: at("", starter.Node)})
	}
	for _, node := range g.Nodes {
		own := move{from: at("", node.ID), merges: node.Kind == graph.Merge}
		if sources := g.Incoming(node.ID); node.Kind == graph.Join && len(sources) > 0 {
			own = move{join: node}
			for _, source := range sources {
				own.from = append(own.from, at(source, node.ID)...)
			}
		}
		for _, edge := range node.Next {
			if node.Kind == graph.Choice {
				n.moves = append(n.moves, move{from: own.from, to: at(node.ID, edge.To)})
			} else {
				own.to = append(own.to, at(node.ID, edge.To)...)
			}
		}
		// Tokens never meet across scopes, so each scope is a beginning of its own.
		n.moves = append(n.moves, own, move{to: at("", node.Entries...)})
		for _, trigger := range node.Triggers {
			fired := move{from: own.from, to: at(node.ID, trigger.Next)}
			if trigger.NonInterrupting {
				fired.to = append(fired.to, own.from...)
			}
			n.moves = append(n.moves, fired)
		}
	}
	return n
}

func (n *net) isMarked(place int) bool { return n.marked.Bit(place) == 1 }

// explore makes moves until nothing changes, and reports whether it got that far.
func (n *net) explore() bool {
	n.together = make([]big.Int, len(n.places))
	for visits, changed := 0, true; changed; {
		changed = false
		for i := range n.moves {
			pairs := len(n.moves[i].from)*len(n.moves[i].from) + len(n.moves[i].to)*len(n.moves[i].to)
			if visits += 1 + pairs/64; visits > maxVisits {
				return false
			}
			changed = n.try(&n.moves[i]) || changed
		}
	}
	return true
}

func (n *net) try(m *move) (changed bool) {
	var bystanders big.Int
	for i, p := range m.from {
		if !n.isMarked(p) || slices.ContainsFunc(m.from[:i], func(q int) bool { return q != p && n.together[p].Bit(q) == 0 }) {
			return false
		}
		if i == 0 {
			bystanders.Set(&n.together[p])
		}
		bystanders.And(&bystanders, &n.together[p])
	}
	if m.drained != nil {
		bystanders.AndNot(&bystanders, m.drained)
	}
	changed, m.possible = !m.possible, true
	for i, p := range m.to {
		n.marked.SetBit(&n.marked, p, 1)
		fresh := new(big.Int).Set(&bystanders)
		for _, sibling := range m.to[:i] {
			fresh.SetBit(fresh, sibling, 1)
		}
		for fresh.AndNot(fresh, &n.together[p]); fresh.Sign() != 0; changed = true {
			q := fresh.BitLen() - 1
			fresh.SetBit(fresh, q, 0)
			n.together[p].SetBit(&n.together[p], q, 1)
			n.together[q].SetBit(&n.together[q], p, 1)
		}
	}
	return changed
}
