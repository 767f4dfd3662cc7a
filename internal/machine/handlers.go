package machine

import (
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// A handler is what an Inside trigger starts. It is first a proxy token, which
// applies the signal's body, and then one token at the trigger's Next.

// reopenScope lets a scope that an Inside trigger has emptied run that trigger's handler, and returns its proxy.
func (m *machine) reopenScope(scope *Token, trigger *graph.Trigger) *Token {
	proxy := m.placeProxy(scope, trigger)
	proxy.Trigger, proxy.Message, proxy.Caught = scope.Trigger, scope.Message, scope.Caught
	for i := range m.Mail {
		if m.Mail[i].TakenBy == scope.Run {
			m.Mail[i].TakenBy = proxy.Run
		}
	}
	scope.Phase, scope.Interrupted, scope.Trigger, scope.Message, scope.Caught = Enclosing, true, "", 0, nil
	return proxy
}

// resumesInside reports whether the stopped t will go on as a scope, with a handler in place of its work.
func (m *machine) resumesInside(t *Token) bool {
	return t.Stop != nil && t.Stop.Then == ThenTrigger && m.node(t).Trigger(t.Trigger).Inside
}

// runsHandler reports whether t is the handler of one of scope's triggers.
func runsHandler(t, scope *Token, trigger *graph.Trigger) bool {
	return t.Parent == scope.Run && (t.Node == trigger.Next || t.Node == scope.Node && t.Trigger == trigger.Name)
}

// isQueuedHandler reports whether t is the handler of a Queued trigger.
func (m *machine) isQueuedHandler(t *Token) bool {
	scope := m.Token(t.Parent)
	return scope != nil && slices.ContainsFunc(m.node(scope).Triggers, func(trigger graph.Trigger) bool {
		return trigger.Queued && runsHandler(t, scope, &trigger)
	})
}

// defers reports whether a trigger that listens must leave its event for later, or for another.
func (s *State) defers(g *graph.Graph, e event) bool {
	if e.trigger.Question && s.isPassingNoReturn(g) {
		return true
	}
	return e.trigger.Queued && (s.closedBefore(e.token, e.at) ||
		slices.ContainsFunc(s.Tokens, func(t *Token) bool { return runsHandler(t, e.token, e.trigger) }))
}

// closedBefore reports whether the scope's Queued triggers stopped taking signals before this time.
func (s *State) closedBefore(scope *Token, at Time) bool {
	return slices.ContainsFunc(s.Tokens, func(t *Token) bool {
		return (t == scope || t.Phase == Ending) && t.Closed != 0 && t.Closed < at
	})
}

// noteClosing records when a scope with Queued triggers has nothing left but their handlers.
func (m *machine) noteClosing(scope *Token) {
	switch {
	case !slices.ContainsFunc(m.node(scope).Triggers, func(trigger graph.Trigger) bool { return trigger.Queued }):
	case slices.ContainsFunc(m.Tokens, func(t *Token) bool { return t.Parent == scope.Run && !m.isQueuedHandler(t) }):
		scope.Closed = 0
	case scope.Closed == 0:
		scope.Closed = m.clock
		m.endPromises(scope, true)
	}
}

// hasQueuedSignal reports whether a signal that came in time has yet to be handled by the scope.
func (m *machine) hasQueuedSignal(scope *Token) bool {
	triggers := m.node(scope).Triggers
	for i := range triggers {
		trigger := &triggers[i]
		if !trigger.Queued || trigger.On != graph.OnSignal || !m.Listens(scope, trigger) {
			continue
		}
		signal := m.signalFor(scope, trigger)
		if signal == nil && m.Backlog.has(trigger.Signal) {
			m.effects.NeedsBacklog = true
		}
		if signal != nil && !m.closedBefore(scope, signal.At) {
			return true
		}
	}
	return false
}

// awaitsHandlers reports whether t, at a Finish or HandOver, would cut short the
// handling of a signal. One that is itself part of a handler is meant to.
func (m *machine) awaitsHandlers(t *Token) bool {
	if m.graph.Format == 1 || m.node(t).Kind == graph.Exit {
		return false
	}
	for around := t; around != nil; around = m.Token(around.Parent) {
		if m.isQueuedHandler(around) {
			return false
		}
	}
	return slices.ContainsFunc(m.Tokens, func(other *Token) bool { return m.isQueuedHandler(other) || m.hasQueuedSignal(other) })
}

// advanceEnding ends the scope or the instance that t is in, once no handler is in the way.
func (m *machine) advanceEnding(t *Token) bool {
	if m.awaitsHandlers(t) {
		return false
	}
	m.logPassed(t)
	t.Phase, t.Closed = Drained, 0
	m.end(t)
	return true
}

// blocks reports whether t has a Blocking job that is running, or is going to.
func (s *State) blocks(t *Token) bool { return t.Blocking && (t.Open || s.Runnable(t)) }

// isBlocked reports whether tokens that arrived at this time must wait for a Blocking job.
func (s *State) isBlocked(arrived, now Time) bool {
	return slices.ContainsFunc(s.Tokens, func(t *Token) bool { return s.blocks(t) && s.position(t, now, false) <= arrived })
}

// isApplyingSignal reports whether a handler has yet to change the payload. Signals
// that were stored before their scope began all take effect then, so their times do not order them.
func (s *State) isApplyingSignal() bool {
	return slices.ContainsFunc(s.Tokens, func(t *Token) bool { return t.Phase == Applying && s.blocks(t) })
}
