package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/orchestrator"
)

// urgency orders an instance's branches, so that the explanation is about the one that matters.
type urgency int

const (
	idle urgency = iota
	waiting
	working
	troubled
	stuck
)

// A stand is a Position with what the report as a whole needs to know of it.
type stand struct {
	Position
	urgency urgency
	advice  string
}

func (s situation) standOf(t *machine.Token) stand {
	if t.Since == 0 { // no worker has come to the instance yet
		t = new(*t)
		t.Since = s.CreatedAt
	}
	n := s.Graph.Node(t.Node)
	st := stand{urgency: waiting, Position: Position{
		Run: t.Run, Step: n.ID, Title: n.Title(), Since: t.Since.Std(), Undoing: t.Undoing != nil,
		Overdue: n.Overdue > 0 && s.now.Sub(t.Since) > n.Overdue,
	}}
	name, age := quoted(n.Title()), lasting(s.now.Sub(t.Since))
	var text string
	switch {
	case s.State.Stopping(t):
		text = s.windingDown(t, name)
	case t.Parked || t.Phase.HasJob():
		text = s.job(t, &st)
	case t.Phase == machine.Arriving && t.Due > s.now:
		text = fmt.Sprintf("Set to begin %s %s", name, s.when(t.Due))
	case t.Phase == machine.Arriving:
		text, st.urgency = s.ready(name, t.Due), working
	case t.Phase == machine.Waiting:
		text, st.advice = s.wait(t, n)
	case t.Phase == machine.Offered:
		text, st.WithPerson = s.offer(t, n, age), n.Kind != graph.External
	case t.Phase == machine.Spawning:
		text = s.brood(t, &st, age)
	case t.Phase == machine.UndoingChildren:
		text, st.urgency = fmt.Sprintf("Undoing the children of %s, one at a time", name), working
		text += s.parkedChild(&st)
	case t.Phase == machine.Ending:
		text, st.urgency = fmt.Sprintf("Waiting at %s until the signals that came before are handled", name), idle
	case t.Phase == machine.Joining:
		text, st.urgency = fmt.Sprintf("Waiting at %s for the other branches for %s", name, age), idle
	default:
		text = fmt.Sprintf("At %s for %s", name, age)
	}
	if t.Phase != machine.Waiting && !st.Parked && !s.State.Stopping(t) {
		text += s.timeout(t, n)
	}
	if st.Explanation = sentence(text); st.Overdue {
		st.Explanation += fmt.Sprintf(" That is overdue: it should take at most %s.", Span(n.Overdue))
		st.urgency = max(st.urgency, troubled)
	}
	return st
}

func (s situation) when(due machine.Time) string {
	if due.Sub(s.now) < time.Second {
		return "now"
	}
	return "in " + Span(due.Sub(s.now))
}

func (s situation) ready(subject string, due machine.Time) string {
	switch late := s.now.Sub(due); {
	case s.State.Paused:
		return subject + " is next"
	case due != 0 && late >= 5*time.Second:
		return fmt.Sprintf("%s has been ready for a worker for %s", subject, Span(late))
	}
	return subject + " is about to run"
}

// chores name the code that runs for a step besides its own handler.
var chores = map[machine.Phase]string{
	machine.ResolvingDates: "Working out the date for %s",
	machine.Choosing:       "The decision %s",
	machine.Applying:       "Applying the signal at %s",
	machine.Watching:       "Checking the conditions at %s",
	machine.Listing:        "Listing the items of %s",
	machine.Checking:       "Checking whether %s is complete",
	machine.Collecting:     "Collecting the results of %s",
	machine.Assigning:      "Working out who does %s",
	machine.Accepting:      "Recording the result of %s",
}

func (s situation) job(t *machine.Token, st *stand) string {
	subject := quoted(st.Title)
	if trigger := s.Graph.Node(t.Node).Trigger(t.Trigger); t.Phase == machine.Applying && trigger.Question {
		subject = "The reply to " + quoted(trigger.Signal)
	} else if t.Phase == machine.Applying && trigger.Queued {
		subject = "Applying the signal " + quoted(trigger.Signal)
	} else if chore, ok := chores[t.Phase]; ok {
		subject = fmt.Sprintf(chore, subject)
	} else if t.Undoing != nil {
		subject = "The undo of " + quoted(titleOf(s.Graph, t.Undoing.Node))
	}
	st.urgency = working
	switch {
	case t.Parked:
		st.Parked, st.urgency, st.advice = true, stuck, "It stays parked until somebody acts. Once the cause is fixed, retry it."
		if t.Unresolved || t.Disputed || t.Misfit || t.Phase == machine.UndoingChildren {
			st.advice = "It stays parked until somebody decides." // the error gives the choices
			return because(subject+" cannot go on", t.Error)
		}
		if t.Failures == 0 || t.Losses >= machine.MaxLosses {
			return because(subject+" cannot go on", t.Error)
		}
		return because(subject+" failed "+times(t.Failures), t.Error)
	case t.Open && s.Lease != "" && s.NextAttempt < s.now:
		st.urgency = troubled
		return fmt.Sprintf("%s was running on a worker that went silent; its lease ran out %s ago, and another worker will take over", subject, lasting(s.now.Sub(s.NextAttempt)))
	case t.Open && t.Error != "":
		return because(fmt.Sprintf("%s is running attempt %d%s; the one before failed", subject, t.Failures+1, s.allowance(t)), t.Error)
	case t.Open:
		return fmt.Sprintf("%s has been running for %s", subject, lasting(s.now.Sub(t.Since)))
	case t.AwaitsTurn:
		st.urgency = idle
		return subject + " runs when the pass before it has to wait or has ended"
	case t.Held:
		return subject + " is held back by " + limits(s.Graph.Node(t.Node)) + ", and runs when there is room"
	case t.Error != "":
		st.Retrying, st.urgency = t.Due > s.now, troubled
		return sentence(because(subject+" failed "+times(t.Failures)+s.allowance(t), t.Error)) + " The next attempt is due " + s.when(t.Due)
	case t.Due > s.now && t.Tried:
		st.Retrying = true
		return fmt.Sprintf("%s has answered “not yet” for %s; it asks again %s", subject, lasting(s.now.Sub(t.Since)), s.when(t.Due))
	case t.Due > s.now:
		return subject + " runs " + s.when(t.Due)
	}
	return s.ready(subject, t.Due)
}

// allowance says how many attempts the step has in all, counting those before a retry by a person.
func (s situation) allowance(t *machine.Token) string {
	if attempts := s.Graph.Node(t.Node).Retry.MaxAttempts(); attempts > 0 && t.Forgiven+attempts > t.Failures {
		return " of " + grouped(t.Forgiven+attempts)
	}
	return ""
}

func limits(n *graph.Node) string {
	if len(n.Limits) == 0 {
		return "a limit"
	}
	return "the limit " + anyOf(each(n.Limits, func(l graph.Limit) string { return l.Name }))
}

func (s situation) wait(t *machine.Token, n *graph.Node) (text, advice string) {
	var signals, questions []string
	for _, trigger := range n.Triggers {
		if trigger.Question {
			questions = append(questions, trigger.Signal)
		} else if trigger.On == graph.OnSignal && !trigger.NonInterrupting {
			signals = append(signals, trigger.Signal)
		}
	}
	age := lasting(s.now.Sub(t.Since))
	if len(signals) > 0 {
		return fmt.Sprintf("Waiting for signal %s for %s%s", anyOf(signals), age, s.timeout(t, n)),
			"If this has happened and the message was lost, send the signal."
	}
	if len(questions) > 0 {
		return fmt.Sprintf("Waiting to be asked %s for %s%s", anyOf(questions), age, s.timeout(t, n)), ""
	}
	if at := slices.IndexFunc(n.Triggers, func(trigger graph.Trigger) bool { return trigger.On == graph.OnCondition }); at >= 0 {
		return fmt.Sprintf("Waiting at %s for %s, until %s holds%s", quoted(n.Title()), age, quoted(n.Triggers[at].When.Name), s.timeout(t, n)),
			"The condition is asked again whenever the payload changes."
	}
	text = fmt.Sprintf("Waiting at %s for %s", quoted(n.Title()), age)
	if due := endOf(t, n); due != 0 {
		text += "; goes on " + s.when(due)
	}
	return text, ""
}

// endOf returns when the first timer that ends the step is due, or zero.
func endOf(t *machine.Token, n *graph.Node) (due machine.Time) {
	for _, timer := range t.Timers {
		if !n.Trigger(timer.Name).NonInterrupting && (due == 0 || timer.Due < due) {
			due = timer.Due
		}
	}
	return due
}

// timeout tells of the first timer that ends the step or a scope around it.
func (s situation) timeout(t *machine.Token, n *graph.Node) string {
	due := endOf(t, n)
	for t.Parent != 0 {
		t = s.State.Token(t.Parent)
		if outer := endOf(t, s.Graph.Node(t.Node)); outer != 0 && !s.State.Stopping(t) && (due == 0 || outer < due) {
			due = outer
		}
	}
	switch {
	case due == 0:
		return ""
	case due <= s.now && s.State.Paused:
		return "; times out as soon as it is resumed"
	}
	return "; times out " + s.when(due)
}

func (s situation) offer(t *machine.Token, n *graph.Node, age string) string {
	what := quoted(n.Title())
	if t.Undoing != nil {
		what = "the undo of " + quoted(titleOf(s.Graph, t.Undoing.Node))
	}
	if n.Kind != graph.External {
		text := fmt.Sprintf("Waiting for a person to do %s for %s", what, age)
		// The history knows whom an Assign function chose.
		if at := slices.IndexFunc(s.latest, func(e Entry) bool { return e.Run == t.Run && e.Outcome == machine.LogOffered }); at >= 0 {
			text += "; it was offered " + s.latest[at].Detail
		}
		return text
	}
	var work search.OutsideWork
	if at := slices.IndexFunc(s.outside, func(w search.OutsideWork) bool { return w.Run == t.Run }); at >= 0 {
		work = s.outside[at]
	}
	text := fmt.Sprintf("Waiting for an outside worker of topic %s to do %s for %s", quoted(n.Work.Topic), what, age)
	if work.Holder != "" {
		text += "; " + quoted(work.Holder) + " has it now"
	}
	if failure := cmp.Or(work.Error, t.Error); failure != "" {
		text += "; the last attempt failed: " + failure
	}
	return text
}

func (s situation) brood(t *machine.Token, st *stand, age string) string {
	text := fmt.Sprintf("Waiting for the child of %s for %s", quoted(st.Title), age)
	if b := t.Children; b.Total != 1 {
		text = fmt.Sprintf("Waiting for the children of %s for %s: %s of %s have ended", quoted(st.Title), age, grouped(b.Ended), grouped(b.Total))
	}
	if t.Children.Parked == 0 {
		return text
	}
	st.urgency, st.advice = stuck, childAdvice
	if t.Children.Total != 1 {
		text += " and " + counted(t.Children.Parked, "is", "are") + " parked"
	}
	return text + s.parkedChild(st)
}

const childAdvice = "Repair the parked child, and this instance goes on by itself."

func (s situation) parkedChild(st *stand) string {
	if len(s.children) == 0 || s.children[0].Status != orchestrator.StatusFailed {
		return ""
	}
	child := s.children[0]
	st.urgency, st.advice = stuck, childAdvice
	return because(fmt.Sprintf(". Child %s is parked at %s", quoted(child.BusinessKey), quoted(child.Title)), child.LastError)
}

func (s situation) windingDown(t *machine.Token, name string) string {
	switch {
	case t.Open:
		return name + " has been told to stop, and its attempt has yet to report"
	case t.Children != nil:
		return "Waiting for the children of " + name + " to stop" + s.parkedChild(new(stand))
	case t.Phase == machine.Offered:
		return name + " has been called back, and the answer is awaited"
	}
	return name + " has stopped"
}
