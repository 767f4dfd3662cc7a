package machine

import "github.com/steptable/steptable/internal/text"

// By says who gave a command, and why. An empty Actor is the service itself.
type By struct {
	Actor  string `json:"actor,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (m *machine) logCommand(t *Token, outcome string, by By) {
	m.log(t, Entry{Outcome: outcome, Actor: by.Actor, Detail: by.Reason})
}

// Cancel stops the instance and undoes its work. It does nothing to one that
// is finished or already on its way to that end, and it does not lift a pause.
type Cancel struct {
	By
	// Reopen also takes back a child that has finished.
	Reopen bool `json:"reopen,omitempty"`
}

func (c Cancel) apply(m *machine) error {
	if c.Reopen && m.End != nil && (m.End.Status == StatusDone || len(m.Undo) > 0) {
		m.End = nil
	}
	if m.End != nil || m.Stop != nil && (m.Stop.Undo || m.Stop.Hard) {
		return nil
	}
	m.logCommand(nil, LogCancel, c.By)
	m.Stop = &Stop{Then: ThenEnd, Undo: true, Status: StatusCancelled, Reason: text.Clean(c.Reason)}
	return nil
}

// Dismiss stops a child whose parent ends without undo. It undoes nothing, and
// keeps its undo list in case the parent is cancelled after all.
type Dismiss struct{ By }

func (c Dismiss) apply(m *machine) error {
	if m.End == nil && (m.Stop == nil || m.Stop.Then == ThenHandOver) {
		m.logCommand(nil, LogTerminate, c.By)
		m.Stop = &Stop{Then: ThenEnd, Status: StatusCancelled, Reason: text.Clean(TerminatedPrefix + c.Reason)}
	}
	return nil
}

// Terminate stops the instance, and any undo, without undoing anything more.
type Terminate struct{ By }

func (c Terminate) apply(m *machine) error {
	if m.End != nil || m.Stop != nil && m.Stop.Hard {
		return nil
	}
	m.logCommand(nil, LogTerminate, c.By)
	m.Paused = false
	m.Stop = &Stop{Then: ThenEnd, Hard: true, Status: StatusCancelled, Reason: text.Clean(TerminatedPrefix + c.Reason)}
	return nil
}

// Pause lets open attempts finish and be recorded, and holds everything else.
type Pause struct{ By }

func (c Pause) apply(m *machine) error {
	if m.End != nil || m.Paused || m.Stop != nil && m.Stop.Hard {
		return refuse("it is already paused, terminated or finished")
	}
	m.Paused = true
	m.logCommand(nil, LogPaused, c.By)
	return nil
}

// Resume lifts a pause. Timers that came due meanwhile fire at once.
type Resume struct{ By }

func (c Resume) apply(m *machine) error {
	if !m.Paused {
		return refuse("it is not paused")
	}
	m.Paused = false
	m.logCommand(nil, LogResumed, c.By)
	return nil
}

// Retry gives parked steps a fresh set of attempts, and makes steps that are
// between attempts due now.
type Retry struct{ By }

func (c Retry) apply(m *machine) error {
	retried := false
	for _, t := range m.Tokens {
		if !t.Parked && (!t.Phase.HasJob() || t.Open || t.Due <= m.now) {
			continue
		}
		if t.Parked {
			t.Parked, t.Forgiven, t.Losses, t.ForcedAt, t.Conflicts, t.Misfit = false, t.Failures, 0, 0, 0, false
			m.Rested = m.Runs
		}
		t.Due, retried = m.now, true
		m.logCommand(t, LogRetried, c.By)
	}
	if !retried {
		return refuse("no step is parked or waiting to be tried again")
	}
	return nil
}
