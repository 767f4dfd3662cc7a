package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// batchStalledAfter is how long an item queues behind a running batch before another begins beside it.
const batchStalledAfter = 100 * time.Millisecond

// batchItem is an attempt that waits for its part in a batch.
type batchItem struct {
	attempt *attempt
	in      handler.Input
	answer  chan batchAnswer
}

// batchAnswer is the handler's error for an item, or else what became of its result.
type batchAnswer struct {
	err    error
	result machine.Result
	// stored is set if the result has been committed.
	stored *store.Write
}

type batchKey struct {
	batch *handler.Batch
	// timeout may differ between versions.
	timeout time.Duration
}

// batchQueue gathers the attempts of one batch step while the last batch runs.
type batchQueue struct {
	batchKey
	runtime *runtime
	process string

	mu      sync.Mutex
	items   []*batchItem
	servers int
}

// batchOf returns the handler that takes the instance's attempt at this node together with others, or nil.
func (rt *runtime) batchOf(i *store.Instance, n *graph.Node) *handler.Batch {
	// One that is suspected of killing workers would bring the others under suspicion.
	if n.Kind != graph.Tx || !rt.lasting || i.State.Suspect() {
		return nil
	}
	c := rt.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	if own := c.own[i.Process]; own.Program != nil {
		return own.Batches[n.Handler]
	}
	return nil
}

// actInBatch is act for a batch step. Middleware runs around the item's wait and
// its commit, so its error cannot take back an item that has been stored.
func (a *attempt) actInBatch(in handler.Input) (machine.Result, error) {
	var answer batchAnswer
	_, err := a.callHandler(handler.WithInfo(a.ctx, a.info), in, func(context.Context, handler.Input) (handler.Output, error) {
		if answer.stored == nil {
			answer = a.runtime.batchQueue(a).join(&batchItem{a, in, make(chan batchAnswer, 1)})
		}
		return handler.Output{}, answer.err
	})
	switch {
	case answer.stored != nil && !errors.Is(err, handler.ErrCrash):
		a.mu.Lock()
		defer a.mu.Unlock()
		a.stored = answer.stored
		return answer.result, nil
	case answer.err != nil && err == nil: // a batch has no way to succeed without its transaction
		return machine.Result{}, answer.err
	}
	return answer.result, err
}

func (rt *runtime) batchQueue(a *attempt) *batchQueue {
	key := batchKey{a.batch, a.node.AttemptTimeout()}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.batches[key] == nil {
		rt.batches[key] = &batchQueue{batchKey: key, runtime: rt, process: a.instance.Process}
	}
	return rt.batches[key]
}

func (q *batchQueue) join(item *batchItem) batchAnswer {
	q.mu.Lock()
	if q.items = append(q.items, item); q.servers == 0 || len(q.items)%q.batch.Size == 0 {
		q.addServer()
	}
	q.mu.Unlock()
	stalled, ended := time.NewTicker(batchStalledAfter), item.attempt.ctx.Done()
	defer stalled.Stop()
	for {
		select {
		case answer := <-item.answer:
			return answer
		case <-stalled.C:
			q.mu.Lock()
			if len(q.items) > 0 && q.items[0] == item && !q.runtime.txSlots.exhausted() {
				q.addServer()
			}
			q.mu.Unlock()
		case <-ended:
			if ended = nil; q.leave(item) {
				return batchAnswer{err: transientError{item.attempt.ctx.Err()}}
			}
		}
	}
}

// leave reports whether the item was still in the queue.
func (q *batchQueue) leave(item *batchItem) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.items, item)
	if at >= 0 {
		q.items = slices.Delete(q.items, at, at+1)
	}
	return at >= 0
}

// addServer is called under the lock.
func (q *batchQueue) addServer() {
	q.servers++
	go func() {
		for q.withSlot(q.take) {
		}
	}()
}

// take returns the next batch, or retires the server and returns none.
func (q *batchQueue) take() []*batchItem {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.items), q.batch.Size)
	items := slices.Clone(q.items[:n])
	if q.items = slices.Delete(q.items, 0, n); n == 0 {
		q.servers--
	}
	return items
}

// withSlot waits for a Tx slot, and only then asks for the items to run. It reports whether there were any.
func (q *batchQueue) withSlot(items func() []*batchItem) bool {
	slots := q.runtime.txSlots
	_ = slots.acquire(context.Background(), q.process, 0, false) // it cannot fail without a deadline or displacement
	defer slots.releaseUnused(q.process)
	batch := items()
	some := len(batch) > 0
	q.run(batch)
	return some
}
