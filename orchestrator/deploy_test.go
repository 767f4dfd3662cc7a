package orchestrator_test

import (
	"context"
	"testing"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestInstancesStayOnTheirVersionThroughADeploy(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	a, b, added := undoableStep("a"), undoableStep("b"), undoableStep("added")
	v1 := Define(r, a, waitForGo("approve"), b)
	old := Must(v1.Start(t.Context(), "old", order{}))
	Must(v1.Drive(t.Context(), "old"))
	next := r.replica(orchestrator.Config{})
	v2 := Define(next, b, added, waitForGo("approve"), a)
	next.StartWorker()

	fresh := Must(v2.SignalWithStart(t.Context(), "new", order{}, goSignal.With("", 1)))
	Must(v1.SignalWithStart(t.Context(), "from the old binary", order{}, goSignal.With("", 1)))
	Must(orchestrator.Open[order](r.Engine, "p").SignalWithStart(t.Context(), "by name", order{}, goSignal.With("", 1)))
	Check(t, v2.Signal(t.Context(), "old", goSignal.With("", 1)))

	for key, version := range map[string]int{"old": 1, "new": 2, "from the old binary": 1, "by name": 2} {
		Equal(t, key+"'s version", Must(v2.Await(t.Context(), key)).ProcessVersion, version)
	}
	r.WantPath(old.ID, "a OK, b OK", orchestrator.OutcomeOK)
	r.WantPath(fresh.ID, "b OK, added OK, a OK", orchestrator.OutcomeOK)
	Define(r.replica(orchestrator.Config{}), a, waitForGo("approve"), b)
	Equal(t, "versions after a rollback", Value[int](r, `SELECT count(*) FROM {s}.process_definition`), 2)
	_, err := orchestrator.Register(t.Context(), r.Engine, steps.Define("p", a))
	ErrorIs(t, err, orchestrator.ErrInvalid, "different definition")
}

func TestDeployThatDropsAStepReportsItAndRetiredServesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	fax := steps.Call("fax", increment)
	v1 := Define(r, waitForGo("approve"), fax)
	startNumbered(t, v1, "old", 2)
	Must(v1.Drive(t.Context(), "old0"))
	// The name stays, but a Tx is no Call.
	v2 := steps.Define("p", waitForGo("approve"), steps.Tx("fax", func(context.Context, *sqlx.Tx, *order) error { return nil }))
	careless := r.replica(orchestrator.Config{})
	p := Register(careless, v2)
	careless.StartWorker()

	careless.AwaitLog("cannot run some live instances")
	Mentions(t, careless.Logs.String(), "Retired", "version=1", "instances=2", "fax")
	for _, key := range []string{"old0", "old1", "new"} {
		Must(p.SignalWithStart(t.Context(), key, order{}, goSignal.With("", 1)))
	}
	Must(p.Await(t.Context(), "new"))
	Equal(t, "old instances left alone", r.CountInstances(`process_version = 1 AND status = 'RUNNING' AND lease_token IS NULL`), 2)
	careful := r.replica(orchestrator.Config{})
	Register(careful, v2.Retired(fax))
	careful.StartWorker()

	Equal(t, "old0", Must(p.Await(t.Context(), "old0")).Payload, order{N: 1, Items: []int{1}})
	Equal(t, "old1", Must(p.Await(t.Context(), "old1")).Payload, order{N: 2, Items: []int{1}})
	Equal(t, "versions", Value[int](r, `SELECT count(*) FROM {s}.process_definition`), 2)
}

func TestNewerFormatsAreNeitherClaimedNorWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForGo("wait"))
	Must(p.Start(t.Context(), "newer state", order{}))
	Must(p.Start(t.Context(), "newer graph", order{}))
	r.Exec(`
		INSERT INTO {s}.process_definition (process, version, fingerprint, activation, created_at, used_at, graph)
		SELECT process, 2, 'newer', 0, created_at, used_at, (graph::jsonb || '{"format": 99}')::json FROM {s}.process_definition;
		UPDATE {s}.process_instance SET process_version = 2 WHERE business_key = 'newer graph';
		UPDATE {s}.process_instance SET state_format = 99 WHERE business_key = 'newer state'`)
	r.StartWorker()

	for _, key := range []string{"newer state", "newer graph", "ordinary"} {
		Must(p.SignalWithStart(t.Context(), key, order{}, goSignal.With("", 1)))
	}

	Must(p.Await(t.Context(), "ordinary"))
	if err := p.Retry(t.Context(), "newer state"); err == nil {
		t.Error("Retry wrote a newer format")
	} else {
		Mentions(t, err.Error(), "upgrade this binary")
	}
	Equal(t, "untouched rows", r.CountInstances(`version = 1`), 2)
	Equal(t, "signals kept", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE delivered_at IS NULL`), 2)
}

func TestInstanceUpgradedUnderItsHolderIsLeftToTheNewerRelease(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := NewGate[order](t)
	p := Define(r, steps.Call("s", gate.Block))
	Must(p.Start(t.Context(), "k", order{}))
	stop := r.StartWorker()
	gate.AwaitEntries(t, 1)

	// This is what a newer replica does when it delivers a signal.
	r.Exec(`UPDATE {s}.process_instance SET state_format = 99, version = 100`)
	gate.Open()
	stop()

	Equal(t, "rows still queued", r.CountInstances(`version = 100 AND status = 'RUNNING' AND next_attempt_at IS NOT NULL`), 1)
}

func TestDamagedRowIsSetAsideAndRunsOnceMended(t *testing.T) {
	t.Parallel()
	for name, midStep := range map[string]bool{"before its first step": false, "during a step": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			gate := NewGate[order](t)
			p := Define(r, steps.Call("a", increment), steps.Call("b", gate.Pass))
			Must(p.Start(t.Context(), "k", order{}))
			if midStep {
				r.StartWorker()
				gate.AwaitEntries(t, 1)
			}
			sound := Value[string](r, `SELECT state FROM {s}.process_instance`)
			r.Exec(`UPDATE {s}.process_instance SET state = '{"tokens": [{"run": 1, "node": "nowhere"}]}', version = version + 1`)
			if gate.Open(); !midStep {
				r.StartWorker()
			}

			_, err := p.Await(t.Context(), "k")
			ErrorIs(t, err, orchestrator.ErrParked, "damaged")
			if p.Retry(t.Context(), "k") == nil {
				t.Error("Retry accepted a damaged row")
			}
			r.Exec(`UPDATE {s}.process_instance SET state = $1::text::jsonb`, sound)
			Check(t, p.Retry(t.Context(), "k"))

			Equal(t, "N", Must(p.Await(t.Context(), "k")).Payload.N, 1)
		})
	}
}
