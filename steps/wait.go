package steps

import (
	"context"
	"reflect"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// Case is one thing that can end a [Wait], interrupt a [Scope] or be handled beside
// its work. [On], [OnNew], [Until] and [Reply] make one.
type Case[P any] struct{ trigger trigger[P] }

// On fires when the signal comes, or at once if one is already stored. apply,
// which may be nil, copies its body into the payload; the steps in then follow.
// A wait sets aside a signal whose body does not fit T, and goes on waiting.
func On[P, T any](signal Signal[T], apply func(p *P, body T), then ...Step[P]) Case[P] {
	t := trigger[P]{Trigger: graph.Trigger{Name: signal.name, On: graph.OnSignal, Signal: signal.name, Undo: true}, then: then}
	if apply != nil {
		t.bind = func(c *compiler[P], node string, t *graph.Trigger) {
			c.types.AddBody(signal.name, reflect.TypeFor[T]())
			t.Apply = c.bind(node, graph.Ref{Role: graph.RoleApply, Name: node + ": " + t.Name}, true,
				func(_ context.Context, in handler.Input) (handler.Output, error) {
					body, err := handler.DecodeBody[T](in.Body)
					if err != nil {
						return handler.Output{}, err
					}
					return handler.Mutate(in, func(p *P) error { apply(p, *body); return nil })
				})
		}
	}
	return Case[P]{t}
}

// OnNew is [On], but ignores signals from before the wait began. They stay
// stored, for another wait.
func OnNew[P, T any](signal Signal[T], apply func(p *P, body T), then ...Step[P]) Case[P] {
	c := On(signal, apply, then...)
	c.trigger.Fresh = true
	return c
}

// Until fires at a date, which is read from the payload once, when the wait
// begins. A date in the past fires at once; the zero time parks the instance.
func Until[P any](date func(p *P) time.Time, then ...Step[P]) Case[P] {
	return Case[P]{trigger[P]{
		Trigger: graph.Trigger{Name: "date", On: graph.OnDate, Undo: true},
		then:    then,
		bind: func(c *compiler[P], node string, t *graph.Trigger) {
			t.Date = c.bind(node, graph.Ref{Role: graph.RoleDate, Name: node + ": " + t.Name}, date != nil,
				ask(func(p *P) (handler.Output, error) { return handler.Output{Time: date(p)}, nil }))
		},
	}}
}

// WaitStep is a step that waits. It holds no worker and no connection.
type WaitStep[P any] struct {
	name     string
	overdue  time.Duration
	triggers triggers[P]
}

// Wait waits until the first of its cases fires, runs that case's steps, and
// goes on. A signal stored before a timer was due beats that timer.
func Wait[P any](name string, cases ...Case[P]) WaitStep[P] {
	w := WaitStep[P]{name: name}
	for _, c := range cases {
		w.triggers = w.triggers.with(c.trigger)
	}
	return w
}

// Sleep waits for d.
func Sleep[P any](name string, d time.Duration) Step[P] {
	return WaitStep[P]{name: name, triggers: triggers[P]{timer[P]("timer", d, nil)}}
}

// Timeout ends the wait after d, runs then, and goes on. To end the process
// instead, put [End] or [Fail] in then.
func (w WaitStep[P]) Timeout(d time.Duration, then ...Step[P]) WaitStep[P] {
	w.triggers = w.triggers.with(timer("timeout", d, then))
	return w
}

// Remind runs steps once, beside the wait, if it is still waiting after d.
func (w WaitStep[P]) Remind(d time.Duration, steps ...Step[P]) WaitStep[P] {
	w.triggers = w.triggers.with(reminder(d, 0, steps))
	return w
}

// RemindEvery is [WaitStep.Remind] at every multiple of d. Times missed during
// an outage or a pause count as one.
func (w WaitStep[P]) RemindEvery(d time.Duration, steps ...Step[P]) WaitStep[P] {
	w.triggers = w.triggers.with(reminder(d, Forever, steps))
	return w
}

// Overdue has the sweeper and the console report a wait that lasts longer than d. It goes on waiting.
func (w WaitStep[P]) Overdue(d time.Duration) WaitStep[P] {
	w.overdue = d
	return w
}

func (w WaitStep[P]) compile(c *compiler[P], in ways) ways {
	return c.listen(c.add(in, &graph.Node{ID: w.name, Kind: graph.Wait, Overdue: w.overdue}), w.triggers)
}
