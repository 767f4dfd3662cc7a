package worker

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// announceGap is the least time between two notifications from one replica.
const announceGap = 10 * time.Millisecond

// announcer tells other replicas of new work. It is only a hint, so failures are ignored.
type announcer struct {
	// wanted counts the announcements asked for since the sender last looked.
	wanted atomic.Int64
}

// announce sends a notification soon. The sender needs no Run, and ends once nothing more is wanted.
func (a *announcer) announce(s *store.Store, late bool) {
	if a.wanted.Add(1) > 1 {
		return
	}
	go func() {
		if late {
			time.Sleep(announceGap) // the host has yet to commit
		}
		for wanted := a.wanted.Load(); wanted > 0; wanted = a.wanted.Add(-wanted) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			_ = store.Do(ctx, s, pg.Write, (*store.Tx).Notify)
			cancel()
			time.Sleep(announceGap)
		}
	}()
}

// leavesWork reports whether the event holds work that p, which may be nil, will not take itself.
func leavesWork(event *store.CommitEvent, p *poller) bool {
	if p == nil {
		return event.Mail || len(event.Started) > 0 || slices.ContainsFunc(event.Writes, dueNow)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	full := p.busy+len(event.Started) > p.capacity()
	for _, started := range event.Started {
		if full || !slices.Contains(p.versions, started.Lane.VersionID) {
			return true
		}
	}
	return slices.ContainsFunc(event.Writes, func(w *store.Write) bool {
		return dueNow(w) && !slices.Contains(p.versions, w.After.VersionID)
	})
}

func dueNow(w *store.Write) bool {
	return w.After.Lease == "" && w.After.NextAttempt != 0 && w.After.NextAttempt <= w.Now
}

// listen turns notifications into polls.
func (w *Worker) listen(ctx context.Context) {
	listener := pq.NewListener(w.Config.ListenDSN, 100*time.Millisecond, 10*time.Second, func(_ pq.ListenerEventType, err error) {
		if err != nil {
			w.logRetry(ctx, "listen for wake-ups, so only polling finds work", err)
		}
	})
	// Listen blocks until there is a connection, and Close on a silent network.
	go func() { _ = listener.Listen(w.Store.Channel()) }()
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	var giveUp <-chan time.Time
	for done := ctx.Done(); ; {
		select {
		case <-done:
			done, giveUp = nil, time.After(abandonGrace)
		case <-giveUp:
			return
		case n, open := <-listener.Notify: // nil after a reconnection, when some may have been missed
			if !open {
				return
			}
			for i, shard := range w.shards {
				if n == nil || len(w.shards) == 1 || n.Extra == strconv.Itoa(i) {
					shard.pollNow()
				}
			}
		}
	}
}

func (w *Worker) pollNow() {
	w.mu.Lock()
	p := w.poller
	w.mu.Unlock()
	if p != nil {
		p.mu.Lock()
		p.pollWithin(0)
		p.mu.Unlock()
		p.wake.notify()
	}
}
