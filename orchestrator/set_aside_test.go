package orchestrator_test

import (
	"context"
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// The claim alone records that the attempt began: no write has stored it yet.
func TestStepThatRanBeforeItsRowWasSetAsideIsUndone(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"operator", "service"} {
		t.Run("cancelled by the "+by, func(t *testing.T) { setAsideAndCancel(t, by == "operator") })
	}
}

func setAsideAndCancel(t *testing.T, byOperator bool) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	gate := newFaultGate(t)
	var undos faultNotes[bool]
	p := define(r, steps.Call("charge", gate.block).Undo(func(ctx context.Context, _ *order) error {
		undos.add(steps.From(ctx).OutcomeUnknown)
		return nil
	}))
	id := must(p.Start(t.Context(), "k", order{})).ID
	r.run()
	gate.awaitEntries(t, 1)
	r.exec(`INSERT INTO {s}.process_inbox (instance_id, kind, body, created_at) VALUES ($1, 'cancel', '7', now())`, id)
	gate.open()
	reach(t, p, "k", "FAILED")
	r.exec(`DELETE FROM {s}.process_inbox`)

	if byOperator {
		r.repair(id, repair{Action: "cancel"})
	} else {
		check(t, p.Cancel(t.Context(), "k", "no"))
	}

	reach(t, p, "k", "CANCELLED")
	faultEqual(t, "undos of an unknown outcome", undos.all(), []bool{true})
}
