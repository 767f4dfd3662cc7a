package pg

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/machine"
)

// Clock is the database's clock: its last reading plus the monotonic time
// since. This machine's wall clock plays no part.
type Clock struct {
	frozen atomic.Int64

	mu      sync.Mutex
	reading machine.Time
	readAt  time.Time
}

// Now is meaningful once something has been claimed or locked.
func (c *Clock) Now() machine.Time {
	if frozen := c.frozen.Load(); frozen != 0 {
		return machine.Time(frozen)
	}
	return c.real()
}

func (c *Clock) real() machine.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reading.Add(time.Since(c.readAt))
}

// Freeze stops the clock at t, in Go and in SQL, until it is frozen again.
func (c *Clock) Freeze(t machine.Time) { c.frozen.Store(int64(t)) }

// Observe takes a reading from a statement that was sent at sent. The true time
// lies between the reading and the reading plus the round trip; an estimate
// within that range is kept, so that a slow reply does not set the clock back.
func (c *Clock) Observe(reading, sent time.Time) {
	if machine.TimeOf(reading) == machine.Time(c.frozen.Load()) {
		return // not the database's own time
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now, low := time.Now(), machine.TimeOf(reading)
	estimate := low
	if !c.readAt.IsZero() {
		estimate = min(max(c.reading.Add(now.Sub(c.readAt)), low), low.Add(now.Sub(sent)))
	}
	c.reading, c.readAt = estimate, now
}

// TimeOf is zero for NULL.
func TimeOf(t sql.NullTime) machine.Time {
	if !t.Valid {
		return 0
	}
	return machine.TimeOf(t.Time)
}

// Now reads the database's clock.
func (tx *Tx) Now() (machine.Time, error) {
	if tx.OnCitus() {
		_, err := tx.RealTime()
		return tx.db.Clock.Now(), err
	}
	sent := time.Now()
	now, err := Value[time.Time](tx, `SELECT {now}`)
	if err != nil {
		return 0, err
	}
	tx.db.Clock.Observe(now, sent)
	return tx.db.Clock.Now(), nil
}

// Pause waits for d, and reports whether ctx is still alive.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
