package graph

import (
	"cmp"
	"time"
)

// A stored graph holds zero for a default, so these values never change.
const (
	defaultAttempts    = 20
	defaultInitial     = time.Second
	defaultMax         = 5 * time.Minute
	defaultCallTimeout = 5 * time.Minute
	defaultTxTimeout   = time.Minute
)

// Retry is a step's policy for failed attempts. Zero fields take the defaults.
type Retry struct {
	// Attempts counts the first one too; negative is for ever.
	Attempts int           `json:"attempts,omitempty"`
	Initial  time.Duration `json:"initial,omitempty"`
	Max      time.Duration `json:"max,omitempty"`
	// Fixed waits exactly Initial each time.
	Fixed bool `json:"fixed,omitempty"`
}

// MaxAttempts is Attempts with its default filled in.
func (r Retry) MaxAttempts() int { return cmp.Or(r.Attempts, defaultAttempts) }

// Exhausted reports whether this many failures use up the attempts.
func (r Retry) Exhausted(failures int) bool {
	return r.Attempts >= 0 && failures >= r.MaxAttempts()
}

// Delay is the pause after this many failures. Jitter, from 0 to 1, takes up
// to a quarter off a growing delay, so that it never passes the cap.
func (r Retry) Delay(failures int, jitter float64) time.Duration {
	delay := cmp.Or(r.Initial, defaultInitial)
	if r.Fixed {
		return delay
	}
	limit := cmp.Or(r.Max, max(defaultMax, delay))
	for ; failures > 1 && delay < limit; failures-- {
		if delay > limit/2 {
			delay = limit
		} else {
			delay *= 2
		}
	}
	delay = min(delay, limit)
	return delay - time.Duration(jitter*float64(delay/4))
}

// AttemptTimeout is how long one attempt of the node's code may take.
func (n *Node) AttemptTimeout() time.Duration {
	if n.Kind == Tx {
		return cmp.Or(n.Timeout, defaultTxTimeout)
	}
	return cmp.Or(n.Timeout, defaultCallTimeout)
}
