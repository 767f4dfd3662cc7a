package worker

import (
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

var errLeaseLost = errors.New("steptable: this worker lost its lease on the instance")

// renewLeases extends leases once a third of them is used, and between times
// looks for changes from outside. Most runners are gone before their first look.
func (rt *runtime) renewLeases(ctx context.Context) {
	period := min(rt.config.Lease/6, 500*time.Millisecond)
	for sleep(ctx, period, nil); ctx.Err() == nil; sleep(ctx, period, nil) {
		began := time.Now()
		var runners []*runner
		var holds []store.Hold
		rt.mu.Lock()
		for _, rn := range rt.runners {
			if began.Sub(rn.claimedAt) >= period && rn.ctx.Err() == nil {
				runners = append(runners, rn)
				holds = append(holds, store.Hold{ID: rn.id, Lease: rn.lease, Extend: began.Sub(rn.leasedAt) >= rt.config.Lease/3})
			}
		}
		rt.mu.Unlock()
		if len(holds) == 0 {
			continue
		}

		// Soon enough that a silent connection can be replaced within the lease.
		bounded, cancel := context.WithTimeout(ctx, max(rt.config.Lease/3, time.Second))
		all, err := store.InTx(bounded, rt.renewals, pg.OneStatement, func(tx *store.Tx) ([]store.Held, error) { return tx.Renew(rt.config.Lease, holds) })
		cancel()
		if err != nil {
			rt.worker.logRetry(ctx, "renew leases", err)
			continue
		}
		for _, held := range all {
			switch rn := runners[held.N-1]; {
			case held.Revision == 0:
				rn.lose(errLeaseLost)
			case held.Extended:
				rn.leasedAt = began
				rn.expiry.Reset(time.Until(began.Add(rt.config.Lease)))
				fallthrough
			default:
				rn.notice(held.Revision)
			}
		}
	}
}
