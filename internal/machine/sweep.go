package machine

import (
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

const (
	// LogRepaired is the outcome of what the sweeper mends.
	LogRepaired = "REPAIRED"
	// Sweeper is the actor of the sweeper's log entries.
	Sweeper = "sweeper"
)

// Repaired puts a repair in the history, ahead of the events that make it. Run is 0 for the whole instance.
type Repaired struct {
	Run    int
	Detail string
}

func (e Repaired) apply(m *machine) error {
	m.log(m.Token(e.Run), Entry{Outcome: LogRepaired, Actor: Sweeper, Detail: e.Detail})
	return nil
}

// Retrying reports whether t is between attempts of an automatic step. A step
// that has never run, or that a limit holds back, is only queueing.
func (s *State) Retrying(t *Token) bool {
	return (t.Phase == Acting || t.Phase == Listing || t.Phase == Assigning) && t.Tried && !t.Held && s.Runnable(t)
}

// ForceRetry makes a retrying step due now, for its last chance.
type ForceRetry struct{ Run int }

func (e ForceRetry) apply(m *machine) error {
	if t := m.Token(e.Run); t != nil && m.Retrying(t) {
		t.Due, t.ForcedAt = m.now, m.now
	}
	return nil
}

// GiveUp parks a retrying step that has gone on for longer than Limit.
type GiveUp struct {
	Run   int
	Limit time.Duration
}

func (e GiveUp) apply(m *machine) error {
	if t := m.Token(e.Run); t != nil && m.Retrying(t) {
		detail := fmt.Sprintf("still not done after %v and one more try; mend the cause, then retry", e.Limit)
		if t.Error != "" {
			detail += ". The last error: " + t.Error
		}
		m.park(t, Entry{Detail: detail})
	}
	return nil
}

// ChildTally is what the rows of one run's children say, when no message to or from them is on its way.
type ChildTally struct {
	Run                 int
	Total, Live, Parked int
	// Untold counts the live children that are not stopping.
	Untold                 int
	Undoable, Irreversible bool
	// Failure is the end of the first child that was rejected or cancelled.
	Failure *End
	// Ended are the items that ended last.
	Ended []int
}

// ChildRun returns the run whose children t waits for, or 0.
func (t *Token) ChildRun() int {
	switch {
	case t.Phase == Spawning:
		return t.Run
	case t.Phase == UndoingChildren && !t.Undoing.Barrier:
		return t.Undoing.Run
	}
	return 0
}

// Fault says what message t must have missed, or "" if it agrees with the tally.
func (c ChildTally) Fault(t *Token) string {
	switch counts := t.Children; {
	case t.Phase == UndoingChildren && c.Live == 0:
		return "it waited for a child's undo that was not under way"
	case t.Phase != Spawning:
	case counts.Started-counts.Ended != c.Live || counts.Parked != c.Parked:
		return fmt.Sprintf("it counted %d live children, %d of them parked, but there were %d and %d", counts.Started-counts.Ended, counts.Parked, c.Live, c.Parked)
	case counts.Stopping && c.Untold > 0:
		return fmt.Sprintf("%d of its children had not been told to stop", c.Untold)
	}
	return ""
}

// As an event, a tally replaces the updates that were lost.
func (c ChildTally) apply(m *machine) error {
	at := slices.IndexFunc(m.Tokens, func(t *Token) bool { return t.ChildRun() == c.Run })
	if at < 0 {
		return nil
	}
	t := m.Tokens[at]
	if t.Phase == UndoingChildren {
		m.childUndone(t, ChildUpdate{Run: c.Run, End: &End{}})
		return nil
	}
	counts, children := t.Children, m.node(t).Children
	moreEnded := counts.Started-c.Live > counts.Ended
	counts.Ended, counts.Parked, counts.Undoable = counts.Started-c.Live, c.Parked, counts.Undoable || c.Undoable
	counts.Irreversible = counts.Irreversible || c.Irreversible
	switch {
	case counts.Stopping && c.Untold > 0:
		m.orderStop(t)
	case counts.Stopping || !moreEnded || m.Stopping(t):
	case c.Failure != nil && !children.Tolerate:
		counts.Ended-- // the update below counts it again
		return ChildUpdate{Run: c.Run, End: c.Failure}.apply(m)
	case c.Total < counts.Started:
		m.park(t, Entry{Detail: fmt.Sprintf("%d of its children were deleted before they reported; retry to go on without them, or cancel", counts.Started-c.Total)})
	case !children.Until.IsZero():
		counts.Unchecked = slices.Clone(c.Ended)
	}
	return nil
}

// Overdue lists the tokens that have been in their step for longer than it expects.
func (s *State) Overdue(g *graph.Graph, now Time) []*Token {
	var late []*Token
	for _, t := range s.Tokens {
		if limit := g.Node(t.Node).Overdue; limit > 0 && t.Phase != Arriving && !s.Stopping(t) && now.Sub(t.Since) > limit {
			late = append(late, t)
		}
	}
	return late
}
