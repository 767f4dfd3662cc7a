// Package task holds the rules for one person's task: who may do what to it,
// and when it is decided. It does no I/O. The store keeps a Task in a row and
// changes it under that row's lock.
//
// The JSON tags are a stored format: never rename one.
package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

var (
	// ErrNotAllowed says that the task is not this person's to act on.
	ErrNotAllowed = tenant.ErrNotAllowed
	// ErrClosed says that the task has ended.
	ErrClosed = errors.New("the task is closed")
)

// Open is the status of a task that has no verdict yet.
const Open = "OPEN"

// The codes that a task rejects with.
const (
	CodeRejected  = "rejected"
	CodeUntouched = "untouched"
)

// The outcomes that tasks add to the log; docs/tasks.md explains each.
const (
	LogClaimed     = "CLAIMED"
	LogReleased    = "RELEASED"
	LogReassigned  = "REASSIGNED"
	LogCommented   = "COMMENTED"
	LogNudged      = "NUDGED"
	LogCopied      = "COPIED"
	LogSignerAdded = "SIGNER_ADDED"
	LogSigned      = "SIGNED"
	LogObjected    = "OBJECTED"
	LogScheduled   = "SCHEDULED"
	LogUnscheduled = "UNSCHEDULED"
	LogReturned    = "RETURNED"
	LogWithdrawn   = "WITHDRAWN"
	LogPastDue     = "PAST_DUE"
	LogEscalated   = "ESCALATED"
	LogUntouched   = "UNTOUCHED"
)

// Person is somebody whom the host has identified.
type Person struct {
	ID         string
	Groups     []string
	Supervisor bool
}

// Task is one run of a step that people do.
type Task struct {
	InstanceID string `json:"instance"`
	Run        int    `json:"run"`
	Process    string `json:"process"`
	Key        string `json:"key"`
	Step       string `json:"step"`
	Title      string `json:"title"`
	Station    string `json:"station,omitempty"`
	// Reason is why a handler declined, or why the task was sent back.
	Reason string `json:"reason,omitempty"`
	IsUndo bool   `json:"isUndo,omitempty"`

	Seats []Seat `json:"seats"`
	// Need is how many seats, not counting added ones, must complete.
	Need   int  `json:"need"`
	InTurn bool `json:"inTurn,omitempty"`
	// Copied and Submitters, who did the task before, may read it and comment.
	Copied     []string `json:"copied,omitempty"`
	Submitters []string `json:"submitters,omitempty"`

	Opened  machine.Time `json:"opened"`
	Touched machine.Time `json:"touched"`
	Closed  machine.Time `json:"closed,omitempty"`
	Due     machine.Time `json:"due,omitempty"`
	// PastDue and Untouched say that the log has been told so.
	PastDue   bool `json:"pastDue,omitempty"`
	Untouched bool `json:"untouched,omitempty"`
	// Escalations are those still to come.
	Escalations     []graph.Escalation `json:"escalations,omitempty"`
	RejectUntouched bool               `json:"rejectUntouched,omitempty"`
	Verdict         *machine.Verdict   `json:"verdict,omitempty"`

	// Answers and Comments can be large, so lists leave them out.
	Answers  []Answer  `json:"answers,omitempty"`
	Comments []Comment `json:"comments,omitempty"`
	// Requests are the latest operations, so that one whose commit was in doubt is not done twice.
	Requests []string `json:"requests,omitempty"`

	notes []machine.WorkNote
}

// Seat is the place for one person's answer. With no names it is anyone's.
type Seat struct {
	graph.Assignment
	// Added marks a signer who joined the running task, and whose consent is always needed.
	Added  bool   `json:"added,omitempty"`
	Holder string `json:"holder,omitempty"`
	// By answered At. While Pending, that time is still to come.
	By       string       `json:"by,omitempty"`
	At       machine.Time `json:"at,omitempty"`
	Pending  bool         `json:"pending,omitempty"`
	Rejected bool         `json:"rejected,omitempty"`
}

// Answer is what one person submitted.
type Answer struct {
	By     string          `json:"by"`
	At     machine.Time    `json:"at"`
	Result json.RawMessage `json:"result,omitempty"`
	// Objection is the reason of a person who rejected.
	Objection string `json:"objection,omitempty"`
}

// Comment is a remark on a task.
type Comment struct {
	By   string       `json:"by"`
	At   machine.Time `json:"at"`
	Text string       `json:"text"`
}

// New returns the open task for a node. The caller says which instance it belongs to.
func New(n *graph.Node, to graph.Assignment, now machine.Time) *Task {
	o := n.Work
	t := &Task{
		Step: n.ID, Title: n.Title(), Station: o.Station, IsUndo: n.UndoOf != "", Need: max(o.Need, 1), InTurn: o.InTurn,
		Opened: now, Touched: now, Escalations: o.Escalations, RejectUntouched: o.RejectUntouched,
	}
	if o.Due > 0 {
		t.Due = now.Add(o.Due)
	}
	if o.Need == 0 || to.Len() == 0 || o.Need > 0 && len(to.Groups) > 0 {
		t.Seats = slices.Repeat([]Seat{{Assignment: to}}, t.Need)
		return t
	}
	for _, user := range to.Users {
		t.Seats = append(t.Seats, Seat{Assignment: graph.Assignment{Users: []string{user}}})
	}
	for _, group := range to.Groups {
		t.Seats = append(t.Seats, Seat{Assignment: graph.Assignment{Groups: []string{group}}})
	}
	if o.Need < 0 {
		t.Need = len(t.Seats)
	}
	return t
}

// Follow notes what led to t: who submitted the task before it, or who sent it back and why.
func (t *Task) Follow(previous *Task) {
	for _, seat := range previous.Seats {
		if seat.By != "" && !seat.Pending {
			t.Submitters = append(t.Submitters, seat.By)
		}
	}
	if v := previous.Verdict; v != nil && v.Kind == machine.WorkReturned && v.Target == t.Step && t.Reason == "" {
		t.Reason = v.Reason
	}
}

// Status is Open, or the kind of the verdict.
func (t *Task) Status() string {
	if t.Verdict == nil {
		return Open
	}
	return string(t.Verdict.Kind)
}

// Results are the answers that count, in the order that they took effect.
func (t *Task) Results() []Answer {
	results := slices.DeleteFunc(slices.Clone(t.Answers), func(a Answer) bool { return a.Result == nil })
	slices.SortStableFunc(results, func(a, b Answer) int { return cmp.Compare(a.At, b.At) })
	return results
}

// News returns what has happened since the task was read, for its instance.
func (t *Task) News() machine.WorkUpdate {
	return machine.WorkUpdate{Run: t.Run, Step: t.Step, Notes: t.notes, Due: t.nextDue(), Verdict: t.Verdict}
}

func (t *Task) note(outcome, actor, detail string) {
	t.notes = append(t.notes, machine.WorkNote{Outcome: outcome, Actor: actor, Detail: text.Clean(detail)})
}

// Close ends the task. Answers whose time has not come are dropped.
func (t *Task) Close(v machine.Verdict, now machine.Time) {
	for i := range t.Seats {
		if seat := &t.Seats[i]; seat.Pending {
			t.note(LogUnscheduled, "", fmt.Sprintf("the task ended before the answer of %s was due", seat.By))
			t.erase(seat)
		}
	}
	v.Reason = text.Clean(v.Reason)
	t.Verdict, t.Closed = &v, now
}

// CheckOpen returns ErrClosed, with how the task ended, unless it is open.
func (t *Task) CheckOpen() error {
	switch v := t.Verdict; {
	case v == nil:
		return nil
	case v.Actor != "":
		return fmt.Errorf("%w: %s by %s", ErrClosed, v.Kind, v.Actor)
	default:
		return fmt.Errorf("%w: %s", ErrClosed, v.Kind)
	}
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", machine.ErrRefused, fmt.Sprintf(format, args...))
}
