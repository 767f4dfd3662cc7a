package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Status says whether a task is open, or how it ended.
type Status string

// The statuses of a task.
const (
	Open     Status = "OPEN"
	Done     Status = "DONE"
	Rejected Status = "REJECTED"
	// Returned is a task that sent its instance back, or whose submission was withdrawn.
	Returned Status = "RETURNED"
	// Cancelled is a task that timed out, or that its instance no longer needs.
	Cancelled Status = "CANCELLED"
)

// ID returns the id of the task that a history entry or an event is about.
func ID(instanceID string, run int) string {
	return task.ID{InstanceID: instanceID, Run: run}.String()
}

// Task is a task as one person sees it in a list.
type Task struct {
	ID          string `json:"id"`
	InstanceID  string `json:"instance_id"`
	Run         int    `json:"run"`
	Process     string `json:"process"`
	BusinessKey string `json:"business_key"`
	Tenant      string `json:"tenant,omitempty"`
	Step        string `json:"step"`
	Title       string `json:"title"`
	Station     string `json:"station,omitempty"`
	Status      Status `json:"status"`
	// Reason is why the step's handler declined, or who sent the task back and why.
	Reason string `json:"reason,omitempty"`
	// IsUndo marks a task that takes an earlier step back. It cannot be rejected or returned.
	IsUndo bool `json:"is_undo,omitempty"`
	// ProcessTitle is the name that requesters know the process by, if it has a request form.
	ProcessTitle string `json:"process_title,omitempty"`
	// IsCopy marks a task that only tells its people, and was closed from the start.
	IsCopy bool `json:"is_copy,omitempty"`
	// Round is 1 the first time that the instance comes to the step.
	Round int `json:"round"`
	// Returned is who sent the instance back to this task, or withdrew its answer, and why. Nudged is the latest nudge.
	Returned *Event `json:"returned,omitempty"`
	Nudged   *Event `json:"nudged,omitempty"`
	// Summary is a few values of the payload, and InstanceStatus how the request
	// as a whole stands. [Desk.List] sets both, and [Desk.Get] the status.
	Summary        []Fact              `json:"summary,omitempty"`
	InstanceStatus orchestrator.Status `json:"instance_status,omitempty"`

	// WaitsFor is who can answer now. It is empty if anyone can, or nobody.
	WaitsFor steps.Assignees `json:"waits_for"`
	// CanAnswer says that this person can complete, reject, claim, reassign or return it now.
	CanAnswer bool `json:"can_answer"`
	// Parts has one entry for each approver, and so just one for most tasks.
	Parts []Part `json:"parts"`
	// Need is how many of the parts must be completed.
	Need int `json:"need"`

	OpenedAt  time.Time `json:"opened_at"`
	TouchedAt time.Time `json:"touched_at"`
	DueAt     time.Time `json:"due_at,omitzero"`
	// PastDue says that the due date passed while the task was open.
	PastDue  bool      `json:"past_due,omitempty"`
	ClosedAt time.Time `json:"closed_at,omitzero"`
	ClosedBy string    `json:"closed_by,omitempty"`
}

// Fact is one value of a payload. Its Path is keys with dots between them.
type Fact struct {
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
	// Schema describes the value, if the process has a request form.
	Schema json.RawMessage `json:"schema,omitempty"`
}

// Part is the place for one person's answer.
type Part struct {
	// Assignees is empty if anyone may answer.
	Assignees  steps.Assignees `json:"assignees"`
	ClaimedBy  string          `json:"claimed_by,omitempty"`
	AnsweredBy string          `json:"answered_by,omitempty"`
	AnsweredAt time.Time       `json:"answered_at,omitzero"`
	// Scheduled says that the answer takes effect at AnsweredAt, which is still to come.
	Scheduled bool `json:"scheduled,omitempty"`
	Rejected  bool `json:"rejected,omitempty"`
}

// Detail is all that a person needs in order to do a task.
type Detail struct {
	Task
	// Form is the JSON Schema of the result, with its properties in the order to
	// show them. If it is nil, any object will do.
	Form json.RawMessage `json:"form,omitempty"`
	// PayloadForm is a JSON Schema with the titles of the payload's fields, if the process has a request form.
	// IsRework marks the task that has that form: it starts from the payload.
	PayloadForm json.RawMessage `json:"payload_form,omitempty"`
	IsRework    bool            `json:"is_rework,omitempty"`
	// FormKey is the name that a definition file gives to a form of your own.
	FormKey string `json:"form_key,omitempty"`
	// Payload is as it is now while the task is open, and afterwards as it was when
	// the task closed. It has only the fields that the step shows, but for a
	// supervisor. Somebody who only did the task before gets what that task gives them.
	Payload  json.RawMessage `json:"payload"`
	Answers  []Answer        `json:"answers,omitempty"`
	Comments []Comment       `json:"comments,omitempty"`
	Copied   []string        `json:"copied,omitempty"`
	// ReturnTo lists the earlier tasks that [Desk.Return] accepts: a request's own form, and then the latest first.
	ReturnTo []Earlier `json:"return_to,omitempty"`
	// CanWithdraw and CanRelease say that [Desk.Withdraw] and [Desk.Release] would succeed now.
	CanWithdraw bool `json:"can_withdraw,omitempty"`
	CanRelease  bool `json:"can_release,omitempty"`
	// Shared says that others could answer the person's part, so that a claim keeps it from them.
	Shared bool `json:"shared,omitempty"`
	// Draft is the answer that the person last took back from this task.
	Draft json.RawMessage `json:"draft,omitempty"`
}

// Answer is what one person submitted: a result, or the reason for rejecting.
// A delayed result is shown only to its sender until it takes effect.
type Answer struct {
	By        string          `json:"by"`
	At        time.Time       `json:"at"`
	Result    json.RawMessage `json:"result,omitempty"`
	Objection string          `json:"objection,omitempty"`
}

// Comment is a remark on a task.
type Comment struct {
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

// Earlier is a completed task that an instance can go back to.
type Earlier struct {
	Step  string `json:"step"`
	Title string `json:"title"`
	By    string `json:"by"`
}

// Get returns a task, open or closed, to its assignees, to those who are copied
// in or completed the task before it, and to supervisors.
func (d *Desk) Get(ctx context.Context, id string) (Detail, error) {
	return readTask(ctx, d, id, d.detail)
}

// readTask calls f with a task that the person may read.
func readTask[T any](ctx context.Context, d *Desk, id string, f func(*subject) (T, error)) (none T, _ error) {
	workID, err := task.ParseID(id)
	if err != nil {
		return none, err
	}
	return read(ctx, d.at(workID.InstanceID), func(tx *store.Tx) (T, error) {
		s, err := d.open(tx, workID)
		if err != nil {
			return none, err
		}
		return f(s)
	})
}

func (d *Desk) open(tx *store.Tx, id task.ID) (*subject, error) {
	t, err := task.Read(tx, id)
	if err != nil {
		return nil, err
	}
	s, err := load(tx, t)
	if err == nil && !t.Visible(d.person) {
		err = fmt.Errorf("task %s: %w: %s has no part in it, or has none any more", id, ErrNotAllowed, d.person.ID)
	}
	return s, err
}

func (d *Desk) detail(s *subject) (detail Detail, err error) {
	detail = Detail{Task: d.view(s.Task), Form: slices.Clone(s.offer().Form), FormKey: s.offer().FormKey, Copied: s.Copied}
	detail.InstanceStatus = orchestrator.Status(s.instance.Status)
	detail.PayloadForm, detail.IsRework = slices.Clone(s.instance.Graph.PayloadForm()), s.offer().Rework
	own, err := d.ownTask(s)
	if err != nil {
		return detail, err
	}
	for _, a := range s.Answers {
		if a.By == d.person.ID || a.At <= s.now {
			detail.Answers = append(detail.Answers, Answer{a.By, a.At.Std(), d.resultFor(own, s.Task, a), a.Objection})
		}
	}
	for _, c := range s.Comments {
		detail.Comments = append(detail.Comments, Comment{c.By, c.At.Std(), c.Text})
	}
	for _, draft := range s.Drafts {
		if draft.By == d.person.ID {
			detail.Draft = draft.Result
		}
	}
	for _, seat := range s.Awaited() {
		detail.CanRelease = detail.CanRelease || seat.Holder == d.person.ID || slices.Contains(seat.HandedBy, d.person.ID) || seat.Holder != "" && d.person.Supervisor
	}
	if seat, err := s.SeatFor(d.person); err == nil {
		detail.Shared = len(seat.Groups) > 0 || len(seat.Users) != 1
	}
	if detail.CanWithdraw, err = s.canWithdraw(d.person); err != nil {
		return detail, err
	}
	if detail.Payload, err = d.payloadAt(s, own); err != nil || !detail.CanAnswer {
		return detail, err
	}
	earlier, err := s.earlier()
	for _, t := range earlier {
		if err := s.checkReturn(s.Run, t); err == nil {
			detail.ReturnTo = append(detail.ReturnTo, Earlier{t.Step, t.Title, t.Verdict.Actor})
		} else if !errors.Is(err, machine.ErrRefused) {
			return detail, err
		}
	}
	return detail, err
}

func (d *Desk) view(t *task.Task) Task {
	_, notAwaited := t.SeatFor(d.person)
	v := Task{
		ID: ID(t.InstanceID, t.Run), InstanceID: t.InstanceID, Run: t.Run, Process: t.Process, BusinessKey: tenant.Plain(t.Key), Tenant: tenant.Of(t.Key),
		Step: t.Step, Title: t.Title, Station: t.Station, Status: Status(t.Status()), Reason: t.Reason, IsUndo: t.IsUndo, IsCopy: t.IsCopy, ProcessTitle: t.ProcessTitle,
		WaitsFor: steps.Assignees(t.WaitsFor()), CanAnswer: notAwaited == nil, Need: t.Need,
		OpenedAt: t.Opened.Std(), TouchedAt: t.Touched.Std(), DueAt: t.Due.Std(), PastDue: t.PastDue, ClosedAt: t.Closed.Std(),
	}
	v.Round, v.Returned, v.Nudged = t.Repeats+1, eventOf(t, t.Returned), eventOf(t, t.Nudged)
	if t.Verdict != nil {
		v.ClosedBy = t.Verdict.Actor
	}
	for _, seat := range t.Seats {
		v.Parts = append(v.Parts, Part{steps.Assignees(seat.Assignment), seat.Holder, seat.By, seat.At.Std(), seat.Pending, seat.Rejected})
		if seat.Added {
			v.Need++
		}
	}
	return v
}
