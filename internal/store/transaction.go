package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/stack"
)

// giveUpAfter bounds a whole transaction where the server's timeouts cannot be heard.
const giveUpAfter = 2 * statementTimeout

// Source is where a transaction's connection comes from: the host's pool,
// through the Store itself, or a Reserve.
type Source interface {
	owner() *Store
	take(ctx context.Context) (*session, error)
	// give takes a connection back; nil stands for one that was lost.
	give(conn *session)
}

func (s *Store) owner() *Store { return s }

// take returns when ctx ends, which lib/pq does not while it greets a silent server.
func (s *Store) take(ctx context.Context) (*session, error) {
	var conn *session
	err, finished := await(ctx, func() error {
		opened, err := s.db.Connx(ctx)
		if err != nil {
			return err
		}
		conn = &session{Conn: opened, store: s}
		return opened.Raw(func(driverConn any) error {
			conn.driverConn = driverConn
			return nil
		})
	}, func() { s.give(conn) })
	if !finished {
		return nil, ctx.Err()
	}
	return conn, err
}

func (s *Store) give(conn *session) {
	if conn != nil {
		conn.release()
	}
}

// txKind is what a transaction's function may do.
type txKind int

const (
	writing txKind = iota
	reading
	oneStatement
)

// InTx runs f in a transaction that may only find rows through indexes.
//
// No statement runs on the pool itself, where lib/pq may run it twice. None runs
// outside a transaction unless the session is direct, because through PgBouncer
// another client's may run instead.
//
// InTx returns when ctx ends even if the network is silent, leaving f to finish
// by itself. So f must not share variables with its caller, and an error with no
// SQLSTATE leaves it unknown whether the transaction committed.
func InTx[T any](ctx context.Context, source Source, f func(*Tx) (T, error)) (T, error) {
	return transact(ctx, source, writing, f)
}

// Single is InTx for an f of which only one statement writes or locks. On a tuned
// session that statement commits by itself, which saves two round trips of three.
func Single[T any](ctx context.Context, source Source, f func(*Tx) (T, error)) (T, error) {
	return transact(ctx, source, oneStatement, f)
}

// Read is InTx for a read-only transaction, with a free hand for the planner.
// It also works on a standby.
func Read[T any](ctx context.Context, source Source, f func(*Tx) (T, error)) (T, error) {
	return transact(ctx, source, reading, f)
}

// Do is InTx with no result.
func Do(ctx context.Context, source Source, f func(*Tx) error) error {
	_, err := InTx(ctx, source, func(tx *Tx) (struct{}, error) { return struct{}{}, f(tx) })
	return err
}

var errCommitUnknown = errors.New("the commit was not confirmed and may have happened")

type outcome[T any] struct {
	value T
	err   error
	// lost says that the connection is unusable, and stale that it was before we began.
	lost, stale bool
}

func transact[T any](ctx context.Context, source Source, kind txKind, f func(*Tx) (T, error)) (T, error) {
	s := source.owner()
	ctx, begun, cancel := s.bound(ctx)
	defer cancel()
	// After a restart of the database, every idle connection fails once.
	for stale := s.mayBeStale(); ; stale-- {
		conn, err := source.take(ctx)
		if err != nil {
			var none T
			return none, cmp.Or(whyEnded(ctx), err)
		}
		result, finished := await(ctx, func() outcome[T] { return runTx(ctx, conn, kind, begun, f) }, conn.discard)
		switch {
		case !finished:
			s.unkeep(conn)
			time.AfterFunc(lockTimeout, conn.sever) // harmless if it has been discarded by then
			source.give(nil)
		case result.lost:
			conn.discard()
			source.give(nil)
		default:
			source.give(conn)
		}
		if !finished || result.err != nil && ctx.Err() != nil {
			return result.value, errors.Join(whyEnded(ctx), result.err)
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
		stack.Grow()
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

func runTx[T any](ctx context.Context, conn *session, kind txKind, begun func(), f func(*Tx) (T, error)) (result outcome[T]) {
	s := conn.store
	// A write runs to its end or its timeout. Watching a context would cost
	// lib/pq a goroutine for each statement.
	tx := &Tx{store: s, ctx: context.WithoutCancel(ctx), q: conn}
	if kind == reading {
		tx.ctx = ctx
	}
	if err := conn.tune(tx.ctx, s); err != nil {
		return outcome[T]{err: err, lost: true, stale: true}
	}
	if conn.tuned() {
		tx.prepare = conn.prepare
	}
	if conn.tuned() && kind == oneStatement {
		begun()
		result.value, result.err = guarded(tx, f)
		result.lost, result.err = tx.finishSingle(result.err)
		return result
	}
	raw, err := tx.begin(conn, kind)
	if err != nil {
		return outcome[T]{err: err, lost: true, stale: true}
	}
	if !conn.tuned() {
		_, result.err = tx.q.ExecContext(tx.ctx, s.settings.of(kind))
	}
	begun()
	if result.err == nil {
		result.value, result.err = guarded(tx, f)
	}
	result.lost, result.err = tx.finish(ctx, raw, result.err)
	return result
}

func (tx *Tx) begin(conn *session, kind txKind) (driver.Tx, error) {
	if conn.tuned() {
		raw := sessionTx{conn, tx.ctx}
		return raw, raw.exec("BEGIN")
	}
	raw, err := conn.BeginTx(tx.ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted, ReadOnly: kind == reading})
	tx.q = raw
	return raw, err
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
	// After a failed statement COMMIT rolls back, and calls that a success.
	if err = cmp.Or(err, tx.failure, ctx.Err()); err != nil {
		return raw.Rollback() != nil || outlivesTransaction(err), err
	}
	if err := raw.Commit(); err != nil {
		return true, tx.store.explain(doubtful(err))
	}
	tx.store.publish(&tx.event)
	return false, nil
}

// finishSingle is finish for statements that have committed by themselves.
func (tx *Tx) finishSingle(err error) (lost bool, _ error) {
	if tx.failure != nil {
		err = doubtful(tx.failure)
		return errors.Is(err, errCommitUnknown) || outlivesTransaction(err), err
	}
	tx.store.publish(&tx.event)
	return false, err
}

// doubtful marks the error of a commit, unless it shows that there was none.
func doubtful(err error) error {
	if state := SQLState(err); state == "" || strings.HasPrefix(state, "57") || strings.HasPrefix(state, "08") {
		return fmt.Errorf("%w: %w", errCommitUnknown, err)
	}
	return err
}

// outlivesTransaction reports whether the connection would keep failing: it is
// read-only, a migration has outdated what it prepared, or the host has deallocated that.
func outlivesTransaction(err error) bool {
	state := SQLState(err)
	return state == "25006" || state == "0A000" || state == "26000"
}
