package orchestrator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestUndoSeesItsOwnWritesAndAnOperatorsLaterEdit(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var seen faultNotes[string]
	p := define(r,
		steps.Loop("instalments", steps.Call("charge", func(_ context.Context, o *order) error {
			o.N, o.Note = o.N+1, "wrong account"
			return nil
		}).Undo(func(ctx context.Context, o *order) error {
			if seen.add(fmt.Sprint(o.N, " ", o.Note)); o.Note != "right account" {
				return repairParks(ctx, o)
			}
			return nil
		})).While(func(o *order) bool { return o.N < 2 }),
		steps.Call("ship", faultReject),
	)
	id := repairStart(t, p, "k", order{}).ID

	r.repair(id, repair{Action: "edit", Patch: json.RawMessage(`{"note": "right account"}`)})
	r.repair(id, repair{Action: "retry"})

	repairDrive(t, p, "k", "COMPENSATED")
	faultEqual(t, "what the undos saw", seen.all(), []string{"2 wrong account", "2 right account", "1 right account"})
}

func TestStartAndSignalStayIdempotentAfterAnOperatorsRewind(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	p := define(r, repairWait("paid"), steps.Call("ship", repairParks))
	first := repairStart(t, p, "k", order{}).ID
	resend := func(id string) {
		t.Helper()
		if started := must(p.Start(t.Context(), "k", order{})); started.Created || started.ID != id {
			t.Errorf("the repeated start gave %+v, want instance %s", started, id)
		}
		check(t, p.Signal(t.Context(), "k", repairGo.With("R", "paid")))
	}
	resend(first)
	repairDrive(t, p, "k", "FAILED")

	r.repair(first, repair{Action: "move", To: "paid"})
	resend(first)
	repairDrive(t, p, "k", "WAITING")

	r.repair(first, repair{Action: "cancel"})
	second := r.repair(first, repair{Action: "run-again"}).ID
	resend(second)
	repairDrive(t, p, "k", "WAITING")

	r.wantPath(first, "paid SIGNAL", "SIGNAL")
	r.wantPath(second, "", "SIGNAL")
}
