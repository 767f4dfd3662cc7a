package store

import (
	"context"
	"sync/atomic"
)

// Reserve keeps a few of the pool's connections for the engine, so that
// handlers that use up the pool cannot starve leases and commits.
type Reserve struct {
	store *Store
	// slots holds the idle connections, and nil for each one yet to be opened.
	slots chan *session
	// lasting says that it is kept long enough for tuning its sessions to pay.
	lasting      bool
	closed, lent atomic.Bool
}

// Reserve returns a reserve of n connections, which open when first needed.
func (s *Store) Reserve(n int, lasting bool) *Reserve {
	r := &Reserve{store: s, slots: make(chan *session, n), lasting: lasting}
	for range n {
		r.slots <- nil
	}
	return r
}

// Fill opens the connections now, before any handler can take them.
func (r *Reserve) Fill(ctx context.Context) error {
	for range cap(r.slots) {
		conn, err := r.take(ctx)
		if err != nil {
			return err
		}
		r.give(conn)
	}
	return nil
}

// Lend lets SubmitSingle use an idle connection, one at a time, until Close.
func (r *Reserve) Lend() { r.store.lender.Store(r) }

// Close lets go of the connections: the idle ones now, the others when they are given back.
func (r *Reserve) Close() {
	r.store.lender.CompareAndSwap(r, nil)
	r.closed.Store(true)
	for range cap(r.slots) {
		select {
		case conn := <-r.slots:
			r.store.give(conn)
			r.slots <- nil
		default:
		}
	}
}

func (r *Reserve) owner() *Store { return r.store }

func (r *Reserve) take(ctx context.Context) (*session, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case conn := <-r.slots:
		if conn != nil {
			return conn, nil
		}
	}
	conn, err := r.store.take(ctx)
	if err != nil {
		r.give(nil)
		return nil, err
	}
	conn.tunable = r.lasting
	return conn, nil
}

func (r *Reserve) give(conn *session) {
	if r.slots <- conn; r.closed.Load() {
		r.Close()
	}
}
