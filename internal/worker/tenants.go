package worker

import (
	"context"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// tenants is what the poller knows of them. It is guarded by the poller's mutex.
// Rows are claimed oldest first, whoever's they are, until there is a backlog.
// The poller then also looks for each tenant's own lanes, which compete with the common one.
type tenants struct {
	// seen says that a tenant's instance has been claimed. Until then they cost nothing.
	seen bool
	// cursor is the lane after which the next poll goes on.
	cursor store.Lane
	// held counts the slots that were claimed through tenants' lanes.
	held map[share]int
}

func (t *tenants) claimed(c *store.Claimed) {
	t.seen = t.seen || tenant.Of(c.Key) != ""
	if c.ForTenant != "" {
		t.held[share{c.Process, c.ForTenant}]++
	}
}

func (t *tenants) freed(s share) {
	if t.held[s] > 1 {
		t.held[s]--
	} else {
		delete(t.held, s)
	}
}

// pollTenants notes the tenants' due lanes, if work has been waiting for a slot.
func (p *poller) pollTenants(ctx context.Context) error {
	p.mu.Lock()
	due, after := p.lanes.earliest(), p.tenants.cursor
	backlog := p.tenants.seen && due != 0 && p.store.Clock.Now().Sub(due) > soon
	p.mu.Unlock()
	if !backlog {
		return nil
	}
	type found struct {
		due  map[store.Lane]machine.Time
		next store.Lane
	}
	lanes, err := store.InTx(ctx, p.runtime.work, pg.OneStatement, func(tx *store.Tx) (f found, err error) {
		f.due, f.next, err = tx.PollTenants(after)
		return f, err
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tenants.cursor = lanes.next
	for lane, due := range lanes.due {
		if slices.Contains(p.versions, lane.VersionID) {
			p.lanes.note(lane, due)
		}
	}
	return err
}
