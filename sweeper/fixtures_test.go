package sweeper_test

import (
	"context"
	"maps"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct{ N int }

type counts = map[sweeper.Kind]int

// rig is an engine that is not running, on a schema of its own, with a frozen clock.
type rig struct {
	*Rig
}

func engineConfig(config sweeper.Config) orchestrator.Config {
	return orchestrator.Config{Sweeper: config, DisableSweeper: true, PollInterval: 10 * time.Millisecond, ShutdownTimeout: 20 * time.Second}
}

func newRig(t testing.TB, config sweeper.Config) *rig {
	t.Helper()
	r := rigOf(NewRig(t, engineConfig(config)))
	r.Freeze(time.Date(2030, 1, 1, 0, 0, 30, 0, time.UTC))
	return r
}

func rigOf(r *Rig) *rig { return &rig{Rig: r} }

// replica is another engine on the same schema, at the same time.
func (r *rig) replica(config sweeper.Config) *rig { return rigOf(r.Replica(engineConfig(config))) }

// work runs the engine until a query is true.
func (r *rig) work(until string) {
	r.T.Helper()
	defer Background(r.T, r.Run)()
	r.AwaitSQL(until)
}

const allEnded = `NOT EXISTS (SELECT FROM {s}.process_instance WHERE finished_at IS NULL)`

func (r *rig) define(name string, all ...steps.Step[order]) *orchestrator.Process[order] {
	return r.register(steps.Define(name, all...))
}

func (r *rig) register(d steps.Definition[order]) *orchestrator.Process[order] {
	return Must(orchestrator.Register(r.T.Context(), r.Engine, d))
}

func (r *rig) start(p *orchestrator.Process[order], key string) string {
	return Must(p.Start(r.T.Context(), key, order{})).ID
}

// drive starts an instance and runs it until it rests.
func (r *rig) drive(p *orchestrator.Process[order], key string) string {
	r.start(p, key)
	return Must(p.Drive(r.T.Context(), key)).ID
}

func (r *rig) wantStatus(id string, want orchestrator.Status) {
	r.T.Helper()
	if i := r.Stored(id); i.Status != want {
		r.T.Fatalf("%s is %s (%s%s), want %s", i.BusinessKey, i.Status, i.Reason, i.LastError, want)
	}
}

// sweep checks that a dry run and then a real one both count this, apart from unserved instances.
func (r *rig) sweep(want counts) (report sweeper.Report) {
	r.T.Helper()
	const everything = `SELECT md5(coalesce(string_agg(i::text, '' ORDER BY id), '')) FROM {s}.process_instance i`
	before := Value[string](r, everything)
	for _, run := range []func(context.Context) (sweeper.Report, error){r.Sweeper().DryRun, r.Sweeper().Sweep} {
		var err error
		report, err = run(r.T.Context())
		Check(r.T, err)
		got := maps.Clone(report.Counts)
		if delete(got, sweeper.Unserved); !maps.Equal(got, want) {
			r.T.Fatalf("the sweep (dry: %v) counted %v, want %v\n%+v", report.DryRun, got, want, report.Findings)
		}
		if report.DryRun && Value[string](r, everything) != before {
			r.T.Fatal("the dry run changed an instance")
		}
	}
	return report
}

func (r *rig) outcomes(id string) string {
	return Value[string](r, `SELECT string_agg(outcome, ' ' ORDER BY seq) FROM {s}.process_step_log WHERE instance_id = $1`, id)
}

func (r *rig) count(table string) int { return Value[int](r, `SELECT count(*) FROM {s}.`+table) }

var goOn = steps.NewSignal[struct{}]("go on")

func awaitSignal() steps.WaitStep[order] {
	return steps.Wait("wait", steps.On(goOn, func(*order, struct{}) {}))
}
