package inspect

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

type marks map[string]orchestrator.Mark

// marksOf returns what the diagram shows, and the titles of the steps whose undo will never be done.
func marksOf(i *store.Instance, passages []search.Passage) (map[string]orchestrator.Mark, []string) {
	g, all := cmp.Or(i.Graph, new(graph.Graph)), marks{}
	for _, p := range passages {
		all.pass(g, p)
	}
	notUndone := all.noteUndos(g, passages, i.Status)
	for step, mark := range all {
		if mark.Count == 1 {
			mark.Count = 0
			all[step] = mark
		}
	}
	for _, t := range i.State.Tokens {
		if t.Phase != machine.Enclosing {
			all.stand(t, passages)
		}
	}
	return all, notUndone
}

func (all marks) pass(g *graph.Graph, p search.Passage) {
	mark := all[p.Step]
	if n := g.Node(p.Step); n != nil && slices.ContainsFunc(n.Triggers, func(t graph.Trigger) bool { return t.Inside }) &&
		(p.Outcome == machine.LogSignal || p.Outcome == machine.LogAnswered || p.Outcome == machine.LogTimer) {
		return // a handler does not end its scope
	}
	switch p.Outcome {
	case machine.LogOK, machine.LogPassed, machine.LogBranch, machine.LogSignal, machine.LogAnswered:
		mark = orchestrator.Mark{Taken: true, Count: mark.Count + p.Times}
	case machine.LogTimer, machine.LogCaught:
		mark.Taken, mark.Failed = true, false
	case machine.LogCompensated:
		mark.Undone, mark.Note = true, ""
	case machine.LogRejected:
		// Inside a scope, a failed step would make the scope look busy.
		mark.Failed = g.Node(p.Step) != nil && g.Node(p.Step).Scope == ""
		mark.Taken, mark.Stopped, mark.Note = true, true, "rejected"
	case machine.LogStopped:
		mark.Taken, mark.Stopped, mark.Undone, mark.Note = true, true, false, cmp.Or(mark.Note, "stopped")
	case machine.LogSkipped:
		mark.Taken, mark.Stopped, mark.Undone, mark.Note = true, true, false, "skipped"
	default:
		return
	}
	all[p.Step] = mark
}

func timesOf(passages []search.Passage, step string, outcomes ...string) (n int) {
	for _, p := range passages {
		if p.Step == step && slices.Contains(outcomes, p.Outcome) {
			n += p.Times
		}
	}
	return n
}

// noteUndos says on each step whose undo was given up that its work still stands.
func (all marks) noteUndos(g *graph.Graph, passages []search.Passage, status machine.Status) (notUndone []string) {
	for _, n := range g.Nodes {
		mark := all[n.ID]
		if n.Undo == "" || !mark.Taken && !mark.Undone {
			continue
		}
		done, undone := timesOf(passages, n.ID, machine.LogOK), timesOf(passages, n.ID, machine.LogCompensated)
		givenUp := timesOf(passages, n.Undo, machine.LogSkipped, machine.LogStopped) > 0
		ended := status == machine.StatusCancelled || status == machine.StatusCompensated
		if undone >= max(done, 1) || !givenUp && (!ended || done == 0) {
			continue
		}
		if mark.Undone, mark.Note = false, "not undone"; undone > 0 {
			mark.Note = fmt.Sprintf("%d of %d not undone", done-undone, done)
		}
		all[n.ID], notUndone = mark, append(notUndone, n.Title())
	}
	return firstListed(notUndone)
}

func (all marks) stand(t *machine.Token, passages []search.Passage) {
	mark := all[t.Node]
	mark.Current, mark.Failed, mark.Note = true, mark.Current && mark.Failed || t.Parked || t.Children != nil && t.Children.Parked > 0, ""
	// A reminder's timer does not mean that the step was left.
	mark.Taken, mark.Stopped = mark.Taken && timesOf(passages, t.Node, machine.LogOK, machine.LogSignal) > 0, false
	if mark.Failed {
		mark.Note = "parked"
	}
	if all[t.Node] = mark; t.Undoing == nil {
		return
	}
	owner := all[t.Undoing.Node]
	if owner.Undone, owner.Note = false, "being undone"; t.Parked {
		owner.Note = "undo parked"
	}
	all[t.Undoing.Node] = owner
}
