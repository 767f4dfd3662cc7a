package pg

import (
	"context"
	"errors"
	"reflect"

	"github.com/steptable/steptable/internal/text"
)

// Mode says what a transaction's function does, and so how it may be run.
type Mode int

const (
	// OneStatement promises that only one statement writes or locks, or that
	// Tx.Atomic is called before the first. On a tuned session that statement
	// commits by itself, which saves two round trips of three.
	OneStatement Mode = 1 << iota
	// Idempotent has the function run again if it was busy or its outcome is unknown.
	Idempotent
	// ByValue plans statements that are not prepared for their parameters, and so for one partition instead of all.
	ByValue
	readOnly
	byIndex
	// spare first tries a connection that a worker keeps and is not using.
	spare

	// Write may only find rows through indexes. It is the base of the modes above.
	Write Mode = 0
	// Read is read-only, leaves the planner free, and also works on a standby.
	Read = readOnly
	// ReadByIndex is Read for statements that bound their work with a LIMIT over
	// an index. Left free, the planner would bet on meeting enough rows early in a
	// scan of the whole table.
	ReadByIndex = readOnly | byIndex
	// ReadByKey is Read for a few rows that are found by key.
	ReadByKey = readOnly | spare
	// Request is for a caller's short write: Idempotent, OneStatement, and on a spare connection if there is one.
	Request = Idempotent | OneStatement | spare
)

func (m Mode) has(flag Mode) bool { return m&flag != 0 }

// Source is where a transaction runs: on the host's pool through the DB itself,
// on a ReservedPool, or inside the host's own transaction.
type Source interface{ owner() *DB }

func (db *DB) owner() *DB { return db }

type hostTx struct {
	*DB
	conn Conn
}

// In returns the host's transaction as a Source. Modes mean nothing there.
func (db *DB) In(tx Conn) Source { return hostTx{db, tx} }

// InTx runs f in a transaction.
//
// No statement runs on the pool itself, where lib/pq may run it twice. None runs
// outside a transaction unless the session is direct, because through PgBouncer
// another client's may run instead.
//
// InTx returns when ctx ends even if the network is silent, leaving f to finish
// by itself. So f must not share variables with its caller, and an error with no
// SQLSTATE leaves it unknown whether the transaction committed.
func InTx[T any](ctx context.Context, source Source, mode Mode, f func(*Tx) (T, error)) (T, error) {
	if host, ok := source.(hostTx); ok {
		return inHostTx(ctx, host, f)
	}
	if mode.has(spare) {
		if value, tried, err := onSpare(ctx, source.owner(), f); tried && !worthRepeating(ctx, err) {
			return value, err
		}
	}
	for attempt := 1; ; attempt++ {
		value, err := run(ctx, source.(connections), mode, f)
		if !mode.has(Idempotent) || attempt == 3 || !worthRepeating(ctx, err) {
			return value, err
		}
	}
}

func inHostTx[T any](ctx context.Context, host hostTx, f func(*Tx) (T, error)) (value T, err error) {
	if v := reflect.ValueOf(host.conn); v.Kind() == reflect.Pointer && v.IsNil() {
		return value, text.Invalid("the transaction given to WithTx is nil")
	}
	tx := &Tx{db: host.DB, ctx: ctx, q: host.conn, InHost: true, refusal: host.Unreachable()}
	if citus, err := host.onCitus(ctx, host.conn); err != nil {
		return value, err
	} else if citus {
		tx.citus = newForwarding("", false)
	}
	if value, err = f(tx); err == nil {
		tx.committed()
	}
	return value, err
}

func onSpare[T any](ctx context.Context, db *DB, f func(*Tx) (T, error)) (value T, tried bool, err error) {
	r := db.lender.Load()
	if r == nil || len(r.free) == 0 || !r.lent.CompareAndSwap(false, true) {
		return value, false, nil
	}
	defer r.lent.Store(false)
	value, err = run(ctx, sharedReserve{r, db}, OneStatement, f)
	return value, true, err
}

func worthRepeating(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (errors.Is(err, errCommitUnknown) || errors.Is(err, ErrBusy))
}
