package graph

import "time"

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
	if l.AtOnce < 0 || l.Rate < 0 || l.AtOnce+l.Rate == 0 || l.Rate > 0 && l.Per <= 0 {
		return []string{"has a limit that bounds nothing; give a positive number at once, or a positive rate and period"}
	}
	return nil
}
