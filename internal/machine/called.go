package machine

import (
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// A process that a file calls behaves like a scope of its caller. So that it can
// act without asking, it is told at its start what its ancestors catch.

// Catcher is a trigger of an ancestor instance for a rejection or an escalation.
type Catcher struct {
	On              graph.Event `json:"on"`
	Code            string      `json:"code,omitempty"`
	NonInterrupting bool        `json:"nonInterrupting,omitempty"`
}

// Raised is a child's rejection or escalation that waits for the child's results to be collected.
type Raised struct {
	On graph.Event `json:"on"`
	Cause
}

// keepsWork reports whether the children of t are treated like scopes.
func (m *machine) keepsWork(t *Token) bool {
	children := m.node(t).Children
	return children.KeepsWork || len(m.Catchers) > 0 && children.Limit == 1
}

// catchersFor lists what is caught around t, in the order in which catcher would choose.
func (m *machine) catchersFor(t *Token) (all []Catcher) {
	if !t.Children.KeepsWork {
		return nil
	}
	for from := (*Token)(nil); t != nil; from, t = t, m.Token(t.Parent) {
		for _, anyCode := range []bool{false, true} {
			for _, trigger := range m.node(t).Triggers {
				if trigger.On != graph.OnRejection && trigger.On != graph.OnEscalation || (trigger.Code == "") != anyCode {
					continue
				}
				if chosen := m.catcher(t, from, trigger.On, trigger.Code); chosen != nil {
					all = append(all, Catcher{On: trigger.On, Code: trigger.Code, NonInterrupting: chosen.NonInterrupting})
				}
			}
		}
	}
	return append(all, m.Catchers...)
}

// stopForAncestor ends the instance without undo if an ancestor interrupts it for this cause, and reports whether one does.
func (m *machine) stopForAncestor(on graph.Event, cause Cause) bool {
	at := slices.IndexFunc(m.Catchers, func(c Catcher) bool { return c.On == on && (c.Code == cause.Code || c.Code == "") })
	if at < 0 || m.Catchers[at].NonInterrupting {
		return false
	}
	m.Stop = &Stop{Then: ThenEnd, Status: StatusCancelled, Raised: on, Code: cause.Code, Reason: cause.Reason}
	return true
}

// childRaised acts on a child's rejection or escalation, or first has its results collected.
func (m *machine) childRaised(t *Token, raised Raised) {
	switch {
	case m.Stopping(t):
	case t.Children != nil && m.keepsWork(t) && !m.node(t).Children.Collect.IsZero():
		t.Children.Raised = append(t.Children.Raised, raised)
	default:
		m.raiseFromChild(t, raised, nil)
	}
}

// collectedEarly goes on with what childRaised has put off.
func (m *machine) collectedEarly(t *Token, change payload.Patch) {
	raised := t.Children.Raised[0]
	t.Phase, t.Job, t.Children.Raised = Spawning, Job{Try: t.Try}, t.Children.Raised[1:]
	if !m.Stopping(t) {
		m.raiseFromChild(t, raised, change)
	}
}

func (m *machine) raiseFromChild(t *Token, raised Raised, change payload.Patch) {
	if raised.On == graph.OnRejection {
		m.log(t, Entry{Outcome: LogRejected, Detail: raised.Reason, Change: change})
		m.reject(t, raised.Code, text.Clean(raised.Reason))
		return
	}
	if len(change) > 0 {
		m.log(t, Entry{Outcome: LogWaiting, Detail: "the child has escalated, and its results so far are collected", Change: change})
	}
	m.escalate(t, raised.Cause)
}

// stopUndoes reports whether any stop around t takes work back.
func (m *machine) stopUndoes(t *Token) bool {
	for ; t != nil; t = m.Token(t.Parent) {
		if t.Stop != nil && t.Stop.Undo {
			return true
		}
	}
	return m.Stop != nil && m.Stop.Undo
}

// sendBroadcast fires the instance's own listeners at once, and has the store tell other instances.
func (m *machine) sendBroadcast(run int, b *graph.Broadcast) {
	var listeners []event
	for _, t := range slices.Backward(m.Tokens) {
		triggers := m.node(t).Triggers
		for i := range triggers {
			if triggers[i].Broadcast && triggers[i].Signal == b.Name {
				listeners = append(listeners, event{token: t, trigger: &triggers[i]})
			}
		}
	}
	m.broadcast(Signal{Name: b.Name}, listeners)
	m.order(FamilyOrder{Action: SendBroadcast, Run: run, Broadcast: b, At: m.clock})
}

// dropMissedBroadcasts sets aside the broadcasts that nothing listened for, once
// the instance has come past their time. They would only crowd out its messages.
func (m *machine) dropMissedBroadcasts() {
	if m.graph.Format == 1 || len(m.Mail) == 0 || m.Paused || m.claiming || m.Recheck != 0 {
		return
	}
	behind := m.Behind(m.graph, m.now, m.stalled)
	m.Mail = slices.DeleteFunc(m.Mail, func(s Signal) bool {
		if s.TakenBy != 0 || behind != 0 && behind <= s.At || s.At > m.now || !m.graph.OnlyBroadcasts(s.Name) || m.WaitsFor(m.graph, s.Name) {
			return false
		}
		m.effects.Consumed = append(m.effects.Consumed, s.ID)
		m.log(nil, Entry{Outcome: LogSetAside, Actor: s.Actor, Detail: fmt.Sprintf("signal %q: nothing listened for it", s.Name)})
		return true
	})
}
