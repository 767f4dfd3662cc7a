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

// Signal is a stored signal. As an event it puts itself in the instance's mail.
type Signal struct {
	// ID is its inbox row, which holds the body.
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	At    Time   `json:"at"`
	Actor string `json:"actor,omitempty"`
	// Run is the instance's last run when it arrived, which tells a Fresh trigger whether it is older.
	Run int `json:"run"`
	// TakenBy is the token that is about to use it.
	TakenBy int `json:"takenBy,omitempty"`
}

func (s Signal) apply(m *machine) error {
	if m.End == nil && !slices.ContainsFunc(m.Mail, func(held Signal) bool { return held.ID == s.ID }) {
		s.Run = m.Runs
		// An instance that was started for later has its first token before its first step begins.
		if first := m.Token(1); first != nil && first.Phase == Arriving && first.Due > s.At {
			s.Run = 0
		}
		m.Mail = append(m.Mail, s)
	}
	return nil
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
	case Arriving, Dating, Applying, Accepting, Recalling, Drained:
		return false
	}
	return !s.Stopping(t) && (!trigger.Beside || len(s.Tokens) < MaxTokens)
}

// fireEarliest fires whichever trigger's event came first. A signal wins a tie
// with a timer, and an inner token a tie with the scope around it.
func (m *machine) fireEarliest() bool {
	var (
		winner  *Token
		trigger *graph.Trigger
		signal  *Signal
		first   Time
	)
	for _, t := range slices.Backward(m.Tokens) {
		triggers := m.node(t).Triggers
		for i := range triggers {
			if !m.Listens(t, &triggers[i]) {
				continue
			}
			at, s := m.occurrence(t, &triggers[i])
			if at != 0 && (winner == nil || at < first || at == first && s != nil && (signal == nil || s.ID < signal.ID)) {
				winner, trigger, signal, first = t, &triggers[i], s, at
			}
		}
	}
	if winner != nil {
		m.fire(winner, trigger, signal)
	}
	return winner != nil
}

// occurrence returns when the trigger's event happened, or zero if it has not.
func (m *machine) occurrence(t *Token, trigger *graph.Trigger) (Time, *Signal) {
	if trigger.On == graph.OnSignal {
		for i := range m.Mail {
			if s := &m.Mail[i]; s.Name == trigger.Signal && s.TakenBy == 0 && (!trigger.Fresh || s.Run >= t.Run) {
				return s.At, s
			}
		}
	}
	for _, timer := range t.Timers {
		if timer.Name == trigger.Name && timer.Due <= m.now {
			return timer.Due, nil
		}
	}
	return 0, nil
}

// fire acts on a trigger; signal is nil for a timer.
func (m *machine) fire(t *Token, trigger *graph.Trigger, signal *Signal) {
	if signal != nil || m.now > t.Since {
		m.Rested = m.Runs
	}
	if signal == nil {
		m.log(t, Entry{Outcome: LogTimer, Detail: trigger.Name, Duration: m.now.Sub(t.Since)})
		m.rearm(t, trigger)
	}
	if trigger.Beside {
		since := t.Since
		t = m.place(t.Node, t.Parent, "")
		t.Since = since
	}
	t.Trigger = trigger.Name
	if signal != nil {
		signal.TakenBy, t.Message = t.Run, signal.ID
	}
	if trigger.Beside {
		m.follow(t)
		return
	}
	t.Stop = &Stop{Then: ThenTrigger, Undo: trigger.Undo, Reason: fmt.Sprintf("%q was interrupted by %q", m.node(t).Title(), trigger.Name)}
}

// rearm spends a timer, or sets it to its next time. Times that were missed are skipped.
func (m *machine) rearm(t *Token, trigger *graph.Trigger) {
	at := slices.IndexFunc(t.Timers, func(timer Timer) bool { return timer.Name == trigger.Name })
	timer := &t.Timers[at]
	if !trigger.Beside || trigger.Repeat >= 0 && timer.Fired >= trigger.Repeat {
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
		t.Timers = nil
		m.startJob(t, Applying)
		return
	}
	m.consume(t, nil)
}

func (m *machine) consume(t *Token, change payload.Patch) {
	if at := slices.IndexFunc(m.Mail, func(s Signal) bool { return s.TakenBy == t.Run }); at >= 0 {
		signal := m.Mail[at]
		m.Mail = slices.Delete(m.Mail, at, at+1)
		m.effects.Consumed = append(m.effects.Consumed, signal.ID)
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
		if trigger.On == graph.OnSignal && !trigger.Beside {
			parts = append(parts, fmt.Sprintf("for signal %q", trigger.Signal))
		}
	}
	for _, timer := range t.Timers {
		if !n.Trigger(timer.Name).Beside {
			parts = append(parts, "until "+timer.Due.Std().Format(time.RFC3339))
		}
	}
	return strings.Join(parts, " or ")
}
