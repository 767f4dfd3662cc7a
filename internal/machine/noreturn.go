package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// passNoReturn makes the work so far final, because t's point of no return has happened.
// Work that is being undone already, and that of t's rivals in a race, is not.
func (m *machine) passNoReturn(t *Token) {
	m.Irreversible, m.NoReturn = m.Depth > 0, cmp.Or(m.NoReturn, m.node(t).Title())
	around := map[int]bool{0: true}
	for ; t != nil; t = m.Token(t.Parent) {
		around[t.Run] = true
	}
	kept := m.Undo[:0]
	for _, done := range m.Undo {
		owner := m.Token(done.Owner)
		stays, inOtherRace := owner != nil && m.isDecidedRace(owner), false
		for ; owner != nil && !around[owner.Run]; owner = m.Token(owner.Parent) {
			isBranch := m.race(owner) != nil
			stays = stays || isBranch && around[owner.Parent] || owner.Stop != nil && owner.Stop.Undo
			inOtherRace = inOtherRace || isBranch
		}
		done.IfLost = done.IfLost || !stays
		if stays || inOtherRace {
			kept = append(kept, done)
		}
	}
	m.Undo = kept
}

// isGuarded reports whether n is a point of no return whose outcome can be
// unknown, with no undo of its own to find out.
func isGuarded(n *graph.Node) bool {
	return n.NoReturn && n.Undo == "" && (n.Kind == graph.Call || n.Kind == graph.External)
}

// finishesDespiteStop reports whether t's open attempt is left to run. Only
// terminate, and an operator's skip or move of the step itself, cut it short.
func (s *State) finishesDespiteStop(g *graph.Graph, t *Token) bool {
	byOperator := t.Stop != nil && t.Stop.Then != ThenTrigger
	return t.Phase == Acting && isGuarded(g.Node(t.Node)) && !byOperator && !s.terminating()
}

// parkIfInDoubt parks a stopping point of no return that may have happened,
// before anything is undone or done in its place.
func (m *machine) parkIfInDoubt(t *Token) bool {
	n := m.node(t)
	inDoubt := n.Kind == graph.Call && t.Phase == Acting && t.Tried || n.Kind == graph.External && t.Work != nil && t.Work.Doubt && !t.Work.reportedDone()
	if !inDoubt || !isGuarded(n) || !m.stopActsOnOutcome(t) {
		return false
	}
	if n.Kind == graph.External {
		t.Phase, t.Work = Assigning, &WorkItem{Doubt: true}
	}
	detail := fmt.Sprintf("%q is a point of no return, and may or may not have happened, so nothing is undone yet. "+
		"Retry runs it again under the same key. If you know that it did not happen, skip it; to leave everything as it is, terminate", n.Title())
	if t.Error != "" {
		detail += ". The last error: " + t.Error
	}
	t.Unresolved, t.At = true, 0
	m.park(t, Entry{Detail: detail})
	return true
}

// stopActsOnOutcome reports whether a stop around t undoes work or takes another way.
func (m *machine) stopActsOnOutcome(t *Token) bool {
	if m.terminating() || t.Stop != nil && t.Stop.Then != ThenTrigger {
		return false
	}
	for ; t != nil; t = m.Token(t.Parent) {
		if t.Stop != nil && (t.Stop.Undo || t.Stop.Then == ThenTrigger) {
			return true
		}
	}
	return m.Stop != nil && m.Stop.Undo
}

// resolve records that the outcome of t's point of no return is known.
func (t *Token) resolve() {
	t.Unresolved, t.Tried, t.Doubt = false, false, false
	if t.Work != nil {
		t.Work.Doubt = false
	}
}

// recordChildren puts what t's children did on the undo list.
func (m *machine) recordChildren(t *Token) {
	var entries []Done
	done := Done{Node: t.Node, Run: t.Run, Seq: m.Seq, Owner: t.Run}
	if t.Children.Undoable {
		entries = append(entries, done)
	}
	done.Barrier = true
	if t.Children.Irreversible {
		entries = append(entries, done)
		m.Irreversible, m.NoReturn = m.Depth > 0, cmp.Or(m.NoReturn, m.node(t).Title())
		// An only child's undo list holds just what it did afterwards. Siblings may have come before.
		if t.Children.Total == 1 {
			slices.Reverse(entries)
		}
	}
	if m.node(t).Children.UndoPastNoReturn {
		entries = slices.DeleteFunc(entries, func(done Done) bool { return done.Barrier })
	}
	m.Undo = append(m.Undo, entries...)
}

func (m *machine) parkAtBarrier(t *Token) {
	m.park(t, Entry{Detail: fmt.Sprintf("a child of %q has passed a point of no return, so the work before it has not been undone. "+
		"Retry to undo that all the same, or terminate to leave it", m.node(t).Title())})
}
