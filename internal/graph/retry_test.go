package graph

import (
	"math"
	"testing"
	"time"
)

func TestDelayDoublesUpToItsCap(t *testing.T) {
	for _, c := range []struct {
		retry    Retry
		failures int
		jitter   float64
		want     time.Duration
	}{
		{Retry{}, 1, 0, time.Second},
		{Retry{}, 4, 0, 8 * time.Second},
		{Retry{}, 4, 1, 6 * time.Second},
		{Retry{}, 100_000, 0, 5 * time.Minute},
		{Retry{Initial: time.Hour}, 3, 0, time.Hour},
		{Retry{Max: math.MaxInt64}, 100_000, 0, math.MaxInt64},
		{Retry{Initial: time.Hour, Fixed: true}, 9, 1, time.Hour},
	} {
		if got := c.retry.Delay(c.failures, c.jitter); got != c.want {
			t.Errorf("%+v after %d failures: %v, want %v", c.retry, c.failures, got, c.want)
		}
	}
}
