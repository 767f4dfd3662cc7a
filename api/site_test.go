package api

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
)

// site is a schema, and once it is open an engine whose clock stands still.
type site struct {
	t      *testing.T
	db     *sql.DB
	schema string
	engine *orchestrator.Engine
}

func newSite(t *testing.T) *site {
	db := pgtest.Open(t)
	return &site{t: t, db: db, schema: pgtest.Schema(t, db)}
}

func (s *site) open(now time.Time, broken bool) {
	s.engine = must(orchestrator.New(pgtest.Open(s.t), orchestrator.Config{
		Schema: s.schema, Lease: time.Hour, PollInterval: 20 * time.Millisecond, DisableSweeper: true, Logger: slog.New(slog.DiscardHandler),
	}))(s.t)
	sealed.Open(s.engine).Store.Clock.Freeze(machine.TimeOf(now))
	s.registerProcesses(broken)
}

// background runs f until the test ends, or until stop.
func (s *site) background(f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := f(ctx); err != nil {
			s.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	s.t.Cleanup(stop)
	return stop
}

func (s *site) exec(query string, args ...any) {
	s.t.Helper()
	tx := must(s.db.BeginTx(s.t.Context(), nil))(s.t)
	defer tx.Rollback()
	must(tx.ExecContext(s.t.Context(), strings.ReplaceAll(query, "{s}", s.schema), args...))(s.t)
	check(s.t, tx.Commit())
}

func (s *site) value(query string) (value string) {
	s.t.Helper()
	check(s.t, s.db.QueryRowContext(s.t.Context(), strings.ReplaceAll(query, "{s}", s.schema)).Scan(&value))
	return value
}

func (s *site) await(condition string) {
	s.t.Helper()
	pgtest.Eventually(s.t, condition, func() bool { return s.value(condition) == "true" })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
