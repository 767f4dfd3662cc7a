package pg

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/stack"
)

// giveUpAfter bounds a whole transaction where the server's timeouts cannot be heard.
const giveUpAfter = 2 * statementTimeout

// connections is a Source that has connections to lend.
type connections interface {
	Source
	take(ctx context.Context) (*session, error)
	// give takes a connection back; nil stands for one that was lost.
	give(conn *session)
}

// take returns when ctx ends, which lib/pq does not while it greets a silent server.
func (db *DB) take(ctx context.Context) (*session, error) {
	var conn *session
	err, finished := await(ctx, func() error {
		opened, err := db.pool.Connx(ctx)
		if err != nil {
			return err
		}
		conn = &session{Conn: opened, db: db}
		return opened.Raw(func(driverConn any) error {
			conn.driverConn = driverConn
			return nil
		})
	}, func() { db.give(conn) })
	if !finished {
		return nil, ctx.Err()
	}
	return conn, err
}

func (db *DB) give(conn *session) {
	if conn != nil {
		conn.release()
	}
}

var errCommitUnknown = errors.New("the commit was not confirmed and may have happened")

type outcome[T any] struct {
	value T
	err   error
	// lost says that the connection is unusable, and stale that it was before we began.
	lost, stale bool
}

func transact[T any](ctx context.Context, source connections, mode Mode, f func(*Tx) (T, error)) (T, error) {
	db := source.owner()
	ctx, begun, cancel := db.bound(ctx)
	defer cancel()
	// After a restart of the database, every idle connection fails once.
	for stale := db.mayBeStale(); ; stale-- {
		conn, err := source.take(ctx)
		if err != nil {
			var none T
			return none, cmp.Or(whyEnded(ctx), err)
		}
		result, finished := await(ctx, func() outcome[T] { return runTx(ctx, db, conn, mode, begun, f) }, conn.discard)
		switch {
		case !finished:
			db.unkeep(conn)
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

func runTx[T any](ctx context.Context, db *DB, conn *session, mode Mode, begun func(), f func(*Tx) (T, error)) (result outcome[T]) {
	// A write runs to its end or its timeout. Watching a context would cost
	// lib/pq a goroutine for each statement.
	tx := &Tx{db: db, ctx: context.WithoutCancel(ctx), q: conn}
	if mode.has(readOnly) {
		tx.ctx, tx.readOnly = ctx, true
	}
	if err := conn.tune(tx.ctx, db); err != nil {
		return outcome[T]{err: err, lost: true, stale: true}
	}
	if conn.citus {
		tx.citus = newForwarding(db.settings.of(mode, true), !tx.readOnly)
	}
	if conn.tuned() {
		tx.prepare = conn.prepare
	}
	if conn.tuned() && mode.has(OneStatement) && !conn.citus {
		tx.autocommit = conn
	} else if _, err := conn.ExecContext(tx.ctx, conn.beginSQL(mode)); err != nil {
		return outcome[T]{err: err, lost: true, stale: true}
	}
	begun()
	if result.value, result.err = guarded(tx, f); tx.autocommit != nil {
		result.lost, result.err = tx.finishAutocommit(result.err)
	} else {
		result.lost, result.err = tx.finish(ctx, sessionTx{conn, context.WithoutCancel(ctx)}, result.err)
	}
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
	// After a failed statement COMMIT rolls back, and calls that a success.
	if err = cmp.Or(err, tx.failure, ctx.Err()); err != nil {
		return raw.Rollback() != nil || outlivesTransaction(err), err
	}
	if err := raw.Commit(); err != nil {
		return true, tx.db.explain(doubtful(err))
	}
	tx.committed()
	return false, nil
}

// finishAutocommit is finish for statements that have committed by themselves.
func (tx *Tx) finishAutocommit(err error) (lost bool, _ error) {
	if tx.failure != nil {
		err = doubtful(tx.failure)
		return errors.Is(err, errCommitUnknown) || outlivesTransaction(err), err
	}
	tx.committed()
	return false, err
}

// doubtful marks the error of a commit, unless it shows that there was none.
func doubtful(err error) error {
	if state := SQLState(err); state == "" || state == internalError || strings.HasPrefix(state, "57") || strings.HasPrefix(state, "08") {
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
