package main

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DBTX is a pool or a transaction.
type DBTX interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// Queries is the shop's own SQL, which knows nothing of steptable. Its tables
// share the engine's schema only so that the example leaves one schema behind.
type Queries struct {
	db     DBTX
	schema string
}

// WithTx returns queries that run in tx.
func (q *Queries) WithTx(tx pgx.Tx) *Queries { return &Queries{db: tx, schema: q.schema} }

func (q *Queries) sql(query string) string { return strings.ReplaceAll(query, "{s}", q.schema) }

// CreateShow adds a show, and the tables if they are missing.
func (q *Queries) CreateShow(ctx context.Context, seats int) (id int64, err error) {
	if _, err := q.db.Exec(ctx, q.sql(`
		CREATE TABLE IF NOT EXISTS {s}.ticket_show (id bigserial PRIMARY KEY, free int NOT NULL CHECK (free >= 0));
		CREATE TABLE IF NOT EXISTS {s}.ticket_order (
			key text PRIMARY KEY DEFAULT 'booking-' || gen_random_uuid(), show bigint NOT NULL, seats int NOT NULL, state text NOT NULL DEFAULT 'open')`)); err != nil {
		return 0, err
	}
	err = q.db.QueryRow(ctx, q.sql(`INSERT INTO {s}.ticket_show (free) VALUES ($1) RETURNING id`), seats).Scan(&id)
	return id, err
}

// FreeSeats counts the seats that nobody holds.
func (q *Queries) FreeSeats(ctx context.Context, show int64) (free int, err error) {
	err = q.db.QueryRow(ctx, q.sql(`SELECT free FROM {s}.ticket_show WHERE id = $1`), show).Scan(&free)
	return free, err
}

// TakeSeats reports whether there were enough. A negative number gives seats back.
func (q *Queries) TakeSeats(ctx context.Context, show int64, seats int) (bool, error) {
	tag, err := q.db.Exec(ctx, q.sql(`UPDATE {s}.ticket_show SET free = free - $2 WHERE id = $1 AND free >= $2`), show, seats)
	return tag.RowsAffected() == 1, err
}

// CreateOrder returns the new order's key.
func (q *Queries) CreateOrder(ctx context.Context, show int64, seats int) (key string, err error) {
	err = q.db.QueryRow(ctx, q.sql(`INSERT INTO {s}.ticket_order (show, seats) VALUES ($1, $2) RETURNING key`), show, seats).Scan(&key)
	return key, err
}

// SetOrderState records what the customer did.
func (q *Queries) SetOrderState(ctx context.Context, key, state string) error {
	_, err := q.db.Exec(ctx, q.sql(`UPDATE {s}.ticket_order SET state = $2 WHERE key = $1`), key, state)
	return err
}
