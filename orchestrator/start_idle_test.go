package orchestrator_test

import (
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestAnIdleStarterOutlivesThePruningOfItsVersion(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		registeredAgain, inHostTx bool
		version                   int
	}{
		"it is stored again":                 {version: 1},
		"another binary has registered it":   {registeredAgain: true, version: 3},
		"the host has the pool's connection": {registeredAgain: true, inHostTx: true, version: 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, pool := newRig(t, orchestrator.Config{}), pgtest.Open(t)
			idle := Define(r.replicaOn(pool, orchestrator.Config{}), steps.Call("a", Nothing[order]))
			Define(r, steps.Call("b", Nothing[order]))
			r.Exec(`DELETE FROM {s}.process_definition WHERE version = 1`)
			if c.registeredAgain {
				Define(r.replica(orchestrator.Config{}), steps.Call("a", Nothing[order]))
			}
			idle.Idle(25 * time.Hour)

			if c.inHostTx {
				pool.SetMaxOpenConns(1)
				tx := Must(pool.BeginTx(t.Context(), nil))
				Must(idle.WithTx(tx).Start(t.Context(), "k", order{}))
				Check(t, tx.Commit())
				pool.SetMaxOpenConns(10)
			} else {
				Must(idle.Start(t.Context(), "k", order{}))
			}

			if result := Must(idle.Drive(t.Context(), "k")); result.Status != orchestrator.StatusDone || result.ProcessVersion != c.version {
				t.Errorf("it is %s on version %d", result.Status, result.ProcessVersion)
			}
		})
	}
}
