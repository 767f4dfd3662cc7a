package pg

import (
	"database/sql"
	"database/sql/driver"
	"io"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/steptable/steptable/internal/dev/pgtest"
)

// A new version of Go or of a driver that renames one of these fields fails here.
func TestUnexportedFieldsAreFound(t *testing.T) {
	t.Parallel()
	pool := pgtest.Open(t)
	pool.SetConnMaxLifetime(time.Hour)
	db, err := New(pool, Options{})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := db.take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.release()

	_, closable := valueOf[io.Closer](conn.poolEntry())
	_, dated := valueOf[time.Time](field(conn.poolEntry(), "createdAt"))
	for what, found := range map[string]bool{
		"the socket": conn.socket() != nil, "the pool's entry": closable, "its age": dated, "the lifetime": maxLifetime(pool) == time.Hour,
	} {
		if !found {
			t.Errorf("%s was not found", what)
		}
	}
}

func TestPgxPoolIsFoundBehindItsConnector(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	config.MaxConns, config.MaxConnLifetime = 7, time.Minute
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	type traced struct{ driver.Connector }
	plain := stdlib.GetPoolConnector(pool)
	for name, connector := range map[string]driver.Connector{"plain": plain, "wrapped": &traced{Connector: plain}} {
		db := sql.OpenDB(connector)
		defer db.Close()
		if db, err := New(db, Options{}); err != nil || db.PoolSize() != 7 || db.outer.lifetime != time.Minute {
			t.Errorf("%s: the pool's limits were not found; error %v", name, err)
		}
	}
}
