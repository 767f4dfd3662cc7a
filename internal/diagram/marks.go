package diagram

import (
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

// Mark is what to show on one node.
type Mark struct {
	Taken, Current, Failed, Undone bool
	Stopped                        bool
	// Count is shown in a badge if it is positive.
	Count int
	Note  string
	// Heat, from 0 to 1, colours a node that has no state.
	Heat float64
}

func (m Mark) reached() bool { return m.Taken || m.Current || m.Failed || m.Undone || m.Stopped }

// A trail is the way an instance went. Marks name only nodes, and often only
// steps, so it holds what follows from them and leaves out what is in doubt.
type trail struct {
	marks   map[*shape]Mark
	reached map[*shape]bool
	// busy holds the scopes that a token is still in.
	busy  map[*shape]bool
	taken map[*link]bool
	into  map[*shape][]*link
}

func follow(g *graph.Graph, f *figure, marks map[string]Mark) *trail {
	t := &trail{marks: map[*shape]Mark{}, reached: map[*shape]bool{}, busy: map[*shape]bool{}, taken: map[*link]bool{}, into: map[*shape][]*link{}}
	var roots []*shape
	entered := map[*shape]bool{}
	for _, l := range f.links {
		entered[l.to] = entered[l.to] || !l.association
	}
	for _, s := range f.shapes {
		if !entered[s] {
			roots = append(roots, s)
		}
	}
	t.placeMarks(g, f, marks)
	order := markLoops(roots)
	for _, l := range f.links {
		if !l.association && !l.back {
			t.into[l.to] = append(t.into[l.to], l)
		}
	}
	for _, s := range slices.Backward(f.shapes) {
		if t.reached[s] && s.parent != nil && s.parent.isScope() {
			t.reached[s.parent] = true
			t.busy[s.parent] = t.busy[s.parent] || t.busy[s] || t.marks[s].Current || t.marks[s].Failed
		}
	}
	for _, s := range order {
		t.traceBack(s)
	}
	for _, s := range slices.Backward(order) {
		if t.reached[s] {
			t.traceOn(s)
		}
	}
	return t
}

// placeMarks gives each shape its mark. A node that has no shape (an undo, a
// loader's helper, a step in a collapsed sub-process) shows on the shape that
// stands for it, so that a stuck instance is never out of sight.
func (t *trail) placeMarks(g *graph.Graph, f *figure, marks map[string]Mark) {
	byID := map[string]*shape{}
	for _, s := range f.shapes {
		if s.ID != "" {
			byID[s.ID], t.marks[s] = s, marks[s.ID]
		}
	}
	for _, n := range g.Nodes {
		own := marks[n.ID]
		if byID[n.ID] != nil || own == (Mark{}) || n.Hidden && !n.IsStep() {
			continue
		}
		if s := standIn(g, n, byID); s != nil {
			m := t.marks[s]
			m.Current, m.Failed = m.Current || own.Current, m.Failed || own.Failed
			m.Undone = m.Undone || own.Taken && !own.Stopped && !own.Failed && n.UndoOf == s.ID
			m.Heat = max(m.Heat, own.Heat)
			if !own.Taken {
				m.Count += own.Count
			}
			t.marks[s] = m
		}
	}
	for s, m := range t.marks {
		t.reached[s] = m.reached()
	}
}

func standIn(g *graph.Graph, n *graph.Node, byID map[string]*shape) *shape {
	if s := byID[n.UndoOf]; s != nil {
		return s
	}
	for range g.Nodes {
		// A helper is named "owner (part)".
		if owner, _, _ := strings.Cut(n.ID, " ("); n.Hidden && byID[owner] != nil {
			return byID[owner]
		}
		if n = g.Node(n.Scope); n == nil {
			break
		}
		if s := byID[n.ID]; s != nil {
			return s
		}
	}
	return nil
}

// isSilent reports whether a token may have passed s without leaving a mark.
func isSilent(s *shape) bool { return s.node == nil || !s.node.IsStep() }

// traceBack reaches the silent shape that is the only way to a reached one.
func (t *trail) traceBack(s *shape) {
	if !t.reached[s] || len(t.into[s]) == 0 {
		return
	}
	var silent []*shape
	for _, l := range t.into[s] {
		if t.reached[l.from] {
			return
		}
		if isSilent(l.from) {
			silent = append(silent, l.from)
		}
	}
	if len(silent) == 1 {
		t.reached[silent[0]] = true
	}
}

// traceOn decides which links a token took out of a reached shape.
func (t *trail) traceOn(s *shape) {
	m := t.marks[s]
	left := m.Taken || m.Undone || !m.reached() && !t.busy[s]
	forks := s.Element != exclusiveGateway && s.Element != eventGateway && s.Element != inclusiveGateway
	var possible, silent []*link
	decided := false
	for _, l := range s.out {
		switch beside := l.boundary != nil && l.boundary.isBeside(); {
		case t.reached[l.to] && t.onlyWay(l):
			t.take(l)
			decided = decided || !beside
		case beside:
		case t.reached[l.to] && l.back && m.Count > 1 && l.boundary == nil:
			t.take(l)
		case t.reached[l.to]:
			possible = append(possible, l)
		case isSilent(l.to) && l.boundary == nil:
			silent = append(silent, l)
		}
	}
	if !left || decided && (!s.isGateway() || !forks) {
		return
	}
	finished := !m.Current && !m.Failed && !m.Undone && !m.Stopped && !t.busy[s]
	for _, l := range possible {
		if len(possible) == 1 && (l.boundary == nil || silent == nil) || forks && l.boundary == nil {
			// Out of a loop that ends the process, the way back is only a guess.
			if !l.back || silent == nil || t.marks[l.to].Current || t.marks[l.to].Failed {
				t.take(l)
				decided = true
			}
		}
	}
	if finished && (forks || !decided && len(silent) == 1) {
		for _, l := range silent {
			t.take(l)
			t.reached[l.to] = t.reached[l.to] || !t.waitsForOthers(l.to)
		}
	}
}

// onlyWay reports whether no other link could have led to l's target.
func (t *trail) onlyWay(l *link) bool {
	return !l.back && !slices.ContainsFunc(t.into[l.to], func(other *link) bool { return other != l && t.reached[other.from] })
}

// waitsForOthers reports whether s is a join that some way has yet to arrive at.
func (t *trail) waitsForOthers(s *shape) bool {
	if !s.isGateway() || s.Element == exclusiveGateway {
		return false
	}
	arrived := 0
	for _, l := range t.into[s] {
		if t.taken[l] {
			arrived++
		}
	}
	if s.node != nil || s.parent == nil || s.parent.node == nil {
		return arrived < len(t.into[s])
	}
	if scope := s.parent.node; scope.Need > 0 {
		return arrived < scope.Need
	}
	return arrived < len(s.parent.node.Entries)
}

func (t *trail) take(l *link) {
	t.taken[l] = true
	if l.boundary != nil {
		t.reached[l.boundary] = true
	}
}

// state is the one look that a shape gets.
func (t *trail) state(s *shape) *look {
	switch m := t.marks[s]; {
	case m.Failed:
		return &failed
	case m.Current || t.busy[s]:
		return &current
	case m.Undone:
		return &undone
	case m.Stopped:
		return &stopped
	case t.reached[s]:
		return &taken
	}
	return &idle
}
