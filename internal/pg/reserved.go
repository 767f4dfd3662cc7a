package pg

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// expiryCheck is how often kept connections are checked against the host's lifetime.
const expiryCheck = 500 * time.Millisecond

// ReservedPool keeps a few of the pool's connections for the engine, so that
// handlers that use up the pool cannot starve leases and commits. Where other
// reserves already keep half the pool, it borrows a connection for each use instead.
type ReservedPool struct {
	db *DB
	// free has a token for each connection that is idle or yet to be opened.
	free chan struct{}
	// lasting says that it is kept long enough for tuning its sessions to pay.
	lasting bool
	lent    atomic.Bool

	mu sync.Mutex
	// idle is taken from its end: the server process that ran last is the quickest to run again.
	idle []*session
	// kept also has those that are in use, and may have some that have since been lost.
	kept []*session
	// successor takes the place of outgoing as soon as that is idle.
	outgoing, successor *session
	closed              bool
}

// Reserve returns a reserve of n connections, which open when first needed.
func (db *DB) Reserve(n int, lasting bool) *ReservedPool {
	r := &ReservedPool{db: db, free: make(chan struct{}, n), lasting: lasting}
	for range n {
		r.free <- struct{}{}
	}
	return r
}

// Fill opens the connections now, before any handler can take them.
func (r *ReservedPool) Fill(ctx context.Context) error {
	for range cap(r.free) {
		conn, err := r.takeIf(ctx, func() bool { return len(r.idle) > len(r.free) })
		if err != nil {
			return err
		}
		r.give(conn)
	}
	return nil
}

// Lend lets the modes Request and ReadByKey use an idle connection, one at a time, until Close.
func (r *ReservedPool) Lend() { r.db.lender.Store(r) }

// Close lets go of the connections: the idle ones now, the others when they are given back.
func (r *ReservedPool) Close() {
	r.db.lender.CompareAndSwap(r, nil)
	r.mu.Lock()
	idle := r.idle
	r.idle, r.closed = nil, true
	r.mu.Unlock()
	for _, conn := range idle {
		r.db.give(conn)
	}
}

func (r *ReservedPool) owner() *DB { return r.db }

func (r *ReservedPool) take(ctx context.Context) (*session, error) {
	return r.takeIf(ctx, func() bool { return len(r.idle) > 0 })
}

// takeIf takes an idle connection if reuse, called under the lock, says so, and otherwise opens one.
func (r *ReservedPool) takeIf(ctx context.Context, reuse func() bool) (*session, error) {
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
	conn, err := r.db.take(ctx)
	if err != nil {
		r.give(nil)
		return nil, err
	}
	if r.db.keep() {
		r.mu.Lock()
		r.adopt(conn)
		r.mu.Unlock()
	}
	return conn, nil
}

// adopt marks a connection as kept. The caller holds the lock.
func (r *ReservedPool) adopt(conn *session) {
	var known bool
	if conn.openedAt, known = valueOf[time.Time](field(conn.poolEntry(), "createdAt")); !known {
		conn.openedAt = time.Now()
	}
	conn.tunable = r.lasting
	conn.kept.Store(true)
	r.kept = append(slices.DeleteFunc(r.kept, func(c *session) bool { return !c.kept.Load() }), conn)
}

func (r *ReservedPool) give(conn *session) {
	r.mu.Lock()
	if conn != nil && conn.kept.Load() && !r.closed {
		r.idle = append(r.idle, conn)
		conn = r.swapOutgoing()
	}
	r.free <- struct{}{}
	r.mu.Unlock()
	r.db.give(conn)
}

// ReplaceExpired replaces the connections that outlive the host's limit, until ctx ends.
func (r *ReservedPool) ReplaceExpired(ctx context.Context) {
	for Pause(ctx, expiryCheck) {
		r.dropSuccessor()
		r.mu.Lock()
		kept := slices.Clone(r.kept)
		r.mu.Unlock()
		for _, conn := range kept {
			if conn.kept.Load() && r.db.expired(conn) && !r.replace(ctx, conn) {
				break
			}
		}
	}
	r.dropSuccessor()
}

// replace takes the new connection before it lets go of the old, or handlers that
// wait for the pool would get the place. It reports whether the old one is gone.
func (r *ReservedPool) replace(ctx context.Context, old *session) bool {
	ctx, cancel := context.WithTimeout(ctx, r.db.IdleTxTimeout)
	defer cancel()
	successor, err := r.db.take(ctx)
	if err != nil {
		if ctx.Err() == nil {
			r.expel(old) // the lifetime holds even when no new connection can be opened
		}
		return false
	}
	r.mu.Lock()
	r.outgoing, r.successor = old, successor
	replaced := r.swapOutgoing()
	r.mu.Unlock()
	r.db.give(replaced)
	return replaced != nil
}

// expel lets go of a connection now if it is idle, and otherwise when it is given back.
func (r *ReservedPool) expel(conn *session) {
	r.mu.Lock()
	r.db.unkeep(conn)
	i := slices.Index(r.idle, conn)
	if i >= 0 {
		r.idle = slices.Delete(r.idle, i, i+1)
	}
	r.mu.Unlock()
	if i >= 0 {
		conn.release()
	}
}

// swapOutgoing returns the connection that it replaced, or nil. The caller holds the lock.
func (r *ReservedPool) swapOutgoing() *session {
	old := r.outgoing
	i := slices.Index(r.idle, old)
	if i < 0 {
		return nil
	}
	old.kept.Store(false) // the successor inherits its place in the count
	r.adopt(r.successor)
	r.idle[i], r.outgoing, r.successor = r.successor, nil, nil
	return old
}

// dropSuccessor gives back a successor whose predecessor was lost, or is still busy.
func (r *ReservedPool) dropSuccessor() {
	r.mu.Lock()
	unused := r.successor
	r.outgoing, r.successor = nil, nil
	r.mu.Unlock()
	r.db.give(unused)
}
