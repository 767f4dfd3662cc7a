// Package orchestratortest tests processes with the real engine and a clock
// that only the test moves.
//
// A [Kit] installs the tables in a schema of its own, in your database. Nothing
// runs in the background: each call returns once everything that is due has
// run, so a test never sleeps or polls. [Explore] runs a saga with a fault at
// each of its steps. Any error fails the test.
package orchestratortest

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

// Config is a kit's settings. The zero value is ready for use.
type Config struct {
	// Start is the clock's first reading. The default is 1 January 2030, 00:00 UTC.
	Start time.Time
	// Engine is the engine's own configuration. Leave Schema empty. Without a
	// Logger, messages go to the test's output.
	Engine orchestrator.Config
}

// Kit is an engine that runs only when the test tells it to. Call its methods
// from the test's goroutine; handlers may call [Kit.Now].
type Kit struct {
	t      testing.TB
	db     *sql.DB
	config orchestrator.Config
	// engines are all that were deployed. The last one runs the steps.
	engines []*orchestrator.Engine
	clock   pg.Clock
	faults  faults
	// interrupter is set by Explore, whose faults may end an instance or move the clock at any point.
	interrupter *interrupter
}

// New installs the tables in a fresh schema of db, which it drops when the test
// ends. So tests with a kit each can run in parallel.
func New(t testing.TB, db *sql.DB, config Config) *Kit {
	t.Helper()
	if config.Engine.Schema != "" {
		t.Fatalf("orchestratortest: Config.Engine.Schema is %q; leave it empty, as the kit makes a schema of its own and drops it afterwards", config.Engine.Schema)
	}
	k := &Kit{t: t, db: db, config: config.Engine}
	k.config.Schema = "steptable_test_" + strings.ToLower(rand.Text()[:16])
	k.config.Shards = shards.Layout{} // a process does the same in one schema
	k.config.Middleware = append(slices.Clip(k.config.Middleware), k.interrupt, k.faults.inject)
	if k.config.Logger == nil {
		k.config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	k.clock.Freeze(machine.TimeOf(cmp.Or(config.Start, time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))))
	k.Deploy()
	t.Cleanup(k.close)
	k.check(migrations.Up(t.Context(), db, migrations.Config{Schema: k.config.Schema}))
	return k
}

// interrupt is the middleware through which Explore acts while a step runs.
func (k *Kit) interrupt(ctx context.Context, next func(context.Context) error) error {
	if info := steps.From(ctx); k.interrupter != nil && info.ForwardKey == "" {
		if _, err := k.interrupter.at(context.WithoutCancel(ctx), info.InstanceID, info.Step); err != nil {
			return steps.Park(err)
		}
	}
	return next(ctx)
}

func (k *Kit) close() {
	for _, step := range k.faults.unused() {
		k.t.Errorf("orchestratortest: the fault at step %q never happened; check the name, and that the test reaches the step", step)
	}
	if err := store.Do(context.Background(), k.worker().Store, pg.Write, (*store.Tx).DropSchema); err != nil {
		k.t.Errorf("orchestratortest: drop schema %s: %v", k.config.Schema, err)
	}
}

// Deploy replaces the engine with a new one on the same tables, as a release
// does. It has no definitions until you [Register] them again.
func (k *Kit) Deploy() {
	k.t.Helper()
	engine, err := orchestrator.New(k.db, k.config)
	k.check(err)
	k.engines = append(k.engines, engine)
	k.worker().ReportDropped(func(step, field string) {
		k.t.Errorf(`orchestratortest: step %q sets %s, which is unexported and so is not stored; export it, or tag it json:"-"`, step, field)
	})
	k.setClock(k.clock.Now())
}

// Engine returns the current engine, for the code under test and for whatever
// the kit has no word for. Call [Kit.Settle] after using it, and never Run it.
func (k *Kit) Engine() *orchestrator.Engine { return k.engines[len(k.engines)-1] }

// Schema returns the name of the kit's schema.
func (k *Kit) Schema() string { return k.config.Schema }

func (k *Kit) worker() *worker.Worker { return sealed.Open(k.Engine()).Worker }

func (k *Kit) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatalf("orchestratortest: %v", err)
	}
}
