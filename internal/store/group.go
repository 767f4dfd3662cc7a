package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/stack"
)

const (
	maxGroupRows  = 1000
	maxGroupBytes = 4 << 20
	minSplitRows  = 8
	// stalledAfter is how long a request queues behind a group before it sends one of its own.
	stalledAfter = 50 * time.Millisecond
	// groupLockTimeout keeps one request that waits for a lock from holding up the rest of its group.
	groupLockTimeout = "100ms"
)

// limitLockWaitSQL is a condition that always holds. Unless the given parameter
// is empty, it sets the transaction's lock timeout to that.
func limitLockWaitSQL(parameter string) string {
	return `CASE WHEN ` + parameter + ` = '' THEN true ELSE set_config('lock_timeout', ` + parameter + `, true) <> '' END`
}

// group stores the requests of concurrent callers in one statement. It never
// waits to fill a batch: one forms while the last commits.
type group[In, Out any] struct {
	// store runs a batch, and returns a result for each request.
	store func(ctx context.Context, batch []In) ([]Out, error)
	// together reports whether two requests may share a batch.
	together func(a, b In) bool
	size     func(In) int
	// split, if set, reports whether a batch is better sent as two at once.
	split func() bool

	mu      sync.Mutex
	queue   []*request[In, Out]
	senders int
}

type request[In, Out any] struct {
	ctx context.Context
	in  In
	// out and stored are set before done is closed.
	out    Out
	stored bool
	done   chan struct{}
	// answered is done once the caller has its answer, or has gone.
	answered sync.WaitGroup
}

// do reports false if the request may not have been stored, for whatever reason.
// The caller then tries it alone, and so gets the error that is its own.
func (g *group[In, Out]) do(ctx context.Context, in In) (out Out, stored bool) {
	r := &request[In, Out]{ctx: ctx, in: in, done: make(chan struct{})}
	r.answered.Add(1)
	defer r.answered.Done()
	g.mu.Lock()
	g.queue = append(g.queue, r)
	var stalled <-chan time.Time
	if g.senders == 0 {
		g.addSender()
	} else {
		stalled = time.After(stalledAfter)
	}
	g.mu.Unlock()
	for {
		select {
		case <-r.done:
			return r.out, r.stored
		case <-ctx.Done():
			return out, false
		case <-stalled:
			g.mu.Lock()
			if len(g.queue) > 0 && g.queue[0] == r {
				g.addSender()
			}
			if slices.Contains(g.queue, r) {
				stalled = time.After(stalledAfter)
			}
			g.mu.Unlock()
		}
	}
}

// addSender is called under the lock.
func (g *group[In, Out]) addSender() {
	g.senders++
	go func() {
		stack.Grow()
		for batch := g.next(); batch != nil; batch = g.next() {
			g.send(batch)
			// A caller in a loop asks again as soon as it has its answer. If the first
			// to do so were sent alone, the rest would wait out a commit of one row.
			for _, r := range batch {
				r.answered.Wait()
			}
		}
	}()
}

// next takes a batch from the queue, or retires the sender and returns nil.
func (g *group[In, Out]) next() (batch []*request[In, Out]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	size, rows := 0, maxGroupRows
	if g.senders == 1 && len(g.queue) >= minSplitRows && g.split != nil && g.split() {
		rows = min(rows, len(g.queue)/2)
		g.addSender()
	}
	g.queue = slices.DeleteFunc(g.queue, func(r *request[In, Out]) bool {
		if r.ctx.Err() != nil {
			return true
		}
		if len(batch) > 0 && (len(batch) == rows || size >= maxGroupBytes || !g.together(batch[0].in, r.in)) {
			return false
		}
		batch, size = append(batch, r), size+g.size(r.in)
		return true
	})
	if batch == nil {
		g.senders--
	}
	return batch
}

// send gives up only when every caller has.
func (g *group[In, Out]) send(batch []*request[In, Out]) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var gone atomic.Int32
	ins := make([]In, len(batch))
	for i, r := range batch {
		ins[i] = r.in
		defer context.AfterFunc(r.ctx, func() {
			if int(gone.Add(1)) == len(batch) {
				cancel()
			}
		})()
	}
	outs, err := g.store(ctx, ins)
	for i, r := range batch {
		if r.stored = err == nil; r.stored {
			r.out = outs[i]
		}
		close(r.done)
	}
}
