package machine

import (
	"cmp"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
)

// These are the outcomes of events that only definition files have.
const (
	LogEscalated = "ESCALATED"
	LogCondition = "CONDITION"
)

// Cause is a rejection or an escalation. Its JSON is the body that a trigger's Apply is given.
type Cause struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

// catcher returns the trigger of t for something thrown by from, or by t itself if
// that is nil. It prefers a handler inside to the boundary, and then the exact
// code to a catch-all. A handler never catches what it has thrown itself.
func (m *machine) catcher(t, from *Token, on graph.Event, code string) (best *graph.Trigger) {
	if t.Phase == Watching || m.isProxyInside(t) {
		return nil
	}
	triggers := m.node(t).Triggers
	for i := range triggers {
		switch trigger := &triggers[i]; {
		case trigger.On != on || trigger.Code != code && (trigger.Code != "" || code == graph.CodeCancel):
		case trigger.Inside && (t.Interrupted || from != nil && runsHandler(from, t, trigger)):
		case best == nil || trigger.Inside && !best.Inside || trigger.Inside == best.Inside && best.Code != code:
			best = trigger
		}
	}
	return best
}

// escalate fires the nearest trigger for the escalation at or around t, or else passes it to the parent instance.
func (m *machine) escalate(t *Token, cause Cause) {
	for from := (*Token)(nil); t != nil; from, t = t, m.Token(t.Parent) {
		if trigger := m.catcher(t, from, graph.OnEscalation, cause.Code); trigger != nil && m.Listens(t, trigger) {
			m.log(t, Entry{Outcome: LogEscalated, Detail: cmp.Or(cause.Code, cause.Reason)})
			m.activate(t, trigger, nil, &cause)
			return
		}
	}
	if m.Depth > 0 {
		m.effects.Escalations = append(m.effects.Escalations, ChildUpdate{Escalation: &cause, At: m.clock})
		m.stopForAncestor(graph.OnEscalation, cause)
	}
}

// otherListeners returns the Broadcast triggers that the signal fires besides the first.
func (m *machine) otherListeners(first *graph.Trigger, of *Token, signal *Signal) (others []event) {
	for _, t := range slices.Backward(m.Tokens) {
		triggers := m.node(t).Triggers
		for i := range triggers {
			if trigger := &triggers[i]; trigger.Broadcast && (t != of || trigger != first) && m.signalFor(t, trigger) == signal {
				others = append(others, event{token: t, trigger: trigger})
			}
		}
	}
	return others
}

// broadcast fires triggers for a signal that another has taken, and whose body that one applies.
func (m *machine) broadcast(signal Signal, listeners []event) {
	for _, e := range listeners {
		if m.Listens(e.token, e.trigger) {
			m.log(e.token, Entry{Outcome: LogSignal, Detail: signal.Name, Actor: signal.Actor, Duration: m.now.Sub(e.token.Since)})
			m.activate(e.token, e.trigger, nil, nil)
		}
	}
}

// noteChange marks the conditions that a change to the payload may have made true.
func (m *machine) noteChange(change payload.Patch) {
	if len(change) == 0 || m.graph.Format == 1 {
		return
	}
	for _, t := range m.Tokens {
		triggers := m.node(t).Triggers
		for i := range triggers {
			trigger := &triggers[i]
			if trigger.On != graph.OnCondition || !m.Listens(t, trigger) || slices.Contains(t.Conditions, trigger.Name) {
				continue
			}
			if seen := m.changedVariables(t, change); len(seen) > 0 && (len(trigger.Watch) == 0 || slices.ContainsFunc(trigger.Watch, seen.Touches)) {
				t.Conditions = append(t.Conditions, trigger.Name)
			}
		}
	}
}

// watch has t's conditions asked by a token beside it, since t may have a job of its own. There is one at a time.
func (m *machine) watch(t *Token) bool {
	if slices.ContainsFunc(m.Tokens, func(other *Token) bool { return other.Watched == t.Run }) {
		return false
	}
	watcher := m.place(t.Node, t.Parent, "")
	m.startJob(watcher, Watching)
	watcher.Watched, watcher.Conditions, watcher.Blocking, t.Conditions = t.Run, t.Conditions, true, nil
	return true
}

// watched fires the triggers whose conditions hold.
func (m *machine) watched(watcher *Token, holding []graph.Ref) {
	m.remove(watcher)
	t := m.Token(watcher.Watched)
	for _, name := range watcher.Conditions {
		if trigger := m.node(watcher).Trigger(name); t != nil && slices.Contains(holding, trigger.When) && m.Listens(t, trigger) {
			m.log(t, Entry{Outcome: LogCondition, Detail: name, Duration: m.now.Sub(t.Since)})
			m.activate(t, trigger, nil, nil)
		}
	}
}

// isWatched reports whether a condition of t is being asked, which may yet interrupt it.
func (m *machine) isWatched(t *Token) bool {
	return m.graph.Format > 1 && len(m.node(t).Triggers) > 0 && slices.ContainsFunc(m.Tokens, func(other *Token) bool { return other.Watched == t.Run })
}
