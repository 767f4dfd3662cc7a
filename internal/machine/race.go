package machine

import "slices"

// race returns t's parent if that needs only some of its branches.
func (m *machine) race(t *Token) *Token {
	if parent := m.Token(t.Parent); parent != nil && m.node(parent).Need > 0 {
		return parent
	}
	return nil
}

// inRace reports whether t is a branch of a race, or lies inside one.
func (m *machine) inRace(t *Token) bool {
	for ; t != nil; t = m.Token(t.Parent) {
		if m.race(t) != nil {
			return true
		}
	}
	return false
}

func (m *machine) isDecidedRace(t *Token) bool {
	return m.node(t).Need > 0 && t.Stop != nil && t.Stop.Undo && t.Stop.Then == ThenOnward
}

// advanceRace stops the losers once enough branches have won, and takes a
// branch's rejection once too few of the others can.
func (m *machine) advanceRace(t *Token) bool {
	switch {
	case t.Won >= m.node(t).Need && m.encloses(t.Run):
		m.passUndo(t.Run, t.Parent) // the winners' work stands
		m.lose(t)
		t.Stop = &Stop{Then: ThenOnward, Undo: true, Reason: "enough other branches finished first"}
	case t.Rejection != nil && t.Won < m.node(t).Need && !m.canComplete(t, m.byParent()):
		m.raise(t, t.Rejection.Code, t.Rejection.Reason)
	default:
		return false
	}
	return true
}

// lose has the work of a losing branch, or of all that is left of a race, undone
// whatever point of no return has been passed beside it.
func (m *machine) lose(loser *Token) {
	for i, done := range m.Undo {
		for t := m.Token(done.Owner); t != nil && done.IfLost; t = m.Token(t.Parent) {
			if t == loser {
				m.Undo[i].IfLost = false
			}
		}
	}
}

func (m *machine) byParent() map[int][]*Token {
	inside := map[int][]*Token{}
	for _, t := range m.Tokens {
		inside[t.Parent] = append(inside[t.Parent], t)
	}
	return inside
}

// canComplete reports whether enough of the tokens in a scope can still come to
// its end. A race also waits for a branch that can reject or end the instance.
func (m *machine) canComplete(scope *Token, inside map[int][]*Token) bool {
	able := 0
	for _, t := range inside[scope.Run] {
		if m.canFinish(t, inside) || m.node(scope).Need > 0 && m.canEscape(t, inside) {
			able++
		}
	}
	if need := m.node(scope).Need; need > 0 {
		return scope.Won+able >= need
	}
	return able == len(inside[scope.Run])
}

func (m *machine) canEscape(t *Token, inside map[int][]*Token) bool {
	switch {
	case t.Stop != nil && t.Stop.Then == ThenLose:
		return false
	case t.Phase != Enclosing:
		return m.graph.CanEscape(t.Node)
	}
	return slices.ContainsFunc(m.node(t).Successors(), m.graph.CanEscape) ||
		slices.ContainsFunc(inside[t.Run], func(inner *Token) bool { return m.canEscape(inner, inside) })
}

func (m *machine) canFinish(t *Token, inside map[int][]*Token) bool {
	n := m.node(t)
	switch {
	case t.Stop != nil:
		return t.Stop.Then != ThenLose
	case t.Undoing != nil || t.Phase == Watching:
		return true
	case t.Phase == Applying:
		return m.graph.CanFinish(n.Trigger(t.Trigger).Next)
	case t.Phase == Enclosing:
		return m.graph.CanFinishFrom(n, m.canComplete(t, inside))
	}
	return m.graph.CanFinish(n.ID)
}
