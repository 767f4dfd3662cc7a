package machine

// WakeLimited makes a step that a limit holds back due now, so that it asks again.
type WakeLimited struct{ Run int }

func (r WakeLimited) apply(m *machine) error {
	if m.HeldBack(r.Run, m.now) {
		m.Token(r.Run).Due = m.now
	}
	return nil
}

// HeldBack reports whether the run sleeps because of a limit.
func (s *State) HeldBack(run int, now Time) bool {
	t := s.Token(run)
	return t != nil && t.Held && t.Due > now
}
