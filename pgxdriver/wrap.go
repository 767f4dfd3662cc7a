package pgxdriver

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/steptable/steptable/orchestrator"
)

// Wrap makes a pgx.Tx usable wherever an [orchestrator.Tx] is taken, so that a
// start, signal, cancel or task's completion happens if and only if you commit
// tx. It may be your own transaction or a step's.
func Wrap(tx pgx.Tx) orchestrator.Tx {
	if tx == nil {
		return (*hostTx)(nil) // refused on use; never silently outside a transaction
	}
	return &hostTx{tx}
}

type hostTx struct{ tx pgx.Tx }

func (h *hostTx) Commit() error { return h.tx.Commit(context.Background()) }

func (h *hostTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := h.tx.Exec(ctx, query, args...)
	return driver.RowsAffected(tag.RowsAffected()), err
}

// binary are the types that database/sql has a value for. The rest come as text.
var binary = pgx.QueryResultFormatsByOID{
	pgtype.BoolOID: 1, pgtype.ByteaOID: 1, pgtype.Int2OID: 1, pgtype.Int4OID: 1, pgtype.Int8OID: 1,
	pgtype.Float4OID: 1, pgtype.Float8OID: 1, pgtype.DateOID: 1, pgtype.TimestampOID: 1, pgtype.TimestamptzOID: 1,
}

// QueryContext reads the whole result, so that the host's connection is free when it returns.
func (h *hostTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := h.tx.Query(ctx, query, append([]any{binary}, args...)...)
	if err != nil {
		return nil, err
	}
	all := new(result)
	if all.rows, err = pgx.CollectRows(rows, func(pgx.CollectableRow) ([]driver.Value, error) { return all.decode(rows) }); err != nil {
		return nil, err
	}
	// Only database/sql can make a *sql.Rows. They outlive the closed *sql.DB.
	db := sql.OpenDB(all)
	defer db.Close()
	return db.QueryContext(ctx, "") //nolint:sqlclosecheck // the caller closes them
}

// result is a query's answer, and the least of a driver that gives it to database/sql.
type result struct {
	// columns is empty if rows is.
	columns []string
	rows    [][]driver.Value
}

func (r *result) decode(row pgx.Rows) ([]driver.Value, error) {
	fields := row.FieldDescriptions()
	values := make([]driver.Value, len(fields))
	for i, raw := range row.RawValues() {
		field := fields[i]
		if len(r.columns) == i {
			r.columns = append(r.columns, field.Name)
		}
		if raw == nil {
			continue
		}
		known, ok := row.TypeMap().TypeForOID(field.DataTypeOID)
		if !ok || binary[field.DataTypeOID] == 0 {
			values[i] = bytes.Clone(raw)
			continue
		}
		var err error
		if values[i], err = known.Codec.DecodeDatabaseSQLValue(row.TypeMap(), field.DataTypeOID, field.Format, raw); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (r *result) Connect(context.Context) (driver.Conn, error) { return resultConn{r}, nil }
func (r *result) Open(string) (driver.Conn, error)             { return resultConn{r}, nil }
func (r *result) Driver() driver.Driver                        { return r }
func (r *result) Columns() []string                            { return r.columns }
func (r *result) Close() error                                 { return nil }

func (r *result) Next(dest []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	copy(dest, r.rows[0])
	r.rows = r.rows[1:]
	return nil
}

type resultConn struct{ result *result }

func (resultConn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (resultConn) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (resultConn) Close() error                        { return nil }

func (c resultConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return c.result, nil
}
