package worker

import (
	"cmp"
	"context"
	"sync"

	"github.com/steptable/steptable/internal/pg"
)

// connections are the part of the host's pool that runtimes work with. Those of a service's shards share one set.
type connections struct {
	// reserves has first the connections for work, and last the one for renewals.
	reserves []*pg.ReservedPool
	txSlots  *txSlots

	users    int // guarded by connectionSets.mu
	stop     context.CancelFunc
	services sync.WaitGroup
}

// connectionSets has Run's connections under true, and under false those of Drive without Run.
type connectionSets struct {
	mu   sync.Mutex
	sets map[bool]*connections
}

// takeConnections must be followed by giveConnections. n is how many are for work, if the set is new.
func (w *Worker) takeConnections(n int, lasting bool) *connections {
	w.connections.mu.Lock()
	defer w.connections.mu.Unlock()
	c := w.connections.sets[lasting]
	if c == nil {
		c = w.newConnections(n, lasting)
		w.connections.sets[lasting] = c
	}
	c.users++
	return c
}

func (w *Worker) newConnections(n int, lasting bool) *connections {
	size, kept := w.Store.PoolSize(), n
	c := &connections{reserves: []*pg.ReservedPool{w.Store.Reserve(n, lasting)}}
	// The smallest pool has one connection for the engine, one for Tx steps and one for the host.
	if size != minPool {
		c.reserves = append(c.reserves, w.Store.Reserve(1, lasting))
		kept++
	}
	if n > 1 {
		c.reserves[0].Lend()
	}
	slots := 10
	if size > 0 {
		slots = max(1, (size-kept)*3/4)
	}
	c.txSlots = newTxSlots(cmp.Or(w.Config.TxConcurrency, slots))
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	for _, reserve := range c.reserves {
		c.services.Go(func() { reserve.ReplaceExpired(ctx) })
	}
	return c
}

func (w *Worker) giveConnections(lasting bool) {
	w.connections.mu.Lock()
	c := w.connections.sets[lasting]
	c.users--
	last := c.users == 0
	if last {
		delete(w.connections.sets, lasting)
	}
	w.connections.mu.Unlock()
	if last {
		c.stop()
		c.services.Wait()
		for _, reserve := range c.reserves {
			reserve.Close()
		}
	}
}
