// Package pgtest gives this repository's tests a real PostgreSQL. A package
// that uses it declares
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
package pgtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/dev/devpg"
)

const (
	poolSize = 10
	patience = 60 * time.Second
)

// shared is the one server of a test binary.
var shared struct {
	inMain bool
	once   sync.Once
	server *devpg.Server
	err    error
}

// Main runs the tests, stops the server if one of them started it, and exits.
func Main(m *testing.M) {
	shared.inMain = true
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// URL returns the connection string of the server, which starts on first use.
func URL(t testing.TB) string {
	t.Helper()
	if !shared.inMain {
		t.Fatal("pgtest: add func TestMain(m *testing.M) { pgtest.Main(m) } to this package")
	}
	shared.once.Do(func() { shared.server, shared.err = devpg.Start(context.Background()) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.server.URL
}

// Driver names the database/sql driver under test: pgx's if
// STEPTABLE_TEST_DRIVER is "pgx" or "pgxpool", otherwise lib/pq's.
func Driver() string {
	if strings.HasPrefix(os.Getenv("STEPTABLE_TEST_DRIVER"), "pgx") {
		return "pgx"
	}
	return "postgres"
}

// Open returns a pool of at most ten connections, closed when the test ends.
func Open(t testing.TB) *sql.DB {
	t.Helper()
	return OpenURL(t, URL(t))
}

// OpenURL is Open for another address, such as a proxy's or a private server's.
func OpenURL(t testing.TB, url string) *sql.DB {
	t.Helper()
	var db *sql.DB
	if OnPgxPool() {
		db = stdlib.OpenDBFromPool(PgxPool(t, url))
	} else {
		var err error
		if db, err = Dial(url); err != nil {
			t.Fatalf("pgtest: %v", err)
		}
		db.SetMaxOpenConns(poolSize)
		db.SetMaxIdleConns(poolSize)
	}
	t.Cleanup(func() { _ = db.Close() }) // fault tests leave broken connections
	if err := db.PingContext(t.Context()); err != nil {
		t.Fatalf("pgtest: cannot connect (is DATABASE_URL right?): %v", err)
	}
	return db
}

// Dial is sql.Open with the driver under test, and no pgxpool behind it.
func Dial(url string) (*sql.DB, error) {
	if Driver() == "pgx" {
		url = withPgxMode(url)
	}
	return sql.Open(Driver(), url)
}

// OpenUnpooled is OpenURL with a new connection for each use.
func OpenUnpooled(t testing.TB, url string) *sql.DB {
	t.Helper()
	db, err := Dial(url)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(0)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Schema returns the name of a schema that no other test uses. It does not
// create the schema, but drops it through db when the test ends, with any shards under its name.
func Schema(t testing.TB, db *sql.DB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text()[:16])
	t.Cleanup(func() {
		var shards pq.StringArray
		// With no parameters, which a pooler could mix up.
		err := db.QueryRow(`SELECT array_agg(nspname)::text FROM pg_namespace WHERE starts_with(nspname, '` + name + `_')`).Scan(&shards)
		for _, schema := range append(shards, name) {
			err = errors.Join(err, dropSchema(db, schema))
		}
		if err != nil {
			t.Errorf("pgtest: drop schema %s: %v", name, err)
		}
	})
	return name
}

func dropSchema(db *sql.DB, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		_, err := db.ExecContext(ctx, "DROP SCHEMA IF EXISTS "+pq.QuoteIdentifier(name)+" CASCADE")
		// The drop can deadlock with the last statement of a killed worker.
		var state interface{ SQLState() string }
		if !errors.As(err, &state) || state.SQLState() != "40P01" {
			return err
		}
	}
}

// Eventually polls cond until it holds, and fails the test after a minute.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// BehindPooler reports whether the tests run under .ci/with-pgbouncer.
func BehindPooler() bool { return os.Getenv("STEPTABLE_TEST_POOLER") != "" }
