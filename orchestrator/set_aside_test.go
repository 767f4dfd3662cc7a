package orchestrator_test

import (
	"context"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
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
	gate := NewGate[order](t)
	var undos Notes[bool]
	p := Define(r, steps.Call("charge", gate.Block).Undo(func(ctx context.Context, _ *order) error {
		undos.Add(steps.From(ctx).OutcomeUnknown)
		return nil
	}))
	id := Must(p.Start(t.Context(), "k", order{})).ID
	r.StartWorker()
	gate.AwaitEntries(t, 1)
	r.Exec(`INSERT INTO {s}.process_inbox (instance_id, kind, body, created_at) VALUES ($1, 'cancel', '7', now())`, id)
	gate.Open()
	Reach(t, p, "k", "FAILED")
	r.Exec(`DELETE FROM {s}.process_inbox`)

	if byOperator {
		r.repair(id, repair{Action: "cancel"})
	} else {
		Check(t, p.Cancel(t.Context(), "k", "no"))
	}

	Reach(t, p, "k", "CANCELLED")
	Equal(t, "undos of an unknown outcome", undos.All(), []bool{true})
}
