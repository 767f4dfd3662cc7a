// Package machine is the pure core: it turns a graph, a state and some events
// into a new state and the effects to store with it. It does no I/O, reads no
// clock, draws no random number and runs no user code.
package machine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// ErrRefused marks a command that does not apply to the instance as it is now.
var ErrRefused = errors.New("refused")

// Event is something that happened to an instance.
type Event interface {
	apply(m *machine) error
}

// Dispatch opens an attempt for every job that is due once the other events
// have settled. Only the holder of the lease sends it, and must then run them.
type Dispatch struct{}

func (Dispatch) apply(m *machine) error {
	m.dispatch = true
	return nil
}

// Apply gives the events to a copy of s, in order, and then moves every token
// as far as it can go at now. With no events it only lets time pass.
func Apply(g *graph.Graph, s State, now Time, events ...Event) (State, Effects, error) {
	if err := s.Check(g); err != nil {
		return s, Effects{}, err
	}
	m := &machine{State: s.clone(), graph: g, now: now}
	for _, event := range events {
		if err := event.apply(m); err != nil {
			return s, Effects{}, err
		}
	}
	m.settle()
	if m.dispatch {
		m.openDueJobs()
	}
	return m.State, m.effects, nil
}

// Claimed returns the state that a claim at this time implies: due attempts
// are open, provided that opening them has no effect that must be stored. The
// machine is pure, so whoever reads the claimed row derives the same state,
// and the holder can begin without a write of its own.
func Claimed(g *graph.Graph, s State, at Time) State {
	if s.Suspect() {
		return s // its holder must first get leave to run it
	}
	next, effects, err := Apply(g, s, at, Dispatch{})
	if err != nil || len(effects.Log) > 0 || effects.ReachesOtherTables() {
		return s
	}
	return next
}

// machine is one application of events.
type machine struct {
	State
	graph    *graph.Graph
	now      Time
	effects  Effects
	dispatch bool
	entered  int
}

func (m *machine) node(t *Token) *graph.Node { return m.graph.Node(t.Node) }

// settle runs until nothing more can happen. Triggers go first on every round,
// so that a deadline that has passed stops a token before it takes another step.
func (m *machine) settle() {
	for !m.Paused && m.End == nil {
		if m.fireEarliest() {
			continue
		}
		moved := false
		for _, t := range slices.Clone(m.Tokens) {
			if m.Token(t.Run) == t && m.advance(t) {
				moved = true
			}
		}
		if !moved && !m.advanceRoot() && !m.parkStrandedJoin() {
			return
		}
	}
}

func (m *machine) advance(t *Token) bool {
	switch {
	case t.Phase == Offered && m.advanceOffer(t):
		return true
	case m.Stopping(t):
		return m.windDown(t)
	case t.Parked:
		return false
	case t.Phase == Arriving && t.Due <= m.now:
		m.enter(t)
		return true
	case t.Phase == Enclosing:
		return m.advanceScope(t)
	case t.Phase == Joining:
		return m.advanceJoin(t)
	case t.Phase == Spawning:
		return m.advanceBrood(t)
	}
	return false
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}
