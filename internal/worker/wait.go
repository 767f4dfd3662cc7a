package worker

import (
	"context"
	"math/rand/v2"
	"time"
)

// wakeup wakes one goroutine. Rings that nobody has heard yet count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (b wakeup) notify() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep waits for d, the bell or the end of ctx. A nil bell never rings.
func sleep(ctx context.Context, d time.Duration, b wakeup) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-b:
	case <-timer.C:
	}
}

// backoff spaces out tries at a database that is in trouble.
type backoff struct{ delay time.Duration }

func (b *backoff) wait(ctx context.Context) {
	b.delay = min(max(2*b.delay, 20*time.Millisecond), time.Second)
	sleep(ctx, b.delay/2+rand.N(b.delay/2), nil)
}
