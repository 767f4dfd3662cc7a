package orchestrator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestUndoSeesItsOwnWritesAndAnOperatorsLaterEdit(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var seen Notes[string]
	p := Define(r,
		steps.Loop("instalments", steps.Call("charge", func(_ context.Context, o *order) error {
			o.N, o.Note = o.N+1, "wrong account"
			return nil
		}).Undo(func(ctx context.Context, o *order) error {
			if seen.Add(fmt.Sprint(o.N, " ", o.Note)); o.Note != "right account" {
				return parkOrder(ctx, o)
			}
			return nil
		})).While(func(o *order) bool { return o.N < 2 }),
		steps.Call("ship", rejectOrder),
	)
	id := startAndDrive(t, p, "k", order{}).ID

	r.repair(id, repair{Action: "edit", Patch: json.RawMessage(`{"note": "right account"}`)})
	r.repair(id, repair{Action: "retry"})

	driveTo(t, p, "k", "COMPENSATED")
	Equal(t, "what the undos saw", seen.All(), []string{"2 wrong account", "2 right account", "1 right account"})
}

func TestStartAndSignalStayIdempotentAfterAnOperatorsRewind(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := Define(r, waitForText("paid"), steps.Call("ship", parkOrder))
	first := startAndDrive(t, p, "k", order{}).ID
	resend := func(id string) {
		t.Helper()
		if started := Must(p.Start(t.Context(), "k", order{})); started.Created || started.ID != id {
			t.Errorf("the repeated start gave %+v, want instance %s", started, id)
		}
		Check(t, p.Signal(t.Context(), "k", textSignal.With("R", "paid")))
	}
	resend(first)
	driveTo(t, p, "k", "FAILED")

	r.repair(first, repair{Action: "move", To: "paid"})
	resend(first)
	driveTo(t, p, "k", "WAITING")

	r.repair(first, repair{Action: "cancel"})
	second := r.repair(first, repair{Action: "run-again"}).ID
	resend(second)
	driveTo(t, p, "k", "WAITING")

	r.WantPath(first, "paid SIGNAL", "SIGNAL")
	r.WantPath(second, "", "SIGNAL")
}
