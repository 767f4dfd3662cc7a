package steps

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/sealed"
)

// Ended is how one child of [Each] ended.
type Ended[C any] struct {
	// Index is the item's position in the list.
	Index int
	// BusinessKey finds the child.
	BusinessKey string
	// Payload is the child's, as it ended.
	Payload C
	// Failed says that the child was rejected or cancelled, and Reason says why.
	// Only a step that tolerates failures sees one.
	Failed bool
	Reason string
}

// ChildStep is a step that runs other processes.
type ChildStep[P any] struct {
	name          string
	callee        handler.Source
	limit         int
	tolerate      bool
	pastNoReturn  bool
	listed        bool
	list, collect handler.Func
	triggers      triggers[P]
}

// Child runs another process as a step. input makes its payload, and output,
// which may be nil, takes its result. If the child is rejected, so is this step,
// with the same code; if somebody cancels it, with the code "cancelled".
//
// Cancel and undo reach the child, even after it has finished, until the root
// instance ends. If it has passed a point of no return, the parent parks before it
// undoes its own earlier work. Registering the parent registers the child's definition too.
func Child[P, C any](name string, child Definition[C], input func(p *P) C, output func(p *P, result C)) ChildStep[P] {
	var list func(*P) []C
	var collect func(*P, Ended[C])
	if input != nil {
		list = func(p *P) []C { return []C{input(p)} }
	}
	if output != nil {
		collect = func(p *P, ended Ended[C]) {
			if !ended.Failed {
				output(p, ended.Payload)
			}
		}
	}
	return Each(name, child, 1, list, collect)
}

// Each is [Child] for every item of a list, at most limit (up to 1,000) at a
// time. A parked child does not count towards the limit. When all have ended,
// collect, which may be nil, is called for each in the list's order.
//
// The first child that fails stops the others and rejects the step, unless it
// has [ChildStep.TolerateFailures].
func Each[P, C any](name string, child Definition[C], limit int, list func(p *P) []C, collect func(p *P, child Ended[C])) ChildStep[P] {
	s := ChildStep[P]{name: name, callee: sealed.Open(child), limit: limit, listed: list != nil, list: lister(list)}
	if collect != nil {
		s.collect = func(_ context.Context, in handler.Input) (handler.Output, error) {
			return handler.Mutate(in, func(p *P) error {
				for ended, err := range in.Children {
					if err != nil {
						return err
					}
					result, err := handler.Decode[C]("payload of child "+ended.Key, ended.Payload)
					if err != nil {
						return err
					}
					collect(p, Ended[C]{Index: ended.Item, BusinessKey: ended.Key, Payload: *result, Failed: !ended.Done, Reason: ended.Reason})
				}
				return nil
			})
		}
	}
	return s
}

func lister[P, C any](list func(*P) []C) handler.Func {
	return ask(func(p *P) (out handler.Output, err error) {
		items := list(p)
		out.Items = make([]json.RawMessage, len(items))
		for i := range items {
			if out.Items[i], err = payload.Encode(&items[i]); err != nil {
				return handler.Output{}, handler.Unstorable(fmt.Errorf("item %d: %w", i, err))
			}
		}
		return out, nil
	})
}

// TolerateFailures lets the step succeed although children are rejected or cancelled.
func (s ChildStep[P]) TolerateFailures() ChildStep[P] {
	s.tolerate = true
	return s
}

// UndoPastNoReturn says that the undos of earlier steps cope with a child that
// has passed a point of no return, so that they run without a person's word.
func (s ChildStep[P]) UndoPastNoReturn() ChildStep[P] {
	s.pastNoReturn = true
	return s
}

// OnReject runs then, and goes on, if this step rejects. Its other children are undone first.
func (s ChildStep[P]) OnReject(then ...Step[P]) ChildStep[P] {
	s.triggers = s.triggers.with(catch("", then))
	return s
}

func (s ChildStep[P]) compile(c *compiler[P], in ways) ways {
	n := s.add(c, in, graph.Spawn)
	if s.collect != nil {
		n.Children.Collect = c.bind(n.ID, graph.Ref{Role: graph.RoleCollect, Name: n.ID}, true, s.collect)
	}
	return append(onward(n), c.listen(n, s.triggers)...)
}

func (s ChildStep[P]) add(c *compiler[P], in ways, kind graph.Kind) *graph.Node {
	if s.callee.Compile != nil {
		c.callees = append(c.callees, s.callee)
	}
	return c.add(in, &graph.Node{
		ID: s.name, Kind: kind,
		Handler:  c.bind(s.name, graph.Ref{Role: graph.RoleItems, Name: s.name}, s.listed, s.list),
		Children: &graph.Children{Process: s.callee.Process, Limit: s.limit, Tolerate: s.tolerate, UndoPastNoReturn: s.pastNoReturn},
	})
}

// HandOver finishes this instance and, in the same transaction, starts next
// under the same business key, on its newest version and with an empty history.
// Use [Named] to hand over to the same process. Unconsumed signals and the
// parent, if any, pass to the new instance. It is a point of no return.
func HandOver[P, N any](name string, next Definition[N], input func(p *P) N) Step[P] {
	s := Child(name, next, input, nil)
	s.limit = 0
	return stepFunc[P](func(c *compiler[P], in ways) ways {
		s.add(c, in, graph.HandOver)
		return nil
	})
}
