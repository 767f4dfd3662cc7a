package machine

import (
	"fmt"

	"github.com/steptable/steptable/internal/graph"
)

const (
	// MaxConflicts is how often in a row a step runs again for a conflict before it parks.
	MaxConflicts = 20
	// aloneAfter is the count of conflicts from which a step runs with nothing beside it.
	aloneAfter = 3
)

// conflicted runs again the code whose result rested on a value that has since changed.
func (m *machine) conflicted(t *Token, r Result, entry Entry) {
	n := m.node(t)
	if r.Outcome == Outdated || t.Phase == Acting && n.Kind == graph.Call {
		m.tookEffect(t)
	}
	if r.Outcome == Outdated {
		t.Work = &WorkItem{Doubt: !n.NoReturn}
		m.startJob(t, Assigning)
	}
	if t.takesTime() {
		t.At = 0
	}
	t.Conflicts++
	if t.Conflicts >= MaxConflicts {
		entry.Detail = fmt.Sprintf("%s, %d times in a row; give each writer a field of its own, or retry", r.Error, t.Conflicts)
		m.park(t, entry)
		return
	}
	entry.Outcome, entry.Detail = LogRetry, r.Error+", so it runs again"
	m.log(t, entry)
}

// tookEffect records that t's step did its work, although its result was not stored.
func (m *machine) tookEffect(t *Token) {
	t.Tried, t.Doubt = true, true
	if m.node(t).NoReturn {
		m.passNoReturn(t)
		t.resolve()
	}
}

// owesRerun reports whether t has succeeded and must run again to store that, even while it stops.
func (s *State) owesRerun(t *Token) bool {
	return t.Conflicts > 0 && t.Phase == Acting && t.Succeeded && !t.Parked && t.Losses < MaxLosses && !s.terminating()
}

// turns decides which due jobs may open. It keeps the steps that run again after
// a conflict from conflicting with each other, and lets Blocking jobs go first.
type turns struct {
	anyOpen, rerunOpen, blocked bool
	// alone is the step that all others make way for.
	alone *Token
}

func (s *State) turns(now Time) (u turns) {
	for _, t := range s.Tokens {
		if t.Open {
			u.opened(t)
		}
		u.blocked = u.blocked || s.blocks(t)
		if t.Conflicts >= aloneAfter && (t.Open || u.alone == nil && t.Due <= now && s.Runnable(t)) {
			u.alone = t
		}
	}
	return u
}

func (u *turns) opened(t *Token) { u.anyOpen, u.rerunOpen = true, u.rerunOpen || t.Conflicts > 0 }

func (u *turns) allow(t *Token) bool {
	if u.alone != nil {
		return t == u.alone && !u.anyOpen
	}
	return (t.Blocking || !u.blocked) && (t.Conflicts == 0 || !u.rerunOpen)
}
