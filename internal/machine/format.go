package machine

import (
	"encoding/json"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// Format is the newest state format that this release understands. The JSON
// tags in this package are that format: never rename one.
//
// An older release drops the fields that it does not know. A field that it can
// do without, by behaving as it always did, needs no new format. Any other must
// be named in LowestFormat.
const Format = 2

// LowestFormat is the oldest format whose releases can carry on from s.
func (s *State) LowestFormat(g *graph.Graph, now Time) int {
	if g.Format > 1 || s.Queue != "" || s.Labels != nil || s.Irreversible || len(s.Catchers) > 0 || s.Recheck != 0 || s.Backlog != nil || len(s.Results) > 0 || len(s.Tokens) > MaxBranches ||
		slices.ContainsFunc(s.Mail, func(signal Signal) bool { return signal.Question }) ||
		s.End != nil && s.End.Status != StatusDone && len(s.Undo) > 0 ||
		slices.ContainsFunc(s.Undo, func(done Done) bool { return done.Barrier || done.IfLost }) ||
		slices.ContainsFunc(s.Tokens, func(t *Token) bool { return s.needsFormat2(g, t) }) ||
		!s.Paused && s.hasUnappliedEvent(g, now) {
		return 2
	}
	return 1
}

// LowestFormat is that of the states that an inheritance makes.
func (in Inheritance) LowestFormat(g *graph.Graph) int {
	s := in.State(g.Start, 0)
	return s.LowestFormat(g, 0)
}

func (s *State) needsFormat2(g *graph.Graph, t *Token) bool {
	return t.Run == AddedScopeRun || t.Unresolved || t.Conflicts > 0 || t.Disputed || t.Misfit || t.Children != nil && t.Children.Irreversible || t.Undoing != nil && t.Undoing.Barrier ||
		(t.Open || t.Tried || t.Work != nil) && isGuarded(g.Node(t.Node)) && s.Stopping(t)
}

// Encode returns the state as it is stored.
func (s *State) Encode() ([]byte, error) { return json.Marshal(s) }
