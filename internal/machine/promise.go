package machine

import (
	"fmt"
	"slices"
	"time"
)

// PromiseStatus is how a promise stands. KEPT and MISSED are also outcomes in the log.
type PromiseStatus string

// The statuses of a promise.
const (
	PromiseOpen   PromiseStatus = "OPEN"
	PromiseKept   PromiseStatus = "KEPT"
	PromiseMissed PromiseStatus = "MISSED"
	// PromiseDropped is one whose work was stopped before it was due.
	PromiseDropped PromiseStatus = "DROPPED"
)

// Promise is the time by which one run of a scope should have ended.
type Promise struct {
	Name    string `json:"name"`
	Started Time   `json:"started"`
	Due     Time   `json:"due"`
	Missed  bool   `json:"missed,omitempty"`
}

// PromiseUpdate is the new content of a promise's row.
type PromiseUpdate struct {
	Promise
	Run    int
	Step   string
	Status PromiseStatus
	// Ended is zero while the work goes on.
	Ended Time
}

func (m *machine) updatePromise(t *Token, p Promise, status PromiseStatus, ended Time) {
	m.effects.Promises = append(m.effects.Promises, PromiseUpdate{Promise: p, Run: t.Run, Step: t.Node, Status: status, Ended: ended})
}

// trackPromises opens a promise for each of t's timers that is one, and drops those that a migration has removed.
func (m *machine) trackPromises(t *Token) {
	n := m.node(t)
	t.Promises = slices.DeleteFunc(t.Promises, func(p Promise) bool {
		trigger := n.Trigger(p.Name)
		removed := trigger == nil || !trigger.Promise
		if removed {
			m.endPromise(t, p, false)
		}
		return removed
	})
	for _, timer := range t.Timers {
		if trigger := n.Trigger(timer.Name); trigger.Promise && !slices.ContainsFunc(t.Promises, func(p Promise) bool { return p.Name == timer.Name }) {
			p := Promise{Name: timer.Name, Started: timer.Due.Add(-trigger.After), Due: timer.Due}
			t.Promises = append(t.Promises, p)
			m.updatePromise(t, p, PromiseOpen, 0)
		}
	}
}

func (m *machine) missPromise(t *Token, name string) {
	for i := range t.Promises {
		if p := &t.Promises[i]; p.Name == name {
			p.Missed = true
			m.logPromise(t, *p, PromiseMissed, p.Due)
			m.updatePromise(t, *p, PromiseMissed, 0)
		}
	}
}

// endPromises records that t's work has ended, by completing or by being stopped.
func (m *machine) endPromises(t *Token, completed bool) {
	for _, p := range t.Promises {
		m.endPromise(t, p, completed)
		t.Timers = slices.DeleteFunc(t.Timers, func(timer Timer) bool { return timer.Name == p.Name })
	}
	t.Promises = nil
}

func (m *machine) endPromise(t *Token, p Promise, completed bool) {
	// A step that ran late ended when it really did, even if the timer has not had its turn.
	status, ended := PromiseDropped, max(m.base, t.After, p.Started)
	switch {
	case p.Missed || ended > p.Due:
		status = PromiseMissed
	case completed:
		status = PromiseKept
	}
	if !p.Missed && status != PromiseDropped {
		m.logPromise(t, p, status, ended)
	}
	m.updatePromise(t, p, status, ended)
}

func (m *machine) logPromise(t *Token, p Promise, status PromiseStatus, at Time) {
	m.log(t, Entry{Outcome: string(status), Detail: fmt.Sprintf("promise %q, due %s", p.Name, p.Due.Std().Format(time.RFC3339)), Duration: at.Sub(p.Started)})
}

// completesEarly reports whether the stop that t obeys is a way to finish, such as End, and not a way to give up.
func (m *machine) completesEarly(t *Token) bool {
	stop := m.outerStop(t)
	if stop == nil {
		stop = t.Stop
	}
	return stop != nil && !stop.Undo && (stop.Status == StatusDone || stop.Then == ThenHandOver || stop.Then == ThenOnward)
}
