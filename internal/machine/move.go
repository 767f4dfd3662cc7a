package machine

import (
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// Move stops a step and goes on at another, undoing nothing. To reach a step
// outside its scope, it stops that whole scope.
type Move struct {
	By
	Step, To string
}

func (c Move) apply(m *machine) error {
	t, err := m.pick(c.Step)
	if err != nil {
		return err
	}
	if t.Unresolved {
		return refuse("%q is being stopped, and can be retried or skipped but not moved", t.Node)
	}
	if t.Undoing != nil {
		return refuse("%q is an undo, which can be retried or skipped but not moved", t.Node)
	}
	if t.Phase == Watching {
		return refuse("%q is asking its conditions, which can be retried or skipped but not moved", t.Node)
	}
	if t.Final {
		return refuse("%q closes %q, and can be retried or skipped but not moved", t.Node, m.ScopeOf(t))
	}
	target, err := m.destination(c.To)
	if err != nil {
		return err
	}
	leaving := t
	for leaving != nil && m.ScopeOf(leaving) != target.Scope {
		leaving = m.Token(leaving.Parent)
	}
	if leaving == nil {
		return refuse("%q is inside %q and %q is not; move to %q, or to a scope around it", target.ID, target.Scope, t.Node, target.Scope)
	}
	if scope := m.graph.Node(target.Scope); scope != nil && (scope.Passes > 0 || slices.Contains(scope.Finally, target.ID)) {
		return refuse("%q only runs as a part of %q; move to that, or skip the step", target.ID, scope.ID)
	}
	if err := m.checkBranches(leaving, target); err != nil {
		return err
	}
	c.Reason = fmt.Sprintf("to %q: %s", target.ID, c.Reason)
	m.logCommand(t, LogMoved, c.By)
	leaving.Stop = &Stop{Then: ThenGoTo, Target: target.ID, Reason: text.Clean("moved by " + c.Actor)}
	return nil
}

// ScopeOf names the scope that t runs in. A hand-over runs at the top, wherever its node is.
func (s *State) ScopeOf(t *Token) string {
	if parent := s.Token(t.Parent); parent != nil {
		return parent.Node
	}
	return ""
}

// destination finds a node by its id or its label.
func (m *machine) destination(name string) (*graph.Node, error) {
	var labelled []*graph.Node
	var steps []string
	for _, n := range m.graph.Nodes {
		if n.UndoOf != "" {
			continue
		}
		if n.ID == name {
			return n, nil
		}
		if n.Label == name {
			labelled = append(labelled, n)
		}
		if n.IsStep() {
			steps = append(steps, fmt.Sprintf("%q", n.ID))
		}
	}
	if len(labelled) != 1 {
		return nil, refuse("%q does not name one step of its version, which has %s", name, enumerate(steps))
	}
	return labelled[0], nil
}

// checkBranches refuses a move after which work would be done twice, or a join would wait for ever.
func (m *machine) checkBranches(t *Token, target *graph.Node) error {
	if target.Kind == graph.Join && !slices.Contains(m.graph.Incoming(target.ID), t.Node) {
		return refuse("%q is a join; move to the last step before it, and skip that", target.ID)
	}
	before, after := m.branchFrom(t.Node), m.branchFrom(target.ID)
	for _, other := range m.Tokens {
		if other == t || other.Parent != t.Parent || other.Undoing != nil {
			continue
		}
		ahead, position := m.branchFrom(other.Node), other.Node
		if other.Via != "" {
			position = other.Via
		}
		if !target.IsJoin() && ahead[target.ID] || after[position] {
			return refuse("another branch is at %q, and the move would run its steps twice; move within this branch", other.Node)
		}
		for _, n := range m.graph.Nodes {
			if n.Kind == graph.Join && ahead[n.ID] && before[n.ID] && !after[n.ID] {
				return refuse("the branch at %q would wait for ever at the join %q; move within this branch", other.Node, n.ID)
			}
		}
	}
	return nil
}

// branchFrom returns the nodes that a token at id can come to, up to and including the first join.
func (m *machine) branchFrom(id string) map[string]bool {
	seen := map[string]bool{}
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		if n := m.graph.Node(queue[0]); !seen[n.ID] {
			seen[n.ID] = true
			if !n.IsJoin() {
				queue = append(queue, n.Successors()...)
			}
		}
	}
	return seen
}
