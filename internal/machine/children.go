package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// CodeCancelled is the rejection that a parent sees when somebody cancels its child.
const CodeCancelled = "cancelled"

// ChildCounts counts the children of one run. It holds no list, so that its cost
// does not grow with their number.
type ChildCounts struct {
	// Version is the version of the child process that they start on.
	Version int `json:"version"`
	Total   int `json:"total"`
	Started int `json:"started,omitempty"`
	Ended   int `json:"ended,omitempty"`
	Parked  int `json:"parked,omitempty"`
	// Undoable says that some finished child has work to take back.
	Undoable bool `json:"undoable,omitempty"`
	// Irreversible says that some child has passed a point of no return.
	Irreversible bool `json:"irreversible,omitempty"`
	// Stopping says that the live children have been told to stop.
	Stopping bool `json:"stopping,omitempty"`
	// Unchecked are the ended items that Children.Until has yet to be asked about.
	Unchecked []int `json:"unchecked,omitempty"`
	// Process is theirs, if it was computed.
	Process string `json:"process,omitempty"`
	// KeepsWork says that they come from a file, and are stopped without undo.
	KeepsWork bool     `json:"keepsWork,omitempty"`
	Raised    []Raised `json:"raised,omitempty"`
}

func (counts *ChildCounts) clone() *ChildCounts {
	counts = copyOf(counts)
	if counts != nil {
		counts.Unchecked, counts.Raised = slices.Clone(counts.Unchecked), slices.Clone(counts.Raised)
	}
	return counts
}

// FamilyAction is something that the store does to other instances.
type FamilyAction int

// The actions of a FamilyOrder.
const (
	// StoreItems keeps Items until their children start.
	StoreItems FamilyAction = iota
	// StartChildren starts the items from From up to, but not including, To.
	StartChildren
	// These three stop the live children and drop the unstarted items.
	CancelChildren
	DismissChildren
	TerminateChildren
	// UndoLastChild reopens the last finished child that has work to take back,
	// or answers with ChildUpdate{None: true}.
	UndoLastChild
	// StartSuccessor starts the instance that this one hands over to, with Items[0].
	StartSuccessor
	// SendBroadcast sends Broadcast to the other instances that listen for it, and starts those that begin on it.
	SendBroadcast
)

// FamilyOrder is one effect on the children of a run.
type FamilyOrder struct {
	Action   FamilyAction
	Run      int
	Process  string
	Version  int
	Items    []json.RawMessage
	From, To int
	// Inheritance is what the children, or the successor, begin with.
	Inheritance Inheritance
	// At is the place on the timeline of Broadcast.
	Broadcast *graph.Broadcast
	At        Time
}

// Inheritance is what a new instance takes over from the one that starts it.
type Inheritance struct {
	cursor
	depth, streak int
	irreversible  bool
	mail          []Signal
	catchers      []Catcher
	// queue is one whose turn a successor takes over.
	queue string
	// Backlog is set if the successor takes over more signals than its state holds.
	Backlog *Backlog
}

// State returns the state of an instance that enters node. A root, which inherits nothing, does so at the given time.
func (in Inheritance) State(node string, at Time) State {
	s := New(node, cmp.Or(in.clock, at))
	s.Tokens[0].Since, s.Continued = cmp.Or(in.base, at), in.streak > 0
	s.Depth, s.Rested, s.Irreversible, s.Mail, s.Backlog = in.depth, -in.streak, in.irreversible, in.mail, in.Backlog
	s.Catchers = in.catchers
	s.Queue = in.queue
	return s
}

// handOver finishes the instance and orders its successor.
func (m *machine) handOver(t *Token, r Result) {
	process := m.node(t).Children.Process
	in := Inheritance{cursor: m.cursor, queue: m.Queue, depth: m.Depth, streak: m.Runs - m.Rested, irreversible: m.Depth > 0 && (m.Irreversible || m.hasUndo(0))}
	// Without a backlog there are few signals, and they are simply delivered again.
	if m.trimMail(); m.Backlog != nil && len(m.Mail)+len(m.Backlog.Names) > 0 {
		in.Backlog, m.Backlog = m.Backlog, nil
		for _, s := range m.Mail {
			s.Run, s.TakenBy = 0, 0
			in.mail = append(in.mail, s)
		}
	}
	m.order(FamilyOrder{Action: StartSuccessor, Process: process, Version: r.Callee, Items: r.Items, Inheritance: in})
	m.log(t, Entry{Outcome: LogOK, Duration: r.Duration})
	m.remove(t)
	m.Undo = nil
	m.finish(End{Status: StatusDone, Reason: fmt.Sprintf("handed over to %q", process)})
	m.effects.Ending = nil // the successor takes over the duty to report
}

func (m *machine) order(o FamilyOrder) { m.effects.Family = append(m.effects.Family, o) }

func (m *machine) listed(t *Token, r Result) {
	n := m.node(t)
	if n.Kind == graph.HandOver {
		m.handOver(t, r)
		return
	}
	t.Phase, t.Job = Spawning, Job{Try: t.Try}
	t.Children = &ChildCounts{Version: r.Callee, Total: len(r.Items), Process: r.Process, KeepsWork: r.CalleeFromFile && m.keepsWork(t)}
	if len(r.Items) > 0 {
		m.order(FamilyOrder{Action: StoreItems, Run: t.Run, Items: r.Items})
		m.log(t, Entry{Outcome: LogWaiting, Detail: fmt.Sprintf("for %d of process %q", len(r.Items), cmp.Or(r.Process, n.Children.Process))})
	}
}

func (m *machine) advanceChildren(t *Token) bool {
	counts, children := t.Children, m.node(t).Children
	if len(counts.Unchecked) > 0 {
		m.startJob(t, Checking)
		return true
	}
	if len(counts.Raised) > 0 {
		m.startJob(t, Collecting)
		return true
	}
	running := counts.Started - counts.Ended - max(counts.Parked, 0)
	if more := min(children.Limit-running, counts.Total-counts.Started); more > 0 && !counts.Stopping {
		in := Inheritance{cursor: m.cursor, depth: m.Depth + 1, catchers: m.catchersFor(t)}
		if last := len(m.effects.Family) - 1; last >= 0 && m.effects.Family[last].Action == StartChildren && m.effects.Family[last].Run == t.Run {
			// One statement starts them all, at the time of the last.
			m.effects.Family[last].To, m.effects.Family[last].Inheritance = counts.Started+more, in
		} else {
			m.order(FamilyOrder{Action: StartChildren, Run: t.Run, Process: cmp.Or(counts.Process, children.Process), Version: counts.Version, From: counts.Started, To: counts.Started + more, Inheritance: in})
		}
		counts.Started += more
		return true
	}
	switch {
	case counts.Ended < counts.Started:
		return false
	case children.Collect.IsZero():
		m.complete(t, Entry{Duration: m.now.Sub(t.Since)})
	default:
		m.startJob(t, Collecting)
	}
	return true
}

func (m *machine) checked(t *Token, enough bool) {
	t.Phase, t.Job = Spawning, Job{Try: t.Try}
	t.Children.Unchecked = t.Children.Unchecked[min(1, len(t.Children.Unchecked)):]
	if enough {
		m.stopChildren(t, false)
	}
}

// stopChildren tells t's live children to stop, and reports whether none is left to wait for.
func (m *machine) stopChildren(t *Token, hard bool) bool {
	if t.Phase == UndoingChildren && hard {
		m.order(FamilyOrder{Action: TerminateChildren, Run: t.Undoing.Run})
	}
	counts := t.Children
	if counts == nil {
		return true
	}
	if hard {
		m.order(FamilyOrder{Action: TerminateChildren, Run: t.Run})
	} else if !counts.Stopping && counts.Ended < counts.Total {
		m.orderStop(t)
	}
	counts.Stopping, counts.Unchecked = true, nil
	return hard || counts.Ended >= counts.Started
}

// orderStop cancels t's children, or dismisses them if their work is to stand.
func (m *machine) orderStop(t *Token) {
	action := CancelChildren
	if m.Stop != nil && t.Stop == nil && m.stopAround(t) == m.Stop && !m.Stop.Undo || t.Children.KeepsWork && !m.stopUndoes(t) {
		action = DismissChildren
	}
	m.order(FamilyOrder{Action: action, Run: t.Run})
	m.keepPlace(t)
}

// keepPlace has stopping or undoing children, or revoking work, take as long on the
// timeline as it really does, like a step. The other side acts at once, at the real time.
func (m *machine) keepPlace(t *Token) {
	if m.now.Sub(m.clock) > promptEnough {
		t.At, t.Opened = m.clock, m.now
	}
}

// ChildUpdate is what a child tells its parent. It travels through the inbox as JSON.
type ChildUpdate struct {
	Run  int `json:"run"`
	Item int `json:"item"`
	// Parked is +1 when the child parks and -1 when it no longer is.
	Parked   int  `json:"parked,omitempty"`
	End      *End `json:"end,omitempty"`
	Undoable bool `json:"undoable,omitempty"`
	// Irreversible says that it has passed a point of no return.
	Irreversible bool `json:"irreversible,omitempty"`
	// At is the end's place on the timeline, and After what timers count from.
	At    Time `json:"at,omitempty"`
	After Time `json:"after,omitempty"`
	// Escalation is one that the child did not catch.
	Escalation *Cause `json:"escalation,omitempty"`
	// None answers UndoLastChild when no child is left to undo.
	None bool `json:"none,omitempty"`
}

func (update ChildUpdate) apply(m *machine) error {
	for _, t := range m.Tokens {
		if t.Phase == UndoingChildren && t.ChildRun() == update.Run {
			m.childUndone(t, update)
			return nil
		}
	}
	t := m.Token(update.Run)
	if t == nil || t.Children == nil {
		return nil
	}
	if t.Opened != 0 {
		update.At = m.position(t, m.now, false)
	}
	t.Children.Parked += update.Parked
	if update.End != nil || update.Escalation != nil {
		m.Results = append(m.Results, PendingResult{At: cmp.Or(update.At, m.now), Child: &update})
	}
	return nil
}

func (m *machine) childEnded(update ChildUpdate) {
	t := m.Token(update.Run)
	if t == nil || t.Children == nil {
		return
	}
	if update.After > m.reached {
		t.After = max(t.After, update.After)
	}
	m.actFor(t, m.reached)
	counts, children := t.Children, m.node(t).Children
	counts.Ended++
	counts.Undoable, counts.Irreversible = counts.Undoable || update.Undoable, counts.Irreversible || update.Irreversible
	switch {
	case counts.Stopping:
	case update.End.Raised == graph.OnEscalation: // it has sent the escalation ahead
	case (update.End.Status == StatusCompensated || update.End.Raised == graph.OnRejection) && !children.Tolerate:
		m.childFailed(t, update.End.Code, update.End.Reason)
	case update.End.Status == StatusCancelled && !children.Tolerate:
		m.childFailed(t, CodeCancelled, "a child was cancelled: "+cmp.Or(update.End.Reason, "no reason given"))
	case !children.Until.IsZero():
		counts.Unchecked = append(counts.Unchecked, update.Item)
	}
}

func (m *machine) childFailed(t *Token, code, reason string) {
	m.childRaised(t, Raised{graph.OnRejection, Cause{Code: code, Reason: reason}})
}

func (m *machine) childUndone(t *Token, update ChildUpdate) {
	switch {
	case m.Stopping(t):
	case update.None:
		m.cursor = cursor{clock: cmp.Or(m.position(t, m.now, false), m.now), base: m.now}
		m.complete(t, Entry{Duration: m.now.Sub(t.Since)})
	case update.End != nil:
		m.order(FamilyOrder{Action: UndoLastChild, Run: update.Run})
	}
}
