package task

import (
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
)

// Advance does, in order, whatever has come due: delayed sends, the due date and escalations.
func (t *Task) Advance(now machine.Time) {
	for due := t.nextDue(); due != 0 && due <= now; due = t.nextDue() {
		t.fire(due, now)
	}
}

func (t *Task) fire(due, now machine.Time) {
	for i := range t.Seats {
		if seat := &t.Seats[i]; seat.Pending && seat.At == due {
			seat.Pending = false
			t.Touch(now)
			t.decide(seat, "", now)
			return
		}
	}
	if t.Due == due && !t.PastDue {
		t.PastDue = true
		t.note(LogPastDue, "", t.whereabouts())
		return
	}
	if t.nextReminder() == due {
		t.remind(now)
		return
	}
	to := t.Escalations[0].To
	t.Escalations = t.Escalations[1:]
	for i := range t.Seats {
		if seat := &t.Seats[i]; seat.By == "" || seat.Pending {
			if seat.free(); seat.Len() > 0 {
				seat.Assignment = seat.With(to)
			}
		}
	}
	t.note(LogEscalated, "", "to "+to.String())
}

func (t *Task) nextDue() (due machine.Time) {
	if t.Verdict != nil {
		return 0
	}
	earliest := func(at machine.Time) {
		if at != 0 && (due == 0 || at < due) {
			due = at
		}
	}
	for _, seat := range t.Seats {
		if seat.Pending {
			earliest(seat.At)
		}
	}
	if earliest(t.nextReminder()); !t.PastDue {
		earliest(t.Due)
	}
	if len(t.Escalations) > 0 {
		earliest(t.Opened.Add(t.Escalations[0].After))
	}
	return due
}

// Touch notes that somebody whom the task waits for has done something about it.
func (t *Task) Touch(now machine.Time) { t.Touched, t.Untouched = now, false }

// Neglected reports whether the task waits for people who have left it alone for this long.
func (t *Task) Neglected(patience time.Duration, now machine.Time) bool {
	return len(t.Awaited()) > 0 && now.Sub(t.Touched) >= patience
}

// ReportNeglect logs a neglected task, rejects it if its process asks for that, and returns what it logged.
func (t *Task) ReportNeglect(now machine.Time) string {
	detail := fmt.Sprintf("nobody has touched %q for %v; %s", t.Title, now.Sub(t.Touched).Round(time.Second), t.whereabouts())
	t.Untouched = true
	t.note(LogUntouched, "", detail)
	if t.RejectUntouched && !t.IsUndo {
		t.Close(machine.Verdict{Kind: machine.WorkRejected, Code: CodeUntouched, Reason: detail}, now)
	}
	return detail
}
