package pgxdriver

import (
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// rows, row and batch stop reading from the connection when its lease ends.
type rows struct {
	pgx.Rows
	lease *lease
}

func (l *lease) guardRows(opened pgx.Rows, err error) (pgx.Rows, error) {
	if opened == nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	return rows{opened, l}, err
}

func (r rows) Close()          { _ = r.lease.use(func() error { r.Rows.Close(); return nil }) }
func (r rows) Err() error      { return r.lease.use(r.Rows.Err) }
func (r rows) Conn() *pgx.Conn { return r.lease.Conn() }
func (r rows) Scan(dest ...any) error {
	return r.lease.use(func() error { return r.Rows.Scan(dest...) })
}

func (r rows) Next() (more bool) {
	_ = r.lease.use(func() error { more = r.Rows.Next(); return nil })
	return more
}

func (r rows) Values() (values []any, err error) {
	err = r.lease.use(func() (err error) { values, err = r.Rows.Values(); return err })
	return values, err
}

func (r rows) RawValues() (values [][]byte) {
	_ = r.lease.use(func() error { values = r.Rows.RawValues(); return nil })
	return values
}

func (r rows) FieldDescriptions() (fields []pgconn.FieldDescription) {
	_ = r.lease.use(func() error { fields = r.Rows.FieldDescriptions(); return nil })
	return fields
}

type row struct {
	row   pgx.Row
	lease *lease
	err   error
}

func (r row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	return r.lease.use(func() error { return r.row.Scan(dest...) })
}

type batch struct {
	pgx.BatchResults
	lease *lease
}

func (b batch) Close() error { return b.lease.use(b.BatchResults.Close) }

func (b batch) Exec() (tag pgconn.CommandTag, err error) {
	err = b.lease.use(func() (err error) { tag, err = b.BatchResults.Exec(); return err })
	return tag, err
}

func (b batch) Query() (pgx.Rows, error) {
	var opened pgx.Rows
	err := b.lease.use(func() (err error) { opened, err = b.BatchResults.Query(); return err }) //nolint:sqlclosecheck // the caller closes them
	return b.lease.guardRows(opened, err)
}

func (b batch) QueryRow() pgx.Row {
	var opened pgx.Row
	err := b.lease.use(func() error { opened = b.BatchResults.QueryRow(); return nil })
	return row{opened, b.lease, err}
}
