package inspect

import (
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store/search"
)

// maxMisses is how many missed promises a report counts one by one.
const maxMisses = 5000

// PromiseCount counts a cohort's instances by how a promise stands. One that made
// it several times, as in a loop, counts once, and as missed if it ever missed it.
type PromiseCount struct {
	Name string `json:"name"`
	// Within is what the newest version that has the promise allows.
	Within time.Duration `json:"within_ns"`
	Kept   int           `json:"kept"`
	Missed int           `json:"missed"`
	// Open is not yet due, and Dropped was rejected or cancelled before it was.
	Open    int `json:"open"`
	Dropped int `json:"dropped"`
	// MissedExact says that Missed was counted, even if the rest is from a sample.
	MissedExact bool `json:"missed_exact"`
}

func (s *survey) promises(scale float64, sampled bool) ([]PromiseCount, error) {
	counts := []PromiseCount{}
	named := func(name string, within time.Duration) *PromiseCount {
		at := slices.IndexFunc(counts, func(c PromiseCount) bool { return c.Name == name })
		if at < 0 {
			at, counts = len(counts), append(counts, PromiseCount{Name: name, Within: within})
		}
		return &counts[at]
	}
	for n := range s.nodes {
		for _, trigger := range n.Triggers {
			if trigger.Promise {
				named(trigger.Name, trigger.After)
			}
		}
	}
	if len(counts) == 0 {
		return counts, nil
	}
	totals, err := search.PromiseTotals(s.tx, idsOf(s.detailed))
	if err != nil {
		return nil, err
	}
	var missed []search.PromiseTotal
	exact := !sampled
	if sampled { // misses are few, and a sample would pass them over
		if missed, exact, err = search.MissedTotals(s.tx, s.chosen(), maxMisses); err != nil {
			return nil, err
		}
	}
	for _, total := range totals {
		c, n := named(total.Name, 0), rounded(scale*float64(total.N))
		switch total.Status {
		case machine.PromiseKept:
			c.Kept = n
		case machine.PromiseOpen:
			c.Open = n
		case machine.PromiseDropped:
			c.Dropped = n
		case machine.PromiseMissed:
			if !sampled || !exact {
				c.Missed = n
			}
		}
	}
	for _, total := range missed {
		named(total.Name, 0).Missed = total.N
	}
	for i := range counts {
		counts[i].MissedExact = exact
	}
	return counts, nil
}
