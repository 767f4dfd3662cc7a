package pgtest

import (
	"context"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// OnPgxPool reports whether STEPTABLE_TEST_DRIVER is "pgxpool", which puts a pgxpool behind every pool.
func OnPgxPool() bool { return os.Getenv("STEPTABLE_TEST_DRIVER") == "pgxpool" }

// PgxPool returns a pool of at most ten connections, closed when the test ends.
// STEPTABLE_TEST_PGX_MODE is its default_query_exec_mode, unless address has one.
func PgxPool(t testing.TB, address string) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(withPgxMode(address))
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	config.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	t.Cleanup(func() {
		closed := make(chan struct{})
		go func() { pool.Close(); close(closed) }()
		select {
		case <-closed:
		case <-time.After(patience):
			t.Errorf("pgtest: %d connections never came back to the pgxpool", pool.Stat().AcquiredConns())
		}
	})
	return pool
}

func withPgxMode(address string) string {
	const parameter = "default_query_exec_mode"
	mode := os.Getenv("STEPTABLE_TEST_PGX_MODE")
	parsed, err := url.Parse(address)
	if mode == "" || err != nil || parsed.Query().Has(parameter) {
		return address
	}
	query := parsed.Query()
	query.Set(parameter, mode)
	parsed.RawQuery = query.Encode()
	return parsed.String()
}
