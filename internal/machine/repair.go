package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/text"
)

// The outcomes that only an operator causes; docs/repairs.md explains each.
const (
	LogSkipped   = "SKIPPED"
	LogMoved     = "MOVED"
	LogFired     = "FIRED"
	LogSignalled = "SIGNALLED"
	LogRunAgain  = "RUN_AGAIN"
	LogMigrated  = "MIGRATED"
)

// IsCommand reports whether the entry records a repair, or the same command from the service.
func (e Entry) IsCommand() bool {
	switch e.Outcome {
	case LogRetried, LogEdited, LogSkipped, LogMoved, LogFired, LogSignalled, LogPaused, LogResumed, LogCancel, LogTerminate, LogRunAgain, LogMigrated:
		return true
	}
	return false
}

// StartTimer is the name that FireTimer knows a postponed start by.
const StartTimer = "start"

// Note records a command whose effect lies outside the state.
type Note struct {
	By
	Outcome string
}

func (c Note) apply(m *machine) error {
	m.logCommand(nil, c.Outcome, c.By)
	return nil
}

// Edit changes the payload. The result of a running step is applied on top of it.
type Edit struct {
	By
	Change payload.Patch
}

func (c Edit) apply(m *machine) error {
	if len(c.Change) == 0 {
		return refuse("the payload is already as given")
	}
	m.log(nil, Entry{Outcome: LogEdited, Actor: c.Actor, Detail: c.Reason, Change: c.Change})
	return nil
}

// Abandon is an operator's Cancel: it lifts a pause, and says so if it has nothing to do.
type Abandon struct{ By }

func (c Abandon) apply(m *machine) error {
	switch stop := m.Stop; {
	case stop != nil && stop.Hard:
		return refuse("it is being terminated")
	case stop != nil && stop.Undo && !m.Paused:
		return refuse("it is already being undone; if an undo is parked, retry or skip that")
	case stop != nil && stop.Undo:
		m.Paused = false
		m.logCommand(nil, LogCancel, c.By)
		return nil
	}
	m.Paused = false
	return Cancel{By: c.By}.apply(m)
}

// Skip ends a step, a scope or an undo without its result, and goes on.
type Skip struct {
	By
	Step string
}

func (c Skip) apply(m *machine) error {
	t, err := m.pick(c.Step)
	if err != nil {
		return err
	}
	n, stop := m.node(t), &Stop{Then: ThenOnward, Reason: text.Clean("skipped by " + c.Actor)}
	switch {
	case t.Unresolved && t.Parked:
		m.logCommand(t, LogSkipped, c.By)
		t.resolve() // it did not happen, so the stop goes on
		return nil
	case t.Unresolved:
		return refuse("%q is being tried again to learn whether it happened; wait for that", n.ID)
	case t.Undoing != nil || t.Phase == Watching:
		stop.Then = ThenLose // it leads nowhere
	case t.Phase == Applying && n.Trigger(t.Trigger).Question:
		return refuse("%q is answering a question; wait for that", n.ID)
	case t.Phase == Applying:
		stop.Then, t.Message, t.Caught = ThenTrigger, 0, nil // the signal is used up, or it would fire again
	case t.Phase == Joining && t.Parked:
		m.logCommand(t, LogSkipped, c.By)
		m.forceJoin(t)
		return nil
	case t.Phase == Joining:
		return refuse("%q is waiting for other branches; skip their steps instead", n.ID)
	case !n.IsStep() && n.Kind != graph.Scope:
		return refuse("%q is no step and has no plain way on; move the instance to the step that should follow", n.ID)
	case n.Kind == graph.Wait && len(n.Next) == 0:
		stop.Then, stop.Target = ThenGoTo, expectedExit(n)
		if stop.Target == "" {
			return refuse("%q can end in several ways; send a signal, fire a timer, or move the instance to the step that should follow", n.ID)
		}
	}
	m.logCommand(t, LogSkipped, c.By)
	t.Stop = stop
	return nil
}

// expectedExit is where a wait leads when all goes well: after its only signal, or else its only timer.
func expectedExit(n *graph.Node) string {
	var signals, timers []string
	for _, trigger := range n.Triggers {
		switch {
		case trigger.NonInterrupting || trigger.On == graph.OnRejection:
		case trigger.On == graph.OnSignal || trigger.On == graph.OnCondition:
			signals = append(signals, trigger.Next)
		default:
			timers = append(timers, trigger.Next)
		}
	}
	if len(signals) == 0 {
		signals = timers
	}
	signals = slices.Compact(signals)
	if len(signals) != 1 {
		return ""
	}
	return signals[0]
}

// forceJoin fires a stranded join with the branches that did arrive.
func (m *machine) forceJoin(t *Token) {
	used := []string{t.Via}
	for _, other := range slices.Clone(m.Tokens) {
		if other.Parent == t.Parent && other.Node == t.Node && other.Phase == Joining && !slices.Contains(used, other.Via) {
			used = append(used, other.Via)
			m.remove(other)
		}
	}
	t.Job = Job{}
	m.branch(t)
}

// pick finds the token that an operator means: the one at step, or else the
// only one that is parked, or else the only one at work.
func (m *machine) pick(step string) (*Token, error) {
	if m.AwaitsTurn() {
		return nil, refuse("it waits for its turn in queue %q, and has not begun; repair the instance that has the turn, or cancel this one", m.Queue)
	}
	var found, parked []*Token
	for _, t := range m.Tokens {
		if m.Stopping(t) || !m.isAt(t, step) || step == "" && !t.Parked && (t.Phase == Enclosing || t.Phase == Joining || t.Phase == Ending || t.Blocking) {
			continue
		}
		found = append(found, t)
		if t.Parked {
			parked = append(parked, t)
		}
	}
	if len(parked) > 0 {
		found = parked
	}
	switch {
	case len(found) == 0 && slices.ContainsFunc(m.Tokens, func(t *Token) bool { return m.isAt(t, step) && m.Stopping(t) }):
		return nil, refuse("the step is already being stopped; wait for that, or resume the instance if it is paused")
	case len(found) == 0:
		return nil, refuse("it is not at step %q, but at %s", step, positions(m.Tokens))
	case slices.ContainsFunc(found, func(t *Token) bool { return t.Node != found[0].Node }):
		return nil, refuse("it is at several steps; name one of %s", positions(found))
	}
	return found[0], nil
}

// isAt reports whether step is empty, or the id or label of t's node.
func (m *machine) isAt(t *Token, step string) bool {
	return step == "" || t.Node == step || m.graph.Node(step) == nil && m.node(t).Label == step
}

func positions(tokens []*Token) string {
	names := make([]string, len(tokens))
	for i, t := range tokens {
		names[i] = fmt.Sprintf("%q", t.Node)
	}
	return enumerate(names)
}

func enumerate(names []string) string {
	const most = 10
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > most {
		names = append(names[:most], "...")
	}
	return strings.Join(names, ", ")
}

// FireTimer makes one pending timer due now. Step and Timer narrow down which.
type FireTimer struct {
	By
	Step, Timer string
}

func (c FireTimer) apply(m *machine) error {
	var (
		pending, matching []string
		token             *Token
		due               *Time
	)
	consider := func(t *Token, name string, at *Time) {
		described := fmt.Sprintf("%q of step %q", name, t.Node)
		pending = append(pending, described)
		if m.isAt(t, c.Step) && (c.Timer == "" || c.Timer == name) {
			matching = append(matching, described)
			if due == nil || *at < *due {
				token, due = t, at
			}
		}
	}
	for _, t := range m.Tokens {
		if t.Phase == Arriving && t.Due > m.now && !m.Stopping(t) {
			consider(t, StartTimer, &t.Due)
		}
		for i, timer := range t.Timers {
			// A promise measures the work, so nobody brings it forward.
			if trigger := m.node(t).Trigger(timer.Name); m.Listens(t, trigger) && !trigger.Promise {
				consider(t, timer.Name, &t.Timers[i].Due)
			}
		}
	}
	switch matching = slices.Compact(matching); {
	case len(pending) == 0:
		return refuse("it has no pending timer")
	case len(matching) == 0:
		return refuse("it has no such timer, only %s", enumerate(pending))
	case len(matching) > 1:
		return refuse("it has several timers; name one of %s", enumerate(matching))
	}
	c.Reason = fmt.Sprintf("timer %s, due %s: %s", matching[0], due.Std().Format("2006-01-02T15:04:05Z"), c.Reason)
	m.logCommand(token, LogFired, c.By)
	*due = min(*due, m.now)
	return nil
}
