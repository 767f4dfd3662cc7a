package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// branch leaves a gateway, by way of a job if it has conditions to ask.
func (m *machine) branch(t *Token) {
	if slices.ContainsFunc(m.node(t).Next, func(e graph.Edge) bool { return !e.When.IsZero() }) {
		m.startJob(t, Choosing)
		return
	}
	m.choose(t, nil)
}

// choose leaves a gateway, given the conditions that hold.
func (m *machine) choose(t *Token, holding []graph.Ref) {
	n := m.node(t)
	var taken, defaults []graph.Edge
	for _, edge := range n.Next {
		if edge.Default {
			defaults = append(defaults, edge)
		} else if edge.When.IsZero() || slices.Contains(holding, edge.When) {
			taken = append(taken, edge)
		}
	}
	if len(taken) == 0 {
		taken = defaults
	}
	if len(taken) == 0 && len(n.Next) > 0 {
		m.park(t, Entry{Detail: fmt.Sprintf("no condition of %q holds and it has no default; edit the payload and retry", n.Title())})
		return
	}
	if n.Kind == graph.Choice && len(taken) > 1 {
		taken = taken[:1]
	}
	if t.Phase != Choosing {
		m.logPassed(t)
	}
	m.remove(t)
	for _, edge := range taken {
		if t.Phase == Choosing {
			m.log(t, Entry{Outcome: LogBranch, Detail: cmp.Or(edge.Label, edge.To)})
		}
		m.place(edge.To, t.Parent, t.Node)
	}
}

// advanceJoin fires the join that t waits at, using one token from each edge.
func (m *machine) advanceJoin(t *Token) bool {
	missing := slices.Clone(m.graph.Incoming(t.Node))
	var arrived, others []*Token
	for _, other := range m.Tokens {
		if other.Parent != t.Parent {
			continue
		}
		if other.Node != t.Node || other.Phase != Joining || other.Stop != nil {
			others = append(others, other)
		} else if at := slices.Index(missing, other.Via); at >= 0 {
			missing, arrived = slices.Delete(missing, at, at+1), append(arrived, other)
		}
	}
	if len(arrived) == 0 {
		arrived = []*Token{t} // put here by an operator, not by an edge
	}
	if len(missing) > 0 && (m.node(t).Kind == graph.Join || m.canStillArrive(others, t.Node, missing)) {
		return false
	}
	for _, other := range arrived {
		m.base = max(m.base, other.Since)
	}
	for _, other := range arrived[1:] {
		m.remove(other)
	}
	arrived[0].Job = Job{}
	m.branch(arrived[0])
	return true
}

func (m *machine) canStillArrive(tokens []*Token, merge string, sources []string) bool {
	return slices.ContainsFunc(tokens, func(t *Token) bool {
		if t.Node == merge {
			return t.Phase == Arriving
		}
		return slices.ContainsFunc(sources, func(source string) bool {
			return t.Node == source || m.graph.Reaches(t.Node, source, merge)
		})
	})
}

// parkStrandedJoin parks a join when every token of its scope is at one, so
// that nothing could ever arrive.
func (m *machine) parkStrandedJoin() bool {
	for _, t := range m.Tokens {
		if t.Phase == Joining && !slices.ContainsFunc(m.Tokens, func(other *Token) bool {
			return other.Parent == t.Parent && (other.Phase != Joining || other.Parked)
		}) {
			m.park(t, Entry{Detail: fmt.Sprintf("the join %q waits for a branch that can no longer arrive; skip it, or mend the definition and migrate", m.node(t).Title())})
			return true
		}
	}
	return false
}
