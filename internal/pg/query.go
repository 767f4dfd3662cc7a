package pg

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/tenant"
)

// Conn is a driver's transaction: ours or the host's.
type Conn interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Querier is a Tx, or something that embeds one.
type Querier interface {
	Exec(template string, args ...any) (int64, error)
	Query(template string, args []any, read func(*sql.Rows) error) error
	Scope() *tenant.Scope
	Secrets
}

// Tx runs statement templates in a transaction.
type Tx struct {
	// InHost marks the host's transaction, which may commit later or never.
	InHost bool
	// OnCommit, if set, is called after the commit or, in the host's transaction, after our part in it.
	OnCommit func()

	db  *DB
	ctx context.Context
	q   Conn
	// prepare, if set, returns the prepared form of a statement, or nil for none.
	prepare func(ctx context.Context, query string) (*sql.Stmt, error)
	// autocommit is the session, for as long as each statement commits by itself.
	autocommit *session
	// parent is what On was called on.
	parent *Tx
	// failure is the error of the first statement that had one.
	failure error
	// refusal is why no more statements may run; see SecretJSON.
	refusal              error
	readOnly, unconfined bool
	// citus is nil unless the database has Citus.
	citus *forwarding
}

// Atomic makes the statements that follow one transaction, if in mode OneStatement they were not.
func (tx *Tx) Atomic() error {
	if tx.autocommit == nil {
		return nil
	}
	tx.autocommit = nil
	_, err := tx.Exec("BEGIN")
	return err
}

func (tx *Tx) committed() {
	if tx.OnCommit != nil {
		tx.OnCommit()
	}
}

func (tx *Tx) fail(err error) error {
	tx.db.suspectCitus(err)
	err = tx.db.explain(err)
	for ; tx != nil; tx = tx.parent {
		tx.failure = cmp.Or(tx.failure, err)
	}
	return err
}

// prepared returns nil if the query is to be sent as it is.
func (tx *Tx) prepared(query string) (*sql.Stmt, error) {
	// A frozen clock is written into the SQL, so no statement would be used twice.
	if tx.prepare == nil || tx.db.Clock.frozen.Load() != 0 {
		return nil, nil
	}
	return tx.prepare(tx.ctx, query)
}

// ReadOnly reports whether the transaction was opened in a mode for reading.
func (tx *Tx) ReadOnly() bool { return tx.readOnly }

func (tx *Tx) rows(template string, args []any) (*sql.Rows, error) {
	query := tx.db.SQL(template)
	if statement, err := tx.prepared(query); err != nil { //nolint:sqlclosecheck // it lasts as long as its connection
		return nil, err
	} else if statement != nil {
		return statement.QueryContext(tx.ctx, args...)
	}
	return tx.q.QueryContext(tx.ctx, query, args...)
}

// Exec runs a statement and returns how many rows it affected or returned.
func (tx *Tx) Exec(template string, args ...any) (int64, error) {
	template, args, err := tx.admit(template, args)
	if err != nil {
		return 0, err
	}
	query := tx.db.SQL(template)
	// Without parameters it is one round trip already, and may be several statements.
	if len(args) > 0 {
		if statement, err := tx.prepared(query); err != nil { //nolint:sqlclosecheck // it lasts as long as its connection
			return 0, tx.fail(err)
		} else if statement != nil {
			return tx.affected(statement.ExecContext(tx.ctx, args...))
		}
	}
	return tx.affected(tx.q.ExecContext(tx.ctx, query, args...))
}

func (tx *Tx) affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, tx.fail(err)
	}
	return result.RowsAffected()
}

// Query runs a statement and hands its rows to read.
func (tx *Tx) Query(template string, args []any, read func(*sql.Rows) error) error {
	template, args, err := tx.admit(template, args)
	if err != nil {
		return err
	}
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

// ScanAll builds a T from each row.
func ScanAll[T any](tx Querier, template string, args []any, scan func(*sql.Rows, *T) error) ([]T, error) {
	var all []T
	err := tx.Query(template, args, func(rows *sql.Rows) error {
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
func Select[T any](tx Querier, template string, args ...any) ([]T, error) {
	var all []T
	err := tx.Query(template, args, func(rows *sql.Rows) error { return sqlx.StructScan(rows, &all) })
	if err != nil {
		return all, err
	}
	return all, tx.Decrypt(&all)
}

// Column returns a statement's only column.
func Column[T any](tx Querier, template string, args ...any) ([]T, error) {
	all, err := ScanAll(tx, template, args, func(rows *sql.Rows, value *T) error { return rows.Scan(value) })
	if err != nil {
		return all, err
	}
	return all, tx.Decrypt(&all)
}

// Get returns the first row as a struct, or ErrNotFound.
func Get[T any](tx Querier, template string, args ...any) (T, error) {
	return First(Select[T](tx, template, args...))
}

// Value returns the first row's only column, or ErrNotFound.
func Value[T any](tx Querier, template string, args ...any) (T, error) {
	return First(Column[T](tx, template, args...))
}

// First returns the first of a query's results, or ErrNotFound.
func First[T any](all []T, err error) (T, error) {
	var none T
	if err != nil {
		return none, err
	}
	if len(all) == 0 {
		return none, ErrNotFound
	}
	return all[0], nil
}
