package inspect_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct {
	N int `json:"n"`
}

// A rig runs an engine, and inspects it through another that has no handlers.
type rig struct {
	*inspect.Inspector
	shared *Rig
	t      *testing.T
	db     *sql.DB
	schema string
	engine *orchestrator.Engine
}

var rigConfig = orchestrator.Config{PollInterval: 20 * time.Millisecond, ShutdownTimeout: time.Millisecond, DisableSweeper: true}

func newRig(t *testing.T) *rig {
	t.Parallel()
	shared := NewRig(t, rigConfig)
	r := &rig{shared: shared, t: t, db: shared.DB, schema: shared.Schema, engine: shared.Engine}
	r.Inspector = inspect.New(r.newEngine())
	return r
}

func (r *rig) newEngine() *orchestrator.Engine { return r.shared.Replica(rigConfig).Engine }

func (r *rig) run() { Background(r.t, r.engine.Run) }

func (r *rig) define(name string, all ...steps.Step[order]) *orchestrator.Process[order] {
	return Must(orchestrator.Register(r.t.Context(), r.engine, steps.Define(name, all...)))
}

func (r *rig) start(p *orchestrator.Process[order], key string) string {
	return Must(p.Start(r.t.Context(), key, order{})).ID
}

func (r *rig) repair(id string, action orchestrator.Action) {
	Must(r.engine.Repair(r.t.Context(), id, orchestrator.Repair{Action: action, Actor: "Ana", Reason: "ticket 7", Revision: orchestrator.AnyRevision}))
}

// explained waits until the explanation has all the parts.
func (r *rig) explained(id string, parts ...string) (report *inspect.Report) {
	r.t.Helper()
	defer func() {
		if r.t.Failed() && report != nil {
			r.t.Logf("the explanation is: %s", report.Explanation)
		}
	}()
	pgtest.Eventually(r.t, strings.Join(parts, " … "), func() bool {
		report = Must(r.Instance(r.t.Context(), id))
		for _, part := range parts {
			if !strings.Contains(report.Explanation, part) {
				return false
			}
		}
		return true
	})
	return report
}

func count(_ context.Context, o *order) error {
	o.N++
	return nil
}

func returning(err error) func(context.Context, *order) error {
	return func(context.Context, *order) error { return err }
}

var pickedUp = steps.NewSignal[int]("picked up")

func awaitPickup() steps.WaitStep[order] {
	return steps.Wait("await pickup", steps.On(pickedUp, func(*order, int) {}))
}
