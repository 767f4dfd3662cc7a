package property

import (
	"slices"
	"time"
)

// handled is the ledger's line for a signal or question that a meanwhile has taken.
func handled(n *node) string { return "handle " + n.name }

func (m *model) meanwhile(f *frame, onward func()) {
	f.onSignal = func() {
		// A question waits for a point of no return that is being retried, which the model does not follow.
		retried := m.find(func(other *frame) bool { return other.in == f.in && other.noReturn && other.fate == loses })
		m.unordered = m.unordered || f.signal == question && len(retried) > 0
		m.ledger = append(m.ledger, handled(f.node))
		handler := m.enter(&node{}, f)
		f.handling = handler
		m.run(f.handler, handler, func() { handler.live, f.handling = false, nil })
	}
	for m.takeStored(f) {
	}
	m.run(f.body, f, func() {
		f.finish, f.closed = onward, m.now
		m.serve()
	})
}

// takes reports whether f is free for a signal that came at this time.
func (m *model) takes(f *frame, at time.Duration) bool {
	return f.word != meanwhile || f.handling == nil && len(m.find(func(other *frame) bool {
		return other.finish != nil && other.closed < at && (other == f || other.in == f.in && other.word != meanwhile)
	})) == 0
}

func (m *model) takeStored(f *frame) bool {
	at := slices.IndexFunc(f.in.mail, func(l letter) bool { return l.name == f.signal })
	if at < 0 || !m.takes(f, f.in.mail[at].at) {
		return false
	}
	f.in.mail = slices.Delete(f.in.mail, at, at+1)
	f.onSignal()
	return true
}

// afterHandlers has an ending wait for the instance's handlers, unless it is in one.
func (m *model) afterHandlers(f *frame, finish func()) {
	if len(m.find(func(scope *frame) bool { return scope.handling != nil && f.within(scope.handling) })) > 0 {
		finish()
		return
	}
	f.finish, f.closed = finish, m.now
	m.serve()
}

// serve gives queued signals to free handlers, and lets go on what has waited for them.
func (m *model) serve() {
	for {
		if slices.ContainsFunc(m.find(func(f *frame) bool { return f.word == meanwhile }), m.takeStored) {
			continue
		}
		ready := m.find(func(f *frame) bool {
			return f.finish != nil && len(m.find(func(busy *frame) bool {
				return busy.handling != nil && (busy == f || busy.in == f.in && f.word != meanwhile)
			})) == 0
		})
		if len(ready) == 0 {
			return
		}
		m.unordered = m.unordered || len(ready) > 1
		finish := ready[0].finish
		ready[0].finish = nil
		finish()
	}
}
