package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/store"
)

// New returns a worker that does nothing until Run or Drive is called. If the store
// has several shards, it stands above one worker for each, and those share their
// code, their connections and Config's limits.
func New(s *store.Store, config Config) *Worker {
	w := &Worker{
		Store: s, Config: config, catalog: new(catalog), quarantine: make(chan struct{}, 1), abandoned: new(atomic.Int64), lastLogged: new(sync.Map),
		connections: &connectionSets{sets: map[bool]*connections{}}, pollers: new(pollers), born: time.Now(), refreshSoon: newWakeup(),
		shards: make([]*Worker, len(s.Shards())),
	}
	for i, shard := range s.Shards() {
		if w.shards[i] = w; s.Sharded() {
			w.shards[i] = &Worker{
				Store: shard, Config: config, catalog: w.catalog, quarantine: w.quarantine, abandoned: w.abandoned, lastLogged: w.lastLogged,
				connections: w.connections, pollers: w.pollers, born: w.born, refreshSoon: newWakeup(), shards: w.shards,
			}
			w.shards[i].Config.Logger = config.Logger.With("schema", shard.Schema)
		}
		shard.Listen(w.shards[i].onCommit)
	}
	return w
}

// ForKey returns the worker of a stored business key's shard.
func (w *Worker) ForKey(key string) *Worker { return w.shards[w.Store.ForKey(key).Index()] }

// Run works until ctx ends, and then shuts down gracefully. It returns an error
// only if it cannot begin: a database outage is waited out.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.checkPool(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	id, errs := store.NewID(), make([]error, len(w.shards))
	var running sync.WaitGroup
	for i, shard := range w.shards {
		running.Go(func() {
			errs[i] = shard.run(ctx, id)
			stop()
		})
	}
	if w.Config.ListenDSN != "" {
		running.Go(func() { w.listen(ctx) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

// pollers divide Config.Concurrency among the shards.
type pollers struct {
	// mu is every poller's lock.
	mu  sync.Mutex
	all []*poller
}

func (ps *pollers) add(p *poller) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.all = append(ps.all, p)
}

func (ps *pollers) remove(p *poller) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.all = slices.DeleteFunc(ps.all, func(other *poller) bool { return other == p })
}

// capacity is how many instances p may hold now. Half of the slots go to whoever asks first. The rest are kept
// in equal parts, so that neither a backlog nor a silent server in one shard stops another. It is called under the lock.
func (p *poller) capacity() int {
	all, shards := p.worker.pollers.all, len(p.worker.shards)
	kept := max(1, p.config.Concurrency/(2*shards))
	room := p.config.Concurrency - kept*(shards-len(all))
	for _, other := range all {
		if other != p {
			room -= max(kept, other.busy+other.claiming)
		}
	}
	return room
}
