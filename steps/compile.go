package steps

import (
	"context"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/text"
)

// ways are the edges that wait to learn the id of the node that comes next.
type ways []*string

// compiler builds a graph. What it generates is stored and fingerprinted, so
// the ids, names and order that a definition compiles to must never change.
type compiler[P any] struct {
	scope   string
	nodes   []*graph.Node
	funcs   map[graph.Ref]handler.Func
	batches map[graph.Ref]*handler.Batch
	callees []handler.Source
	faults  []graph.Fault
	types   handler.Types
	needPgx []string
}

// The linter does not see that a generic interface's method is used.
var _ = [...]func(*compiler[int], ways) ways{
	Action[int]{}.compile, ChildStep[int]{}.compile, ExternalStep[int]{}.compile, IfStep[int]{}.compile, LoopStep[int]{}.compile,
	ParallelStep[int]{}.compile, ScopeStep[int]{}.compile, TaskStep[int]{}.compile, WaitStep[int]{}.compile, stepFunc[int](nil).compile,
}

func newCompiler[P any]() *compiler[P] {
	return &compiler[P]{funcs: map[graph.Ref]handler.Func{}, batches: map[graph.Ref]*handler.Batch{}}
}

func (c *compiler[P]) fault(node, format string, args ...any) {
	c.faults = append(c.faults, graph.Fault{Node: node, Problem: fmt.Sprintf(format, args...)})
}

// add puts n in the current scope and leads the ways to it.
func (c *compiler[P]) add(in ways, n *graph.Node) *graph.Node {
	n.Scope = c.scope
	c.nodes = append(c.nodes, n)
	in.leadTo(n.ID)
	return n
}

func (w ways) leadTo(id string) {
	for _, way := range w {
		*way = id
	}
}

// onward gives n its one edge.
func onward(n *graph.Node) ways {
	n.Next = make([]graph.Edge, 1)
	return ways{&n.Next[0].To}
}

func (c *compiler[P]) sequence(in ways, steps []Step[P]) ways {
	for _, step := range steps {
		if step == nil {
			c.fault("", "one of its steps is nil")
			continue
		}
		in = step.compile(c, in)
	}
	return in
}

// close ends the ways that are still open.
func (c *compiler[P]) close(open ways, id string) {
	if len(open) > 0 {
		c.add(open, &graph.Node{ID: id, Kind: graph.Pass, Hidden: true})
	}
}

// enclose compiles steps as the inside of a scope.
func (c *compiler[P]) enclose(scope *graph.Node, steps []Step[P]) {
	if len(steps) == 0 {
		return
	}
	outer := c.scope
	c.scope, scope.Entries = scope.ID, make([]string, 1)
	c.close(c.sequence(ways{&scope.Entries[0]}, steps), derived(scope.ID, "end"))
	c.scope = outer
}

// derived names a node that belongs to another.
func derived(id, what string) string {
	return fmt.Sprintf("%s (%s)", text.Cut(id, text.MaxName-len(what)-3), what)
}

// bind records user code. present is false if the user gave a nil function.
func (c *compiler[P]) bind(node string, ref graph.Ref, present bool, f handler.Func) graph.Ref {
	if !present {
		c.fault(node, "has a nil %s function", ref.Role)
	}
	c.funcs[ref] = f
	return ref
}

// ask adapts a function that only reads the payload.
func ask[P any](answer func(*P) (handler.Output, error)) handler.Func {
	return func(_ context.Context, in handler.Input) (handler.Output, error) {
		p, err := handler.Decode[P]("payload", in.Payload)
		if err != nil {
			return handler.Output{}, err
		}
		return answer(p)
	}
}

func (c *compiler[P]) condition(name string, holds func(*P) bool) graph.Ref {
	return c.bind(name, graph.Ref{Role: graph.RoleCondition, Name: name}, holds != nil,
		ask(func(p *P) (handler.Output, error) { return handler.Output{Holds: holds(p)}, nil }))
}

func (c *compiler[P]) positive(node, what string, d time.Duration) {
	if d <= 0 {
		c.fault(node, "has a %s of %v; give a positive duration", what, d)
	}
}
