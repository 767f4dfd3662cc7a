package orchestrator_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// order is the payload of most tests.
type order struct {
	N     int            `json:"n,omitempty"`
	Note  string         `json:"note,omitempty"`
	At    time.Time      `json:"at,omitzero"`
	Items []int          `json:"items,omitempty"`
	Marks map[string]int `json:"marks,omitempty"`
}

// rig is a migrated schema of one test's own, and an engine on it that is not yet running.
type rig struct {
	*orchestrator.Engine
	t      testing.TB
	db     *sql.DB
	schema string
	logs   *logBuffer
}

func newRig(t testing.TB, config orchestrator.Config) *rig {
	t.Helper()
	db := pgtest.Open(t)
	r := &rig{t: t, db: db, schema: pgtest.Schema(t, db)}
	check(t, migrations.Up(t.Context(), db, migrations.Config{Schema: r.schema}))
	return r.replicaOn(pgtest.Open(t), config)
}

// replica returns another engine on the same schema, with a pool of its own.
func (r *rig) replica(config orchestrator.Config) *rig {
	return r.replicaOn(pgtest.Open(r.t), config)
}

func (r *rig) replicaOn(pool *sql.DB, config orchestrator.Config) *rig {
	r.t.Helper()
	replica := &rig{t: r.t, db: r.db, schema: r.schema, logs: new(logBuffer)}
	config.Schema, config.Logger = r.schema, slog.New(slog.NewTextHandler(replica.logs, nil))
	if config.PollInterval == 0 {
		config.PollInterval = 50 * time.Millisecond
	}
	if config.ShutdownTimeout == 0 {
		config.ShutdownTimeout = 100 * time.Millisecond
	}
	replica.Engine = must(orchestrator.New(pool, config))
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("engine log:\n%.4000s", replica.logs)
		}
	})
	return replica
}

// run runs the engine until the test ends, or until stop, which waits for it.
func (r *rig) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.t.Cleanup(stop)
	return stop
}

// define registers a process named "p".
func define[P any](r *rig, all ...steps.Step[P]) *orchestrator.Process[P] {
	r.t.Helper()
	return register(r, steps.Define("p", all...))
}

func register[P any](r *rig, definition steps.Definition[P]) *orchestrator.Process[P] {
	r.t.Helper()
	p, err := orchestrator.Register(r.t.Context(), r.Engine, definition)
	check(r.t, err)
	return p
}

// reach waits until the instance has the status.
func reach[P any](t testing.TB, p *orchestrator.Process[P], key string, status orchestrator.Status) (result orchestrator.Result[P]) {
	t.Helper()
	pgtest.Eventually(t, fmt.Sprintf("%s is %s", key, status), func() bool {
		result, _ = p.Get(t.Context(), key)
		if result.Status != status && result.Status.Final() && result.ParentID == "" {
			t.Fatalf("%s ended as %s (%s), want %s", key, result.Status, result.Reason, status)
		}
		return result.Status == status
	})
	return result
}

// history returns the entries that have one of the outcomes, or all of them.
func (r *rig) history(id string, outcomes ...orchestrator.Outcome) []orchestrator.Entry {
	r.t.Helper()
	var entries []orchestrator.Entry
	for entry, err := range r.History(r.t.Context(), id) {
		check(r.t, err)
		if len(outcomes) == 0 || slices.Contains(outcomes, entry.Outcome) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// wantPath compares the entries that have one of the outcomes with "step OUTCOME, step OUTCOME".
func (r *rig) wantPath(id, want string, outcomes ...orchestrator.Outcome) {
	r.t.Helper()
	var path []string
	for _, entry := range r.history(id, outcomes...) {
		path = append(path, strings.TrimSpace(entry.Step+" "+string(entry.Outcome)))
	}
	if got := strings.Join(path, ", "); got != want {
		r.t.Errorf("history:\n got %s\nwant %s", got, want)
	}
}

// exec runs SQL, with {s} for the schema, in a transaction so that it is safe through PgBouncer.
func (r *rig) exec(query string, args ...any) {
	r.t.Helper()
	tx := r.begin()
	_, err := tx.ExecContext(r.t.Context(), r.sql(query), args...)
	check(r.t, err)
	check(r.t, tx.Commit())
}

// value is exec for a query with one row and column.
func value[T any](r *rig, query string, args ...any) (v T) {
	r.t.Helper()
	tx := r.begin()
	defer tx.Rollback()
	check(r.t, tx.QueryRowContext(r.t.Context(), r.sql(query), args...).Scan(&v))
	return v
}

// begin opens a host's transaction, which is rolled back when the test ends.
func (r *rig) begin() *sql.Tx { return must(r.db.BeginTx(r.t.Context(), nil)) }

func (r *rig) sql(query string) string { return strings.ReplaceAll(query, "{s}", r.schema) }

func nothing[P any](context.Context, *P) error { return nil }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
