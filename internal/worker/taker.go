package worker

import (
	"slices"
	"time"

	"github.com/steptable/steptable/internal/store"
)

// Reserve makes the poller a store.Taker. A new instance gets a slot only while
// there are enough for all that is due, so that it keeps nobody waiting.
func (p *poller) Reserve(lane store.Lane) store.Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	due := p.lanes.earliest()
	capacity := p.capacity()
	room := capacity - p.claiming
	if p.claiming > 0 || due != 0 && due <= p.store.Clock.Now() {
		if room = min(room, capacity*3/4); p.backlog {
			return nil
		}
	}
	if p.busy >= room || !slices.Contains(p.versions, lane.VersionID) ||
		p.worker.abandoned.Load() >= maxAbandoned || !p.runtime.expect() {
		return nil
	}
	p.busy++
	p.held[lane.Process]++
	return slot{p, lane.Process}
}

func (p *poller) Lease() time.Duration { return p.config.Lease }

type slot struct {
	poller  *poller
	process string
}

func (s slot) Fill(c *store.Claimed, leasedAt time.Time) {
	s.poller.runtime.hold(s.poller.base, c, leasedAt, s.poller)
	s.poller.runtime.vacate()
}

func (s slot) Release() {
	s.poller.free(share{process: s.process})
	s.poller.runtime.vacate()
}

// expect counts a runner that is yet to come, so that a shutdown waits for it. It
// reports false if one has begun. True must be followed by vacate.
func (rt *runtime) expect() bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.mode == working {
		rt.active++
	}
	return rt.mode == working
}

func (rt *runtime) vacate() {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.active--; rt.active == 0 {
		rt.vacant.notify()
	}
}
