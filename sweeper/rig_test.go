package sweeper_test

import (
	"context"
	"database/sql"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct{ N int }

type counts = map[sweeper.Kind]int

// rig is an engine that is not running, on a schema of its own, with a frozen clock.
type rig struct {
	*orchestrator.Engine
	t     testing.TB
	db    *sql.DB
	store *store.Store
}

func newRig(t testing.TB, config sweeper.Config) *rig {
	t.Helper()
	db := pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	ok(t, migrations.Up(t.Context(), db, migrations.Config{Schema: schema}))
	return rigOn(t, db, schema, config, machine.TimeOf(time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC)))
}

func rigOn(t testing.TB, db *sql.DB, schema string, config sweeper.Config, now machine.Time) *rig {
	engine := must(orchestrator.New(db, orchestrator.Config{
		Schema: schema, Sweeper: config, DisableSweeper: true, PollInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}))
	r := &rig{Engine: engine, t: t, db: db, store: sealed.Open[*worker.Worker](engine).Store}
	r.store.Clock.Freeze(now)
	return r
}

// replica is another engine on the same schema, at the same time.
func (r *rig) replica(config sweeper.Config) *rig {
	return rigOn(r.t, r.db, r.store.Schema, config, r.store.Clock.Now())
}

func (r *rig) pass(d time.Duration) { r.store.Clock.Freeze(r.store.Clock.Now().Add(d)) }

// background runs f until the test ends, or until stop, which waits for it.
func background(t testing.TB, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// work runs the engine until a query is true.
func (r *rig) work(until string) {
	r.t.Helper()
	defer background(r.t, r.Run)()
	r.await(until)
}

func (r *rig) await(until string) {
	r.t.Helper()
	pgtest.Eventually(r.t, until, func() bool { return value[bool](r, "SELECT coalesce(("+until+"), false)") })
}

const allEnded = `NOT EXISTS (SELECT FROM {s}.process_instance WHERE finished_at IS NULL)`

func (r *rig) define(name string, all ...steps.Step[order]) *orchestrator.Process[order] {
	return r.register(steps.Define(name, all...))
}

func (r *rig) register(d steps.Definition[order]) *orchestrator.Process[order] {
	return must(orchestrator.Register(r.t.Context(), r.Engine, d))
}

func (r *rig) start(p *orchestrator.Process[order], key string) string {
	return must(p.Start(r.t.Context(), key, order{})).ID
}

// drive starts an instance and runs it until it rests.
func (r *rig) drive(p *orchestrator.Process[order], key string) string {
	r.start(p, key)
	return must(p.Drive(r.t.Context(), key)).ID
}

func (r *rig) get(id string) orchestrator.Instance { return must(r.Get(r.t.Context(), id)) }

func (r *rig) wantStatus(id string, want orchestrator.Status) {
	r.t.Helper()
	if i := r.get(id); i.Status != want {
		r.t.Fatalf("%s is %s (%s%s), want %s", i.BusinessKey, i.Status, i.Reason, i.LastError, want)
	}
}

// sweep checks that a dry run and then a real one both count this, apart from unserved instances.
func (r *rig) sweep(want counts) (report sweeper.Report) {
	r.t.Helper()
	const everything = `SELECT md5(coalesce(string_agg(i::text, '' ORDER BY id), '')) FROM {s}.process_instance i`
	before := value[string](r, everything)
	for _, run := range []func(context.Context) (sweeper.Report, error){r.Sweeper().DryRun, r.Sweeper().Sweep} {
		var err error
		report, err = run(r.t.Context())
		ok(r.t, err)
		got := maps.Clone(report.Counts)
		if delete(got, sweeper.Unserved); !maps.Equal(got, want) {
			r.t.Fatalf("the sweep (dry: %v) counted %v, want %v\n%+v", report.DryRun, got, want, report.Findings)
		}
		if report.DryRun && value[string](r, everything) != before {
			r.t.Fatal("the dry run changed an instance")
		}
	}
	return report
}

func (r *rig) outcomes(id string) string {
	return value[string](r, `SELECT string_agg(outcome, ' ' ORDER BY seq) FROM {s}.process_step_log WHERE instance_id = $1`, id)
}

func (r *rig) count(table string) int { return value[int](r, `SELECT count(*) FROM {s}.`+table) }

func (r *rig) exec(query string, args ...any) {
	r.t.Helper()
	tx := must(r.db.BeginTx(r.t.Context(), nil))
	defer tx.Rollback()
	_, err := tx.ExecContext(r.t.Context(), r.store.SQL(query), args...)
	ok(r.t, err)
	ok(r.t, tx.Commit())
}

func value[T any](r *rig, query string, args ...any) T {
	r.t.Helper()
	v, err := store.InTx(r.t.Context(), r.store, pg.Read, func(tx *store.Tx) (T, error) { return pg.Value[T](tx, query, args...) })
	ok(r.t, err)
	return v
}

func nothing(context.Context, *order) error { return nil }

var goOn = steps.NewSignal[struct{}]("go on")

func awaitSignal() steps.WaitStep[order] {
	return steps.Wait("wait", steps.On(goOn, func(*order, struct{}) {}))
}

func wantText(t testing.TB, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) {
		t.Errorf("%q does not contain %q", got, part)
	}
}

func ok(t testing.TB, err error) {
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
