package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/stack"
	"github.com/steptable/steptable/internal/store"
)

// abandonGrace is how long a handler has to return once its context has ended for good.
const abandonGrace = time.Second

// runtime is what runners share. It runs for as long as it has users: Run, or
// calls of Drive when there is no Run.
type runtime struct {
	worker  *Worker
	store   *store.Store
	config  *Config
	catalog *catalog
	// reserves hold the connections behind work and renewals.
	reserves []*pg.ReservedPool
	// work is for claims and commits. Renewals have a connection to themselves, except in the smallest pool.
	work, renewals store.Source
	writes         chan *queuedWrite
	writersTurn    wakeup
	txSlots        *txSlots
	// lasting says that it is Run's.
	lasting    bool
	limits     *limitKeeper
	goroutines goroutinePool

	users    int // guarded by Worker.mu
	stop     context.CancelFunc
	services sync.WaitGroup

	mu      sync.Mutex
	runners map[string]*runner
	batches map[batchKey]*batchQueue
	mode    mode
	// vacant is notified when the last runner has gone.
	vacant wakeup
	active int
}

// newRuntime starts a runtime with one user. Run's is lasting.
func newRuntime(w *Worker, connections int, lasting bool) *runtime {
	shared := w.takeConnections(connections, lasting)
	reserves := shared.reserves
	ctx, stop := context.WithCancel(context.Background())
	rt := &runtime{
		worker: w, store: w.Store, config: &w.Config, catalog: w.catalog,
		reserves: reserves, work: w.Store.On(reserves[0]), renewals: w.Store.On(reserves[len(reserves)-1]),
		writes: make(chan *queuedWrite, maxBatchRows), txSlots: shared.txSlots,
		lasting: lasting, writersTurn: newWakeup(),
		users: 1, stop: stop, runners: map[string]*runner{}, batches: map[batchKey]*batchQueue{}, vacant: newWakeup(),
		goroutines: goroutinePool{next: make(chan *attempt), stop: ctx.Done()},
	}
	rt.services.Go(func() { rt.renewLeases(ctx) })
	rt.limits = newLimitKeeper(rt)
	rt.services.Go(func() { rt.limits.run(ctx) })
	rt.services.Go(func() { rt.limits.wakeEarly(ctx) })
	rt.writersTurn.notify()
	for range max(1, connections-1) {
		rt.services.Go(func() { rt.commitInGroups(ctx) })
	}
	return rt
}

// join returns the current runtime, or a small new one. Every join needs a leave.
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

func (w *Worker) leave(rt *runtime) {
	w.mu.Lock()
	rt.users--
	last := rt.users == 0
	if last && w.runtime == rt {
		w.runtime = nil
	}
	w.mu.Unlock()
	if last {
		rt.stop()
		rt.services.Wait()
		w.giveConnections(rt.lasting)
	}
}

// connect takes the runtime's connections before any handler can.
func (rt *runtime) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rt.store.IdleTxTimeout)
	defer cancel()
	var err error
	for _, reserve := range slices.Backward(rt.reserves) { // renewals first
		err = errors.Join(err, reserve.Fill(ctx))
	}
	return err
}

// claim runs a claim, and returns a time no later than the start of its leases.
// The end of ctx gives it a moment more, since rows that were leased but never
// held would count as lost.
func (rt *runtime) claim(ctx context.Context, mode pg.Mode, claim func(*store.Tx) ([]*store.Claimed, error)) ([]*store.Claimed, time.Time, error) {
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), rt.store.IdleTxTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		sleep(bounded, 2*abandonGrace, nil)
		cancel()
	})()
	var began time.Time
	claimed, err := store.InTx(bounded, rt.work, mode, func(tx *store.Tx) ([]*store.Claimed, error) {
		began = time.Now()
		return claim(tx)
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return claimed, began, nil
}

// hold starts a runner for a claimed row. p is nil if it takes none of the poller's slots.
func (rt *runtime) hold(ctx context.Context, claimed *store.Claimed, leasedAt time.Time, p *poller) *runner {
	rn := newRunner(ctx, rt, claimed, leasedAt, p)
	rt.mu.Lock()
	if stale := rt.runners[rn.id]; stale != nil {
		stale.lose(errLeaseLost)
	}
	rt.runners[rn.id] = rn
	rt.active++
	rn.setMode(rt.mode)
	rt.mu.Unlock()
	go func() {
		stack.Grow()
		rn.run(claimed.Lost)
		if p != nil {
			p.free(share{claimed.Process, claimed.ForTenant})
		}
		rt.mu.Lock()
		if rt.runners[rn.id] == rn {
			delete(rt.runners, rn.id)
		}
		rt.mu.Unlock()
		rt.vacate()
		close(rn.done)
	}()
	return rn
}

// onCommit tells runners that their instance was changed from outside.
func (rt *runtime) onCommit(event *store.CommitEvent) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for _, w := range event.Writes {
		if rn := rt.runners[w.After.ID]; rn != nil && !w.ByRunner {
			rn.notice(w.After.Revision)
		}
	}
}

// shutDown lets open attempts finish, then cancels those that remain, and at
// last gives up on runners that cannot reach the database.
func (rt *runtime) shutDown(allowance time.Duration) {
	// Calls of Drive from now on get a runtime of their own.
	rt.worker.mu.Lock()
	rt.worker.runtime = nil
	rt.worker.mu.Unlock()
	for _, stage := range []struct {
		mode mode
		wait time.Duration
	}{{draining, allowance}, {interrupting, 5 * abandonGrace}, {leaving, 5 * abandonGrace}} {
		rt.mu.Lock()
		rt.mode = stage.mode
		for _, rn := range rt.runners {
			rn.setMode(stage.mode)
		}
		rt.mu.Unlock()
		for deadline := time.Now().Add(stage.wait); !rt.isVacant() && time.Now().Before(deadline); {
			sleep(context.Background(), time.Until(deadline), rt.vacant)
		}
		if rt.isVacant() {
			return
		}
	}
}

func (rt *runtime) isVacant() bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.active == 0
}
