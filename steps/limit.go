package steps

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// Limit bounds the attempts of steps across all replicas. Give AtOnce, or Rate
// and Per, or all three. Neither number may be above 10,000.
type Limit struct {
	// Name is required. All steps with a limit of this name, in any process, share it.
	Name string
	// AtOnce is the most attempts that run at one time.
	AtOnce int
	// Rate is the most attempts that begin in any span of Per.
	Rate int
	Per  time.Duration
}

// limit is one bound on how a step's attempts run.
type limit[P any] struct {
	Limit
	keyed bool
	key   func(*P) string
}

// Limit holds the step, and its undo, back while the limit is reached. A
// held-back instance takes no worker and uses no attempt. Higher priorities go
// first, and otherwise the first to come. A step may have several limits.
func (a Action[P]) Limit(l Limit) Action[P] {
	a.limits = append(slices.Clip(a.limits), limit[P]{Limit: l})
	return a
}

// LimitBy is [Action.Limit] for each value of key separately, such as for each customer.
func (a Action[P]) LimitBy(l Limit, key func(p *P) string) Action[P] {
	a.limits = append(slices.Clip(a.limits), limit[P]{Limit: l, keyed: true, key: key})
	return a
}

func (c *compiler[P]) limit(n *graph.Node, limits []limit[P]) {
	for _, l := range limits {
		if slices.ContainsFunc(n.Limits, func(other graph.Limit) bool { return other.Name == l.Name }) {
			c.fault(n.ID, "has two limits named %q; give each a name of its own", l.Name)
		}
		compiled := graph.Limit{Name: l.Name, AtOnce: l.AtOnce, Rate: l.Rate, Per: l.Per}
		if l.keyed {
			compiled.Key = c.bind(n.ID, graph.Ref{Role: graph.RoleKey, Name: n.ID + ": " + l.Name}, l.key != nil,
				ask(func(p *P) (handler.Output, error) {
					value, err := json.Marshal(l.key(p))
					return handler.Output{Value: value}, err
				}))
		}
		n.Limits = append(n.Limits, compiled)
	}
}
