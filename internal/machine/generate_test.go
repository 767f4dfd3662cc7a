package machine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/steps"
)

type (
	none = struct{}
	step = steps.Step[none]
)

var signalNames = []string{"red", "green"}

// generator builds random processes from every word that the builder has.
type generator struct {
	*rand.Rand
	names int
	// work adds tasks and external steps.
	work bool
	// beside adds handlers, questions and promises.
	beside bool
}

func randomGraph(r *rand.Rand) *graph.Graph { return (&generator{Rand: r}).graph() }

const questionName = "ask"

func (g *generator) reply(then ...step) steps.Case[none] {
	return steps.Reply(steps.NewQuestion[none, none](questionName), func(context.Context, *none, none) (none, error) { return none{}, nil }, then...)
}

// graph skips the definitions that the builder refuses, such as those with unreachable steps.
func (g *generator) graph() *graph.Graph {
	for {
		definition := steps.Define("p", g.sequence(3)...)
		if g.IntN(5) == 0 {
			definition = definition.Deadline(g.duration())
		}
		if g.beside && g.IntN(2) == 0 {
			definition = definition.Meanwhile(g.signal(g.sequence(1)...), g.reply()).Promise("whole", g.duration(), g.action())
		}
		if program, err := sealed.Open(definition).Compile(); err == nil {
			return program.Graph
		}
	}
}

func (g *generator) name() string {
	g.names++
	return fmt.Sprint("s", g.names)
}

func (g *generator) duration() time.Duration { return time.Duration(1+g.IntN(120)) * time.Second }

func (g *generator) sequence(depth int) []step {
	all := make([]step, 1+g.IntN(3))
	for i := range all {
		all[i] = g.step(depth)
	}
	return all
}

func (g *generator) signal(then ...step) steps.Case[none] {
	signal := steps.NewSignal[none](signalNames[g.IntN(len(signalNames))])
	if g.IntN(2) == 0 {
		return steps.On(signal, func(*none, none) {}, then...)
	}
	return steps.OnNew(signal, nil, then...)
}

func (g *generator) step(depth int) step {
	if g.work && g.IntN(2+depth) == 0 {
		return g.handedOut()
	}
	if depth == 0 {
		return g.action()
	}
	inner := func() []step { return g.sequence(depth - 1) }
	yes := func(*none) bool { return true }
	if g.beside && g.IntN(4) == 0 {
		return []step{
			steps.Scope(g.name(), inner()...).Meanwhile(g.signal(inner()...)).Catch("caught", g.action()),
			steps.Scope(g.name(), inner()...).Meanwhile(g.reply(g.action())).Promise("part", g.duration(), inner()...).Deadline(g.duration(), g.action()),
			steps.Wait(g.name(), g.reply()).Timeout(g.duration()),
		}[g.IntN(3)]
	}
	switch g.IntN(12) {
	case 0:
		return steps.If(g.name(), yes, inner()...).Else(inner()...)
	case 1:
		return steps.Loop(g.name(), inner()...).While(yes)
	case 2:
		return steps.Parallel(g.name(), steps.Seq(inner()...), steps.Seq(inner()...))
	case 3:
		return steps.Parallel(g.name(), steps.Seq(inner()...), g.step(depth-1), g.action()).Need(1 + g.IntN(3))
	case 4:
		return steps.Scope(g.name(), inner()...).Catch("caught", g.action()).Deadline(g.duration(), g.action())
	case 5:
		return steps.Scope(g.name(), inner()...).Interrupt(g.signal(g.action())).OnReject()
	case 6:
		return steps.Wait(g.name(), g.signal(), steps.Until(func(*none) time.Time { return time.Time{} })).
			Remind(g.duration(), g.action()).Timeout(g.duration(), inner()...)
	case 7:
		each := steps.Each(g.name(), steps.Named[none]("child"), 2, func(*none) []none { return nil }, func(*none, steps.Ended[none]) {})
		if g.IntN(2) == 0 {
			return each.TolerateFailures()
		}
		return each
	case 8:
		endings := []step{steps.End[none]("early"), steps.Fail[none]("caught"), steps.HandOver(g.name(), steps.Named[none]("p"), func(*none) none { return none{} })}
		return steps.If(g.name(), yes, endings[g.IntN(len(endings))])
	case 9:
		return g.action().OnReject(inner()...)
	}
	return g.action()
}

func (g *generator) action() steps.Action[none] {
	do := func(context.Context, *none) error { return nil }
	action := steps.Call(g.name(), do).Retry(steps.Backoff{Attempts: 2})
	switch g.IntN(30) {
	case 0:
		return action.PointOfNoReturn()
	case 1, 2, 3:
		return action.Undo(do).UndoWhenExhausted()
	case 4, 5, 6:
		return action
	}
	return action.Undo(do)
}

func (g *generator) handedOut() step {
	do := func(context.Context, *none) error { return nil }
	task := steps.Task(g.name(), func(*none, steps.Answer[none]) error { return nil }).Undo(do)
	work := steps.External[none](g.name(), "topic").Retry(steps.Backoff{Attempts: 2})
	switch g.IntN(9) {
	case 0:
		return task.Timeout(g.duration(), g.action())
	case 1:
		return task.Due(g.duration()).Remind(g.duration(), g.action()).OnReject(g.action())
	case 2:
		return task.TryFirst(do)
	case 3:
		return task
	case 4:
		return work.Undo(do).Timeout(g.duration(), g.action())
	case 5:
		return work.UndoExternal("undo").UndoWhenExhausted()
	case 6:
		return work.Undo(do).OnReject(g.action())
	}
	return work.UndoExternal("undo")
}
