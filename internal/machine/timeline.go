package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// The machine applies signals, timers and results in the order of their own times,
// however late a worker comes to them. Between two events the instance moves as
// far as it can, so an event waits for every job that was due before it. A job
// that only reads or writes the payload takes no time on this timeline, and a
// step takes as long as its attempt really runs.

const (
	// maxEventsAtOnce bounds one write of an instance that has much to catch up on.
	maxEventsAtOnce = 1000
	// familyRecheck is how soon an instance looks again at relatives that are behind.
	familyRecheck = 100 * time.Millisecond
	// promptEnough is how old an event must be for a child to ask whether its
	// ancestors have yet to come to something earlier. Asking costs a query.
	promptEnough = time.Second
)

// cursor is the moment at which the machine is acting.
type cursor struct {
	// clock is its place on the timeline.
	clock Time
	// base is what new timers count from. It is later than clock once a step has
	// run late: nobody can answer a request before it has really been made.
	base Time
}

// actFor moves the cursor to something that happened to t at the given time.
func (m *machine) actFor(t *Token, at Time) {
	at = min(at, m.now)
	m.cursor = cursor{clock: at, base: min(max(at, t.Since, t.After), m.now)}
}

// eventKind orders events of the same time.
type eventKind int

const (
	// storedSignal was there before the token that listens for it.
	storedSignal eventKind = iota
	arrival
	message
	workDue
	timerDue
)

// event is something that the instance has yet to act on. It may lie in the future.
type event struct {
	at      Time
	kind    eventKind
	token   *Token
	trigger *graph.Trigger
	signal  *Signal
	result  *PendingResult
}

// nextEvent returns the earliest event. Its time is zero if there is none. An
// inner token wins a tie with the scope around it.
func (s *State) nextEvent(g *graph.Graph) (first event) {
	consider := func(e event) {
		tie := e.at == first.at && (e.kind < first.kind || e.kind == first.kind && e.signal != nil && first.signal != nil && e.signal.ID < first.signal.ID)
		if first.at == 0 || e.at < first.at || tie {
			first = e
		}
	}
	for i := range s.Results {
		consider(event{at: s.Results[i].At, kind: message, result: &s.Results[i]})
	}
	for _, t := range slices.Backward(s.Tokens) {
		if t.Phase == Arriving && !t.Parked {
			consider(event{at: max(t.Due, 1), kind: arrival, token: t}) // a new instance may have no time yet
		}
		if w := t.Work; t.Phase == Offered && w.due() != 0 && !w.awaitsAnswer() {
			consider(event{at: w.Due, kind: workDue, token: t})
		}
		triggers := g.Node(t.Node).Triggers
		for i := range triggers {
			if e := s.occurrence(t, &triggers[i]); e.at != 0 && s.Listens(t, &triggers[i]) && !s.defers(g, e) {
				consider(e)
			}
		}
	}
	return first
}

// hasUnappliedEvent reports whether something has happened that the instance has yet to come to.
func (s *State) hasUnappliedEvent(g *graph.Graph, now Time) bool {
	e := s.nextEvent(g)
	return e.at != 0 && e.at <= now && (e.kind != arrival || s.Seq > 1)
}

// takesTime reports whether t's job deals with the outside world.
func (t *Token) takesTime() bool { return t.Phase == Acting || t.Phase == Assigning }

// position is how far along the timeline t's job has come, or zero if it keeps
// nothing waiting. With stalled, an open attempt has lost its worker.
func (s *State) position(t *Token, now Time, stalled bool) Time {
	switch {
	case t.Phase == Offered && t.Work != nil && t.Opened == 0:
		return t.Work.Asked
	case t.Open && !t.takesTime():
		return t.At
	case t.Open && stalled:
		return cmp.Or(t.At, t.Since)
	case t.Opened != 0:
		return t.At + max(now-t.Opened, 0)
	case t.Open || !s.Runnable(t):
		return 0
	case t.At != 0:
		return t.At
	case t.Due <= now && t.Conflicts == 0:
		return t.Due
	}
	return 0
}

// keepsWaiting reports whether an event at this time must wait for t's job. In a
// tie it waits only for a job that takes no time.
func (s *State) keepsWaiting(t *Token, at, now Time, stalled bool) bool {
	position := s.position(t, now, stalled)
	return position != 0 && (position < at || position == at && !t.takesTime() && t.Opened == 0)
}

// Behind returns the earliest time at which the instance has something left to
// do, or zero if it has caught up with now.
func (s *State) Behind(g *graph.Graph, now Time, stalled bool) (at Time) {
	if s.Paused {
		return 0
	}
	if e := s.nextEvent(g); e.at <= now {
		at = e.at
	}
	for _, t := range s.Tokens {
		at = earlier(at, s.position(t, now, stalled))
	}
	return at
}

// earlier is min for times of which zero is "none".
func earlier(a, b Time) Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// eventDue is when a worker can next apply an event, or zero if a job's end will say.
func (s *State) eventDue(g *graph.Graph, now Time) Time {
	if s.Recheck != 0 {
		return s.Recheck
	}
	e := s.nextEvent(g)
	if e.kind == arrival && s.isBlocked(e.at, now) {
		return 0
	}
	if e.at == 0 || e.kind == arrival {
		return e.at
	}
	due := e.at
	for _, t := range s.Tokens {
		if !s.keepsWaiting(t, e.at, now, false) {
			continue
		}
		if t.Opened == 0 {
			return 0
		}
		due = max(due, e.at+t.Opened-t.At)
	}
	return due
}

// applyNextEvent reports false if there is none, or it must wait.
func (m *machine) applyNextEvent() bool {
	m.noteBacklogUse()
	e := m.nextEvent(m.graph)
	switch {
	case e.at == 0 || e.at > m.now && e.signal == nil && e.result == nil:
		return false
	case e.kind == arrival && m.isBlocked(e.at, m.now):
		return false
	case e.kind == arrival:
		m.enterAll(e.at)
		return true
	case m.claiming || slices.ContainsFunc(m.Tokens, func(t *Token) bool { return m.keepsWaiting(t, e.at, m.now, m.stalled) }):
		return false
	case e.signal != nil && e.trigger.Queued && m.isApplyingSignal():
		return false
	case m.childrenAreBehind(e) || m.ancestorsAreBehind(e):
		m.Recheck = m.now.Add(familyRecheck)
		return false
	case m.applied == maxEventsAtOnce:
		m.Recheck = m.now
		return false
	}
	m.applied++
	// A signal that was stored before its wait takes effect when the wait begins.
	m.reached = max(m.reached, e.at)
	switch {
	case e.result != nil:
		m.applyResult(e.result)
	case e.kind == workDue:
		m.refresh(e.token)
	default:
		m.actFor(e.token, m.reached)
		m.fire(e.token, e.trigger, e.signal)
	}
	return true
}

// enterAll enters the nodes that tokens arrived at, at the given time.
func (m *machine) enterAll(at Time) {
	for _, t := range slices.Clone(m.Tokens) {
		if t.Phase == Arriving && !t.Parked && max(t.Due, 1) == at && !m.Stopping(t) {
			m.reached = max(m.reached, cmp.Or(t.Due, m.now))
			m.actFor(t, m.reached)
			m.enter(t)
		}
	}
}

// FamilyPositions tells the machine how far the children of each run, and their
// own, have come: see Behind. It goes before the other events.
type FamilyPositions map[int]Time

// Ancestors is the key of FamilyPositions that is no run.
const Ancestors = -1

// Note records that one of a run's children has only come as far as at, unless that is zero.
func (p FamilyPositions) Note(run int, at Time) { p[run] = earlier(p[run], at) }

func (p FamilyPositions) apply(m *machine) error {
	m.family = p
	return nil
}

// childrenAreBehind reports whether some child may yet report an end that came before e.
func (m *machine) childrenAreBehind(e event) bool {
	for _, t := range m.Tokens {
		if t.Children == nil || t.Children.Started <= t.Children.Ended || m.Stopping(t) {
			continue
		}
		// The order of two steps' children matters only in a race.
		if e.result != nil && e.result.Child != nil && (e.result.Child.Run == t.Run || !m.inRace(t)) {
			continue
		}
		// Those that this very write starts have no rows yet.
		starting := slices.ContainsFunc(m.effects.Family, func(o FamilyOrder) bool {
			return o.Action == StartChildren && o.Run == t.Run && o.Inheritance.clock < e.at
		})
		if starting || m.isBehind(t.Run, e.at) {
			return true
		}
	}
	return false
}

// ancestorsAreBehind reports whether this child may yet be stopped by something that came before e.
func (m *machine) ancestorsAreBehind(e event) bool {
	return m.Depth > 0 && m.Stop == nil && e.at > m.reached && m.now.Sub(e.at) > promptEnough && m.isBehind(Ancestors, e.at)
}

func (m *machine) isBehind(relatives int, at Time) bool {
	m.effects.NeedsFamily = m.effects.NeedsFamily || m.family == nil
	return m.family[relatives] != 0 && m.family[relatives] < at
}

// Stalled says that the holder's lease has run out, so that its open attempts
// are not running. It goes before the other events.
type Stalled struct{}

func (Stalled) apply(m *machine) error {
	m.stalled = true
	return nil
}

// PendingResult is the end of a child or of handed-out work, waiting for its turn.
type PendingResult struct {
	At    Time         `json:"at"`
	Child *ChildUpdate `json:"child,omitempty"`
	// Verdict is about the work of Run.
	Run     int      `json:"run,omitempty"`
	Verdict *Verdict `json:"verdict,omitempty"`
}

func (m *machine) applyResult(queued *PendingResult) {
	r := *queued
	for i := range m.Results {
		if &m.Results[i] == queued {
			m.Results = slices.Delete(m.Results, i, i+1)
			break
		}
	}
	if r.Child != nil && r.Child.Escalation != nil {
		if t := m.Token(r.Child.Run); t != nil && !m.Stopping(t) {
			m.actFor(t, m.reached)
			m.childRaised(t, Raised{graph.OnEscalation, *r.Child.Escalation})
		}
	} else if r.Child != nil {
		m.childEnded(*r.Child)
	} else if t := m.Token(r.Run); t != nil && t.Phase == Offered && t.Work != nil {
		m.actFor(t, m.reached)
		t.Work.Closed, m.Rested = true, m.Runs
		m.closeWork(t, *r.Verdict)
	}
}
