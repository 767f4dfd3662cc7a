package orchestrator_test

import (
	"context"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestInstancesStayOnTheirVersionThroughADeploy(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	a, b, added := faultUndoable("a"), faultUndoable("b"), faultUndoable("added")
	v1 := define(r, a, faultWait("approve"), b)
	old := must(v1.Start(t.Context(), "old", order{}))
	must(v1.Drive(t.Context(), "old"))
	next := r.replica(orchestrator.Config{})
	v2 := define(next, b, added, faultWait("approve"), a)
	next.run()

	fresh := must(v2.SignalWithStart(t.Context(), "new", order{}, faultGo.With("", 1)))
	must(v1.SignalWithStart(t.Context(), "from the old binary", order{}, faultGo.With("", 1)))
	must(orchestrator.Open[order](r.Engine, "p").SignalWithStart(t.Context(), "by name", order{}, faultGo.With("", 1)))
	check(t, v2.Signal(t.Context(), "old", faultGo.With("", 1)))

	for key, version := range map[string]int{"old": 1, "new": 2, "from the old binary": 1, "by name": 2} {
		faultEqual(t, key+"'s version", must(v2.Await(t.Context(), key)).ProcessVersion, version)
	}
	r.wantPath(old.ID, "a OK, b OK", orchestrator.OutcomeOK)
	r.wantPath(fresh.ID, "b OK, added OK, a OK", orchestrator.OutcomeOK)
	define(r.replica(orchestrator.Config{}), a, faultWait("approve"), b)
	faultEqual(t, "versions after a rollback", value[int](r, `SELECT count(*) FROM {s}.process_definition`), 2)
	_, err := orchestrator.Register(t.Context(), r.Engine, steps.Define("p", a))
	faultIs(t, err, orchestrator.ErrInvalid, "different definition")
}

func TestDeployThatDropsAStepReportsItAndRetiredServesIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	fax := steps.Call("fax", increment)
	v1 := define(r, faultWait("approve"), fax)
	faultStart(t, v1, "old", 2)
	must(v1.Drive(t.Context(), "old0"))
	// The name stays, but a Tx is no Call.
	v2 := steps.Define("p", faultWait("approve"), steps.Tx("fax", func(context.Context, *sqlx.Tx, *order) error { return nil }))
	careless := r.replica(orchestrator.Config{})
	p := register(careless, v2)
	careless.run()

	careless.faultAwaitLog("cannot run some live instances")
	faultMentions(t, careless.logs.String(), "Retired", "version=1", "instances=2", "fax")
	for _, key := range []string{"old0", "old1", "new"} {
		must(p.SignalWithStart(t.Context(), key, order{}, faultGo.With("", 1)))
	}
	must(p.Await(t.Context(), "new"))
	faultEqual(t, "old instances left alone", r.faultCount(`process_version = 1 AND status = 'RUNNING' AND lease_token IS NULL`), 2)
	careful := r.replica(orchestrator.Config{})
	register(careful, v2.Retired(fax))
	careful.run()

	faultEqual(t, "old0", must(p.Await(t.Context(), "old0")).Payload, order{N: 1, Items: []int{1}})
	faultEqual(t, "old1", must(p.Await(t.Context(), "old1")).Payload, order{N: 2, Items: []int{1}})
	faultEqual(t, "versions", value[int](r, `SELECT count(*) FROM {s}.process_definition`), 2)
}

func TestNewerFormatsAreNeitherClaimedNorWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, faultWait("wait"))
	must(p.Start(t.Context(), "newer state", order{}))
	must(p.Start(t.Context(), "newer graph", order{}))
	r.exec(`
		INSERT INTO {s}.process_definition (process, version, fingerprint, activation, created_at, used_at, graph)
		SELECT process, 2, 'newer', 0, created_at, used_at, (graph::jsonb || '{"format": 99}')::json FROM {s}.process_definition;
		UPDATE {s}.process_instance SET process_version = 2 WHERE business_key = 'newer graph';
		UPDATE {s}.process_instance SET state_format = 99 WHERE business_key = 'newer state'`)
	r.run()

	for _, key := range []string{"newer state", "newer graph", "ordinary"} {
		must(p.SignalWithStart(t.Context(), key, order{}, faultGo.With("", 1)))
	}

	must(p.Await(t.Context(), "ordinary"))
	if err := p.Retry(t.Context(), "newer state"); err == nil {
		t.Error("Retry wrote a newer format")
	} else {
		faultMentions(t, err.Error(), "upgrade this binary")
	}
	faultEqual(t, "untouched rows", r.faultCount(`version = 1`), 2)
	faultEqual(t, "signals kept", value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE delivered_at IS NULL`), 2)
}

func TestInstanceUpgradedUnderItsHolderIsLeftToTheNewerRelease(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	p := define(r, steps.Call("s", gate.block))
	must(p.Start(t.Context(), "k", order{}))
	stop := r.run()
	gate.awaitEntries(t, 1)

	// This is what a newer replica does when it delivers a signal.
	r.exec(`UPDATE {s}.process_instance SET state_format = 99, version = 100`)
	gate.open()
	stop()

	faultEqual(t, "rows still queued", r.faultCount(`version = 100 AND status = 'RUNNING' AND next_attempt_at IS NOT NULL`), 1)
}

func TestDamagedRowIsSetAsideAndRunsOnceMended(t *testing.T) {
	t.Parallel()
	for name, midStep := range map[string]bool{"before its first step": false, "during a step": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			gate := newFaultGate(t)
			p := define(r, steps.Call("a", increment), steps.Call("b", gate.pass))
			must(p.Start(t.Context(), "k", order{}))
			if midStep {
				r.run()
				gate.awaitEntries(t, 1)
			}
			sound := value[string](r, `SELECT state FROM {s}.process_instance`)
			r.exec(`UPDATE {s}.process_instance SET state = '{"tokens": [{"run": 1, "node": "nowhere"}]}', version = version + 1`)
			if gate.open(); !midStep {
				r.run()
			}

			_, err := p.Await(t.Context(), "k")
			faultIs(t, err, orchestrator.ErrParked, "damaged")
			if p.Retry(t.Context(), "k") == nil {
				t.Error("Retry accepted a damaged row")
			}
			r.exec(`UPDATE {s}.process_instance SET state = $1::text::jsonb`, sound)
			check(t, p.Retry(t.Context(), "k"))

			faultEqual(t, "N", must(p.Await(t.Context(), "k")).Payload.N, 1)
		})
	}
}
