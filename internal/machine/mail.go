package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// LogSetAside is the entry for a signal whose body does not fit.
const LogSetAside = "SET_ASIDE"

// mailWindow is how many signals of one name stay in the state when there are
// over twice as many. The whole state is written at every step.
const mailWindow = 16

// Signal is a stored signal. As an event it puts itself in the instance's mail.
type Signal struct {
	// ID is its inbox row, which holds the body.
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	At    Time   `json:"at"`
	Actor string `json:"actor,omitempty"`
	// Run is the instance's last run when it arrived, which tells a Fresh trigger whether it is older.
	Run int `json:"run"`
	// Question says that its sender waits for an answer.
	Question bool `json:"question,omitempty"`
	// TakenBy is the token that is about to use it.
	TakenBy int `json:"takenBy,omitempty"`
}

// Backlog stands for the unconsumed signals that are only in the inbox. For each
// name, they come after those in State.Mail.
type Backlog struct {
	Names []string `json:"names,omitempty"`
	// Latest is the time of the newest.
	Latest Time `json:"latest,omitempty"`
	// Mailbox is the id under which the inbox keeps those that earlier instances
	// handed over, so that a hand-over need not readdress them.
	Mailbox string `json:"mailbox,omitempty"`
}

func (b *Backlog) clone() *Backlog {
	b = copyOf(b)
	if b != nil {
		b.Names = slices.Clone(b.Names)
	}
	return b
}

func (b *Backlog) has(name string) bool { return b != nil && slices.Contains(b.Names, name) }

// Unconsumed is all of an instance's delivered signals that no wait has used.
// It answers Effects.NeedsBacklog, and goes before the other events.
type Unconsumed []Signal

func (all Unconsumed) apply(m *machine) error {
	m.Backlog.Names = nil
	for _, s := range all {
		m.hold(s)
	}
	return nil
}

func (s Signal) apply(m *machine) error {
	switch {
	case m.End != nil:
	case m.Backlog.has(s.Name):
		m.Backlog.Latest = max(m.Backlog.Latest, s.At)
	default:
		s.Run = m.Runs
		// An instance that was started for later, or handed over to, has its first token before its first step begins.
		if first := m.Token(1); first != nil && first.Phase == Arriving && max(first.Due, first.Since) > s.At {
			s.Run = 0
		}
		m.hold(s)
	}
	return nil
}

// hold keeps the mail in the order in which it was sent.
func (m *machine) hold(s Signal) {
	at := len(m.Mail)
	for at > 0 && m.Mail[at-1].ID >= s.ID {
		at--
	}
	if !slices.ContainsFunc(m.Mail, func(held Signal) bool { return held.ID == s.ID }) {
		m.Mail = slices.Insert(m.Mail, at, s)
	}
}

// hasMailAfter reports whether a signal came after this time. Something later may listen for it.
func (s *State) hasMailAfter(at Time) bool {
	return s.Backlog != nil && s.Backlog.Latest > at || slices.ContainsFunc(s.Mail, func(signal Signal) bool { return signal.At > at })
}

// signalFor returns the signal that would fire one of t's triggers, or nil.
func (s *State) signalFor(t *Token, trigger *graph.Trigger) *Signal {
	for i := range s.Mail {
		if signal := &s.Mail[i]; signal.Name == trigger.Signal && signal.TakenBy == 0 && (!trigger.Fresh || signal.Run >= t.Run || signal.At > t.Since) {
			return signal
		}
	}
	return nil
}

// noteBacklogUse asks for the backlog if a token could take a signal from it.
func (m *machine) noteBacklogUse() {
	if m.Backlog == nil {
		return
	}
	for _, t := range m.Tokens {
		for _, trigger := range m.node(t).Triggers {
			wanted := m.Listens(t, &trigger) && (!trigger.Fresh || m.Backlog.Latest >= t.Since) || t.Misfit
			if wanted && m.Backlog.has(trigger.Signal) && m.signalFor(t, &trigger) == nil {
				m.effects.NeedsBacklog = true
			}
		}
	}
}

// trimMail moves the end of each long queue of signals to the backlog.
func (m *machine) trimMail() {
	if len(m.Mail) > 2*mailWindow {
		total, seen := map[string]int{}, map[string]int{}
		for _, s := range m.Mail {
			total[s.Name]++
		}
		backlog := cmp.Or(m.Backlog, new(Backlog))
		m.Mail = slices.DeleteFunc(m.Mail, func(s Signal) bool {
			seen[s.Name]++
			if seen[s.Name] <= mailWindow || total[s.Name] <= 2*mailWindow || s.TakenBy != 0 {
				return false
			}
			if !backlog.has(s.Name) {
				backlog.Names = append(backlog.Names, s.Name)
			}
			m.Backlog, backlog.Latest = backlog, max(backlog.Latest, s.At)
			return true
		})
	}
	if b := m.Backlog; b != nil && len(b.Names) == 0 && b.Mailbox == "" {
		m.Backlog = nil
	}
}

// takeOut removes the signal that t has taken from the mail, for good.
func (m *machine) takeOut(t *Token) (Signal, bool) {
	at := slices.IndexFunc(m.Mail, func(s Signal) bool { return s.TakenBy == t.Run })
	if at < 0 {
		return Signal{}, false
	}
	signal := m.Mail[at]
	m.Mail = slices.Delete(m.Mail, at, at+1)
	m.effects.Consumed = append(m.effects.Consumed, signal.ID)
	return signal, true
}

// misfit deals with a signal whose body does not fit. A wait goes on waiting. A
// step or scope that the signal has already stopped parks until a better one comes.
func (m *machine) misfit(t *Token, problem string) {
	n := m.node(t)
	trigger := n.Trigger(t.Trigger)
	m.effects.Misfits = append(m.effects.Misfits, t.Message)
	switch {
	case m.Stopping(t):
	case n.Kind != graph.Wait && !trigger.NonInterrupting:
		t.Misfit = true
		m.park(t, Entry{Detail: fmt.Sprintf("signal %q came, but %s; send it again with a body that fits, or skip this step to go on without one", trigger.Signal, problem)})
	default:
		m.setAside(t, problem)
		m.unfire(t)
	}
}

// unfire goes back to before a signal that was of no use: a proxy ends, and a wait goes on.
func (m *machine) unfire(t *Token) {
	switch n := m.node(t); {
	case n.Trigger(t.Trigger).NonInterrupting:
		m.remove(t)
	case t.lacksTimer(n):
		m.goTo(t, t.Node)
	default:
		t.Phase, t.Job, t.Trigger, t.Message, t.Conflicts = Waiting, Job{Try: t.Try}, "", 0, 0
	}
}

// lacksTimer reports whether a migration or an older release has dropped a timer that would end the wait.
func (t *Token) lacksTimer(n *graph.Node) bool {
	return len(t.Timers) == 0 && slices.ContainsFunc(n.Triggers, func(trigger graph.Trigger) bool { return trigger.IsTimed() && !trigger.NonInterrupting })
}

func (m *machine) setAside(t *Token, why string) {
	if signal, ok := m.takeOut(t); ok {
		m.log(t, Entry{Outcome: LogSetAside, Actor: signal.Actor, Detail: fmt.Sprintf("signal %q: %s", signal.Name, why)})
	}
}

// replaceMisfit gives t a later signal in place of one whose body did not fit.
func (m *machine) replaceMisfit(t *Token) bool {
	better := m.signalFor(t, m.node(t).Trigger(t.Trigger))
	if better == nil {
		return false
	}
	id := better.ID
	m.actFor(t, better.At)
	m.setAside(t, "its body did not fit, and a later one takes its place")
	m.Mail[slices.IndexFunc(m.Mail, func(s Signal) bool { return s.ID == id })].TakenBy = t.Run
	t.Message = id
	m.follow(t)
	return true
}
