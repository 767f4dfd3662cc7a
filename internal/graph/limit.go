package graph

import (
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/text"
)

// MaxPermits is the highest AtOnce and Rate. Each permit is a row that is counted.
const MaxPermits = 10_000

// Limit holds a step back across all replicas.
type Limit struct {
	// Name is shared by all steps that count against the same limit.
	Name string `json:"name"`
	// AtOnce is the most attempts that run at one time; zero is no bound.
	AtOnce int `json:"atOnce,omitempty"`
	// Rate is the most attempts that begin in any Per; zero is no bound.
	Rate int           `json:"rate,omitempty"`
	Per  time.Duration `json:"per,omitempty"`
	// Key, if set, splits the limit by a value from the payload.
	Key Ref `json:"key,omitzero"`
}

func (l Limit) faults() []string {
	switch name := text.NameFault(l.Name); {
	case name != "":
		return []string{"has a limit whose name " + name}
	case l.AtOnce < 0 || l.Rate < 0 || l.AtOnce == 0 && l.Rate == 0:
		return []string{"has a limit that bounds nothing; give a positive number at once, or a positive rate and period"}
	case l.Rate > 0 && l.Per < time.Millisecond || l.Rate == 0 && l.Per != 0:
		return []string{fmt.Sprintf("has a limit of %d per %v; give both a rate and a period of at least 1ms, or neither", l.Rate, l.Per)}
	case max(l.AtOnce, l.Rate) > MaxPermits:
		return []string{fmt.Sprintf("has a limit of %d, and the highest is %d; for a rate, use a shorter period", max(l.AtOnce, l.Rate), MaxPermits)}
	}
	return nil
}

// Limited reports whether any step has a limit.
func (g *Graph) Limited() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return len(n.Limits) > 0 })
}
