package machine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
)

// Timer is a trigger of a token that fires at a time.
type Timer struct {
	Name  string `json:"name"`
	Due   Time   `json:"due"`
	Fired int    `json:"fired,omitempty"`
}

func (m *machine) arm(t *Token, dates map[string]Time) {
	for _, trigger := range m.node(t).Triggers {
		switch trigger.On {
		case graph.OnTimer:
			t.Timers = append(t.Timers, Timer{Name: trigger.Name, Due: t.Since.Add(trigger.After)})
		case graph.OnDate:
			t.Timers = append(t.Timers, Timer{Name: trigger.Name, Due: max(dates[trigger.Name], t.Since)})
		}
	}
}

// Listens reports whether trigger, one of t's, can fire now that its time or signal comes.
func (s *State) Listens(t *Token, trigger *graph.Trigger) bool {
	switch t.Phase {
	case Arriving, ResolvingDates, Applying, Accepting, UndoingChildren, Drained:
		return false
	}
	return !s.Stopping(t) && !t.Unresolved && (!trigger.NonInterrupting || s.branches() < MaxBranches)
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

// fire acts on a trigger; signal is nil for a timer.
func (m *machine) fire(t *Token, trigger *graph.Trigger, signal *Signal) {
	if signal != nil || m.clock > t.Since {
		m.Rested, m.entered = m.Runs, 0
	}
	if signal == nil {
		m.log(t, Entry{Outcome: LogTimer, Detail: trigger.Name, Duration: m.now.Sub(t.Since)})
		m.rearm(t, trigger)
	}
	if trigger.NonInterrupting {
		since := t.Since
		t = m.place(t.Node, t.Parent, "")
		t.Since = since
	}
	t.Trigger = trigger.Name
	if signal != nil {
		signal.TakenBy, t.Message = t.Run, signal.ID
	}
	if trigger.NonInterrupting {
		m.follow(t)
		return
	}
	t.Stop = &Stop{Then: ThenTrigger, Undo: trigger.Undo, Reason: fmt.Sprintf("%q was interrupted by %q", m.node(t).Title(), trigger.Name)}
}

// rearm spends a timer, or sets it to its next time. Times that were missed are skipped.
func (m *machine) rearm(t *Token, trigger *graph.Trigger) {
	at := slices.IndexFunc(t.Timers, func(timer Timer) bool { return timer.Name == trigger.Name })
	timer := &t.Timers[at]
	if !trigger.NonInterrupting || trigger.Repeat >= 0 && timer.Fired >= trigger.Repeat {
		t.Timers = slices.Delete(t.Timers, at, at+1)
		return
	}
	period := max(1, Time(trigger.After.Microseconds()))
	timer.Fired++
	timer.Due += period * (max(0, m.now-timer.Due)/period + 1)
}

// follow takes the way out of the trigger that fired, first applying its signal's body.
func (m *machine) follow(t *Token) {
	trigger := m.node(t).Trigger(t.Trigger)
	if t.Message != 0 && !trigger.Apply.IsZero() {
		m.startJob(t, Applying)
		return
	}
	m.consume(t, nil)
}

func (m *machine) consume(t *Token, change payload.Patch) {
	if signal, ok := m.takeOut(t); ok {
		m.log(t, Entry{Outcome: LogSignal, Detail: signal.Name, Actor: signal.Actor, Duration: m.now.Sub(t.Since), Change: change})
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
		if trigger.On == graph.OnSignal && !trigger.NonInterrupting {
			parts = append(parts, fmt.Sprintf("for signal %q", trigger.Signal))
		}
	}
	for _, timer := range t.Timers {
		if !n.Trigger(timer.Name).NonInterrupting {
			parts = append(parts, "until "+timer.Due.Std().Format(time.RFC3339))
		}
	}
	return strings.Join(parts, " or ")
}
