package check

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/steptable/steptable/internal/graph"
)

func randomGraph(r *rand.Rand) *graph.Graph {
	const size = 8
	g := &graph.Graph{Process: "p", Start: "0"}
	for i := range size {
		n := &graph.Node{ID: fmt.Sprint(i), Kind: []graph.Kind{graph.Split, graph.Choice, graph.Join}[r.IntN(min(2+i, 3))]}
		for range r.IntN(2) + 1 {
			if to := i - 1 + r.IntN(5); 0 < to && to < size {
				n.Next = append(n.Next, graph.Edge{To: fmt.Sprint(to)})
			}
		}
		g.Nodes = append(g.Nodes, n)
	}
	_ = g.Seal() // for its index; most of these graphs have other faults
	return g
}

// play moves tokens at random, and notes the nodes that fire.
func play(g *graph.Graph, r *rand.Rand, fired map[string]bool) {
	tokens := [][2]string{{"", g.Start}}
	for step := 0; step < 60 && len(tokens) > 0; step++ {
		token := tokens[r.IntN(len(tokens))]
		n, sources := g.Node(token[1]), []string{token[0]}
		if n.Kind == graph.Join {
			sources = g.Incoming(n.ID)
		}
		rest := slices.Clone(tokens)
		for _, source := range sources {
			if at := slices.Index(rest, [2]string{source, n.ID}); at >= 0 {
				rest = slices.Delete(rest, at, at+1)
			}
		}
		if len(rest) != len(tokens)-len(sources) {
			continue
		}
		edges := n.Next
		if n.Kind == graph.Choice && len(edges) > 0 {
			edges = []graph.Edge{edges[r.IntN(len(edges))]}
		}
		tokens, fired[n.ID] = rest, true
		for _, edge := range edges {
			tokens = append(tokens, [2]string{n.ID, edge.To})
		}
	}
}

func TestNoJoinThatCanFireIsRefused(t *testing.T) {
	r, refused := rand.New(rand.NewPCG(1, 2)), 0
	for i := range 1000 {
		g, f, fired := randomGraph(r), new(File), map[string]bool{}
		f.checkJoins(g, func(node string) Place { return Place{Element: node} })
		for range 20 * len(f.Faults) {
			play(g, r, fired)
		}
		for _, fault := range f.Faults {
			if refused++; fired[fault.Element] {
				t.Fatalf("graph %d: the join %s fired", i, fault.Element)
			}
		}
	}
	if refused < 100 {
		t.Errorf("only %d joins were refused, so the test shows little", refused)
	}
}
