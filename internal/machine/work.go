package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// LogOffered is the entry for work that is handed to people or outside workers.
const LogOffered = "OFFERED"

// askAgainAfter is how soon the machine repeats an order that has had no answer. The
// store passes over a row that somebody has locked instead of waiting for it.
const askAgainAfter = time.Second

// WorkItem is the state of work that is in the hands of a person or an outside
// worker. The work's own row decides its outcome, and reports it in a WorkUpdate.
type WorkItem struct {
	// Reason is why a hybrid step's handler declined.
	Reason string `json:"reason,omitempty"`
	// Due is when the row must next be refreshed.
	Due Time `json:"due,omitempty"`
	// Asked is the time of a Refresh that the row has not answered yet.
	Asked Time `json:"asked,omitempty"`
	// Seen is the last log entry before an outside worker fetched the payload.
	Seen int `json:"seen,omitempty"`
	// Revoking says that a Revoke was ordered and the row has not closed yet.
	Revoking bool `json:"withdrawing,omitempty"`
	// Closed says that the row will send no more updates.
	Closed bool `json:"closed,omitempty"`
	// Doubt says that somebody may have acted without reporting it.
	Doubt bool `json:"doubt,omitempty"`
	// Verdict is set while a result is being applied to the payload. It is never changed in place.
	Verdict *Verdict `json:"verdict,omitempty"`
}

func (w *WorkItem) clone() *WorkItem { return copyOf(w) }

// MayHaveActed reports whether somebody has done the work, or may have. w may be nil.
func (w *WorkItem) MayHaveActed() bool {
	return w != nil && w.Doubt || w.reportedDone()
}

func (w *WorkItem) reportedDone() bool {
	return w != nil && w.Verdict != nil && w.Verdict.Kind == WorkDone
}

func (w *WorkItem) awaitsAnswer() bool { return w != nil && (w.Revoking || w.Asked != 0) }

// due is when the row must next be refreshed, or zero.
func (w *WorkItem) due() Time {
	if w == nil {
		return 0
	}
	return w.Due
}

// WorkAction is what a WorkOrder asks for.
type WorkAction int

// The orders for a task or a piece of external work.
const (
	HandOut WorkAction = iota
	// Refresh has the row act on what has come due, and send an update.
	Refresh
	// Revoke closes the row once nobody is at work on it. The row answers.
	Revoke
	// Drop closes the row at once, with no answer.
	Drop
)

// WorkOrder is one effect on a task or a piece of external work.
type WorkOrder struct {
	Action WorkAction
	Run    int
	Node   string
	// Value is the answer of the node's Assign or Input function, if it has one.
	Value   json.RawMessage
	Reason  string
	Undoing *Done
	// Frames are the runs whose local variables the work sees.
	Frames []int
	// At is the time up to which the row acts on what has come due.
	At Time
}

func (m *machine) orderWork(t *Token, action WorkAction) {
	t.Work.Due = m.now.Add(askAgainAfter)
	m.effects.Work = append(m.effects.Work, WorkOrder{Action: action, Run: t.Run, Node: t.Node, At: cmp.Or(t.Work.Asked, m.now)})
}

func (m *machine) beginWork(t *Token, reason string) {
	t.Work = &WorkItem{Reason: reason, Doubt: t.Doubt}
	m.startJob(t, Assigning)
	// An outside worker's undo is given the payload as its own run left it, which takes a job to read.
	if n := m.node(t); n.Work.Assign.IsZero() && n.Work.Input.IsZero() && !n.Work.Excludes() && (n.Kind != graph.External || t.Undoing == nil) {
		m.handOut(t, nil)
	}
}

func (m *machine) handOut(t *Token, value json.RawMessage) {
	n := m.node(t)
	detail := fmt.Sprintf("to the workers of topic %q", n.Work.Topic)
	if n.Kind != graph.External {
		to, err := n.Work.Assignees(value)
		if err != nil {
			m.park(t, Entry{Detail: err.Error()})
			return
		}
		detail, t.Error = describeTask(n.Work, to, t.Work.Reason), ""
	}
	t.Phase, t.Due, t.At = Offered, 0, 0
	t.Work = &WorkItem{Reason: t.Work.Reason, Doubt: t.Work.Doubt, Due: firstRefresh(n.Work, m.now)}
	m.effects.Work = append(m.effects.Work, WorkOrder{Run: t.Run, Node: t.Node, Value: value, Reason: t.Work.Reason, Undoing: t.Undoing, Frames: m.visibleRuns(m.graph, t)})
	m.log(t, Entry{Outcome: LogOffered, Detail: detail})
}

func describeTask(w *graph.WorkSpec, to graph.Assignment, reason string) string {
	detail := "to " + to.String()
	if w.Station != "" {
		detail += fmt.Sprintf(" at station %q", w.Station)
	}
	if reason != "" {
		detail += ", because: " + reason
	}
	return detail
}

// firstRefresh is the earliest of a new task's due date, first escalation and first reminder, or zero.
func firstRefresh(w *graph.WorkSpec, now Time) Time {
	after := w.Due
	if len(w.Escalations) > 0 && (after == 0 || w.Escalations[0].After < after) {
		after = w.Escalations[0].After
	}
	if w.Remind > 0 && (after == 0 || w.Remind < after) {
		after = w.Remind
	}
	if after == 0 {
		return 0
	}
	return now.Add(after)
}

// refresh asks the row what happened when it came due, such as a delayed send.
func (m *machine) refresh(t *Token) {
	t.Work.Asked = t.Work.Due
	m.orderWork(t, Refresh)
}

// askAgain repeats an order that has had no answer.
func (m *machine) askAgain(t *Token) bool {
	if due := t.Work.due(); due == 0 || due > m.now || !t.Work.awaitsAnswer() {
		return false
	}
	if t.Work.Revoking {
		m.orderWork(t, Revoke)
	} else {
		m.orderWork(t, Refresh)
	}
	return true
}

func (m *machine) onDeclined(t *Token, r Result, entry Entry) {
	switch {
	case m.node(t).Work == nil || t.Phase != Acting:
		entry.Detail = "the handler declined, but this step has nobody to hand over to: " + r.Error
		m.park(t, entry)
	case t.Unresolved:
		t.resolve()
	case !m.Stopping(t):
		m.beginWork(t, r.Error)
	}
}

// onAccepted ends a step whose result has been applied to the payload. The
// result's Code, if set, is a rejection by the code that applied it.
func (m *machine) onAccepted(t *Token, r Result, entry Entry) {
	verdict := Verdict{Kind: WorkDone}
	if t.Work != nil && t.Work.Verdict != nil {
		verdict = *t.Work.Verdict
	}
	if r.Code != "" {
		verdict.Kind, verdict.Code, verdict.Reason = WorkRejected, text.Clean(r.Code), r.Error
	}
	entry.Actor, entry.Duration = verdict.Actor, m.now.Sub(t.Since)
	if verdict.Kind == WorkRejected {
		m.rejectWork(t, verdict, entry)
		return
	}
	m.complete(t, entry)
}

// owesResult reports whether t has an accepted result that must be applied even while it stops.
// If that fails, the step is undone as one whose outcome is unknown.
func (s *State) owesResult(t *Token) bool {
	failed := t.Parked || t.Doubt && t.Losses == 0 || t.Losses >= MaxLosses
	return t.Phase == Accepting && !failed && !s.terminating() || s.owesRerun(t)
}

// revokeWork revokes t's work, and reports whether its row has
// closed. Like any open attempt, work that was handed out is waited for.
func (m *machine) revokeWork(t *Token, hard bool) bool {
	switch {
	case t.Phase != Offered || t.Work == nil || t.Work.Closed:
		return !m.owesResult(t)
	case hard:
		m.orderWork(t, Drop)
		return true
	case !t.Work.Revoking && !m.hasVerdict(t):
		t.Work.Revoking, t.Work.Asked = true, 0
		m.keepPlace(t)
		m.orderWork(t, Revoke)
	}
	return false
}
