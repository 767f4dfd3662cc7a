package devpg

import (
	"context"
	"database/sql"
	"os"
	"strings"
	"testing"
)

// query runs on a connection of its own, so that it works after a restart.
func query(t *testing.T, url, statement string) (string, error) {
	t.Helper()
	db, err := sql.Open("postgres", url)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var result string
	err = db.QueryRowContext(t.Context(), statement).Scan(&result)
	return result, err
}

func TestPrivateServer(t *testing.T) {
	t.Setenv("DATABASE_URL", "not used")
	starting, cancel := context.WithCancel(t.Context())
	server, err := StartPrivate(starting, map[string]string{"fsync": "on"})
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	expect := func(statement, want string) {
		t.Helper()
		if got, err := query(t, server.URL, statement); got != want || err != nil {
			t.Fatalf("%s = %q, %v; want %q", statement, got, err, want)
		}
	}
	expect("SHOW fsync", "on")
	expect("SHOW max_connections", "300")
	expect(`CREATE TABLE kept AS SELECT 1; CREATE UNLOGGED TABLE lost AS SELECT 1; SELECT 'made'`, "made")

	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect("SELECT count(*) FROM kept", "1")
	expect("SELECT count(*) FROM lost", "0") // only crash recovery empties an unlogged table

	if err := server.Crash(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := query(t, server.URL, "SELECT 1"); err == nil {
		t.Fatal("a crashed server answered")
	}
	if err := server.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect("SELECT count(*) FROM kept", "1")

	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(server.dir); err == nil {
		t.Errorf("Stop left %s behind", server.dir)
	}
}

func TestDatabaseURLIsUsedAndLeftAlone(t *testing.T) {
	t.Setenv("DATABASE_URL", "")
	own, err := Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer own.Stop()
	t.Setenv("DATABASE_URL", own.URL)

	named, err := Start(t.Context())
	if err != nil || named.URL != own.URL {
		t.Fatalf("Start = %+v, %v; want the server at %s", named, err, own.URL)
	}
	if named.Restart(t.Context()) == nil {
		t.Error("restarted a server that is not ours")
	}
	db, stop, err := Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	stop()
	if db.Ping() == nil {
		t.Error("stop left the pool open")
	}
	if _, err := query(t, own.URL, "SELECT 1"); err != nil {
		t.Errorf("stop ended a server that is not ours: %v", err)
	}

	t.Setenv("DATABASE_URL", strings.Replace(own.URL, "/postgres?", "/missing?", 1))
	if _, _, err := Open(t.Context()); err == nil || !strings.Contains(err.Error(), "DATABASE_URL") {
		t.Errorf("Open of a missing database = %v; want an error that names DATABASE_URL", err)
	}
}
