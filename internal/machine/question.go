package machine

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// The outcomes of a question.
const (
	LogAnswered = "ANSWERED"
	LogRefused  = "REFUSED"
)

// Denial says why a question has no value for an answer.
type Denial string

// The reasons for a denial. None of them changes the instance.
const (
	// Refused is the handler's own "no".
	Refused Denial = "refused"
	// TooLate says that the instance will never again come to a handler for the question.
	TooLate Denial = "too late"
	// BadRequest is a body that does not fit the handler's type.
	BadRequest Denial = "bad request"
	// HandlerFailed is any other error of the handler.
	HandlerFailed Denial = "failed"
)

// Answer is what became of a question. It is stored as JSON with the question's inbox row.
type Answer struct {
	// Message is that row.
	Message int64           `json:"-"`
	Value   json.RawMessage `json:"value,omitempty"`
	Denial  Denial          `json:"denial,omitempty"`
	Code    string          `json:"code,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

// answer records the answer to a question that has been taken out of the mail. t may be nil.
func (m *machine) answer(t *Token, question Signal, entry Entry, a Answer) {
	a.Message, a.Reason = question.ID, text.Clean(a.Reason)
	m.effects.Answers = append(m.effects.Answers, a)
	// These decide nothing, so the same id may ask again.
	if a.Denial == BadRequest || a.Denial == HandlerFailed {
		m.effects.Misfits = append(m.effects.Misfits, question.ID)
	}
	entry.Outcome, entry.Actor, entry.Detail = LogAnswered, question.Actor, question.Name
	if a.Denial != "" {
		entry.Outcome, entry.Detail = LogRefused, fmt.Sprintf("question %q: %s", question.Name, a.Reason)
	}
	m.log(t, entry)
}

// deny tells the asker of an attempt that gave no answer, and reports whether t
// was at a question and the outcome is one to tell. A question never parks its instance.
func (m *machine) deny(t *Token, r Result) bool {
	if t.Phase != Applying || !m.node(t).Trigger(t.Trigger).Question {
		return false
	}
	a := Answer{Denial: HandlerFailed, Reason: r.Error}
	switch r.Outcome {
	case Succeeded, Interrupted:
		return false
	case Conflicted:
		if t.Conflicts+1 < MaxConflicts {
			return false
		}
	case Rejected:
		a.Denial, a.Code = Refused, text.Clean(r.Code)
	case Misfit:
		a.Denial = BadRequest
	}
	if a.Denial == HandlerFailed && m.Stopping(t) {
		return true // the stop cancelled its context, and the question goes back to the mail
	}
	if question, ok := m.takeOut(t); ok {
		m.answer(t, question, Entry{Duration: r.Duration}, a)
	}
	if !m.Stopping(t) {
		m.unfire(t)
	}
	return true
}

// isPassingNoReturn reports whether a point of no return may be taking effect just
// now. Questions wait for it, so that it never acts on what a "yes" has since changed.
func (s *State) isPassingNoReturn(g *graph.Graph) bool {
	return slices.ContainsFunc(s.Tokens, func(t *Token) bool {
		return t.Phase == Acting && (t.Open || (t.Doubt || t.Conflicts > 0) && !t.Parked) && g.Node(t.Node).NoReturn
	})
}

// refuseLateQuestions answers the questions that no handler can come to any more.
func (m *machine) refuseLateQuestions() {
	if m.End != nil || m.Backlog == nil && !slices.ContainsFunc(m.Mail, func(s Signal) bool { return s.Question }) {
		return
	}
	late := map[string]bool{}
	for _, s := range slices.Clone(m.Mail) {
		if s.Question && s.TakenBy == 0 && (late[s.Name] || !m.canAnswer(s.Name, s.At)) {
			late[s.Name] = true
			m.Mail = slices.DeleteFunc(m.Mail, func(other Signal) bool { return other.ID == s.ID })
			m.effects.Consumed = append(m.effects.Consumed, s.ID)
			m.answer(nil, s, Entry{}, Answer{Denial: TooLate, Reason: "the process no longer takes it"})
		}
	}
	if m.Backlog != nil && slices.ContainsFunc(m.Backlog.Names, func(name string) bool {
		return late[name] || m.graph.Answers(name) && !m.canAnswer(name, m.Backlog.Latest)
	}) {
		m.effects.NeedsBacklog = true
	}
}

// canAnswer reports whether a handler takes a question that was asked at this time, or one may yet.
func (m *machine) canAnswer(question string, at Time) bool {
	if m.Stop != nil {
		return m.Stop.Then == ThenHandOver
	}
	var ahead []string
	for _, t := range m.Tokens {
		n := m.node(t)
		switch {
		case t.Undoing != nil || t.Phase == Watching || m.stopAround(t) != nil:
			continue
		case n.Kind == graph.HandOver:
			return true
		case t.Phase == Arriving || t.Phase == ResolvingDates:
			ahead = append(ahead, n.ID)
		case m.isProxyInside(t):
			continue
		case n.Answers(question) && (n.Kind == graph.Wait || t.Stop == nil && !t.Interrupted && !m.closedBefore(t, at)):
			return true
		case t.Stop != nil && t.Stop.Then == ThenGoTo:
			ahead = append(ahead, t.Stop.Target)
		}
		ahead = append(ahead, n.Successors()...)
	}
	return m.graph.CanAnswerFrom(ahead, question)
}
