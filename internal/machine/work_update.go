package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// WorkUpdate is a change to the row of a task or of external work. It is posted
// under that row's lock, so it arrives in order.
type WorkUpdate struct {
	Run   int        `json:"run"`
	Step  string     `json:"step"`
	Notes []WorkNote `json:"notes,omitempty"`
	// Due is when the row must next be refreshed, or zero.
	Due Time `json:"due,omitempty"`
	// CancelRequested says that the row has received the Revoke.
	CancelRequested bool `json:"recalled,omitempty"`
	// Doubt says that somebody may have acted without reporting it.
	Doubt bool `json:"doubt,omitempty"`
	// Verdict is set if the row has closed.
	Verdict *Verdict `json:"verdict,omitempty"`
	// At is when it happened.
	At Time `json:"at,omitempty"`
	// Seen is the last log entry before an outside worker fetched the payload.
	Seen int `json:"seen,omitempty"`
}

// WorkNote is something for the log that does not move the instance.
type WorkNote struct {
	Outcome string `json:"outcome"`
	Actor   string `json:"actor,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// VerdictKind says how handed-out work ended. It is also its row's status.
type VerdictKind string

// The ways that handed-out work can end.
const (
	WorkDone      VerdictKind = "DONE"
	WorkRejected  VerdictKind = "REJECTED"
	WorkFailed    VerdictKind = "FAILED"
	WorkReturned  VerdictKind = "RETURNED"
	WorkCancelled VerdictKind = "CANCELLED"
)

// Verdict is the end of handed-out work.
type Verdict struct {
	Kind   VerdictKind `json:"kind"`
	Actor  string      `json:"actor,omitempty"`
	Code   string      `json:"code,omitempty"`
	Reason string      `json:"reason,omitempty"`
	// HasResult marks a rejection that also changes the payload.
	HasResult bool `json:"hasResult,omitempty"`
	// Retries and Delay are an outside worker's own policy for a failure. Without them the step's applies.
	Retries *int           `json:"retries,omitempty"`
	Delay   *time.Duration `json:"delay,omitempty"`
	// Target and TargetRun are the earlier task to return to.
	Target    string `json:"target,omitempty"`
	TargetRun int    `json:"targetRun,omitempty"`
	// Answers repeats a task's results if they are small, which saves reading its row to apply them.
	Answers []TaskAnswer `json:"answers,omitempty"`
}

// TaskAnswer is one person's result.
type TaskAnswer struct {
	By     string          `json:"by"`
	At     Time            `json:"at"`
	Result json.RawMessage `json:"result"`
}

func (u WorkUpdate) apply(m *machine) error {
	if m.End != nil {
		return nil
	}
	t := m.Token(u.Run)
	for _, note := range u.Notes {
		entry := Entry{Outcome: note.Outcome, Actor: note.Actor, Detail: note.Detail, Run: u.Run}
		if t == nil {
			entry.Step = u.Step
		}
		m.log(t, entry)
	}
	if t == nil || t.Phase != Offered || t.Work == nil || t.Work.Closed || m.hasVerdict(t) {
		return nil
	}
	w := t.Work
	w.Doubt, w.Asked, w.Seen = w.Doubt || u.Doubt, 0, cmp.Or(u.Seen, w.Seen)
	switch {
	case u.Verdict != nil:
		if t.Opened != 0 && u.Verdict.Kind == WorkCancelled {
			u.At = m.position(t, m.now, false)
		}
		t.At, t.Opened = 0, 0
		w.Due, m.Results = 0, append(m.Results, PendingResult{At: cmp.Or(u.At, m.now), Run: t.Run, Verdict: u.Verdict})
	case w.Revoking && !u.CancelRequested:
		w.Due = m.now // the sender may have had the row locked when the Revoke came
	default:
		w.Due = u.Due
	}
	return nil
}

// hasVerdict reports whether the end of t's work is waiting for its turn.
func (s *State) hasVerdict(t *Token) bool {
	return slices.ContainsFunc(s.Results, func(r PendingResult) bool { return r.Verdict != nil && r.Run == t.Run })
}

func (m *machine) closeWork(t *Token, v Verdict) {
	// The row took the answer before it heard of the step's own timeout, so the answer stands.
	if v.Kind != WorkCancelled && v.Kind != WorkFailed && t.Stop != nil && t.Stop.Then == ThenTrigger && t.Message == 0 {
		t.Stop, t.Trigger = nil, ""
	}
	switch {
	case v.Kind == WorkDone || v.Kind == WorkRejected && v.HasResult && t.Undoing == nil:
		t.Work.Verdict = &v
		m.startJob(t, Accepting)
	case v.Kind == WorkRejected:
		m.rejectWork(t, v, Entry{Actor: v.Actor, Duration: m.now.Sub(t.Since)})
	case v.Kind == WorkFailed:
		m.failWork(t, v)
	case m.Stopping(t):
	case v.Kind == WorkReturned && m.returnTo(t, v):
	default:
		m.startJob(t, Assigning) // the step is still wanted, so it is handed out again
	}
}

func (m *machine) rejectWork(t *Token, v Verdict, entry Entry) {
	t.Work = &WorkItem{Closed: true, Doubt: t.Work != nil && t.Work.Doubt}
	if t.Undoing != nil {
		t.Phase, entry.Detail = Assigning, "an undo cannot be rejected: "+v.Reason
		m.park(t, entry)
		return
	}
	t.Phase, t.Due = Offered, 0
	entry.Outcome, entry.Detail = LogRejected, v.Reason
	m.log(t, entry)
	m.reject(t, v.Code, v.Reason)
}

// failWork counts an outside worker's failure. The next attempt is a job that
// hands the work out again, so it waits, parks and is retried like any other.
func (m *machine) failWork(t *Token, v Verdict) {
	t.Phase, t.Work.Doubt = Assigning, true
	entry := Entry{Actor: v.Actor, Detail: v.Reason, Attempt: t.Failures + 1}
	if m.Stopping(t) {
		entry.Outcome = LogInterrupted
		m.log(t, entry)
		return
	}
	policy := m.node(t).Retry
	failures := t.countFailure(v.Reason)
	exhausted, delay := policy.Exhausted(failures), policy.Delay(failures, 0)
	if v.Retries != nil {
		exhausted, delay = *v.Retries <= 0, 0
	}
	if v.Delay != nil {
		delay = *v.Delay
	}
	if reason := m.retryOrGiveUp(t, entry, exhausted, delay); reason != "" {
		m.rejectWork(t, Verdict{Code: CodeExhausted, Reason: reason}, entry)
	}
}

// returnTo stops t, or the scope around it that target lies beside, undoes what
// has been done on the way from target, and goes back there.
func (m *machine) returnTo(t *Token, v Verdict) bool {
	from, err := m.ReturnFrom(m.graph, t.Run, v.Target)
	if err != nil {
		m.log(t, Entry{Outcome: LogStopped, Detail: fmt.Sprintf("cannot go back to %q after all: %v", v.Target, err)})
		return false
	}
	m.claimUndo(from, func(done Done) bool {
		return done.Run == v.TargetRun || done.Run > v.TargetRun && m.graph.Follows(done.Node, v.Target)
	})
	from.Stop = &Stop{Then: ThenGoTo, Undo: true, Target: m.graph.Whole(v.Target), Reason: text.Clean(v.Reason)}
	return true
}

// ReturnFrom returns the token that must stop for the task of this run to go
// back to target, or says why it cannot.
func (s *State) ReturnFrom(g *graph.Graph, run int, target string) (*Token, error) {
	from := s.Token(run)
	switch {
	case from == nil || s.Stopping(from):
		return nil, refuse("the step is already being stopped")
	case from.Undoing != nil:
		return nil, refuse("an undo cannot be sent back")
	case !g.Follows(from.Node, target):
		return nil, refuse("%q does not come before this step, or lies inside a part of the process that has ended", target)
	}
	step := from.Node
	for from.Parent != 0 && g.Node(from.Node).Scope != g.Node(g.Whole(target)).Scope {
		from = s.Token(from.Parent)
	}
	// Another branch could pass it while this one stops, and would then do it a second time.
	for _, n := range g.Nodes {
		if n.NoReturn && g.Within(n.ID, from.Node) && !g.Within(step, n.ID) && !g.Follows(n.ID, step) {
			return nil, refuse("%q, a point of no return, runs beside this step", n.Title())
		}
	}
	for _, other := range s.Tokens {
		if other != from && other.Parent == from.Parent && g.Follows(other.Node, target) && !followsNonInterrupting(g, other.Node) {
			return nil, refuse("the process has branched since %q, and the branch at %q would run twice", target, other.Node)
		}
	}
	return from, nil
}

// followsNonInterrupting reports whether id is on a path that a non-interrupting trigger starts.
func followsNonInterrupting(g *graph.Graph, id string) bool {
	for _, n := range g.Nodes {
		for _, trigger := range n.Triggers {
			if trigger.NonInterrupting && (trigger.Next == id || g.Reaches(trigger.Next, id, "")) {
				return true
			}
		}
	}
	return false
}
