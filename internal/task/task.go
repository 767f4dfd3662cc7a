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
	"time"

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
	// ProcessTitle is set if the process has a request form.
	ProcessTitle string `json:"processTitle,omitempty"`
	// IsCopy marks a task that only told its people.
	IsCopy bool `json:"isCopy,omitempty"`
	// Returned is who sent the instance back to this task, and why. Repeats counts the step's earlier tasks.
	Returned *Event `json:"returned,omitempty"`
	Repeats  int    `json:"repeats,omitempty"`
	// Sent is who sent the instance back from this task.
	Sent *Event `json:"sent,omitempty"`
	// Nudged is the latest nudge.
	Nudged *Event `json:"nudged,omitempty"`

	// Seq is the instance's last log entry when the task was last changed. Once
	// the task has closed, its people see the payload as that entry left it.
	Seq int `json:"seq,omitempty"`
	// Frames are the runs whose local variables its people see.
	Frames []int `json:"frames,omitempty"`
	// Passes numbers the passes of the multi-instance loops around it, outermost first. Another pass is no further round.
	Passes []int `json:"passes,omitempty"`
	// Show and Summary are as in graph.WorkSpec, and Facts is the summary as of Seq.
	Show    []string `json:"show,omitempty"`
	Summary []string `json:"summary,omitempty"`
	Facts   []Fact   `json:"facts,omitempty"`
	// Fields are the JSON Schemas of the summary's paths, where the process has them.
	Fields map[string]json.RawMessage `json:"fields,omitempty"`

	Seats []Seat `json:"seats"`
	// Need is how many seats, not counting added ones, must complete.
	Need   int  `json:"need"`
	InTurn bool `json:"inTurn,omitempty"`
	// Copied and Submitters, who did the task before, may read it and comment.
	Copied     []string `json:"copied,omitempty"`
	Submitters []string `json:"submitters,omitempty"`
	// Except can never answer.
	Except       []string `json:"except,omitempty"`
	FreeReassign bool     `json:"freeReassign,omitempty"`

	Opened  machine.Time `json:"opened"`
	Touched machine.Time `json:"touched"`
	Closed  machine.Time `json:"closed,omitempty"`
	Due     machine.Time `json:"due,omitempty"`
	// PastDue and Untouched say that the log has been told so.
	PastDue   bool `json:"pastDue,omitempty"`
	Untouched bool `json:"untouched,omitempty"`
	// Remind is as in graph.WorkSpec, and Reminded counts the reminders that have come due.
	Remind   time.Duration `json:"remind,omitempty"`
	Reminded int           `json:"reminded,omitempty"`
	// Escalations are those still to come.
	Escalations     []graph.Escalation `json:"escalations,omitempty"`
	RejectUntouched bool               `json:"rejectUntouched,omitempty"`
	Verdict         *machine.Verdict   `json:"verdict,omitempty"`

	// Drafts, Events, Answers and Comments can be large, so lists leave them out.
	// Drafts are the answers that their senders took back.
	Drafts   []Answer  `json:"drafts,omitempty"`
	Events   []Event   `json:"events,omitempty"`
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
	// Passed have given this seat away, and HandedBy are the members of its group
	// who made Holder hold it. Neither can answer another seat.
	Passed   []string `json:"passed,omitempty"`
	HandedBy []string `json:"handedBy,omitempty"`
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

// Event is something other than an answer or a comment that a person did to a task.
type Event struct {
	Comment
	// Outcome is its entry in the log, and To the people or the task that it was directed at.
	Outcome string `json:"outcome"`
	To      string `json:"to,omitempty"`
}

// maxEvents is how many of its latest events a task keeps.
const maxEvents = 100

func (t *Task) record(outcome string, p Person, to, remark string, now machine.Time) *Event {
	e := Event{Comment{p.ID, now, remark}, outcome, to}
	t.Events = append(t.Events[max(0, len(t.Events)-maxEvents+1):], e)
	return &e
}

// New returns the open task for a node. The caller says which instance it belongs to.
func New(n *graph.Node, to graph.Assignment, now machine.Time) *Task {
	o := n.Work
	t := &Task{
		Step: n.ID, Title: n.Title(), Station: o.Station, IsUndo: n.UndoOf != "", Need: max(o.Need, 1), InTurn: o.InTurn,
		Opened: now, Touched: now, Escalations: o.Escalations, RejectUntouched: o.RejectUntouched,
		Show: o.Show, Summary: o.Summary, FreeReassign: o.FreeReassign, Remind: o.Remind,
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

// Follow notes what led to t: who submitted the task before it, and who sent it
// back and why. earlier are the instance's tasks that were done or sent back, the latest run first.
func (t *Task) Follow(earlier []*Task) {
	if earlier = slices.DeleteFunc(earlier, func(e *Task) bool { return e.IsCopy }); len(earlier) == 0 {
		return
	}
	for _, seat := range earlier[0].Seats {
		if seat.By != "" && !seat.Pending {
			t.Submitters = append(t.Submitters, seat.By)
		}
	}
	// The task that sent it back need not be the latest: others ran beside it.
	for _, e := range earlier {
		if shared := min(len(e.Passes), len(t.Passes)); !slices.Equal(e.Passes[:shared], t.Passes[:shared]) {
			continue
		}
		if e.Step == t.Step {
			t.Repeats = e.Repeats + 1
			return
		}
		if v := e.Verdict; t.Returned == nil && v != nil && v.Kind == machine.WorkReturned && v.Target == t.Step {
			t.Returned, t.Reason = e.Ending(), cmp.Or(t.Reason, v.Reason)
		}
	}
}

// Ending is the event that sent the instance back from t, which has that verdict.
func (t *Task) Ending() *Event {
	if t.Sent != nil {
		return t.Sent
	}
	return &Event{Comment: Comment{t.Verdict.Actor, t.Closed, t.Verdict.Reason}, Outcome: LogReturned} // the first release stored only this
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
	update := machine.WorkUpdate{Run: t.Run, Step: t.Step, Notes: t.notes, Due: t.nextDue(), Verdict: t.Verdict}
	if t.Status() != string(machine.WorkDone) {
		return update
	}
	verdict, size := *t.Verdict, 0
	for _, a := range t.Results() {
		verdict.Answers, size = append(verdict.Answers, machine.TaskAnswer{By: a.By, At: a.At, Result: a.Result}), size+len(a.By)+len(a.Result)
	}
	if size <= maxCarried {
		update.Verdict = &verdict
	}
	return update
}

// maxCarried is the most bytes of answers that pass through the instance's state.
const maxCarried = 1024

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
	t.Verdict, t.Closed, t.Drafts = &v, now, nil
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
