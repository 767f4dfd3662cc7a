package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/stack"
	"github.com/steptable/steptable/internal/store"
)

// abandonGrace is how long a handler has to return once its context has ended for good.
const abandonGrace = time.Second

// runtime is what holders share. It runs for as long as it has users: Run, or
// calls of Drive when there is no Run.
type runtime struct {
	*Worker
	// work is for claims and commits. Renewals have a connection to themselves, except in the smallest pool.
	work, renewals *store.ReservedPool
	writes         chan *queuedWrite
	txSlots        *txSlots
	// permitRequests go to keepLimits.
	permitRequests chan *permitRequest
	goroutines     goroutinePool

	users    int // guarded by Worker.mu
	stop     context.CancelFunc
	services sync.WaitGroup

	mu      sync.Mutex
	runners map[string]*runner
	mode    mode
	// vacant rings when the last holder has gone.
	vacant wakeup
	active int
}

// newRuntime starts a crew with one user. Run's is lasting.
func newRuntime(w *Worker, connections int, lasting bool) *runtime {
	size, kept := w.Store.PoolSize(), connections
	work := w.Store.Reserve(connections, lasting)
	renewals := work
	// The smallest pool has one connection for the engine, one for Tx steps and one for the host.
	if size != minPool {
		renewals = w.Store.Reserve(1, lasting)
		kept++
	}
	slots := 10
	if size > 0 {
		slots = max(1, (size-kept)*3/4)
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &runtime{
		Worker: w, work: work, renewals: renewals,
		writes: make(chan *queuedWrite, maxBatchRows), txSlots: newTxSlots(cmp.Or(w.TxConcurrency, slots)),
		users: 1, stop: stop, runners: map[string]*runner{}, vacant: newWakeup(), permitRequests: make(chan *permitRequest),
		goroutines: goroutinePool{next: make(chan *attempt), stop: ctx.Done()},
	}
	c.services.Go(func() { work.ReplaceExpired(ctx) })
	if renewals != work {
		c.services.Go(func() { renewals.ReplaceExpired(ctx) })
	}
	c.services.Go(func() { c.renewLeases(ctx) })
	c.services.Go(func() { c.keepLimits(ctx) })
	for range max(1, connections-1) {
		c.services.Go(func() { c.commitInGroups(ctx) })
	}
	return c
}

// join returns the current crew, or a small new one. Every join needs a leave.
func (w *Worker) join() *runtime {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.runtime == nil {
		w.runtime = newRuntime(w, 1, false)
	} else {
		w.runtime.users++
	}
	return w.runtime
}

func (w *Worker) leave(c *runtime) {
	w.mu.Lock()
	c.users--
	last := c.users == 0
	if last && w.runtime == c {
		w.runtime = nil
	}
	w.mu.Unlock()
	if last {
		c.stop()
		c.services.Wait()
		c.work.Close()
		c.renewals.Close()
	}
}

// connect takes the crew's connections before any handler can.
func (c *runtime) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Store.IdleTxTimeout)
	defer cancel()
	return errors.Join(c.renewals.Fill(ctx), c.work.Fill(ctx))
}

// transactor is store.InTx or store.Single.
type transactor[T any] func(context.Context, store.Source, func(*store.Tx) (T, error)) (T, error)

// claim runs a claim, and returns a time no later than the start of its leases.
// The end of ctx gives it a moment more, since rows that were leased but never
// held would count as lost.
func (c *runtime) claim(ctx context.Context, transact transactor[[]*store.Claimed], claim func(*store.Tx) ([]*store.Claimed, error)) ([]*store.Claimed, time.Time, error) {
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Store.IdleTxTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		sleep(patient, 2*abandonGrace, nil)
		cancel()
	})()
	var began time.Time
	claimed, err := transact(patient, c.work, func(tx *store.Tx) ([]*store.Claimed, error) {
		began = time.Now()
		return claim(tx)
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return claimed, began, nil
}

// hold starts a holder for a claimed row. p is nil if it takes none of the poller's slots.
func (c *runtime) hold(ctx context.Context, claimed *store.Claimed, leasedAt time.Time, p *poller) *runner {
	h := newInstanceRunner(ctx, c, claimed, leasedAt, p)
	c.mu.Lock()
	if stale := c.runners[h.id]; stale != nil {
		stale.lose(errLeaseLost)
	}
	c.runners[h.id] = h
	c.active++
	h.setMode(c.mode)
	c.mu.Unlock()
	go func() {
		stack.Grow()
		h.run(claimed.Lost)
		if p != nil {
			p.free(claimed.Process)
		}
		c.mu.Lock()
		if c.runners[h.id] == h {
			delete(c.runners, h.id)
		}
		if c.active--; c.active == 0 {
			c.vacant.notify()
		}
		c.mu.Unlock()
		close(h.done)
	}()
	return h
}

// onCommit tells holders that their instance was changed from outside.
func (c *runtime) onCommit(event *store.CommitEvent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range event.Writes {
		if h := c.runners[w.After.ID]; h != nil && !w.ByRunner {
			h.notice(w.After.Revision)
		}
	}
}

// shutDown lets open attempts finish, then cancels those that remain, and at
// last gives up on holders that cannot reach the database.
func (c *runtime) shutDown(allowance time.Duration) {
	// Calls of Drive from now on get a crew of their own.
	c.Worker.mu.Lock()
	c.runtime = nil
	c.Worker.mu.Unlock()
	for _, stage := range []struct {
		mode mode
		wait time.Duration
	}{{draining, allowance}, {interrupting, 5 * abandonGrace}, {leaving, 5 * abandonGrace}} {
		c.mu.Lock()
		c.mode = stage.mode
		for _, h := range c.runners {
			h.setMode(stage.mode)
		}
		c.mu.Unlock()
		for deadline := time.Now().Add(stage.wait); !c.isVacant() && time.Now().Before(deadline); {
			sleep(context.Background(), time.Until(deadline), c.vacant)
		}
		if c.isVacant() {
			return
		}
	}
}

func (c *runtime) isVacant() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active == 0
}
