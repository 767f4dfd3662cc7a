package machine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// CodeCancelled is the rejection that a parent sees when somebody cancels its child.
const CodeCancelled = "cancelled"

// Brood counts the children of one run. It holds no list, so that its cost
// does not grow with their number.
type Brood struct {
	// Version is the version of the child process that they start on.
	Version int `json:"version"`
	Total   int `json:"total"`
	Started int `json:"started,omitempty"`
	Ended   int `json:"ended,omitempty"`
	Parked  int `json:"parked,omitempty"`
	// Undoable says that some finished child has work to take back.
	Undoable bool `json:"undoable,omitempty"`
	// Stopping says that the live children have been told to stop.
	Stopping bool `json:"stopping,omitempty"`
	// Unchecked are the ended items that Children.Until has yet to be asked about.
	Unchecked []int `json:"unchecked,omitempty"`
}

func (b *Brood) clone() *Brood {
	if b = copyOf(b); b != nil {
		b.Unchecked = slices.Clone(b.Unchecked)
	}
	return b
}

// FamilyAction is something that the store does to other instances.
type FamilyAction int

// The actions of a FamilyOrder.
const (
	// StoreItems keeps Items until their children start.
	StoreItems FamilyAction = iota
	// StartChildren starts the items from From up to, but not including, To.
	StartChildren
	// CancelChildren and TerminateChildren stop the live children and drop the unstarted items.
	CancelChildren
	TerminateChildren
	// UndoLastChild reopens the last finished child that has work to take back,
	// or answers with ChildNews{None: true}.
	UndoLastChild
	// StartSuccessor starts the instance that this one hands over to, with Items[0].
	StartSuccessor
)

// FamilyOrder is one effect on the children of a run.
type FamilyOrder struct {
	Action   FamilyAction
	Run      int
	Process  string
	Version  int
	Items    []json.RawMessage
	From, To int
	// Streak carries the count of steps without a wait to a successor.
	Streak int
}

func (m *machine) order(o FamilyOrder) { m.effects.Family = append(m.effects.Family, o) }

func (m *machine) listed(t *Token, r Result) {
	n := m.node(t)
	if n.Kind == graph.HandOver {
		m.order(FamilyOrder{Action: StartSuccessor, Process: n.Children.Process, Version: r.Callee, Items: r.Items, Streak: m.Runs - m.Rested})
		m.log(t, Entry{Outcome: LogOK, Duration: r.Duration})
		m.remove(t)
		m.Undo = nil
		m.finish(End{Status: StatusDone, Reason: fmt.Sprintf("handed over to %q", n.Children.Process)})
		return
	}
	t.Phase, t.Job = Spawning, Job{Try: t.Try}
	t.Brood = &Brood{Version: r.Callee, Total: len(r.Items)}
	if len(r.Items) > 0 {
		m.order(FamilyOrder{Action: StoreItems, Run: t.Run, Items: r.Items})
		m.log(t, Entry{Outcome: LogWaiting, Detail: fmt.Sprintf("for %d of process %q", len(r.Items), n.Children.Process)})
	}
}

func (m *machine) advanceBrood(t *Token) bool {
	b, children := t.Brood, m.node(t).Children
	if len(b.Unchecked) > 0 {
		m.startJob(t, Checking)
		return true
	}
	running := b.Started - b.Ended - max(b.Parked, 0)
	if more := min(children.Limit-running, b.Total-b.Started); more > 0 && !b.Stopping {
		m.order(FamilyOrder{Action: StartChildren, Run: t.Run, Process: children.Process, Version: b.Version, From: b.Started, To: b.Started + more})
		b.Started += more
		return true
	}
	switch {
	case b.Ended < b.Started:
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
	if t.Brood.Unchecked = t.Brood.Unchecked[min(1, len(t.Brood.Unchecked)):]; enough {
		m.stopChildren(t, false)
	}
}

// stopChildren tells t's live children to stop, and reports whether none is left to wait for.
func (m *machine) stopChildren(t *Token, hard bool) bool {
	if t.Phase == Recalling && hard {
		m.order(FamilyOrder{Action: TerminateChildren, Run: t.Undoing.Run})
	}
	b := t.Brood
	if b == nil {
		return true
	}
	if hard {
		m.order(FamilyOrder{Action: TerminateChildren, Run: t.Run})
	} else if !b.Stopping && b.Ended < b.Total {
		m.order(FamilyOrder{Action: CancelChildren, Run: t.Run})
	}
	b.Stopping, b.Unchecked = true, nil
	return hard || b.Ended >= b.Started
}

// ChildNews is what a child tells its parent. It travels through the inbox as JSON.
type ChildNews struct {
	Run  int `json:"run"`
	Item int `json:"item"`
	// Parked is +1 when the child parks and -1 when it no longer is.
	Parked   int  `json:"parked,omitempty"`
	End      *End `json:"end,omitempty"`
	Undoable bool `json:"undoable,omitempty"`
	// None answers UndoLastChild when no child is left to undo.
	None bool `json:"none,omitempty"`
}

func (news ChildNews) apply(m *machine) error {
	for _, t := range m.Tokens {
		if t.Phase == Recalling && t.Undoing.Run == news.Run {
			m.recalled(t, news)
			return nil
		}
	}
	t := m.Token(news.Run)
	if t == nil || t.Brood == nil {
		return nil
	}
	b, children := t.Brood, m.node(t).Children
	if b.Parked += news.Parked; news.End == nil {
		return nil
	}
	b.Ended++
	b.Undoable = b.Undoable || news.Undoable
	switch {
	case b.Stopping:
	case news.End.Status == StatusCompensated && !children.Tolerate:
		m.childFailed(t, news.End.Code, news.End.Reason)
	case news.End.Status == StatusCancelled && !children.Tolerate:
		m.childFailed(t, CodeCancelled, "a child was cancelled: "+cmp.Or(news.End.Reason, "no reason given"))
	case !children.Until.IsZero():
		b.Unchecked = append(b.Unchecked, news.Item)
	}
	return nil
}

func (m *machine) childFailed(t *Token, code, reason string) {
	if !m.Stopping(t) {
		m.log(t, Entry{Outcome: LogRejected, Detail: reason})
		m.reject(t, code, text.Clean(reason))
	}
}

func (m *machine) recalled(t *Token, news ChildNews) {
	switch {
	case m.Stopping(t):
	case news.None:
		m.complete(t, Entry{Duration: m.now.Sub(t.Since)})
	case news.End != nil:
		m.order(FamilyOrder{Action: UndoLastChild, Run: news.Run})
	}
}
