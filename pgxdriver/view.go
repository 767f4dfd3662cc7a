package pgxdriver

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// view is the step's transaction, or a savepoint in it, as a pgx.Tx.
type view struct {
	*lease
	// savepoint is empty for the transaction itself.
	savepoint string
	closed    atomic.Bool
}

// send runs f unless its statement would run outside the step's transaction, as
// it would after the handler's own COMMIT or ROLLBACK statement.
func (v *view) send(f func() error) error {
	return v.use(func() error {
		if v.closed.Load() || v.hasEnded() || v.conn.PgConn().TxStatus() == 'I' {
			return pgx.ErrTxClosed
		}
		return f()
	})
}

func (v *view) Begin(ctx context.Context) (pgx.Tx, error) {
	nested := &view{lease: v.lease, savepoint: v.nextSavepoint()}
	if _, err := v.Exec(ctx, "SAVEPOINT "+nested.savepoint); err != nil {
		return nil, err
	}
	return nested, nil
}

func (v *view) Commit(ctx context.Context) error   { return v.finish(ctx, "RELEASE SAVEPOINT ") }
func (v *view) Rollback(ctx context.Context) error { return v.finish(ctx, "ROLLBACK TO SAVEPOINT ") }

func (v *view) finish(ctx context.Context, command string) error {
	if v.savepoint == "" {
		return v.send(v.end)
	}
	defer v.closed.Store(true)
	_, err := v.Exec(ctx, command+v.savepoint)
	return err
}

func (v *view) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = v.send(func() (err error) { tag, err = v.conn.Exec(ctx, sql, args...); return err })
	return tag, err
}

func (v *view) Prepare(ctx context.Context, name, sql string) (described *pgconn.StatementDescription, err error) {
	err = v.send(func() (err error) { described, err = v.conn.Prepare(ctx, name, sql); return err })
	return described, err
}

func (v *view) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (n int64, err error) {
	err = v.send(func() (err error) { n, err = v.conn.CopyFrom(ctx, table, columns, source); return err })
	return n, err
}

func (v *view) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	var opened pgx.Rows
	err := v.send(func() (err error) {
		if opened, err = v.conn.Query(ctx, sql, args...); err == nil {
			v.opened(func() error { opened.Close(); return opened.Err() })
		}
		return err
	})
	return v.guardRows(opened, err)
}

func (v *view) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	var opened pgx.Row
	err := v.send(func() error {
		free := !v.conn.PgConn().IsBusy()
		if opened = v.conn.QueryRow(ctx, sql, args...); free {
			v.opened(func() error { return discard(opened) })
		}
		return nil
	})
	return row{opened, v.lease, err}
}

// discard reads a row that was never scanned.
func discard(r pgx.Row) error {
	if err := r.Scan(skipRow{}); !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	return nil
}

type skipRow struct{}

func (skipRow) ScanRow(pgx.Rows) error { return nil }

var errBatchBegins = errors.New("a batch cannot begin a transaction inside a step's; remove Batch.BeginTx")

func (v *view) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	var sent pgx.BatchResults
	err := v.send(func() error {
		if pgx.FailedBatchResults(b, errBatchBegins).Tx() != nil {
			return errBatchBegins
		}
		free := !v.conn.PgConn().IsBusy()
		if sent = v.conn.SendBatch(ctx, b); free {
			v.opened(sent.Close)
		}
		return nil
	})
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return batch{sent, v.lease}
}

// LargeObjects sets the one unexported field, as pgx has no constructor for another's Tx.
func (v *view) LargeObjects() (objects pgx.LargeObjects) {
	field := reflect.ValueOf(&objects).Elem().FieldByName("tx")
	reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem().Set(reflect.ValueOf(v))
	return objects
}

// Conn is nil once the handler has returned.
func (l *lease) Conn() (conn *pgx.Conn) {
	_ = l.use(func() error { conn = l.conn; return nil })
	return conn
}
