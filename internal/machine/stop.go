package machine

import (
	"strings"

	"github.com/steptable/steptable/internal/graph"
)

// Then is what follows once a stopped token has drained and undone its work.
type Then string

// What can follow a stop.
const (
	ThenTrigger  Then = "trigger"  // take Token.Trigger's way out
	ThenOnward   Then = "onward"   // leave as if the node had completed
	ThenGoTo     Then = "goto"     // go to Target
	ThenLose     Then = "lose"     // count as a failed branch of a race
	ThenEnd      Then = "end"      // finish the instance with Status
	ThenHandOver Then = "handover" // hand over at Target
)

// Stop is the first phase of stopping a token and all inside it, or the whole
// instance: nothing new starts there, and open attempts are cancelled but still
// recorded. windDown is the second phase.
type Stop struct {
	Then Then `json:"then"`
	Undo bool `json:"undo,omitempty"`
	// Hard also stops undo, and waits for neither children nor people.
	Hard   bool   `json:"hard,omitempty"`
	Target string `json:"target,omitempty"`
	Status Status `json:"status,omitempty"`
	Code   string `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Raised becomes End.Raised.
	Raised graph.Event `json:"raised,omitempty"`
}

func (s *State) terminating() bool { return s.Stop != nil && s.Stop.Hard }

// outerStop returns the nearest stop around t that t must obey. An undo obeys
// only a hard one: otherwise it runs to its end, with a live context.
func (s *State) outerStop(t *Token) *Stop {
	if s.terminating() {
		return s.Stop
	}
	if t.Undoing != nil || t.Unresolved || t.Final {
		return nil
	}
	return s.stopAround(t)
}

func (s *State) stopAround(t *Token) *Stop {
	for t.Parent != 0 {
		t = s.Token(t.Parent)
		if t.Stop != nil {
			return t.Stop
		}
	}
	return s.Stop
}

// Stopping reports whether t is being stopped, by its own stop or an outer one.
func (s *State) Stopping(t *Token) bool {
	return t.Stop != nil && !t.Unresolved || s.outerStop(t) != nil
}

// reject stops the nearest token around t that handles the code, or the instance.
func (m *machine) reject(t *Token, code, reason string) {
	if isGuarded(m.node(t)) {
		t.resolve()
	}
	t.Final = false
	if m.Stopping(t) {
		return // an earlier cause already decides what happens here
	}
	if t.Children == nil {
		m.drain(t)
	}
	m.raise(t, code, reason)
}

func (m *machine) raise(t *Token, code, reason string) {
	for from := (*Token)(nil); t != nil; from, t = t, m.Token(t.Parent) {
		if trigger := m.catcher(t, from, graph.OnRejection, code); trigger != nil {
			m.log(t, Entry{Outcome: LogCaught, Detail: reason})
			m.activate(t, trigger, nil, &Cause{Code: code, Reason: reason})
			t.Stop = &Stop{Then: ThenTrigger, Undo: trigger.Undo, Code: code, Reason: reason}
			return
		}
		if race := m.race(t); race != nil {
			n := m.node(race)
			m.lose(t)
			race.Lost++
			if race.Lost <= len(n.Entries)-n.Need {
				race.Rejection = &End{Status: StatusCompensated, Code: code, Reason: reason}
				t.Stop = &Stop{Then: ThenLose, Undo: true, Code: code, Reason: reason}
				return
			}
		}
	}
	if !m.stopForAncestor(graph.OnRejection, Cause{Code: code, Reason: reason}) {
		m.Stop = &Stop{Then: ThenEnd, Undo: true, Status: StatusCompensated, Code: code, Reason: reason}
	}
}

// windDown takes a stopping token one stage further, if what it waits for has come.
func (m *machine) windDown(t *Token) bool {
	outer := m.outerStop(t)
	hard := outer != nil && outer.Hard
	if t.Open || m.encloses(t.Run) || !m.revokeWork(t, hard) || !m.stopChildren(t, hard) {
		return false
	}
	if m.parkIfInDoubt(t) {
		return true
	}
	t.Passes = nil
	goesOn := outer == nil && (t.Stop.Then == ThenOnward || m.resumesInside(t))
	if t.Phase == Enclosing && !hard && !goesOn && m.runFinally(t, true) {
		return true
	}
	if t.Phase != Drained {
		if n := m.node(t); n.IsStep() && t.Phase != Arriving && t.Phase != Watching && (outer != nil || n.Kind != graph.Wait) {
			m.log(t, Entry{Outcome: LogStopped, Detail: describeStop(t.Stop, outer)})
		}
		m.drain(t)
		return true
	}
	// An outer stop that undoes takes over this one's list, which keeps one strict order.
	if t.Stop != nil && t.Stop.Undo && m.hasUndo(t.Run) && (outer == nil || !outer.Undo && !hard) {
		return m.undoNext(t.Run)
	}
	if outer != nil {
		m.remove(t)
		return true
	}
	stop := t.Stop
	t.Stop = nil
	switch {
	case stop.Then == ThenTrigger:
		m.follow(t)
	case stop.Then == ThenGoTo:
		m.goTo(t, stop.Target)
	case stop.Then == ThenOnward && m.node(t).Kind == graph.Scope:
		t.Phase = Enclosing // with nothing left inside, it completes like any scope
	case stop.Then == ThenOnward:
		m.leave(t)
	default:
		m.remove(t)
	}
	return true
}

// drain ends t's own work, putting on the undo list whatever of it may have taken effect.
func (m *machine) drain(t *Token) {
	n := m.node(t)
	switch {
	case t.Undoing != nil:
	case n.NoReturn && t.Work.reportedDone():
		m.passNoReturn(t) // the work is done, though its result could not be applied
	case t.Children != nil:
		m.recordChildren(t)
	case n.Undo != "" && (t.Phase == Acting && t.Tried && n.Kind == graph.Call || t.Work.MayHaveActed()):
		m.Undo = append(m.Undo, Done{Node: n.ID, Run: t.Run, Seq: m.Seq, Owner: t.Run, Unknown: true, Frames: m.frameRuns(m.graph, t)})
	}
	t.Phase, t.Job, t.Children, t.Work, t.Conflicts, t.Unresolved = Drained, Job{Try: t.Try}, nil, nil, 0, false
	t.Closed = 0
	m.endPromises(t, m.completesEarly(t))
	// A wait goes on if its signal's body turns out not to fit, and a scope if a handler takes over inside it.
	if (n.Kind != graph.Wait || t.Message == 0) && !m.resumesInside(t) {
		t.Timers = nil
	}
}

func describeStop(own, outer *Stop) string {
	stop := own
	if outer != nil {
		stop = outer
	}
	switch {
	case stop.Status == StatusCancelled:
		return strings.TrimSuffix("cancelled: "+stop.Reason, ": ")
	case stop.Reason == "":
		return "another branch ended the work"
	}
	return stop.Reason
}
