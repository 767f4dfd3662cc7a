package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
)

const (
	statementTimeout = 30 * time.Second
	lockTimeout      = 2 * time.Second
	// giveUpAfter bounds a whole transaction where the server's timeouts cannot be heard.
	giveUpAfter = 2 * statementTimeout
)

// settings are the first statement of each kind of transaction.
type settings struct{ read, write string }

func newSettings(patience time.Duration) settings {
	read := fmt.Sprintf("SET LOCAL statement_timeout = %d; SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d; SET LOCAL jit = off",
		statementTimeout.Milliseconds(), lockTimeout.Milliseconds(), patience.Milliseconds())
	// The engine's statements all look rows up by key. Queue tables change size
	// faster than their statistics, so the planner is left no other choice.
	return settings{read: read, write: read + "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL plan_cache_mode = force_generic_plan"}
}

// Source is where a transaction's connection comes from: the host's pool,
// through the Store itself, or a Reserve.
type Source interface {
	owner() *Store
	take(ctx context.Context) (*sqlx.Conn, error)
	// give takes a connection back; nil stands for one that was lost.
	give(conn *sqlx.Conn)
}

func (s *Store) owner() *Store                                { return s }
func (s *Store) take(ctx context.Context) (*sqlx.Conn, error) { return s.db.Connx(ctx) }

func (s *Store) give(conn *sqlx.Conn) {
	if conn != nil {
		_ = conn.Close()
	}
}

// InTx runs f in a transaction that may only find rows through indexes.
//
// Every statement runs in a transaction, because outside one lib/pq may run it
// twice, and through PgBouncer may run another client's instead.
//
// InTx returns when ctx ends even if the network is silent, leaving f to finish
// by itself. So f must not share variables with its caller, and an error with no
// SQLSTATE leaves it unknown whether the transaction committed.
func InTx[T any](ctx context.Context, source Source, f func(*Tx) (T, error)) (T, error) {
	return transact(ctx, source, false, f)
}

// Read is InTx for a read-only transaction, with a free hand for the planner.
// It also works on a standby.
func Read[T any](ctx context.Context, source Source, f func(*Tx) (T, error)) (T, error) {
	return transact(ctx, source, true, f)
}

// Do is InTx with no result.
func Do(ctx context.Context, source Source, f func(*Tx) error) error {
	_, err := InTx(ctx, source, func(tx *Tx) (struct{}, error) { return struct{}{}, f(tx) })
	return err
}

// Submit runs f in the host's transaction, if there is one, or else in our own.
// f must be idempotent: our own is tried again if its outcome is unknown.
func Submit[T any](ctx context.Context, s *Store, host Querier, f func(*Tx) (T, error)) (T, error) {
	if host != nil {
		tx := &Tx{store: s, ctx: ctx, q: host, news: News{Uncommitted: true}}
		value, err := f(tx)
		if err == nil {
			s.publish(&tx.news)
		}
		return value, err
	}
	for attempt := 1; ; attempt++ {
		value, err := InTx(ctx, s, f)
		if attempt == 3 || ctx.Err() != nil || !errors.Is(err, errCommitUnknown) && !errors.Is(err, ErrBusy) {
			return value, err
		}
	}
}

var errCommitUnknown = errors.New("the commit was not confirmed and may have happened")

type outcome[T any] struct {
	value T
	err   error
	// lost says that the connection is unusable, and stale that it was before we began.
	lost, stale bool
}

func transact[T any](ctx context.Context, source Source, readOnly bool, f func(*Tx) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	// After a restart of the database, every idle connection fails once.
	for stale := source.owner().db.Stats().OpenConnections; ; stale-- {
		conn, err := source.take(ctx)
		if err != nil {
			var none T
			return none, err
		}
		result, finished := await(ctx, func() outcome[T] { return runTx(ctx, source.owner(), conn, readOnly, f) }, func() { discard(conn) })
		switch {
		case !finished:
			source.give(nil)
		case result.lost:
			discard(conn)
			source.give(nil)
		default:
			source.give(conn)
		}
		if !finished || result.err != nil && ctx.Err() != nil {
			return result.value, errors.Join(ctx.Err(), result.err)
		}
		if !result.stale || stale <= 0 {
			return result.value, result.err
		}
	}
}

// await runs work and waits for it until ctx ends, which lib/pq cannot do on a
// silent network. If it gives up, abandoned is called once work returns.
func await[T any](ctx context.Context, work func() T, abandoned func()) (result T, finished bool) {
	done := make(chan T)
	go func() {
		select {
		case done <- work():
		case <-ctx.Done():
			abandoned()
		}
	}()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}

func runTx[T any](ctx context.Context, s *Store, conn *sqlx.Conn, readOnly bool, f func(*Tx) (T, error)) (result outcome[T]) {
	// A write runs to its end or its timeout. Watching a context would cost
	// lib/pq a goroutine for each statement.
	queryCtx, setUp := context.WithoutCancel(ctx), s.settings.write
	if readOnly {
		queryCtx, setUp = ctx, s.settings.read
	}
	raw, err := conn.BeginTx(queryCtx, &sql.TxOptions{Isolation: sql.LevelReadCommitted, ReadOnly: readOnly})
	if err != nil {
		return outcome[T]{err: err, lost: true, stale: true}
	}
	tx := &Tx{store: s, ctx: queryCtx, q: raw, own: raw}
	if _, result.err = raw.ExecContext(queryCtx, setUp); result.err == nil {
		result.value, result.err = guarded(tx, f)
	}
	result.lost, result.err = tx.finish(ctx, raw, result.err)
	return result
}

// guarded keeps a panic in our goroutine from taking the host down.
func guarded[T any](tx *Tx, f func(*Tx) (T, error)) (value T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, p)
		}
	}()
	return f(tx)
}

// finish commits unless there is an error or the caller has gone.
func (tx *Tx) finish(ctx context.Context, raw driver.Tx, err error) (lost bool, _ error) {
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		// 25006 is a primary that has become a standby; the pool would keep the connection.
		return raw.Rollback() != nil || SQLState(err) == "25006", err
	}
	if err := raw.Commit(); err != nil {
		if state := SQLState(err); state == "" || strings.HasPrefix(state, "57") || strings.HasPrefix(state, "08") {
			err = fmt.Errorf("%w: %w", errCommitUnknown, err)
		}
		return true, tx.store.explain(err)
	}
	tx.store.publish(&tx.news)
	return false, nil
}

// discard closes a connection instead of returning it to the pool.
func discard(conn *sqlx.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
