package worker

import (
	"context"
	"math/rand/v2"
	"time"
)

// wakeup wakes one goroutine. Notifications that nobody has received yet count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (b wakeup) notify() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep waits for d, a wake-up or the end of ctx. b may be nil.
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
