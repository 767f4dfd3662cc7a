package store

import (
	"context"
	"sync"
	"sync/atomic"
)

// Reserve keeps a few of the pool's connections for the engine, so that
// handlers that use up the pool cannot starve leases and commits.
type Reserve struct {
	store *Store
	// free has a token for each connection that is idle or yet to be opened.
	free chan struct{}
	// lasting says that it is kept long enough for tuning its sessions to pay.
	lasting bool
	lent    atomic.Bool

	mu sync.Mutex
	// idle is taken from its end: the server process that ran last is the quickest to run again.
	idle   []*session
	closed bool
}

// Reserve returns a reserve of n connections, which open when first needed.
func (s *Store) Reserve(n int, lasting bool) *Reserve {
	r := &Reserve{store: s, free: make(chan struct{}, n), lasting: lasting}
	for range n {
		r.free <- struct{}{}
	}
	return r
}

// Fill opens the connections now, before any handler can take them.
func (r *Reserve) Fill(ctx context.Context) error {
	for range cap(r.free) {
		conn, err := r.takeIf(ctx, func() bool { return len(r.idle) > len(r.free) })
		if err != nil {
			return err
		}
		r.give(conn)
	}
	return nil
}

// Lend lets SubmitSingle and Glance use an idle connection, one at a time, until Close.
func (r *Reserve) Lend() { r.store.lender.Store(r) }

// Close lets go of the connections: the idle ones now, the others when they are given back.
func (r *Reserve) Close() {
	r.store.lender.CompareAndSwap(r, nil)
	r.mu.Lock()
	idle := r.idle
	r.idle, r.closed = nil, true
	r.mu.Unlock()
	for _, conn := range idle {
		r.store.give(conn)
	}
}

func (r *Reserve) owner() *Store { return r.store }

func (r *Reserve) take(ctx context.Context) (*session, error) {
	return r.takeIf(ctx, func() bool { return len(r.idle) > 0 })
}

// takeIf takes an idle connection if reuse, called under the lock, says so, and otherwise opens one.
func (r *Reserve) takeIf(ctx context.Context, reuse func() bool) (*session, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.free:
	}
	r.mu.Lock()
	if reuse() {
		conn := r.idle[len(r.idle)-1]
		r.idle = r.idle[:len(r.idle)-1]
		r.mu.Unlock()
		return conn, nil
	}
	r.mu.Unlock()
	conn, err := r.store.take(ctx)
	if err != nil {
		r.give(nil)
		return nil, err
	}
	conn.tunable = r.lasting
	return conn, nil
}

func (r *Reserve) give(conn *session) {
	r.mu.Lock()
	if conn != nil && !r.closed {
		r.idle, conn = append(r.idle, conn), nil
	}
	r.free <- struct{}{}
	r.mu.Unlock()
	r.store.give(conn)
}
