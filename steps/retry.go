package steps

import (
	"time"

	"github.com/steptable/steptable/internal/graph"
)

// Forever is the number of attempts that never gives up. The sweeper still parks a
// step that is stuck for too long.
const Forever = -1

// RetryPolicy says when a failed attempt is tried again: a [Backoff] or an [Interval].
type RetryPolicy interface{ retry() graph.Retry }

// Backoff doubles the pause after each failure, up to a cap, and takes up to a
// quarter off at random. The zero value tries for about an hour.
type Backoff struct {
	// Attempts counts the first one too. The default is 20.
	Attempts int
	// Initial is the first pause. The default is one second.
	Initial time.Duration
	// Max is the longest pause. The default is five minutes, or Initial if that is longer.
	Max time.Duration
}

// Interval pauses for the same time after each failure.
type Interval struct {
	// Attempts counts the first one too. The default is 20.
	Attempts int
	// Every is the pause. The default is one second.
	Every time.Duration
}

func (b Backoff) retry() graph.Retry {
	return graph.Retry{Attempts: b.Attempts, Initial: b.Initial, Max: b.Max}
}

func (i Interval) retry() graph.Retry {
	return graph.Retry{Attempts: i.Attempts, Initial: i.Every, Fixed: true}
}

func retryOf(policy RetryPolicy) graph.Retry {
	if policy == nil {
		return graph.Retry{}
	}
	return policy.retry()
}
