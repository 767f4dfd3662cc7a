package machine

import "fmt"

// LogAdmitted is the entry for an instance whose turn in its queue has come.
const LogAdmitted = "ADMITTED"

// NewQueued is New for an instance that waits for its turn in a queue.
func NewQueued(node string, at Time, queue string) State {
	s := New(node, at)
	s.Queue, s.Queued = queue, true
	return s
}

// AwaitsTurn reports whether the instance's queue holds it still. It can be stopped meanwhile, as it has done nothing.
func (s *State) AwaitsTurn() bool { return s.Queued && s.Stop == nil && s.End == nil }

// Joined has the store look at the queue of an instance whose start has committed. It changes nothing.
type Joined struct{}

func (Joined) apply(*machine) error { return nil }

// Admit gives an instance its turn. It begins, and its timers count, from then.
type Admit struct {
	At Time `json:"-"`
}

func (a Admit) apply(m *machine) error {
	if !m.AwaitsTurn() {
		return nil
	}
	m.Queued = false
	if first := m.Token(1); first != nil && first.Phase == Arriving {
		first.Due = max(first.Due, a.At)
		first.Since = first.Due
	}
	for i := range m.Mail {
		if m.Mail[i].At < a.At {
			m.Mail[i].Run = 0 // it came before the first step
		}
	}
	m.log(nil, Entry{Outcome: LogAdmitted, Detail: fmt.Sprintf("its turn in queue %q", m.Queue)})
	return nil
}
