package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/schedule/cronspec"
)

// Timer is a trigger of a token that fires at a time.
type Timer struct {
	Name  string `json:"name"`
	Due   Time   `json:"due"`
	Fired int    `json:"fired,omitempty"`
	// Cycle is a cronspec expression for the later times of a repeating date.
	Cycle string `json:"cycle,omitempty"`
}

func (m *machine) arm(t *Token, dates map[string]Time) {
	for _, trigger := range m.node(t).Triggers {
		switch trigger.On {
		case graph.OnCondition:
			t.Conditions = append(t.Conditions, trigger.Name)
		case graph.OnTimer:
			from := t.Since
			if trigger.Promise {
				from = min(from, m.base) // waiting for a worker counts against a promise
			}
			t.Timers = append(t.Timers, Timer{Name: trigger.Name, Due: from.Add(trigger.After)})
		case graph.OnDate:
			t.Timers = append(t.Timers, Timer{Name: trigger.Name, Due: max(dates[trigger.Name], t.Since)})
		}
	}
	m.trackPromises(t)
}

// Listens reports whether trigger, one of t's, can fire now that its time or signal comes.
func (s *State) Listens(t *Token, trigger *graph.Trigger) bool {
	switch t.Phase {
	case Arriving, ResolvingDates, Applying, Accepting, Watching, UndoingChildren, Drained:
		return false
	}
	return !s.Stopping(t) && !t.Unresolved && t.Finally == 0 && (!trigger.Inside || !t.Interrupted) && (!trigger.NonInterrupting || s.branches() < MaxBranches)
}

// occurrence returns the trigger's event. Its time is zero if there is none.
func (s *State) occurrence(t *Token, trigger *graph.Trigger) event {
	if trigger.On == graph.OnSignal {
		switch signal := s.signalFor(t, trigger); {
		case signal == nil:
		case signal.Run < t.Run:
			return event{at: signal.At, kind: storedSignal, token: t, trigger: trigger, signal: signal}
		default:
			return event{at: signal.At, kind: message, token: t, trigger: trigger, signal: signal}
		}
	}
	for _, timer := range t.Timers {
		if timer.Name == trigger.Name {
			return event{at: timer.Due, kind: timerDue, token: t, trigger: trigger}
		}
	}
	return event{}
}

// fire acts on a trigger whose signal has come or, if that is nil, whose time has.
func (m *machine) fire(t *Token, trigger *graph.Trigger, signal *Signal) {
	if signal != nil || m.clock > t.Since {
		m.Rested, m.entered = m.Runs, 0
	}
	switch {
	case signal == nil && trigger.Promise:
		m.missPromise(t, trigger.Name)
		m.rearm(t, trigger)
	case signal == nil:
		m.log(t, Entry{Outcome: LogTimer, Detail: trigger.Name, Duration: m.now.Sub(t.Since)})
		m.rearm(t, trigger)
	case trigger.Broadcast:
		defer m.broadcast(*signal, m.otherListeners(trigger, t, signal))
	}
	m.activate(t, trigger, signal, nil)
}

// activate starts what follows a trigger of t. It is given the signal or the cause that fired it, if any.
func (m *machine) activate(t *Token, trigger *graph.Trigger, signal *Signal, cause *Cause) {
	if trigger.NonInterrupting {
		t = m.placeProxy(t, trigger)
	}
	t.Trigger, t.Message, t.Caught = trigger.Name, 0, nil
	if signal != nil {
		signal.TakenBy, t.Message = t.Run, signal.ID
	}
	if !trigger.Apply.IsZero() {
		t.Caught = cause
	}
	if trigger.NonInterrupting {
		m.follow(t)
		return
	}
	t.Stop = &Stop{Then: ThenTrigger, Undo: trigger.Undo, Reason: fmt.Sprintf("%q was interrupted by %q", m.node(t).Title(), trigger.Name)}
}

// placeProxy makes a second token at t's node, which follows a trigger while t stays.
func (m *machine) placeProxy(t *Token, trigger *graph.Trigger) *Token {
	parent := t.Parent
	if trigger.Inside {
		parent = t.Run
	} else if trigger.Promise {
		parent = 0
	}
	proxy := m.place(t.Node, parent, "")
	proxy.Since = t.Since
	if trigger.Inside {
		proxy.Since = m.base
	}
	return proxy
}

// isProxyInside reports whether t follows an Inside trigger of the token around it.
func (s *State) isProxyInside(t *Token) bool { return s.ScopeOf(t) == t.Node }

// rearm spends a timer, or sets it to its next time. Times that were missed are skipped.
func (m *machine) rearm(t *Token, trigger *graph.Trigger) {
	at := slices.IndexFunc(t.Timers, func(timer Timer) bool { return timer.Name == trigger.Name })
	timer := &t.Timers[at]
	period := max(1, Time(trigger.After.Microseconds()))
	next := timer.Due + period*(max(0, m.now-timer.Due)/period+1)
	if trigger.On == graph.OnDate {
		next = nextSlot(timer.Cycle, max(m.now, timer.Due))
	}
	if !trigger.NonInterrupting || trigger.Repeat >= 0 && timer.Fired >= trigger.Repeat || next == 0 {
		t.Timers = slices.Delete(t.Timers, at, at+1)
		return
	}
	timer.Fired++
	timer.Due = next
}

// nextSlot returns a cycle's first time after the given one, or zero.
func nextSlot(cycle string, after Time) Time {
	spec, err := cronspec.Parse(cycle, "")
	if err != nil {
		return 0
	}
	if slot := spec.Next(after.Std()); slot.Before(cronspec.Never) {
		return TimeOf(slot)
	}
	return 0
}

// follow takes the way out of the trigger that fired, first applying its signal's body.
func (m *machine) follow(t *Token) {
	trigger := m.node(t).Trigger(t.Trigger)
	if trigger.Inside && !m.isProxyInside(t) {
		t = m.reopenScope(t, trigger)
	}
	if (t.Message != 0 || t.Caught != nil) && !trigger.Apply.IsZero() {
		m.startJob(t, Applying)
		t.Blocking = trigger.Inside || trigger.Broadcast || trigger.Question
		return
	}
	m.consume(t, Result{})
}

// consume uses up t's signal, with what applying it gave, and goes on.
func (m *machine) consume(t *Token, r Result) {
	signal, taken := m.takeOut(t)
	entry := Entry{Outcome: LogSignal, Detail: signal.Name, Actor: signal.Actor, Duration: m.now.Sub(t.Since), Change: r.Patch}
	switch {
	case taken && m.node(t).Trigger(t.Trigger).Question:
		m.answer(t, signal, entry, Answer{Value: r.Value})
	case taken:
		m.log(t, entry)
	case len(r.Patch) > 0:
		entry.Outcome, entry.Detail = LogCaught, t.Trigger
		m.log(t, entry)
	}
	if t.Stop != nil {
		t.Phase = Drained
		return
	}
	m.goTo(t, m.node(t).Trigger(t.Trigger).Next)
}

func describeWait(n *graph.Node, t *Token) string {
	var parts []string
	for _, trigger := range n.Triggers {
		switch {
		case trigger.NonInterrupting:
		case trigger.Question:
			parts = append(parts, fmt.Sprintf("for question %q", trigger.Signal))
		case trigger.On == graph.OnSignal:
			parts = append(parts, fmt.Sprintf("for signal %q", trigger.Signal))
		case trigger.On == graph.OnCondition:
			parts = append(parts, fmt.Sprintf("for condition %q", trigger.Name))
		}
	}
	for _, timer := range t.Timers {
		if !n.Trigger(timer.Name).NonInterrupting {
			parts = append(parts, "until "+timer.Due.Std().Format(time.RFC3339))
		}
	}
	return strings.Join(parts, " or ")
}
