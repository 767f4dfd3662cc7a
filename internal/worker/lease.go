package worker

import (
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/store"
)

var errLeaseLost = errors.New("steptable: this worker lost its lease on the instance")

// renewLeases extends leases once a third of them is used, and between times
// looks for changes from outside. Most holders are gone before their first look.
func (c *runtime) renewLeases(ctx context.Context) {
	period := min(c.Lease/6, 500*time.Millisecond)
	for sleep(ctx, period, nil); ctx.Err() == nil; sleep(ctx, period, nil) {
		began := time.Now()
		var runners []*runner
		var holds []store.Hold
		c.mu.Lock()
		for _, h := range c.runners {
			if began.Sub(h.claimedAt) >= period && h.ctx.Err() == nil {
				runners = append(runners, h)
				holds = append(holds, store.Hold{ID: h.id, Lease: h.lease, Extend: began.Sub(h.leasedAt) >= c.Lease/3})
			}
		}
		c.mu.Unlock()
		if len(holds) == 0 {
			continue
		}

		// Soon enough that a silent connection can be replaced within the lease.
		bounded, cancel := context.WithTimeout(ctx, max(c.Lease/3, time.Second))
		all, err := store.Single(bounded, c.renewals, func(tx *store.Tx) ([]store.Held, error) { return tx.Renew(c.Lease, holds) })
		cancel()
		if err != nil {
			c.logRetry(ctx, "renew leases", err)
			continue
		}
		for _, held := range all {
			switch h := runners[held.N-1]; {
			case held.Revision == 0:
				h.lose(errLeaseLost)
			case held.Extended:
				h.leasedAt = began
				h.expiry.Reset(time.Until(began.Add(c.Lease)))
				fallthrough
			default:
				h.notice(held.Revision)
			}
		}
	}
}
