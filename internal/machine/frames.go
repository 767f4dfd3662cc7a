package machine

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
)

// PassCounts counts the passes of one run of a loop.
type PassCounts struct {
	Total   int `json:"total"`
	Started int `json:"started,omitempty"`
	// Completed counts those that have come to a node with EndsPass.
	Completed int `json:"completed,omitempty"`
	// Turn is the run of the pass that may work, if the loop is Exclusive.
	Turn int `json:"turn,omitempty"`
}

// beginsLoop reports whether t is at the step that counts a loop's passes.
func (m *machine) beginsLoop(t *Token) bool {
	loop := m.Token(t.Parent)
	return m.graph.Format > 1 && loop != nil && m.node(loop).Passes > 0 && m.node(loop).Entries[0] == t.Node
}

// startPasses begins as many of a loop's passes as there is room for.
func (m *machine) startPasses(loop *Token) (started bool) {
	counts, n := loop.Passes, m.node(loop)
	if counts == nil || counts.Started >= counts.Total {
		return false
	}
	room := n.Passes
	for _, t := range m.Tokens {
		if t.Phase != Enclosing {
			room--
		}
	}
	if !m.encloses(loop.Run) {
		room = max(room, 1)
	}
	for ; room > 0 && counts.Started < counts.Total; room-- {
		counts.Started++
		m.place(m.graph.Node(n.Entries[0]).Next[0].To, loop.Run, "").Pass = counts.Started
		started = true
	}
	return started
}

// endPass gives t the number of passes that have completed, its own included.
// Two that end at once so ask the completion condition with different numbers.
func (m *machine) endPass(t *Token) {
	if pass := m.Token(t.Parent); pass != nil && pass.Pass > 0 {
		counts := m.Token(pass.Parent).Passes
		counts.Completed++
		t.Completed = counts.Completed
	}
}

// runFinally starts the next of the Finally steps of a scope that is empty, if one is left.
func (m *machine) runFinally(scope *Token, stopped bool) bool {
	steps := m.node(scope).Finally
	if scope.Finally == 0 && len(steps) > 0 {
		scope.Cut = stopped
	}
	for scope.Finally < len(steps) {
		step := m.graph.Node(steps[scope.Finally])
		if scope.Finally++; scope.Cut || !step.WhenStopped {
			m.place(step.ID, scope.Run, "").Final = true
			return true
		}
	}
	return false
}

// enclosing returns the token around t that is at the scope id, or t's parent for "".
func (s *State) enclosing(t *Token, id string) *Token {
	t = s.Token(t.Parent)
	for t != nil && id != "" && t.Node != id {
		t = s.Token(t.Parent)
	}
	return t
}

// frameRuns lists the runs of the scopes with Locals around t, outermost first.
func (s *State) frameRuns(g *graph.Graph, t *Token) (runs []int) {
	if g.Format == 1 {
		return nil
	}
	for t = s.Token(t.Parent); t != nil; t = s.Token(t.Parent) {
		if g.Node(t.Node).Locals {
			runs = append(runs, t.Run)
		}
	}
	slices.Reverse(runs)
	return runs
}

// visibleRuns is frameRuns for the code that t runs. A condition sees the
// variables of the scope that it watches, and an undo those of its step.
func (s *State) visibleRuns(g *graph.Graph, t *Token) []int {
	switch {
	case t.Undoing != nil:
		return t.Undoing.Frames
	case t.Phase == Watching && g.Node(t.Node).Locals:
		return append(s.frameRuns(g, t), t.Watched)
	}
	return s.frameRuns(g, t)
}

// Position says where t stands.
func (s *State) Position(g *graph.Graph, t *Token) graph.Position {
	p := graph.Position{Run: t.Run, Undo: t.Undoing != nil}
	if p.Undo {
		p.Run = t.Undoing.Run
	}
	p.Stopped = t.Final && s.Token(t.Parent).Cut || t.Children != nil && len(t.Children.Raised) > 0
	if g.Format == 1 {
		return p
	}
	p.Live, p.Doubtful = map[int]bool{}, map[int]bool{}
	inside := map[int]int{}
	doubt := func(done *Done) {
		for _, run := range done.Frames {
			p.Doubtful[run] = p.Doubtful[run] || done.Unknown
		}
	}
	for i := range s.Undo {
		doubt(&s.Undo[i])
	}
	for _, other := range s.Tokens {
		n := g.Node(other.Node)
		inside[other.Parent]++
		p.Live[other.Run] = n.Locals
		if other.Undoing != nil {
			doubt(other.Undoing)
		}
		for i := range n.Triggers {
			if n.Triggers[i].Broadcast && s.Listens(other, &n.Triggers[i]) {
				p.Broadcasts = append(p.Broadcasts, n.Triggers[i].Signal)
			}
		}
	}
	for _, run := range s.visibleRuns(g, t) {
		frame := graph.Frame{Run: run}
		if pass := s.Token(run); pass != nil && pass.Pass > 0 {
			frame.Pass, frame.Completed = pass.Pass, s.Token(pass.Parent).Passes.Started-inside[pass.Parent]
			if t.Parent == run && t.Completed > 0 {
				frame.Completed = t.Completed
			}
		}
		p.Frames = append(p.Frames, frame)
	}
	return p
}

// changedVariables returns change as t's conditions see it: a local variable
// around t is a top-level field, and the rest of the frames is left out.
func (m *machine) changedVariables(t *Token, change payload.Patch) (seen payload.Patch) {
	for _, c := range change {
		key, rest, nested := strings.Cut(strings.TrimPrefix(c.Path, "/"), "/")
		run := graph.FrameRun(key)
		switch {
		case run == 0:
			seen = append(seen, c)
		case run != t.Run && !slices.Contains(m.frameRuns(m.graph, t), run):
		case nested && !strings.HasPrefix(rest, "$"):
			seen = append(seen, payload.Change{Path: "/" + rest})
		case !nested && c.Value != nil:
			fields := payload.Diff(json.RawMessage("{}"), c.Value)
			seen = append(seen, slices.DeleteFunc(fields, func(c payload.Change) bool { return strings.HasPrefix(c.Path, "/$") })...)
		}
	}
	return seen
}

func (t *Token) fitsFrames(s *State, n *graph.Node) bool {
	parent := s.Token(t.Parent)
	return (t.Passes == nil || n.Passes > 0) && t.Finally >= 0 && (!t.Final || parent != nil) && (t.Pass == 0 || parent != nil && parent.Passes != nil)
}
