package store

import (
	"cmp"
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
	// prepare, if set, returns the prepared form of a statement, or nil for none.
	prepare func(ctx context.Context, query string) (*sql.Stmt, error)
	event   CommitEvent
	// failure is the error of the first statement that had one.
	failure error
}

func (tx *Tx) fail(err error) error {
	err = tx.store.explain(err)
	tx.failure = cmp.Or(tx.failure, err)
	return err
}

// prepared returns nil if the query is to be sent as it is.
func (tx *Tx) prepared(query string) (*sql.Stmt, error) {
	// A frozen clock is written into the SQL, so no statement would be used twice.
	if tx.prepare == nil || tx.store.Clock.frozen.Load() != 0 {
		return nil, nil
	}
	return tx.prepare(tx.ctx, query)
}

func (tx *Tx) rows(template string, args []any) (*sql.Rows, error) {
	query := tx.store.SQL(template)
	if statement, err := tx.prepared(query); err != nil { //nolint:sqlclosecheck // it lasts as long as its connection
		return nil, err
	} else if statement != nil {
		return statement.QueryContext(tx.ctx, args...)
	}
	return tx.q.QueryContext(tx.ctx, query, args...)
}

// count returns how many rows a query has. Not reading them spares database/sql a goroutine.
func (tx *Tx) count(template string, args []any) (int64, error) {
	statement, err := tx.prepared(tx.store.SQL(template)) //nolint:sqlclosecheck // it lasts as long as its connection
	if err != nil {
		return 0, tx.fail(err)
	}
	if statement == nil {
		return tx.Exec(template, args...)
	}
	return tx.affected(statement.ExecContext(tx.ctx, args...))
}

// Exec runs a statement and returns how many rows it affected.
func (tx *Tx) Exec(template string, args ...any) (int64, error) {
	return tx.affected(tx.q.ExecContext(tx.ctx, tx.store.SQL(template), args...))
}

func (tx *Tx) affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, tx.fail(err)
	}
	return result.RowsAffected()
}

// query runs a statement and hands its rows to read.
func (tx *Tx) query(template string, args []any, read func(*sql.Rows) error) error {
	rows, err := tx.rows(template, args)
	if err != nil {
		return tx.fail(err)
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return tx.fail(err)
	}
	return tx.fail(rows.Err())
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
