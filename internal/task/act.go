package task

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

// MaxComments is the most comments on one task.
const MaxComments = 200

// Complete records p's result, to take effect at the given time or, if that has come, now.
func (t *Task) Complete(p Person, result json.RawMessage, at, now machine.Time) error {
	seat, err := t.SeatFor(p)
	if err != nil {
		return err
	}
	seat.By, seat.At, seat.Pending = p.ID, max(at, now), at > now
	t.dropDraft(p.ID)
	t.Answers = append(t.Answers, Answer{By: p.ID, At: seat.At, Result: result})
	if seat.Pending {
		t.note(LogScheduled, p.ID, "for "+at.Std().Format(time.RFC3339))
	} else {
		t.decide(seat, "", now)
	}
	return nil
}

// CancelSend takes back p's answer before its time.
func (t *Task) CancelSend(p Person) error {
	if err := t.checkReader(p); err != nil {
		return err
	}
	seat := t.AnswerOf(p.ID)
	if seat == nil || !seat.Pending {
		return refuse("%s has no answer that is waiting to be sent", p.ID)
	}
	t.takeBack(seat)
	t.note(LogUnscheduled, p.ID, "")
	return nil
}

// Reject records p's "no".
func (t *Task) Reject(p Person, reason string, now machine.Time) error {
	seat, err := t.SeatFor(p)
	if err != nil {
		return err
	}
	if t.IsUndo {
		return refuse("an undo cannot be rejected")
	}
	seat.By, seat.At, seat.Rejected = p.ID, now, true
	t.Answers = append(t.Answers, Answer{By: p.ID, At: now, Objection: reason})
	t.decide(seat, reason, now)
	return nil
}

// Claim keeps p's seat from the others who could take it.
func (t *Task) Claim(p Person) error {
	seat, err := t.SeatFor(p)
	if err == nil && seat.Holder != p.ID {
		seat.Holder = p.ID
		t.note(LogClaimed, p.ID, "")
	}
	return err
}

// Release lifts p's claim, or the one that p handed to a colleague or, for a supervisor who has none, everybody's.
func (t *Task) Release(p Person) error {
	if err := t.checkReader(p); err != nil {
		return err
	}
	held := slices.DeleteFunc(t.Awaited(), func(s *Seat) bool { return s.Holder == "" })
	if own := slices.IndexFunc(held, func(s *Seat) bool { return s.Holder == p.ID || slices.Contains(s.HandedBy, p.ID) }); own >= 0 {
		held = held[own : own+1]
	} else if len(held) == 0 {
		return refuse("nobody has claimed the task")
	} else if !p.Supervisor {
		return fmt.Errorf("%w: the task was claimed by %s", ErrNotAllowed, held[0].Holder)
	}
	for _, seat := range held {
		t.note(LogReleased, p.ID, fmt.Sprintf("from %s to %s", seat.Holder, seat.Assignment))
		seat.free()
	}
	return nil
}

// AddSigner makes the task need one more person. In turn, they come next.
func (t *Task) AddSigner(p Person, user string, now machine.Time) error {
	if _, err := t.SeatFor(p); err != nil && (!p.Supervisor || t.Verdict != nil) {
		return err
	}
	if err := t.checkNotExcluded(user); err != nil {
		return err
	}
	if !t.canJoin(user) {
		return refuse("%s already has a part in this task", user)
	}
	if len(t.Seats) >= graph.MaxAssignees {
		return fmt.Errorf("the task is %w: it has %d signers, which is the limit", payload.ErrTooLarge, len(t.Seats))
	}
	at := len(t.Seats)
	if t.InTurn {
		at = slices.IndexFunc(t.Seats, func(s Seat) bool { return s.By == "" || s.Pending }) + 1
	}
	t.Seats = slices.Insert(t.Seats, at, Seat{Assignment: graph.Assignment{Users: []string{user}}, Added: true})
	t.note(LogSignerAdded, p.ID, user)
	t.record(LogSignerAdded, p, user, "", now)
	return nil
}

// checkReader admits anybody who can see the open task.
func (t *Task) checkReader(p Person) error {
	if !t.Visible(p) {
		return fmt.Errorf("%w: %s has no part in this task", ErrNotAllowed, p.ID)
	}
	return t.CheckOpen()
}

// Comment adds a remark.
func (t *Task) Comment(p Person, remark string, now machine.Time) error {
	if err := t.checkReader(p); err != nil {
		return err
	}
	if len(t.Comments) >= MaxComments {
		return fmt.Errorf("the task is %w: it has %d comments, which is the limit", payload.ErrTooLarge, MaxComments)
	}
	t.Comments = append(t.Comments, Comment{By: p.ID, At: now, Text: remark})
	t.note(LogCommented, p.ID, remark)
	return nil
}

// Nudge asks those whom the task waits for to get on with it.
func (t *Task) Nudge(p Person, remark string, now machine.Time) error {
	if err := t.checkReader(p); err != nil {
		return err
	}
	t.note(LogNudged, p.ID, remark)
	t.Nudged = t.record(LogNudged, p, "", remark, now)
	return nil
}

// Copy lets a user read the task. Those who only read it cannot pass it on.
func (t *Task) Copy(p Person, user string, now machine.Time) error {
	if err := t.checkReader(p); err != nil {
		return err
	}
	if !p.Supervisor && !t.assigns(p) {
		return fmt.Errorf("%w: only an assignee or a supervisor can copy somebody in", ErrNotAllowed)
	}
	if slices.Contains(t.Copied, user) {
		return nil
	}
	if len(t.Copied) >= graph.MaxAssignees {
		return fmt.Errorf("the task is %w: %d people are copied in, which is the limit", payload.ErrTooLarge, len(t.Copied))
	}
	t.Copied = append(t.Copied, user)
	t.note(LogCopied, p.ID, user)
	t.record(LogCopied, p, user, "", now)
	return nil
}

// Return closes the task and sends the instance back to an earlier one.
// outcome is LogReturned or LogWithdrawn.
func (t *Task) Return(p Person, outcome string, to *Task, reason string, now machine.Time) {
	verb := "returned"
	if outcome == LogWithdrawn {
		verb = "withdrawn"
	}
	t.note(outcome, p.ID, fmt.Sprintf("to %q: %s", to.Title, reason))
	t.Sent = &Event{Comment{p.ID, now, reason}, outcome, to.Title}
	t.Close(machine.Verdict{
		Kind: machine.WorkReturned, Actor: p.ID, Target: to.Step, TargetRun: to.Run, Reason: fmt.Sprintf("%s by %s: %s", verb, p.ID, reason),
	}, now)
}

// Retract takes back p's answer to a task that still waits for others, none of whom has acted since.
func (t *Task) Retract(p Person, reason string, now machine.Time) error {
	if err := t.CheckRetract(p); err != nil {
		return err
	}
	t.takeBack(t.AnswerOf(p.ID))
	t.note(LogWithdrawn, p.ID, reason)
	t.record(LogWithdrawn, p, "", reason, now)
	return nil
}

// CheckRetract says why Retract would be refused, if it would.
func (t *Task) CheckRetract(p Person) error {
	own := t.AnswerOf(p.ID)
	if own == nil {
		return fmt.Errorf("%w: %s has submitted nothing here", ErrNotAllowed, p.ID)
	}
	if last := t.Answers[len(t.Answers)-1]; last.By != p.ID {
		return refuse("%s has answered since", last.By)
	}
	for _, seat := range t.Awaited() {
		if seat.Holder != "" {
			return refuse("%s has claimed the task", seat.Holder)
		}
	}
	return nil
}
