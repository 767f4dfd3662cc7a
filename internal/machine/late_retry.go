package machine

import "slices"

// A retry is a timer too. One that a worker comes to late must not run if
// something that was due before it, here or in the family, would have stopped it.

// isLateRetry reports whether t waited until due for another attempt, and could have been overtaken since.
func (s *State) isLateRetry(t *Token, due, now Time) bool {
	return t.Tried && t.Conflicts == 0 && due != 0 && now.Sub(due) > promptEnough && (s.Depth > 0 || len(s.Tokens) > 1)
}

// holdLateRetries marks the retries that must wait for something earlier.
func (m *machine) holdLateRetries() {
	for _, t := range m.Tokens {
		t.Waits = !m.claiming && t.At == 0 && m.Runnable(t) && m.isLateRetry(t, t.Due, m.now) && !m.blocksEarlierJob(t) && m.isBehindAt(t.Due)
		if t.Waits {
			m.Recheck = earlier(m.Recheck, m.now.Add(familyRecheck))
		}
	}
}

// blocksEarlierJob reports whether a job from before t's cannot open until t has its result. If t waited for it, neither would ever run.
func (m *machine) blocksEarlierJob(t *Token) bool {
	return t.Blocking && slices.ContainsFunc(m.Tokens, func(other *Token) bool {
		return !other.Blocking && !other.Open && m.Runnable(other) && m.keepsWaiting(other, t.Due, m.now, m.stalled)
	})
}

// isBehindAt reports whether the instance or its family has something left to do from before at.
func (m *machine) isBehindAt(at Time) bool {
	if e := m.nextEvent(m.graph); e.at != 0 && e.at < at {
		return true
	}
	return slices.ContainsFunc(m.Tokens, func(t *Token) bool { return m.keepsWaiting(t, at, m.now, m.stalled) && t.Due != at }) ||
		m.childrenAreBehind(event{at: at}) || m.ancestorsAreBehind(event{at: at})
}

// OpenedLateRetry reports whether a claim has opened an attempt that may have to wait its turn.
func (s *State) OpenedLateRetry(now Time) bool {
	return slices.ContainsFunc(s.Tokens, func(t *Token) bool { return t.Open && s.isLateRetry(t, t.At, now) })
}

// PutBack closes the late retries that a claim opened. The holder sends it before it runs any attempt.
type PutBack struct{}

func (PutBack) apply(m *machine) error {
	for _, t := range m.Tokens {
		if t.Open && m.isLateRetry(t, t.At, m.now) {
			t.Open, t.Due, t.At, t.Opened = false, t.At, 0, 0
		}
	}
	return nil
}
