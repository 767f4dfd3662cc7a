package machine

import (
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// Done is a run that can be taken back.
type Done struct {
	Node string `json:"node"`
	Run  int    `json:"run"`
	// Seq is its place in the log, which holds what it wrote to the payload.
	Seq int `json:"seq"`
	// Owner is the innermost live token that it was done in, 0 for the instance.
	Owner int `json:"owner,omitempty"`
	// Unknown says that the run may or may not have taken effect.
	Unknown bool `json:"unknown,omitempty"`
	// Barrier is no work, but the place at which a child passed a point of no return.
	Barrier bool `json:"barrier,omitempty"`
	// IfLost says that a point of no return has made it final, unless its branch loses its race.
	IfLost bool `json:"ifLost,omitempty"`
	// Frames are the runs of the scopes with Locals that it was done in. They never change.
	Frames []int `json:"frames,omitempty"`
}

func (m *machine) hasUndo(owner int) bool {
	return slices.ContainsFunc(m.Undo, func(done Done) bool { return done.Owner == owner && !done.Barrier && !done.IfLost })
}

func (m *machine) passUndo(from, to int) {
	for i := range m.Undo {
		if m.Undo[i].Owner == from {
			m.Undo[i].Owner = to
		}
	}
	m.Undo = slices.DeleteFunc(m.Undo, func(done Done) bool { return done.IfLost && !m.inRace(m.Token(done.Owner)) })
}

// claimUndo gives t the chosen work of its scope, for a stop of t to take back.
func (m *machine) claimUndo(t *Token, chosen func(Done) bool) {
	owners := []int{t.Parent}
	if outer := m.node(t).Outer; outer != "" {
		for around := m.Token(t.Parent); around != nil && around.Node != outer; around = m.Token(around.Parent) {
			owners = append(owners, around.Parent)
		}
	}
	for i, done := range m.Undo {
		if slices.Contains(owners, done.Owner) && chosen(done) {
			m.Undo[i].Owner = t.Run
		}
	}
}

// undoNext begins to take back the owner's latest work, unknown outcomes first.
// It reports false while another undo is under way: there is one at a time.
func (m *machine) undoNext(owner int) bool {
	if slices.ContainsFunc(m.Tokens, func(t *Token) bool { return t.Undoing != nil }) {
		return false
	}
	next := -1
	for i, done := range m.Undo {
		if done.Owner == owner && !done.IfLost && (next < 0 || done.Unknown || !m.Undo[next].Unknown) {
			next = i
		}
	}
	done := m.Undo[next]
	m.Undo = slices.Delete(m.Undo, next, next+1)

	n := m.graph.Node(done.Node)
	if n.Kind == graph.Spawn {
		t := m.place(n.ID, owner, "")
		t.Undoing, t.Phase, t.Due = &done, UndoingChildren, 0
		if done.Barrier {
			m.parkAtBarrier(t)
		} else {
			m.order(FamilyOrder{Action: UndoLastChild, Run: done.Run})
			m.keepPlace(t)
		}
		return true
	}
	t := m.place(n.Undo, owner, "")
	t.Undoing, t.Since, t.Due = &done, m.now, 0
	m.begin(t, nil)
	return true
}
