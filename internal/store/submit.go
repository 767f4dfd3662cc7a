package store

import (
	"context"
	"errors"
)

// Submit runs f in the host's transaction, if there is one, or else in our own.
// f must be idempotent: our own is tried again if its outcome is unknown.
func Submit[T any](ctx context.Context, s *Store, host Querier, f func(*Tx) (T, error)) (T, error) {
	if host != nil {
		tx := &Tx{store: s, ctx: ctx, q: host, event: CommitEvent{Uncommitted: true}}
		value, err := f(tx)
		if err == nil {
			s.publish(&tx.event)
		}
		return value, err
	}
	for attempt := 1; ; attempt++ {
		value, err := InTx(ctx, s, f)
		if attempt == 3 || !worthRepeating(ctx, err) {
			return value, err
		}
	}
}

// SubmitSingle is Submit for an f that is fit for Single. It first tries a
// connection that a worker has to spare.
func SubmitSingle[T any](ctx context.Context, s *Store, host Querier, f func(*Tx) (T, error)) (T, error) {
	if host == nil {
		if value, tried, err := onSpare(ctx, s, f); tried && !worthRepeating(ctx, err) {
			return value, err
		}
	}
	return Submit(ctx, s, host, f)
}

// Glance is Read for an f that finds a few rows by key. It first tries a
// connection that a worker has to spare.
func Glance[T any](ctx context.Context, s *Store, f func(*Tx) (T, error)) (T, error) {
	if value, tried, err := onSpare(ctx, s, f); tried && !worthRepeating(ctx, err) {
		return value, err
	}
	return Read(ctx, s, f)
}

func onSpare[T any](ctx context.Context, s *Store, f func(*Tx) (T, error)) (value T, tried bool, err error) {
	r := s.lender.Load()
	if r == nil || len(r.free) == 0 || !r.lent.CompareAndSwap(false, true) {
		return value, false, nil
	}
	defer r.lent.Store(false)
	value, err = Single(ctx, r, f)
	return value, true, err
}

func worthRepeating(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, errCommitUnknown) || errors.Is(err, ErrBusy))
}
