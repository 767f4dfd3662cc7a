package tasks

import (
	"context"
	"encoding/json"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

// Complete submits the person's result: a value of the task's result type, a
// json.RawMessage, or nil if there is nothing to fill in. A result that does not
// fit the form gives a [*FormError].
func (d *Desk) Complete(ctx context.Context, id string, result any) error {
	return d.complete(ctx, id, result, 0)
}

// CompleteAt is [Desk.Complete] that takes effect at a later time. Until then
// the person's part is taken, and [Desk.CancelSend] frees it again. If the task
// ends first, the result is dropped.
func (d *Desk) CompleteAt(ctx context.Context, id string, result any, at time.Time) error {
	if at.IsZero() {
		return text.Invalid("the time to send at is not set")
	}
	return d.complete(ctx, id, result, machine.TimeOf(at))
}

func (d *Desk) complete(ctx context.Context, id string, result any, at machine.Time) error {
	encoded, err := encodeResult(result, d.store.MaxPayload)
	if err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return d.answer(s, encoded, at) })
}

func (d *Desk) answer(s *subject, result json.RawMessage, at machine.Time) error {
	if _, err := s.SeatFor(d.person); err != nil {
		return err
	}
	result, err := fit(s.offer().Form, result)
	if err == nil {
		result, err = d.checkFiles(s, result)
	}
	if err != nil {
		return err
	}
	return s.Complete(d.person, result, at, s.now)
}

// CancelSend takes back a result given to [Desk.CompleteAt]. If it returns nil
// the result will never take effect; from the set time on, it fails.
func (d *Desk) CancelSend(ctx context.Context, id string) error {
	return d.change(ctx, id, func(s *subject) error { return s.CancelSend(d.person) })
}

// Reject is the person's "no". The step rejects with the code "rejected",
// unless enough other approvers are left to complete it.
func (d *Desk) Reject(ctx context.Context, id, reason string) error {
	if err := checkRemark("the reason", reason); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return s.Reject(d.person, reason, s.now) })
}

// Claim takes the task out of the inboxes of the others who could do it. It is
// optional: an unclaimed task can be completed at once.
func (d *Desk) Claim(ctx context.Context, id string) error {
	return d.change(ctx, id, func(s *subject) error { return s.Claim(d.person) })
}

// Release lifts the person's claim, or takes back a group's part that they handed to a colleague. A supervisor who has none lifts the others'.
func (d *Desk) Release(ctx context.Context, id string) error {
	return d.change(ctx, id, func(s *subject) error { return s.Release(d.person) })
}

// Reassign gives the person's part in the task to others, and takes it from all
// who had it. from is normally empty: a supervisor uses it to name the user or
// group whose part it is, in a task with several approvers.
//
// Somebody who gives their part away cannot answer another. Unless the person is
// a supervisor or the step has FreeReassign, a group's part can go only to one of
// its members and, among several approvers, only with [Desk.WithDirectory].
func (d *Desk) Reassign(ctx context.Context, id, from string, to steps.Assignees) error {
	if fault := graph.Assignment(to).Fault(0); fault != "" {
		return text.Invalid("the new assignment %s", fault)
	}
	names := graph.Assignment(to).With(graph.Assignment{})
	members, err := d.lookUp(ctx, steps.Assignees(names))
	if err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error {
		return s.Reassign(d.person, task.Handover{From: from, To: names, Members: members}, s.now)
	})
}

// AddSigner makes the task need this user's answer too, whatever else it needs.
func (d *Desk) AddSigner(ctx context.Context, id, user string) error {
	if err := d.checkUser(ctx, "the signer", user); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return s.AddSigner(d.person, user, s.now) })
}

// Comment adds a remark to an open task that the person can read.
func (d *Desk) Comment(ctx context.Context, id, remark string) error {
	if err := checkRemark("the comment", remark); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return s.Comment(d.person, remark, s.now) })
}

// Nudge marks the task in its people's lists, and logs a NUDGED entry for a subscriber to pass on. The remark may be empty.
func (d *Desk) Nudge(ctx context.Context, id, remark string) error {
	if err := checkRemark("the remark", remark); remark != "" && err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return s.Nudge(d.person, remark, s.now) })
}

// CopyIn lets a user read the task and comment on it, and lists it in their [Copied] box.
func (d *Desk) CopyIn(ctx context.Context, id, user string) error {
	if err := d.checkUser(ctx, "the user", user); err != nil {
		return err
	}
	return d.change(ctx, id, func(s *subject) error { return s.Copy(d.person, user, s.now) })
}
