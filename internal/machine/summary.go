package machine

import (
	"fmt"

	"github.com/steptable/steptable/internal/graph"
)

// Status is the status column.
type Status string

// The statuses of an instance.
const (
	StatusPaused       Status = "PAUSED"
	StatusFailed       Status = "FAILED"
	StatusCompensating Status = "COMPENSATING"
	StatusRunning      Status = "RUNNING"
	StatusWaiting      Status = "WAITING"
	StatusDone         Status = "DONE"
	StatusCompensated  Status = "COMPENSATED"
	StatusCancelled    Status = "CANCELLED"
)

// Final reports whether an instance with this status has finished.
func (s Status) Final() bool {
	return s == StatusDone || s == StatusCompensated || s == StatusCancelled
}

// Summary is the state as the readable columns show it.
type Summary struct {
	Status    Status
	Step      string
	Attempts  int
	LastError string
	Reason    string
	// Due is when a worker is next needed, or zero.
	Due Time
}

// Summarize describes the state by its most pressing token.
func (s *State) Summarize(g *graph.Graph, now Time) Summary {
	if s.End != nil {
		return Summary{Status: s.End.Status, Reason: s.End.Reason}
	}
	sum := Summary{Status: StatusWaiting, Due: s.nextDue(g, now)}
	if len(s.Tokens) == 0 {
		sum.Status = StatusRunning // it is about to finish
	}
	if s.Stop != nil {
		sum.Reason = s.Stop.Reason
	}
	best := -1
	for _, t := range s.Tokens {
		if status, rank := s.rank(t, now); rank > best {
			best = rank
			sum.Status, sum.Step, sum.Attempts, sum.LastError = status, t.Node, t.Failures, t.Error
			if stop := s.stopAround(t); t.Undoing != nil && t.Error != "" && stop != nil {
				sum.LastError = fmt.Sprintf("%s (while undoing because: %s)", t.Error, stop.Reason)
			}
		}
	}
	if s.AwaitsTurn() {
		sum.Status, sum.Step = StatusWaiting, g.FirstStep()
	}
	if s.Paused {
		sum.Status = StatusPaused
	}
	return sum
}

func (s *State) rank(t *Token, now Time) (Status, int) {
	stop := s.stopAround(t)
	switch {
	case t.Parked && !s.Stopping(t):
		return StatusFailed, 6
	case t.Undoing != nil:
		return StatusCompensating, 5
	case stop != nil && stop.Undo && t.Phase != Enclosing:
		return StatusCompensating, 4
	case t.Stop != nil && t.Stop.Undo:
		return StatusCompensating, 3
	case t.Phase.HasJob() || t.Phase == Arriving && t.Due <= now:
		return StatusRunning, 2
	case t.Phase == Enclosing || t.Phase == Joining || t.Phase == Ending:
		return StatusWaiting, 0
	}
	return StatusWaiting, 1
}

func (s *State) nextDue(g *graph.Graph, now Time) Time {
	if s.Paused || s.AwaitsTurn() {
		return 0
	}
	due, turns := s.eventDue(g, now), s.turns(now)
	for _, t := range s.Tokens {
		if s.Runnable(t) && !t.Waits && turns.allow(t) {
			due = earlier(due, max(t.Due, 1))
		}
		if t.Phase == Offered && t.Work.awaitsAnswer() {
			due = earlier(due, t.Work.Due)
		}
	}
	return due
}
