package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// soon is how long a poll is put off to let a commit land or a burst pass.
	soon = 25 * time.Millisecond
	// A nearly full worker lets slots come free, so that it claims in batches. It
	// waits ten times as long as its last claim took, within these bounds.
	minClaimGap, maxClaimGap = 20 * time.Millisecond, 100 * time.Millisecond
	// displaceGap is the least time between two rounds of makeRoom.
	displaceGap = 100 * time.Millisecond
	// maxAbandoned is the number of hung handlers at which a worker stops claiming.
	maxAbandoned = 1000
)

// poller claims as many due rows as there are free slots.
type poller struct {
	worker  *Worker
	store   *store.Store
	config  *Config
	runtime *runtime
	// base has the values of Run's context, which handlers inherit, and never ends.
	base context.Context
	wake wakeup
	mail wakeup

	catalogSeen int64
	unhealthy   bool
	// topUpAt is the end of the gap after a claim that left more behind.
	topUpAt time.Time
	// displaceAt is when makeRoom may next act.
	displaceAt time.Time

	mu       *sync.Mutex
	versions []store.VersionID
	lanes    lanes
	held     map[string]int
	tenants  tenants
	busy     int
	// claiming counts the free slots that a claim under way may fill.
	claiming int
	// backlog says that the last claim left due rows behind.
	backlog bool
	// The next poll is due at pollAt, but never happens before restUntil.
	pollAt, restUntil time.Time
}

func newPoller(ctx context.Context, w *Worker, rt *runtime) *poller {
	return &poller{
		base: context.WithoutCancel(ctx), worker: w, store: w.Store, config: &w.Config, runtime: rt, wake: newWakeup(), mail: newWakeup(), lanes: lanes{}, held: map[string]int{},
		tenants: tenants{held: map[share]int{}}, mu: &w.pollers.mu,
	}
}

func (p *poller) run(ctx context.Context) {
	for retry := (backoff{}); ctx.Err() == nil; retry.wait(ctx) {
		err := p.runtime.connect(ctx)
		for err == nil && ctx.Err() == nil {
			if err = p.step(ctx); err == nil {
				retry = backoff{}
			}
		}
		p.worker.logRetry(ctx, "claim work", err)
	}
}

// step polls, claims or sleeps, whichever is due.
func (p *poller) step(ctx context.Context) error {
	healthy := p.checkHealth(ctx)
	p.mu.Lock()
	idle := max(time.Until(p.pollAt), time.Until(p.restUntil))
	var quotas []store.Quota
	capacity := p.capacity()
	if free := capacity - p.busy; idle > 0 && free > 0 && healthy {
		now := p.store.Clock.Now()
		if wait := time.Until(p.topUpAt); wait > 0 && free < capacity/4 {
			idle = min(idle, wait)
		} else {
			if !p.backlog {
				free = (free + 1) / 2 // the rest stay open to Reserve
			}
			quotas = p.lanes.take(now, free, p.held, p.tenants.held)
		}
		if due := p.lanes.earliest(); due > now {
			idle = min(idle, due.Sub(now))
		}
	} else if idle > 0 && healthy && len(p.lanes) > 0 {
		p.makeRoom()
		idle = min(idle, displaceGap)
	}
	p.claiming = 0
	for _, q := range quotas {
		p.claiming += q.N
	}
	p.mu.Unlock()

	switch {
	case idle <= 0:
		return p.poll(ctx)
	case len(quotas) > 0:
		return p.claim(ctx, quotas)
	}
	sleep(ctx, idle, p.wake)
	return nil
}

// makeRoom frees slots whose instances only queue for a Tx slot, for due work
// that has the better claim: that of a process which holds fewer, or of a higher
// priority in the same process. It frees a few at a time, since a lane does not
// say how many rows it has.
func (p *poller) makeRoom() {
	if time.Now().Before(p.displaceAt) {
		return
	}
	p.displaceAt = time.Now().Add(displaceGap)
	now, room := p.store.Clock.Now(), max(1, p.capacity()/16)
	for lane, due := range p.lanes {
		if due > now {
			continue
		}
		for process, held := range p.held {
			if process == lane.Process {
				room -= p.runtime.txSlots.displace(process, lane.Priority, room)
			} else {
				room -= p.runtime.txSlots.displace(process, store.MaxPriority+1, min(room, (held-p.held[lane.Process])/2))
			}
		}
	}
}

func (p *poller) checkHealth(ctx context.Context) bool {
	was := p.unhealthy
	if p.unhealthy = p.worker.abandoned.Load() >= maxAbandoned; p.unhealthy && !was {
		p.config.Logger.ErrorContext(ctx, "steptable: this worker claims no more work, because too many handlers ignore their context and never return; restart it", "handlers", maxAbandoned)
	}
	return !p.unhealthy
}

// poll scans each lane from its start, which finds the rows that committed
// behind the cursor. An old snapshot makes that slow, so it then happens less often.
func (p *poller) poll(ctx context.Context) error {
	began := time.Now()
	p.mu.Lock()
	versions := p.versions
	p.pollAt = began.Add(p.config.PollInterval)
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, p.store.IdleTxTimeout)
	defer cancel()
	var took time.Duration
	result, err := store.InTx(ctx, p.runtime.work, pg.OneStatement, func(tx *store.Tx) (store.PollResult, error) {
		defer func(sent time.Time) { took = time.Since(sent) }(time.Now())
		return tx.Poll(versions)
	})
	if err != nil {
		return err
	}
	if result.Mail {
		p.mail.notify()
	}
	if result.Catalog != p.catalogSeen {
		p.catalogSeen = result.Catalog
		p.worker.refreshSoon.notify()
	}
	p.mu.Lock()
	p.restUntil = time.Now().Add(min(5*took, time.Second))
	for lane, due := range result.Due {
		p.lanes.note(lane, due)
	}
	p.mu.Unlock()
	return p.pollTenants(ctx)
}

func (p *poller) claim(ctx context.Context, quotas []store.Quota) error {
	claimed, began, err := p.runtime.claim(ctx, pg.OneStatement, func(tx *store.Tx) ([]*store.Claimed, error) { return tx.Claim(p.config.Lease, quotas...) })
	if err != nil {
		return err // and claiming stays set until the next step
	}
	p.mu.Lock()
	p.claiming, p.backlog = 0, !p.lanes.restore(quotas, claimed)
	if p.backlog {
		p.topUpAt = time.Now().Add(min(max(10*time.Since(began), minClaimGap), maxClaimGap))
	} else if len(claimed) > 0 || !p.overdue(quotas) {
		p.pollWithin(soon) // to learn when the lane's next row is due
	}
	for i := range claimed {
		p.busy++
		p.held[claimed[i].Process]++
		p.tenants.claimed(claimed[i])
	}
	p.mu.Unlock()
	for i := range claimed {
		p.runtime.hold(p.base, claimed[i], began, p)
	}
	return nil
}

// overdue reports whether the lanes were due long before this claim, which
// means that their rows are locked and that polling faster would only spin.
func (p *poller) overdue(quotas []store.Quota) bool {
	return p.store.Clock.Now().Sub(quotas[0].From) > soon
}

func (p *poller) pollWithin(d time.Duration) {
	if at := time.Now().Add(d); at.Before(p.pollAt) {
		p.pollAt = at
	}
}

// free takes back a runner's slot.
func (p *poller) free(s share) {
	p.mu.Lock()
	p.busy--
	p.held[s.process]--
	p.tenants.freed(s)
	waiting := len(p.lanes) > 0
	p.mu.Unlock()
	if waiting {
		p.wake.notify()
	}
}

// crowded reports whether due work is waiting for a slot.
func (p *poller) crowded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := p.lanes.earliest()
	return p.busy >= p.capacity() && due != 0 && due <= p.store.Clock.Now()
}

// serve sets the versions to claim, which are in order.
func (p *poller) serve(versions []store.VersionID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.versions, versions) {
		p.versions = versions
		p.pollWithin(0)
		p.wake.notify()
	}
}

func (p *poller) onCommit(event *store.CommitEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if event.Uncommitted {
		p.pollWithin(soon)
		p.wake.notify()
		return
	}
	if event.Mail {
		p.mail.notify()
	}
	noted := false
	for _, started := range event.Started {
		if slices.Contains(p.versions, started.Lane.VersionID) {
			p.lanes.note(started.Lane, started.Due)
			noted = true
		}
	}
	for _, w := range event.Writes {
		if after := w.After; after.Lease == "" && after.NextAttempt != 0 && slices.Contains(p.versions, after.VersionID) {
			p.lanes.note(after.Lane(), after.NextAttempt)
			noted = true
		}
	}
	if noted {
		p.wake.notify()
	}
}
