package machine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
)

// Limits that park a runaway instance; docs/guarantees.md states them.
const (
	MaxRunsWithoutRest = 100_000
	MaxBranches        = 1000
	MaxUndo            = 1000
	MaxDepth           = 32
	maxEnteredAtOnce   = 20_000
)

// place makes a token that is about to enter node.
func (m *machine) place(node string, parent int, via string) *Token {
	m.Runs++
	t := &Token{Run: m.Runs, Node: node, Parent: parent, Phase: Arriving, Since: m.base, Job: Job{Due: m.clock}}
	if n := m.graph.Node(node); n.IsJoin() || len(n.Doors) > 0 {
		t.Via = via
	}
	m.Tokens = append(m.Tokens, t)
	if m.inside != nil {
		m.inside[parent]++
	}
	return t
}

// remove takes t away. Its finished work passes to the scope around it, and a
// signal that it had taken but not used is free again.
func (m *machine) remove(t *Token) {
	m.Tokens = slices.DeleteFunc(m.Tokens, func(other *Token) bool { return other == t })
	if m.inside != nil {
		m.inside[t.Parent]--
	}
	m.base = min(max(m.base, t.After), m.now)
	if scope := m.Token(t.Parent); scope != nil && m.base > m.clock {
		scope.After = max(scope.After, m.base)
	}
	m.passUndo(t.Run, t.Parent)
	for i := range m.Mail {
		if m.Mail[i].TakenBy == t.Run {
			m.Mail[i].TakenBy = 0
		}
	}
}

// goTo replaces t with a token at each target.
func (m *machine) goTo(t *Token, targets ...string) {
	m.remove(t)
	for _, target := range targets {
		m.place(target, t.Parent, t.Node)
	}
}

// leave sends t along all its node's edges.
func (m *machine) leave(t *Token) {
	if m.remove(t); m.beginsLoop(t) {
		return // startPasses takes its edge
	}
	for _, edge := range m.node(t).Next {
		m.place(edge.To, t.Parent, t.Node)
	}
}

func (m *machine) enter(t *Token) {
	n := m.node(t)
	m.entered++
	if limit := m.exceededLimit(n); limit != "" {
		m.park(t, Entry{Detail: limit})
		return
	}
	// Work cannot be done in the past, so the timers around it count from now.
	t.Since, t.Due = m.base, 0
	if m.base < m.now && m.graph.BeginsWithWork(n) {
		t.Since = m.now
	}
	if slices.ContainsFunc(n.Triggers, func(trigger graph.Trigger) bool { return trigger.On == graph.OnDate }) {
		m.startJob(t, ResolvingDates)
		return
	}
	m.begin(t, nil)
}

func (m *machine) exceededLimit(n *graph.Node) string {
	switch {
	case m.Runs-m.Rested > MaxRunsWithoutRest || m.entered > maxEnteredAtOnce:
		return fmt.Sprintf("runaway loop: %d steps in a row without a wait; check the loop's condition, or retry to allow as many again", m.Runs-m.Rested-1)
	case m.branches() > MaxBranches:
		return fmt.Sprintf("more than %d branches are open at once; run wide work as children", MaxBranches)
	case len(m.Undo) >= MaxUndo && (n.Undo != "" || n.Kind == graph.Spawn) && !n.NoReturn:
		return fmt.Sprintf("%d finished steps are waiting for a possible undo, which is the limit; put a point of no return in the loop, or run its passes as children", MaxUndo)
	case m.Depth >= MaxDepth && n.Kind == graph.Spawn:
		return fmt.Sprintf("runaway recursion: children are nested %d deep, which is the limit; check what ends the recursion", MaxDepth)
	}
	return ""
}

// branches counts the tokens that do not merely hold others, if they may be too many.
func (s *State) branches() int {
	if len(s.Tokens) < MaxBranches {
		return len(s.Tokens)
	}
	n := 0
	for _, t := range s.Tokens {
		if t.Phase != Enclosing {
			n++
		}
	}
	return n
}

// begin starts the node's own work, once the dates of its triggers are known.
func (m *machine) begin(t *Token, dates map[string]Time) {
	n := m.node(t)
	m.arm(t, dates)
	if n.EndsPass {
		m.endPass(t)
	}
	switch n.Kind {
	case graph.Call, graph.Tx:
		m.startJob(t, Acting)
	case graph.Task, graph.External:
		m.beginWork(t, "")
	case graph.Wait:
		t.Phase = Waiting
		m.log(t, Entry{Outcome: LogWaiting, Detail: describeWait(n, t)})
	case graph.Spawn:
		m.startJob(t, Listing)
	case graph.Scope:
		t.Phase = Enclosing
		for _, entry := range n.EntriesFrom(t.Via) {
			m.place(entry, t.Run, "")
		}
	case graph.Join, graph.Merge:
		t.Phase = Joining
	case graph.Choice, graph.Split:
		m.branch(t)
	case graph.Pass:
		m.logPassed(t)
		m.leave(t)
	case graph.Compensate:
		m.logPassed(t)
		m.claimUndo(t, func(done Done) bool { return n.Target == "" || m.graph.Within(done.Node, n.Target) })
		t.Phase, t.Stop = Drained, &Stop{Then: ThenOnward, Undo: true, Reason: n.Title()}
	case graph.Throw:
		reason := cmp.Or(n.Code, n.Title())
		t.Phase = Drained
		m.log(t, Entry{Outcome: LogRejected, Detail: reason})
		m.reject(t, n.Code, reason)
	case graph.Exit, graph.Finish, graph.HandOver:
		t.Phase, t.Closed = Ending, m.clock
		m.advanceEnding(t)
	case graph.Escalate:
		m.logPassed(t)
		m.escalate(t, Cause{Code: n.Code, Reason: n.Title()})
		m.leave(t)
	}
}

// end stops the scope or the instance that t is in, without undo.
func (m *machine) end(t *Token) {
	switch n := m.node(t); {
	case n.Kind == graph.HandOver:
		m.Stop = &Stop{Then: ThenHandOver, Target: n.ID}
	case n.Kind == graph.Exit && m.enclosing(t, n.Outer) != nil:
		m.enclosing(t, n.Outer).Stop = &Stop{Then: ThenOnward}
	default:
		m.Stop = &Stop{Then: ThenEnd, Status: StatusDone, Reason: n.Code}
	}
}

func (m *machine) logPassed(t *Token) {
	if n := m.node(t); !n.Hidden && n.Kind != graph.HandOver {
		m.log(t, Entry{Outcome: LogPassed, Duration: m.now.Sub(t.Since)})
	}
}

// complete records that t's step succeeded, and moves on unless t is stopping.
func (m *machine) complete(t *Token, entry Entry) {
	n := m.node(t)
	if t.Undoing != nil {
		entry.Step, entry.Outcome = t.Undoing.Node, LogCompensated
		m.log(t, entry)
		m.remove(t)
		return
	}
	entry.Outcome = LogOK
	m.log(t, entry)
	if t.Children != nil {
		m.recordChildren(t)
	} else if n.Undo != "" {
		m.Undo = append(m.Undo, Done{Node: n.ID, Run: t.Run, Seq: m.Seq, Owner: t.Run, Frames: m.frameRuns(m.graph, t)})
	}
	if n.NoReturn {
		m.passNoReturn(t)
	}
	t.Unresolved, t.Conflicts = false, 0
	if t.Stop != nil {
		t.Phase, t.Children, t.Work = Drained, nil, nil
		return
	}
	m.leave(t)
}

func (m *machine) advanceScope(t *Token) bool {
	if m.node(t).Need > 0 && m.advanceRace(t) {
		return true
	}
	m.trackPromises(t)
	m.noteClosing(t)
	if m.startPasses(t) {
		return true
	}
	if m.encloses(t.Run) || m.hasQueuedSignal(t) || m.isWatched(t) {
		return false
	}
	if !m.runFinally(t, false) {
		m.leaveScope(t)
	}
	return true
}

func (m *machine) leaveScope(t *Token) {
	if race := m.race(t); race != nil {
		if race.Won >= m.node(race).Need {
			return // too late: advanceScope is about to stop this branch with the other losers
		}
		race.Won++
	}
	m.endPromises(t, !t.Interrupted)
	m.logPassed(t)
	if m.node(t).NoReturn {
		m.passNoReturn(t)
	}
	m.leave(t)
}

func (m *machine) encloses(run int) bool {
	if m.inside == nil {
		m.inside = map[int]int{}
		for _, t := range m.Tokens {
			m.inside[t.Parent]++
		}
	}
	return m.inside[run] > 0
}

// advanceRoot finishes the instance once it has no tokens and nothing to undo.
func (m *machine) advanceRoot() bool {
	if len(m.Tokens) > 0 {
		return false
	}
	switch stop := m.Stop; {
	case m.postponed && (stop == nil || stop.Status == StatusDone):
		m.Recheck = m.now.Add(postponeFor)
		return false
	case stop == nil:
		m.finish(End{Status: StatusDone})
	case stop.Undo && m.hasUndo(0):
		return m.undoNext(0)
	case stop.Then == ThenHandOver:
		m.Stop = nil
		m.startJob(m.place(stop.Target, 0, ""), Listing)
	default:
		m.finish(End{Status: stop.Status, Code: stop.Code, Reason: stop.Reason, Raised: stop.Raised})
	}
	return true
}

func (m *machine) finish(end End) {
	// A child that has undone nothing keeps its list: its parent may still take it back.
	if m.Depth == 0 || m.Stop != nil && (m.Stop.Undo || m.Stop.Hard) || !m.hasUndo(0) {
		m.Undo = nil
	}
	if m.Backlog != nil {
		m.effects.Mailbox = m.Backlog.Mailbox
	}
	m.End, m.Stop, m.Paused = &end, nil, false
	m.Mail, m.Backlog, m.Results, m.Recheck = nil, nil, nil, 0
	m.effects.Ending = &ChildUpdate{End: &end, Undoable: len(m.Undo) > 0, Irreversible: m.Irreversible, At: m.clock, After: m.base}
	detail := string(end.Status)
	if end.Reason != "" {
		detail += ": " + end.Reason
	}
	m.log(nil, Entry{Outcome: LogFinished, Detail: detail})
}
