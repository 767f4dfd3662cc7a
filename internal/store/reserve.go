package store

import (
	"context"
	"sync/atomic"

	"github.com/jmoiron/sqlx"
)

// Reserve keeps a few of the pool's connections for the engine, so that
// handlers that use up the pool cannot starve leases and commits.
type Reserve struct {
	store *Store
	// slots holds the idle connections, and nil for each one yet to be opened.
	slots  chan *sqlx.Conn
	closed atomic.Bool
}

// Reserve returns a reserve of n connections, which open when first needed.
func (s *Store) Reserve(n int) *Reserve {
	r := &Reserve{store: s, slots: make(chan *sqlx.Conn, n)}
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

// Close returns the connections to the pool: the idle ones now, the others when they are given back.
func (r *Reserve) Close() {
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

func (r *Reserve) take(ctx context.Context) (*sqlx.Conn, error) {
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
	}
	return conn, err
}

func (r *Reserve) give(conn *sqlx.Conn) {
	if r.slots <- conn; r.closed.Load() {
		r.Close()
	}
}
