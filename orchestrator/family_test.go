package orchestrator_test

import (
	"context"
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTerminateStopsTheUndoOfAFinishedChild(t *testing.T) {
	t.Parallel()
	for name, reopened := range map[string]bool{"about to be reopened": false, "parked in its undo": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			var undos faultNotes[string]
			item := steps.Define("item", steps.Call("charge", nothing[order]).Undo(func(ctx context.Context, o *order) error {
				undos.add("refund")
				return repairParks(ctx, o)
			}))
			p := define(r, steps.Child("item", item, func(o *order) order { return *o }, func(*order, order) {}), steps.Call("last", faultReject))
			child := orchestrator.Open[order](r.Engine, "item")
			id := repairStart(t, p, "k", order{}).ID
			key := value[string](r, `SELECT business_key FROM {s}.process_instance WHERE parent_id = $1`, id)
			repairDrive(t, child, key, "DONE")
			repairDrive(t, p, "k", "COMPENSATING")
			if reopened {
				repairDrive(t, child, key, "FAILED")
			}
			before := undos.all()

			r.repair(id, repair{Action: "terminate"})

			repairDrive(t, child, key, "CANCELLED")
			faultEqual(t, "undos", len(undos.all()), len(before))
		})
	}
}

func TestSuccessorsWaitForANewSignalIgnoresThoseHandedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	next := register(r, steps.Define("next", steps.Wait("confirmed", steps.OnNew(repairGo, func(o *order, note string) { o.Note = note }))))
	p := define(r, steps.Call("ask", nothing[order]), steps.HandOver("go on", steps.Named[order]("next"), func(o *order) order { return *o }))
	must(p.Start(t.Context(), "k", order{}))
	check(t, p.Signal(t.Context(), "k", repairGo.With("1", "old")))
	must(p.Drive(t.Context(), "k"))

	repairDrive(t, next, "k", "WAITING")
	check(t, next.Signal(t.Context(), "k", repairGo.With("2", "new")))

	faultEqual(t, "the signal used", repairDrive(t, next, "k", "DONE").Payload.Note, "new")
}
