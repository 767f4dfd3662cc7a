package steps

import (
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// stepFunc is a step with no methods of its own.
type stepFunc[P any] func(c *compiler[P], in ways) ways

func (f stepFunc[P]) compile(c *compiler[P], in ways) ways { return f(c, in) }

// Seq makes one step of several that run in order.
func Seq[P any](steps ...Step[P]) Step[P] {
	return stepFunc[P](func(c *compiler[P], in ways) ways { return c.sequence(in, steps) })
}

// IfStep is a step that takes one of two ways.
type IfStep[P any] struct {
	name            string
	holds           func(*P) bool
	then, otherwise []Step[P]
}

// If runs then if the condition holds. The answer is stored and logged. A
// condition must not change the payload; changes are discarded.
func If[P any](name string, condition func(p *P) bool, then ...Step[P]) IfStep[P] {
	return IfStep[P]{name: name, holds: condition, then: then}
}

// Else runs steps if the condition does not hold.
func (s IfStep[P]) Else(steps ...Step[P]) IfStep[P] {
	s.otherwise = steps
	return s
}

func (s IfStep[P]) compile(c *compiler[P], in ways) ways {
	yes, no := c.choice(in, s.name, s.holds)
	return append(c.sequence(yes, s.then), c.sequence(no, s.otherwise)...)
}

func (c *compiler[P]) choice(in ways, name string, holds func(*P) bool) (yes, no ways) {
	n := c.add(in, &graph.Node{ID: name, Kind: graph.Choice, Next: []graph.Edge{
		{Label: "yes", When: c.condition(name, holds)},
		{Label: "no", Default: true},
	}})
	return ways{&n.Next[0].To}, ways{&n.Next[1].To}
}

// LoopStep is a step that repeats.
type LoopStep[P any] struct {
	name    string
	body    []Step[P]
	bounded bool
	again   func(*P) bool
}

// Loop runs body again and again, until [LoopStep.While] says no more or
// something ends it: [End], a rejection, or the scope around it. Each pass has
// idempotency keys and undos of its own.
func Loop[P any](name string, body ...Step[P]) LoopStep[P] {
	return LoopStep[P]{name: name, body: body}
}

// While asks after each pass whether to run another, so the body runs at least once.
func (s LoopStep[P]) While(again func(p *P) bool) LoopStep[P] {
	s.bounded, s.again = true, again
	return s
}

func (s LoopStep[P]) compile(c *compiler[P], in ways) ways {
	var first string
	passed := c.sequence(append(in, &first), s.body)
	var back, out ways
	if s.bounded {
		back, out = c.choice(passed, s.name, s.again)
	} else {
		back = onward(c.add(passed, &graph.Node{ID: s.name, Kind: graph.Pass, Hidden: true}))
	}
	back.leadTo(first)
	return out
}

// End finishes the instance as DONE, with outcome as its reason. Other branches
// are stopped, and nothing is undone.
func End[P any](outcome string) Step[P] { return ending[P](graph.Finish, "end", outcome) }

// Fail rejects with the code, as a handler that returns [Reject] does.
func Fail[P any](code string) Step[P] { return ending[P](graph.Throw, "fail", code) }

func ending[P any](kind graph.Kind, word, code string) Step[P] {
	return stepFunc[P](func(c *compiler[P], in ways) ways {
		base := derived(code, word)
		if fault := text.NameFault(code); fault != "" {
			base = derived("?", word)
			c.fault("", "the name given to %s %s", map[string]string{"end": "End", "fail": "Fail"}[word], fault)
		}
		// The same ending may stand in several places.
		id := base
		for n := 2; c.has(id); n++ {
			id = derived(code, fmt.Sprintf("%s %d", word, n))
		}
		c.add(in, &graph.Node{ID: id, Label: code, Kind: kind, Code: code})
		return nil
	})
}

func (c *compiler[P]) has(id string) bool {
	for _, n := range c.nodes {
		if n.ID == id {
			return true
		}
	}
	return false
}
