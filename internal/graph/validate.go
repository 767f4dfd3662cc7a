package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/text"
)

// MaxNodes is the most nodes in one graph.
const MaxNodes = 5000

// ErrInvalid marks a definition that is refused.
var ErrInvalid = errors.New("invalid definition")

// Fault is one thing wrong with a definition.
type Fault struct {
	// Node is the ID of the node at fault, or "" for the whole definition.
	Node    string
	Problem string
	// Unreachable marks the one fault that does not keep the graph from running.
	Unreachable bool
}

func (f Fault) String() string {
	if f.Node == "" {
		return f.Problem
	}
	return fmt.Sprintf("step %q %s", text.Cut(f.Node, text.MaxName), f.Problem)
}

// Faults is the error for a refused definition.
type Faults struct {
	Process string
	List    []Fault
}

func (f *Faults) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v of process %q:", ErrInvalid, text.Cut(f.Process, text.MaxName))
	for _, fault := range f.List {
		b.WriteString("\n  - " + fault.String())
	}
	return b.String()
}

func (f *Faults) Unwrap() error { return ErrInvalid }

type checker struct {
	*Graph
	faults    []Fault
	ambiguous map[string]bool
	// instant remembers which scopes can complete without a step.
	instant map[*Node]bool
}

func (c *checker) fault(node, format string, args ...any) {
	c.faults = append(c.faults, Fault{Node: node, Problem: fmt.Sprintf(format, args...)})
}

func (g *Graph) validate() []Fault {
	c := &checker{Graph: g, ambiguous: map[string]bool{}, instant: map[*Node]bool{}}
	if fault := text.NameFault(g.Process); fault != "" {
		c.fault("", "the process name %s", fault)
	}
	if len(g.Nodes) > MaxNodes {
		c.fault("", "it has %d nodes and the limit is %d; move some into a child process", len(g.Nodes), MaxNodes)
		return c.faults
	}
	if g.StuckAfter < 0 {
		c.fault("", "StuckAfter is negative")
	}
	for _, id := range g.starts() {
		if n := g.byID[id]; n == nil || n.Scope != "" {
			c.fault("", "it has no step %q to start at, outside any scope", id)
		}
	}
	seen := map[string]bool{}
	for i, n := range g.Nodes {
		if fault := text.NameFault(n.ID); fault != "" {
			c.fault("", "the name of step %d %s", i+1, fault)
		} else if seen[n.ID] && !n.Hidden && n.UndoOf == "" {
			c.fault(n.ID, "is defined twice; give each step a name of its own")
		} else if seen[n.ID] {
			c.fault(n.ID, "is generated from a name that is used twice; give each step a name of its own")
		}
		c.ambiguous[n.ID], seen[n.ID] = seen[n.ID] || n.ID == "", true
		c.checkSettings(n)
		c.checkTriggers(n)
	}
	// With an ambiguous id, the edges mean nothing and would only add noise.
	if len(seen) == len(g.Nodes) {
		for _, n := range g.Nodes {
			c.checkLinks(n)
			c.checkFileFeatures(n)
		}
	}
	c.checkQuestions()
	c.checkFlow(len(c.faults) == 0)
	return c.faults
}

func (g *Graph) starts() []string {
	ids := []string{g.Start}
	for _, starter := range g.Starters {
		ids = append(ids, starter.Node)
	}
	return ids
}

func (c *checker) checkSettings(n *Node) {
	problems := append(n.workFaults(), c.accessFaults(n)...)
	for _, limit := range n.Limits {
		problems = append(problems, limit.faults()...)
	}
	for _, problem := range problems {
		c.fault(n.ID, "%s", problem)
	}
	if n.Timeout < 0 || n.Overdue < 0 || n.Retry.Initial < 0 || n.Retry.Max < 0 {
		c.fault(n.ID, "has a negative duration")
	}
	if n.Retry.Max > 0 && n.Retry.Max < n.Retry.Initial {
		c.fault(n.ID, "has a retry policy whose Max is below its Initial")
	}
	switch n.Kind {
	case Call, Tx:
		if n.Handler.IsZero() {
			c.fault(n.ID, "has no handler")
		}
	case Wait:
		if !slices.ContainsFunc(n.Triggers, func(t Trigger) bool { return !t.NonInterrupting && !t.catches() }) {
			c.fault(n.ID, "waits for nothing that could end it; add a signal, a date or a timeout")
		}
	case Spawn, HandOver:
		if n.Children == nil || n.Handler.IsZero() {
			c.fault(n.ID, "does not say what to start")
		} else if fault := text.NameFault(n.Children.Process); fault != "" {
			c.fault(n.ID, "starts a process whose name %s", fault)
		} else if n.Kind == Spawn && (n.Children.Limit < 1 || n.Children.Limit > MaxChildrenAtOnce) {
			c.fault(n.ID, "runs %d children at once; choose from 1 to %d", n.Children.Limit, MaxChildrenAtOnce)
		}
	case Scope:
		if len(n.Entries) == 0 {
			c.fault(n.ID, "has no steps in it")
		} else if n.Need < 0 || n.Need > len(n.Entries) {
			c.fault(n.ID, "needs %d of its %d branches; choose from 1 to %[2]d", n.Need, len(n.Entries))
		}
	case Task, External, Pass, Choice, Split, Join, Merge, Compensate, Escalate, Throw, Exit, Finish:
	default:
		c.fault(n.ID, "has the unknown kind %q", n.Kind)
	}
}

// MaxChildrenAtOnce is the highest Children.Limit.
const MaxChildrenAtOnce = 1000

func (c *checker) checkLinks(n *Node) {
	inScope := func(id, scope string) {
		if target := c.byID[id]; target == nil {
			c.fault(n.ID, "leads to %q, which does not exist", id)
		} else if target.Scope != scope || target.UndoOf != "" {
			c.fault(n.ID, "leads to %q, which is in another scope or is an undo", id)
		}
	}
	for _, edge := range n.Next {
		inScope(edge.To, n.Scope)
	}
	for _, t := range n.Triggers {
		inScope(t.Next, t.NextScope(n))
		// The machine knows a running handler by its one token at Next.
		if next := c.byID[t.Next]; t.Queued && next != nil && (len(next.Next) > 0 || next.Kind != Scope && next.Kind != Pass) {
			c.fault(n.ID, "queues %q, whose handler must be a scope that leads nowhere", t.Name)
		}
	}
	for _, id := range n.Entries {
		inScope(id, n.ID)
		if entry := c.byID[id]; n.Need > 0 && entry != nil && (entry.Kind != Scope || len(entry.Successors()) > 0) {
			c.fault(n.ID, "counts branches, so each must be a scope that leads nowhere")
		}
	}
	depth := 0
	for outer := n; outer.Scope != ""; depth++ {
		outer = c.byID[outer.Scope]
		if outer == nil || outer.Kind != Scope || depth > len(c.Nodes) {
			c.fault(n.ID, "lies in a scope that does not exist")
			break
		}
	}
	if !n.IsGateway() && slices.ContainsFunc(n.Next, func(e Edge) bool { return !e.When.IsZero() || e.Default }) {
		c.fault(n.ID, "has a condition on an edge, but is no gateway")
	}
	if undo := c.byID[n.Undo]; n.Undo != "" && (undo == nil || undo.UndoOf != n.ID || len(undo.Next) > 0 ||
		!undo.IsStep() || undo.Kind == Wait || undo.Kind == Spawn || n.Kind == Spawn) {
		c.fault(n.ID, "is undone by %q, which must be a call, transaction, task or external step with no edges", n.Undo)
	}
	if n.Target != "" && c.byID[n.Target] == nil {
		c.fault(n.ID, "undoes %q, which does not exist", n.Target)
	}
}
