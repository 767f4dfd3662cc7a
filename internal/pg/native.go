package pg

import (
	"context"
	"reflect"
)

// OnPgx reports whether a step's Loan would be of a pgx connection. It asks a
// connection, because a wrapper may show pgx's driver and still hide that.
func (db *DB) OnPgx(ctx context.Context) (bool, error) {
	conn, err := db.take(ctx)
	if err != nil {
		return false, err
	}
	defer db.give(conn)
	return packageOf(reflect.ValueOf(conn.driverConn)) == "github.com/jackc/pgx/v5/stdlib", nil
}
