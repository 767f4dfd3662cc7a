package steps

import (
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// trigger is an event that a step listens for, and what follows it.
type trigger[P any] struct {
	graph.Trigger
	then []Step[P]
	// bind, if set, records the trigger's user code.
	bind func(c *compiler[P], node string, t *graph.Trigger)
}

type triggers[P any] []trigger[P]

// with returns a copy with one more. Timers and dates are numbered by kind, so
// that a running one keeps its name when its duration changes.
func (ts triggers[P]) with(t trigger[P]) triggers[P] {
	if base := t.Name; t.IsTimed() && !t.Promise {
		for n := 2; slices.ContainsFunc(ts, func(other trigger[P]) bool { return other.Name == t.Name }); n++ {
			t.Name = fmt.Sprintf("%s %d", base, n)
		}
	}
	return append(slices.Clip(ts), t)
}

func timer[P any](name string, after time.Duration, then []Step[P]) trigger[P] {
	return trigger[P]{Trigger: graph.Trigger{Name: name, On: graph.OnTimer, After: after, Undo: true}, then: then}
}

func reminder[P any](after time.Duration, repeat int, steps []Step[P]) trigger[P] {
	return trigger[P]{Trigger: graph.Trigger{Name: "reminder", On: graph.OnTimer, After: after, NonInterrupting: true, Repeat: repeat}, then: steps}
}

func catch[P any](code string, then []Step[P]) trigger[P] {
	name := "rejected"
	if code != "" {
		name += ": " + code
	}
	return trigger[P]{Trigger: graph.Trigger{Name: name, On: graph.OnRejection, Code: code, Undo: true}, then: then}
}

// listen gives n its triggers, and returns the ways on from those that end it.
func (c *compiler[P]) listen(n *graph.Node, ts triggers[P]) (out ways) {
	n.Triggers = make([]graph.Trigger, len(ts))
	for i, t := range ts {
		n.Triggers[i] = t.Trigger
		if t.On == "" {
			c.fault(n.ID, "has a zero Case; make it with On, OnNew, Until or Reply")
		}
		if t.On == graph.OnTimer && t.After == 0 {
			c.positive(n.ID, t.Name, t.After)
		}
		if n.Kind == graph.Wait {
			n.Triggers[i].Undo = false // a wait does no work
		}
		if t.bind != nil {
			t.bind(c, n.ID, &n.Triggers[i])
		}
		if t.Inside || t.Promise {
			c.handle(n, &n.Triggers[i], t.then)
			continue
		}
		after := c.sequence(ways{&n.Triggers[i].Next}, t.then)
		if t.NonInterrupting {
			c.close(after, derived(n.ID, t.Name+" end"))
		} else {
			out = append(out, after...)
		}
	}
	return out
}

// handle compiles the steps that a trigger of the scope n starts beside its work, as a scope of their own.
func (c *compiler[P]) handle(n *graph.Node, t *graph.Trigger, then []Step[P]) {
	outer := c.scope
	c.scope = t.NextScope(n)
	own := c.add(ways{&t.Next}, &graph.Node{ID: derived(t.Name, "in "+text.Cut(n.ID, text.MaxName/2)), Kind: graph.Pass, Hidden: true})
	if len(then) > 0 {
		own.Kind = graph.Scope
		c.enclose(own, then)
	}
	if len(then) > 0 && t.Promise {
		// A promise stops nothing, so a rejection ends only its own steps.
		c.close(c.listen(own, triggers[P]{catch[P]("", nil)}), derived(own.ID, "rejected"))
	}
	c.scope = outer
}

// meanwhile adds triggers that leave the scope's work running.
func (ts triggers[P]) meanwhile(cases []Case[P]) triggers[P] {
	for _, c := range cases {
		t := c.trigger
		t.Inside, t.NonInterrupting, t.Queued, t.Undo = true, true, true, false
		ts = ts.with(t)
	}
	return ts
}

func promise[P any](name string, within time.Duration, missed []Step[P]) trigger[P] {
	return trigger[P]{Trigger: graph.Trigger{Name: name, On: graph.OnTimer, After: within, NonInterrupting: true, Promise: true}, then: missed}
}
