package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

// A situation is what an explanation is made from. Nothing in this file or in position.go reads the database.
type situation struct {
	*store.Instance
	now      machine.Time
	service  service
	children []Brief
	pause    store.LogRow
	outside  []search.OutsideWork
	latest   []Entry
}

// explain fills in what the report says about the state.
func (s situation) explain(r *Report) {
	r.Positions, r.Timers, r.AwaitedSignals, r.Undoable = []Position{}, []Timer{}, []string{}, []string{}
	r.Since = r.Instance.UpdatedAt
	switch {
	case r.Instance.Status.Final():
		r.Since, r.Explanation = r.Instance.FinishedAt, sentence(ending(r))
	case errors.Is(s.Unreadable, graph.ErrNewerFormat):
		r.Explanation = "A newer release of steptable wrote this instance, and this one cannot read where it stands."
		r.Advice = "Ask the service's engineers to upgrade the program that shows this report."
	case s.Unreadable != nil:
		r.Explanation = sentence("Its stored state cannot be read, so nothing runs: " + s.Unreadable.Error())
		r.Advice = "Ask the service's engineers to restore its row, and then retry it. The history shows how far it came."
	default:
		s.listEvents(r)
		s.explainLive(r)
	}
}

func ending(r *Report) string {
	i := r.Instance
	ago := lasting(r.Now.Sub(i.FinishedAt)) + " ago"
	reason := i.Reason
	left := ", with nothing left to undo"
	if len(r.NotUndone) > 0 {
		left = ", with " + strings.Join(each(r.NotUndone, quoted), ", ") + " not undone"
	}
	switch {
	case r.Erased:
		e := r.History.Entries[0]
		return because(fmt.Sprintf("Ended %s. Its data was erased by %s %s ago", ago, e.Actor, lasting(r.Now.Sub(e.OccurredAt))), e.Detail)
	case i.Status == orchestrator.StatusCompensated:
		return because("Rejected "+ago+left, reason)
	case r.Terminated:
		return because("Terminated without undo "+ago, strings.TrimPrefix(reason, machine.TerminatedPrefix))
	case i.Status == orchestrator.StatusCancelled:
		return because("Cancelled "+ago+left, reason)
	case r.Family.Successor != nil:
		return fmt.Sprintf("Handed over to %s %s", quoted(r.Family.Successor.Process), ago)
	}
	return because(fmt.Sprintf("Finished %s, after %s", ago, lasting(i.FinishedAt.Sub(i.CreatedAt))), reason)
}

func (s situation) listEvents(r *Report) {
	for _, t := range s.State.Tokens {
		n := s.Graph.Node(t.Node)
		if t.Phase == machine.Arriving && t.Due > s.now {
			r.Timers = append(r.Timers, Timer{Run: t.Run, Step: n.ID, Title: n.Title(), Name: "start", Due: t.Due.Std()})
		}
		for _, timer := range t.Timers {
			if trigger := n.Trigger(timer.Name); s.State.Listens(t, trigger) && !trigger.Promise {
				r.Timers = append(r.Timers, Timer{Run: t.Run, Step: n.ID, Title: n.Title(), Name: timer.Name, Due: timer.Due.Std(), Beside: trigger.NonInterrupting})
			}
		}
		for i, trigger := range n.Triggers {
			switch {
			case trigger.On != graph.OnSignal || !s.State.Listens(t, &n.Triggers[i]):
			case trigger.Question && t.Closed == 0 && !slices.Contains(r.Questions, trigger.Signal):
				r.Questions = append(r.Questions, trigger.Signal)
			case !trigger.Question && !trigger.Queued && !slices.Contains(r.AwaitedSignals, trigger.Signal):
				r.AwaitedSignals = append(r.AwaitedSignals, trigger.Signal)
			}
		}
	}
	slices.SortStableFunc(r.Timers, func(a, b Timer) int { return a.Due.Compare(b.Due) })
	r.Undoing = s.State.Stop != nil && s.State.Stop.Undo
	for _, t := range slices.Backward(s.State.Tokens) {
		if n := s.Graph.Node(t.Node); t.Undoing != nil && t.Phase != machine.Drained {
			r.Undoable = append(r.Undoable, titleOf(s.Graph, t.Undoing.Node))
		} else if n.Undo != "" && n.Kind == graph.Call && t.Phase == machine.Acting && (t.Tried || t.Open) {
			r.Undoable = append(r.Undoable, n.Title())
		}
	}
	for _, done := range slices.Backward(s.State.Undo) {
		if !done.Barrier && !done.IfLost {
			r.Undoable = append(r.Undoable, titleOf(s.Graph, done.Node))
		}
	}
	r.Timers, r.AwaitedSignals, r.Undoable = firstListed(r.Timers), firstListed(r.AwaitedSignals), firstListed(r.Undoable)
}

func firstListed[T any](items []T) []T { return items[:min(len(items), maxListed)] }

func (s situation) explainLive(r *Report) {
	var stands []stand
	for _, t := range s.State.Tokens {
		if t.Phase != machine.Enclosing || len(s.State.Tokens) == 1 {
			stands = append(stands, s.standOf(t))
		}
	}
	if r.Queue != nil && r.Queue.Waiting {
		stands[0].Explanation, stands[0].advice = r.Queue.explain()
	}
	slices.SortStableFunc(stands, func(a, b stand) int { return cmp.Compare(b.urgency, a.urgency) })
	r.Positions = each(firstListed(stands), func(st stand) Position { return st.Position })

	var sentences []string
	say := func(text string) { sentences = append(sentences, sentence(text)) }
	if s.State.Paused {
		say(s.paused())
		r.Advice = "Nothing runs and no timer fires until somebody resumes it."
	} else if s.Status == machine.StatusFailed && s.State.Summarize(s.Graph, s.now).Status != machine.StatusFailed {
		say(because("A worker parked it", r.Instance.LastError))
		r.Advice = "Its state can be read now, so retry it."
	} else if cause, held := strings.CutPrefix(r.Instance.LastError, store.HeldForKey); held {
		say(because("A worker could not decrypt it", cause))
		r.Advice = "Ask the service's engineers to give every replica the key. It then goes on by itself."
	} else if unserved := s.service.explain(s.VersionID); unserved != "" {
		say(unserved)
		r.Advice = "Ask the service's engineers to start a worker that has this version's steps, or to migrate it to a version that is served."
		if s.service.live == 0 {
			r.Advice = "Tell the service's engineers: the service is down, or cannot reach its database."
		}
	}
	if stop := s.State.Stop; stop != nil {
		say(stopping(stop))
	}
	if len(stands) > 0 {
		say(stands[0].Explanation)
		r.Since, r.Advice = stands[0].Since, cmp.Or(r.Advice, stands[0].advice)
	}
	if len(stands) > 1 {
		say(counted(len(stands)-1, "other branch is", "other branches are") + " open")
	}
	if len(sentences) == 0 {
		say("About to finish")
	}
	if r.Since.IsZero() || r.Since.After(r.Now) { // no worker has come to it yet, or its start is postponed
		r.Since = r.Instance.CreatedAt
	}
	if !s.pause.OccurredAt.IsZero() {
		r.Since = s.pause.OccurredAt.UTC()
	}
	r.Explanation = strings.Join(sentences, " ")
}

func (s situation) paused() string {
	if s.pause.OccurredAt.IsZero() {
		return "Paused"
	}
	by := ""
	if s.pause.Actor != "" {
		by = " by " + s.pause.Actor
	}
	_, reason := s.pause.Transition()
	return because(fmt.Sprintf("Paused%s %s ago", by, lasting(s.now.Std().Sub(s.pause.OccurredAt))), reason)
}

func stopping(stop *machine.Stop) string {
	switch {
	case stop.Status == machine.StatusCancelled && stop.Hard:
		return "Being " + stop.Reason
	case stop.Status == machine.StatusCancelled:
		return because("Being cancelled", stop.Reason)
	case stop.Status == machine.StatusCompensated:
		return because("Rejected, and taking back what it did", stop.Reason)
	}
	return because("Ending", stop.Reason)
}
