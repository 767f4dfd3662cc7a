package pg

import (
	"context"
	"database/sql/driver"
	"io"
	"net"
	"reflect"
	"time"
)

// discard closes the connection instead of returning it to the pool.
func (c *session) discard() {
	c.db.unkeep(c)
	_ = c.Raw(func(conn any) error {
		c.closeDriver(conn)
		return driver.ErrBadConn
	})
}

// closeDriver comes before database/sql's own close, which would first close
// each statement, and wait for a silent network.
func (c *session) closeDriver(conn any) {
	if execer, ok := conn.(driver.ExecerContext); ok && c.db.outer != nil {
		// A pgxpool would lend it out again as it is, unless it is broken or in a transaction.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = execer.ExecContext(ctx, "BEGIN", nil)
	} else if closer, ok := conn.(io.Closer); ok {
		_ = closer.Close()
	}
}

// socketFields is where each driver's connection keeps its net.Conn.
var socketFields = map[string][]string{
	"github.com/lib/pq":              {"c"},
	"github.com/jackc/pgx/v5/stdlib": {"conn", "pgConn", "conn"},
}

// socket is nil for a driver that is not known.
func (c *session) socket() net.Conn {
	conn := reflect.ValueOf(c.driverConn)
	socket, _ := valueOf[net.Conn](field(conn, socketFields[packageOf(conn)]...))
	return socket
}

// sever fails the statement that is waiting on the connection, which would
// otherwise take up a place in the host's pool for as long as the network is
// silent. The connection must never go back to the pool.
func (c *session) sever() {
	if socket := c.socket(); socket != nil {
		_ = socket.Close()
	}
}

// evict frees the connection's place in the pool although its sql.Tx cannot end.
// Rows that were scanned into sql.RawBytes and never closed hold a lock for which
// Tx.Rollback and Conn.Close wait forever, and nothing exported gets past it.
func (c *session) evict() {
	var pooled io.Closer
	_ = c.Raw(func(conn any) error {
		c.closeDriver(conn)
		pooled, _ = valueOf[io.Closer](c.poolEntry())
		return nil
	})
	if pooled != nil {
		_ = pooled.Close()
	}
}

// poolEntry is database/sql's record of the connection.
func (c *session) poolEntry() reflect.Value { return field(reflect.ValueOf(c.Conn.Conn), "dc") }
