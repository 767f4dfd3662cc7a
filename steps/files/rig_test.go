package files_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// rig is a running engine, with a clock that moves only when told to.
type rig struct {
	*orchestrator.Engine
	t        *testing.T
	db       *sql.DB
	schema   string
	handlers *files.Handlers
	now      time.Time

	mu  sync.Mutex
	ran []string
}

func newRig(t *testing.T) *rig {
	db := pgtest.Open(t)
	first := &rig{t: t, db: db, schema: pgtest.Schema(t, db), now: time.Date(2031, 1, 1, 9, 0, 0, 0, time.UTC)}
	first.check(migrations.Up(t.Context(), db, migrations.Config{Schema: first.schema}))
	return first.replica()
}

// replica starts another engine on the same tables, with no handlers yet.
func (r *rig) replica() *rig {
	other := &rig{t: r.t, db: r.db, schema: r.schema, now: r.now, handlers: must(files.NewHandlers(files.Config{}))}
	other.Engine = must(orchestrator.New(pgtest.Open(r.t), orchestrator.Config{
		Schema: r.schema, PollInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}))
	other.advance(0)
	r.check(other.ServeFiles(other.handlers))
	done := make(chan error)
	go func() { done <- other.Run(r.t.Context()) }()
	r.t.Cleanup(func() { r.check(<-done) })
	return other
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) advance(d time.Duration) {
	r.now = r.now.Add(d)
	sealed.Open[*worker.Worker](r.Engine).Store.Clock.Freeze(machine.TimeOf(r.now))
}

// record registers handlers that note their calls; see paths.
func (r *rig) record(names ...string) {
	for _, name := range names {
		r.check(files.Handle(r.handlers, name, func(_ context.Context, vars files.Vars) (files.Vars, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.ran = append(r.ran, name); vars["x"] != nil {
				r.ran[len(r.ran)-1] += fmt.Sprintf("(%v)", vars["x"])
			}
			switch name {
			case "reject":
				return nil, steps.Reject("no")
			case "count":
				return files.Vars{"n": must(vars["n"].(json.Number).Int64()) + 1}, nil
			case "double":
				return files.Vars{"y": 2 * must(vars["x"].(json.Number).Int64())}, nil
			}
			return nil, nil
		}))
	}
}

func (r *rig) calls() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.ran, " ")
}

func (r *rig) deploy(source string) []orchestrator.Deployment {
	r.t.Helper()
	deployed, err := r.Deploy(r.t.Context(), load(r.t, source))
	r.check(err)
	return deployed
}

func (r *rig) process() *orchestrator.Process[json.RawMessage] {
	return orchestrator.Open[json.RawMessage](r.Engine, "p")
}

// idle waits until nothing is due.
func (r *rig) idle() {
	r.t.Helper()
	pgtest.Eventually(r.t, "nothing is due", func() (idle bool) {
		r.check(r.db.QueryRowContext(r.t.Context(), fmt.Sprintf(`
			SELECT NOT EXISTS (SELECT FROM %[1]s.process_instance WHERE next_attempt_at <= '%[2]s' OR lease_token IS NOT NULL)
			   AND NOT EXISTS (SELECT FROM %[1]s.process_inbox WHERE delivered_at IS NULL)`, r.schema, r.now.Format(time.RFC3339))).Scan(&idle))
		return idle
	})
}

// rest returns the instance of "p" with this key, once nothing is due.
func (r *rig) rest(key string) orchestrator.Result[json.RawMessage] {
	r.t.Helper()
	r.idle()
	return must(r.process().Get(r.t.Context(), key))
}

func message(name, body string) steps.Message {
	if body == "" {
		body = "null"
	}
	return steps.NewSignal[json.RawMessage](name).With("", json.RawMessage(body))
}
