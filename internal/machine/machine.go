// Package machine is the pure core: it turns a graph, a state and some events
// into a new state and the effects to store with it. It does no I/O, reads no
// clock, draws no random number and runs no user code.
package machine

import (
	"errors"
	"fmt"
	"slices"
	"time"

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
	m := &machine{State: s.Clone(), graph: g, now: now, cursor: cursor{now, now}}
	m.Recheck = 0
	for _, event := range events {
		if err := event.apply(m); err != nil {
			return s, Effects{}, err
		}
	}
	m.settle()
	m.refuseLateQuestions()
	m.dropMissedBroadcasts()
	m.holdLateRetries()
	m.trimMail()
	if m.dispatch {
		m.openDueJobs()
	}
	return m.State, m.effects, nil
}

// Claimed returns the state that a claim at this time implies: due attempts
// are open, provided that opening them has no effect that must be stored. The
// machine is pure, so whoever reads the claimed row derives the same state,
// and the holder can begin without a write of its own.
//
// Readers may be of different releases, so the attempts that this opens for a
// state of format 1 must never change.
func Claimed(g *graph.Graph, s State, at Time) State {
	if s.Suspect() || s.Recheck != 0 || s.Backlog != nil || s.hasUnappliedEvent(g, at) {
		return s // it must wait for the quarantine slot, or has events to apply first
	}
	next, effects, err := Apply(g, s, at, claim{})
	if err != nil || len(effects.Log) > 0 || effects.ReachesOtherTables() || next.firesOnEntry(g) {
		return s
	}
	return next
}

// claim is Dispatch with no signal, timer or pending result applied.
type claim struct{}

func (claim) apply(m *machine) error {
	m.dispatch, m.claiming = true, true
	return nil
}

// firesOnEntry reports whether the next event was there as soon as its token listened for it.
func (s *State) firesOnEntry(g *graph.Graph) bool {
	e := s.nextEvent(g)
	return e.signal != nil || e.kind == timerDue && e.at <= e.token.Since
}

// Postpone keeps the instance from finishing as DONE for now, because a cancel
// may be about to commit. It goes before the other events.
type Postpone struct{}

// postponeFor only matters if the cancel is rolled back: its commit wakes the instance.
const postponeFor = time.Second

func (Postpone) apply(m *machine) error {
	m.postponed = true
	return nil
}

// machine is one application of events.
type machine struct {
	State
	graph   *graph.Graph
	now     Time
	effects Effects
	cursor
	// reached is the time of the latest event that has been applied.
	reached Time
	family  FamilyPositions

	dispatch, claiming, stalled, postponed bool
	// entered counts the nodes entered since the last event, and applied the events.
	entered, applied int
	// inside counts the tokens in each scope. It is made when first needed.
	inside map[int]int
}

func (m *machine) node(t *Token) *graph.Node { return m.graph.Node(t.Node) }

// settle runs until nothing more can happen: after each event, every token moves as far as it can.
func (m *machine) settle() {
	for !m.Paused && m.End == nil && !m.AwaitsTurn() {
		if !m.advanceAll() && !m.advanceRoot() && !m.applyNextEvent() && !m.parkStrandedJoin() {
			return
		}
	}
}

func (m *machine) advanceAll() (moved bool) {
	for _, t := range slices.Clone(m.Tokens) {
		if m.Token(t.Run) == t && m.advance(t) {
			moved = true
		}
	}
	if !moved {
		m.takeTurns()
	}
	return moved
}

func (m *machine) advance(t *Token) bool {
	switch {
	case t.Phase == Offered && m.askAgain(t):
		return true
	case m.Stopping(t):
		return m.windDown(t)
	case t.Phase == Watching && !t.Open && m.Token(t.Watched) == nil:
		m.remove(t)
		return true
	case len(t.Conditions) > 0 && t.Phase != Watching && m.watch(t):
		return true
	case t.Parked:
		return t.Misfit && m.replaceMisfit(t)
	case t.Phase == UndoingChildren && t.Undoing.Barrier:
		m.remove(t) // a person has said to go on
		return true
	case t.Phase == Enclosing:
		return m.advanceScope(t)
	case t.Phase == Ending:
		return m.advanceEnding(t)
	case t.Phase == Joining:
		return m.advanceJoin(t)
	case t.Phase == Spawning:
		return m.advanceChildren(t)
	}
	return false
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}
