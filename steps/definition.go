package steps

import (
	"reflect"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/sealed"
)

// Step is any part of a process over the payload P. Steps are values: their
// methods return a changed copy.
type Step[P any] interface {
	// compile adds the step's nodes, leads the given ways to it, and returns its own ways out.
	compile(c *compiler[P], in ways) ways
}

type source = sealed.Box[handler.Source]

// Definition is a whole process over the payload P.
type Definition[P any] struct {
	source
	name       string
	steps      []Step[P]
	retired    []Step[P]
	deadline   *time.Duration
	triggers   triggers[P]
	labels     []graph.Label
	stuckAfter time.Duration
}

// Define returns a process that runs the steps in order. Its faults, if any,
// are reported when it is registered.
func Define[P any](name string, steps ...Step[P]) Definition[P] {
	return Definition[P]{name: name, steps: steps}.sealed()
}

// Named refers to a process that is registered elsewhere, or to the one being
// defined, for use with [Child], [Each] and [HandOver].
func Named[P any](name string) Definition[P] {
	return Definition[P]{name: name, source: sealed.New(handler.Source{Process: name})}
}

// Retired keeps the code of steps that the process no longer has, for the
// instances that started on a version which did.
func (d Definition[P]) Retired(steps ...Step[P]) Definition[P] {
	d.retired = slices.Concat(d.retired, steps)
	return d.sealed()
}

// Deadline rejects the instance, with the code "deadline", if it has not
// finished this long after its first step began.
func (d Definition[P]) Deadline(after time.Duration) Definition[P] {
	d.deadline = &after
	return d.sealed()
}

// Meanwhile is [ScopeStep.Meanwhile] for the whole process.
func (d Definition[P]) Meanwhile(cases ...Case[P]) Definition[P] {
	d.triggers = d.triggers.meanwhile(cases)
	return d.sealed()
}

// Promise is [ScopeStep.Promise] for the whole process. It counts from the instance's start.
func (d Definition[P]) Promise(name string, within time.Duration, missed ...Step[P]) Definition[P] {
	d.triggers = d.triggers.with(promise(name, within, missed))
	return d.sealed()
}

// StuckAfter sets how long one automatic step may go on, retries included,
// before the sweeper takes it for stuck. It replaces the sweeper's own setting.
func (d Definition[P]) StuckAfter(after time.Duration) Definition[P] {
	d.stuckAfter = after
	return d.sealed()
}

func (d Definition[P]) sealed() Definition[P] {
	d.source = sealed.New(handler.Source{Process: d.name, Compile: d.build})
	return d
}

func (d Definition[P]) build() (*handler.Program, error) {
	// The retired steps go first, so that a live step of the same name wins.
	retired := newCompiler[P]()
	retired.sequence(nil, d.retired)

	g := &graph.Graph{Process: d.name, StuckAfter: d.stuckAfter}
	c := newCompiler[P]()
	c.funcs, c.faults, c.callees, c.types = retired.funcs, retired.faults, retired.callees, retired.types
	c.types.Payload = reflect.TypeFor[P]()
	body := d.steps
	if len(body) == 0 {
		c.fault("", "it has no steps")
	} else if d.deadline != nil || len(d.triggers) > 0 {
		whole := ScopeStep[P]{name: graph.ProcessScope, body: body, hidden: true, triggers: d.triggers}
		if d.deadline != nil {
			whole = whole.Deadline(*d.deadline)
		}
		body = []Step[P]{whole}
	}
	c.close(c.sequence(ways{&g.Start}, body), "(end)")
	g.Nodes, g.Labels = c.nodes, d.labels
	c.checkLabels(d.labels)
	if err := g.Seal(c.faults...); err != nil {
		return nil, err
	}
	return &handler.Program{Graph: g, Funcs: c.funcs, Batches: c.batches, Callees: c.callees, NeedPgx: slices.Concat(c.needPgx, retired.needPgx), Types: c.types, Unstored: payload.Unstored[P](), Distinguishes: payload.Distinguishes[P]}, nil
}
