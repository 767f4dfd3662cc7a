package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jmoiron/sqlx"
)

// Querier is a transaction: ours or the host's.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Tx runs statement templates in a transaction.
type Tx struct {
	store *Store
	ctx   context.Context
	q     Querier
	// own is q, unless the transaction is the host's and may be on another pool.
	own  *sql.Tx
	news News
}

// Exec runs a statement and returns how many rows it affected.
func (tx *Tx) Exec(template string, args ...any) (int64, error) {
	result, err := tx.q.ExecContext(tx.ctx, tx.store.SQL(template), args...)
	if err != nil {
		return 0, tx.store.explain(err)
	}
	return result.RowsAffected()
}

// query runs a statement and hands its rows to read.
func (tx *Tx) query(template string, args []any, read func(*sql.Rows) error) error {
	rows, err := tx.rows(template, args)
	if err != nil {
		return tx.store.explain(err)
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return tx.store.explain(err)
	}
	return tx.store.explain(rows.Err())
}

// scanAll builds a T from each row.
func scanAll[T any](tx *Tx, template string, args []any, scan func(*sql.Rows, *T) error) ([]T, error) {
	var all []T
	err := tx.query(template, args, func(rows *sql.Rows) error {
		for rows.Next() {
			var item T
			if err := scan(rows, &item); err != nil {
				return err
			}
			all = append(all, item)
		}
		return nil
	})
	return all, err
}

// Select returns the rows as structs with db tags.
func Select[T any](tx *Tx, template string, args ...any) ([]T, error) {
	var all []T
	err := tx.query(template, args, func(rows *sql.Rows) error { return sqlx.StructScan(rows, &all) })
	return all, err
}

// Column returns a statement's only column.
func Column[T any](tx *Tx, template string, args ...any) ([]T, error) {
	return scanAll(tx, template, args, func(rows *sql.Rows, value *T) error { return rows.Scan(value) })
}

// Get returns the first row as a struct, or ErrNotFound.
func Get[T any](tx *Tx, template string, args ...any) (T, error) {
	return first(Select[T](tx, template, args...))
}

// Value returns the first row's only column, or ErrNotFound.
func Value[T any](tx *Tx, template string, args ...any) (T, error) {
	return first(Column[T](tx, template, args...))
}

func first[T any](all []T, err error) (T, error) {
	var none T
	if err != nil {
		return none, err
	}
	if len(all) == 0 {
		return none, ErrNotFound
	}
	return all[0], nil
}

func instanceNotFound(process, key string) error {
	return fmt.Errorf("instance %q of process %q: %w", key, process, ErrNotFound)
}
