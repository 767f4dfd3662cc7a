package pgproxy_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// fixture is a table that is written through a proxy and read directly.
type fixture struct {
	*pgproxy.Proxy
	direct, proxied *sql.DB
	table           string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	direct := pgtest.Open(t)
	schema := pgtest.Schema(t, direct)
	if _, err := direct.Exec("CREATE SCHEMA " + schema + " CREATE TABLE notes (note text)"); err != nil {
		t.Fatal(err)
	}
	proxy := pgproxy.Start(t, pgtest.URL(t))
	return fixture{proxy, direct, pgtest.OpenURL(t, proxy.URL), schema + ".notes"}
}

func (f fixture) write(note string) error {
	tx, err := f.proxied.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Exec("INSERT INTO "+f.table+" VALUES ($1)", note); err != nil {
		return err
	}
	return tx.Commit()
}

func (f fixture) expectRows(t *testing.T, want int) {
	t.Helper()
	var got int
	if err := f.direct.QueryRow("SELECT count(*) FROM " + f.table).Scan(&got); err != nil || got != want {
		t.Fatalf("rows = %d, %v; want %d", got, err, want)
	}
}

func TestCommitFailsAfterCommitting(t *testing.T) {
	f := newFixture(t)
	f.DropNextCommitReply()
	if f.write("first") == nil {
		t.Error("the reply got through")
	}
	f.DropNextCommitReplyAfter("chosen")
	for i, note := range []string{"other", "chosen", "chosen"} {
		if err := f.write(note); (err != nil) != (i == 1) {
			t.Errorf("write %d (%s) = %v", i, note, err)
		}
	}
	f.expectRows(t, 4)
}

func TestFractionOfCommitReplies(t *testing.T) {
	f := newFixture(t)
	f.DropCommitReplies(0.3)
	const writes = 30
	failed := 0
	for range writes {
		if f.write("note") != nil {
			failed++
		}
	}
	if failed == 0 || failed == writes || failed != f.DroppedCommitReplies() {
		t.Errorf("%d of %d writes failed, and %d replies were dropped", failed, writes, f.DroppedCommitReplies())
	}
	f.expectRows(t, writes)
}

func TestCutEndsOnlyOpenConnections(t *testing.T) {
	f := newFixture(t)
	tx, err := f.proxied.Begin()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tx.Exec("INSERT INTO " + f.table + " VALUES ('lost')"); err != nil {
		t.Fatal(err)
	}
	f.Cut()
	if tx.Commit() == nil {
		t.Error("committed over a cut connection")
	}
	if err := f.write("kept"); err != nil {
		t.Fatal(err)
	}
	f.expectRows(t, 1)
}

func TestSilenceHoldsTrafficUntilResume(t *testing.T) {
	f := newFixture(t)
	f.Silence()
	defer f.Resume()
	written := make(chan error, 1)
	go func() { written <- f.write("held") }()
	select {
	case err := <-written:
		t.Fatalf("a write ended on a silent network: %v", err)
	case <-time.After(100 * time.Millisecond):
	}
	f.expectRows(t, 0)
	f.Resume()
	if err := <-written; err != nil {
		t.Fatal(err)
	}
	f.expectRows(t, 1)
}
