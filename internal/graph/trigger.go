package graph

import (
	"slices"
	"time"

	"github.com/steptable/steptable/internal/text"
)

// ProcessScope is the ID of the hidden scope that holds all other nodes, when
// the process as a whole has triggers.
const ProcessScope = "(process)"

// Event says what fires a trigger.
type Event string

// The events that a trigger can listen for.
const (
	OnSignal     Event = "signal"
	OnTimer      Event = "timer"
	OnDate       Event = "date"
	OnRejection  Event = "rejection"
	OnEscalation Event = "escalation"
	OnCondition  Event = "condition"
)

// Trigger is one case of a wait, an event on the boundary of any activity, or
// the start of a handler inside a scope.
type Trigger struct {
	// Name is unique in the node. Running timers refer to it.
	Name string `json:"name"`
	On   Event  `json:"on"`
	// Next is the node to go to. NextScope says where it lies.
	Next string `json:"next"`
	// NonInterrupting starts a new token and leaves the node running.
	NonInterrupting bool `json:"beside,omitempty"`
	// Undo takes back the interrupted node's work before going to Next.
	Undo bool `json:"undo,omitempty"`

	Signal string `json:"signal,omitempty"`
	// Fresh ignores signals stored before the token entered the node.
	Fresh bool `json:"fresh,omitempty"`
	// Apply, if set, writes the signal's body to the payload. For a rejection or
	// an escalation, the body is an object with its "code" and "reason".
	Apply Ref `json:"apply,omitzero"`

	After time.Duration `json:"after,omitempty"`
	// Repeat is how many more times a non-interrupting timer fires; negative is for ever.
	Repeat int `json:"repeat,omitempty"`
	Date   Ref `json:"date,omitzero"`

	// Code is the rejection or escalation to catch; "" catches all.
	Code string `json:"code,omitempty"`

	// Inside, on a Scope, starts Next within it, as BPMN's event sub-process does.
	// The scope waits for that token, and then leaves by its own edges. Once an
	// interrupting one has fired, none of the scope's Inside triggers listens.
	Inside bool `json:"inside,omitempty"`
	// Queued, with Inside and NonInterrupting, handles signals one at a time. The
	// scope, a Finish and a HandOver wait for all that came before them, and take no later ones.
	Queued bool `json:"queued,omitempty"`
	// Question says that Apply also answers the signal's sender, and may refuse.
	Question bool `json:"question,omitempty"`
	// Broadcast lets one signal fire every such trigger that listens for it.
	Broadcast bool `json:"broadcast,omitempty"`
	// Promise marks a non-interrupting timer by which the scope should have ended.
	// Its Next is at the top of the process, so that no scope waits for it.
	Promise bool `json:"promise,omitempty"`

	// When is asked when a token enters the node, and after each change to one of
	// the payload's top-level fields in Watch, or to any if there are none.
	When  Ref      `json:"when,omitzero"`
	Watch []string `json:"watch,omitempty"`
}

// NextScope returns the ID of the scope that Next lies in, for a trigger of n.
func (t *Trigger) NextScope(n *Node) string {
	switch {
	case t.Inside:
		return n.ID
	case t.Promise:
		return ""
	}
	return n.Scope
}

// IsTimed reports whether the trigger fires at a time.
func (t *Trigger) IsTimed() bool { return t.On == OnTimer || t.On == OnDate }

// catches reports whether the trigger fires for something that is thrown inside its node.
func (t *Trigger) catches() bool { return t.On == OnRejection || t.On == OnEscalation }

func (t *Trigger) needsFormat2() bool {
	return t.Inside || t.Question || t.Broadcast || t.Promise || t.On == OnEscalation || t.On == OnCondition || t.catches() && !t.Apply.IsZero()
}

// Answers reports whether n has a trigger for the question.
func (n *Node) Answers(question string) bool {
	return slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return t.Question && t.Signal == question })
}

// Answers reports whether any node has a trigger for the question.
func (g *Graph) Answers(question string) bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Answers(question) })
}

// Signals lists, once each, the signals that g listens for, or else its questions.
func (g *Graph) Signals(questions bool) []string {
	var names []string
	for _, n := range g.Nodes {
		for _, t := range n.Triggers {
			if t.On == OnSignal && t.Question == questions && !slices.Contains(names, t.Signal) {
				names = append(names, t.Signal)
			}
		}
	}
	return names
}

// CanAnswerFrom reports whether a token that enters one of the nodes can come to
// one that answers the question, or to a hand-over after which this process does.
func (g *Graph) CanAnswerFrom(ids []string, question string) bool {
	seen := map[string]bool{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		n := g.byID[queue[0]]
		if n == nil || seen[n.ID] {
			continue
		}
		if n.Answers(question) || n.Kind == HandOver && n.Children.Process == g.Process && g.Answers(question) {
			return true
		}
		seen[n.ID], queue = true, append(append(queue, n.Successors()...), n.Entries...)
	}
	return false
}

func (c *checker) checkTriggers(n *Node) {
	seen := map[string]bool{}
	for _, t := range n.Triggers {
		if seen[t.Name] {
			c.fault(n.ID, "listens for %q twice; remove one", t.Name)
		}
		seen[t.Name] = true
		switch {
		case t.On == OnSignal && text.NameFault(t.Signal) != "":
			c.fault(n.ID, "waits for a signal whose name %s", text.NameFault(t.Signal))
		case t.On == OnTimer && (t.After < 0 || t.After == 0 && t.Repeat != 0):
			c.fault(n.ID, "has a timer of %v; give a positive duration", t.After)
		case t.On == OnDate && t.Date.IsZero():
			c.fault(n.ID, "waits for a date but does not say which")
		case t.On == OnCondition && t.When.IsZero():
			c.fault(n.ID, "waits for a condition but does not say which")
		case t.On == OnRejection && t.NonInterrupting:
			c.fault(n.ID, "catches a rejection without being interrupted by it")
		case t.Inside && (n.Kind != Scope || n.Need > 0):
			c.fault(n.ID, "has a handler inside it, but is no scope, or is a race")
		case t.Queued && (!t.Inside || !t.NonInterrupting):
			c.fault(n.ID, "queues %q, which must then be handled inside it without interrupting it", t.Name)
		case t.Question && (t.On != OnSignal || t.Apply.IsZero()):
			c.fault(n.ID, "takes the question %q, but has nothing to answer it with", t.Name)
		case t.Question && !t.Queued && (n.Kind != Wait || t.NonInterrupting):
			c.fault(n.ID, "is interrupted by the question %q, but a refusal must change nothing; give it to Meanwhile or Wait", t.Name)
		case t.Promise && (n.Kind != Scope || t.On != OnTimer || !t.NonInterrupting || t.Inside || t.Repeat != 0):
			c.fault(n.ID, "has the promise %q, which must be a single timer beside a scope", t.Name)
		case t.Promise && text.NameFault(t.Name) != "":
			c.fault(n.ID, "has a promise whose name %s", text.NameFault(t.Name))
		}
	}
	if len(n.Triggers) > 0 && (!n.IsStep() && n.Kind != Scope || n.UndoOf != "") {
		c.fault(n.ID, "cannot listen for events; only steps and scopes on the forward path can")
	}
}

// checkQuestions refuses a name that is both a signal's and a question's, since the inbox keeps them together.
func (c *checker) checkQuestions() {
	questions := c.Signals(true)
	if len(questions) == 0 {
		return
	}
	for _, name := range c.Signals(false) {
		if slices.Contains(questions, name) {
			c.fault("", "%q is the name of both a signal and a question; rename one", name)
		}
	}
}
