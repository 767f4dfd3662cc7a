package orchestrator_test

import (
	"context"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTerminateStopsTheUndoOfAFinishedChild(t *testing.T) {
	t.Parallel()
	for name, reopened := range map[string]bool{"about to be reopened": false, "parked in its undo": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			var undos Notes[string]
			item := steps.Define("item", steps.Call("charge", Nothing[order]).Undo(func(ctx context.Context, o *order) error {
				undos.Add("refund")
				return parkOrder(ctx, o)
			}))
			p := Define(r, steps.Child("item", item, func(o *order) order { return *o }, func(*order, order) {}), steps.Call("last", rejectOrder))
			child := orchestrator.Open[order](r.Engine, "item")
			id := startAndDrive(t, p, "k", order{}).ID
			key := Value[string](r, `SELECT business_key FROM {s}.process_instance WHERE parent_id = $1`, id)
			driveTo(t, child, key, "DONE")
			driveTo(t, p, "k", "COMPENSATING")
			if reopened {
				driveTo(t, child, key, "FAILED")
			}
			before := undos.All()

			r.repair(id, repair{Action: "terminate"})

			driveTo(t, child, key, "CANCELLED")
			Equal(t, "undos", len(undos.All()), len(before))
		})
	}
}

func TestSuccessorsWaitForANewSignalIgnoresThoseHandedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	next := Register(r, steps.Define("next", steps.Wait("confirmed", steps.OnNew(textSignal, func(o *order, note string) { o.Note = note }))))
	p := Define(r, steps.Call("ask", Nothing[order]), steps.HandOver("go on", steps.Named[order]("next"), func(o *order) order { return *o }))
	Must(p.Start(t.Context(), "k", order{}))
	Check(t, p.Signal(t.Context(), "k", textSignal.With("1", "old")))
	Must(p.Drive(t.Context(), "k"))

	driveTo(t, next, "k", "WAITING")
	Check(t, next.Signal(t.Context(), "k", textSignal.With("2", "new")))

	Equal(t, "the signal used", driveTo(t, next, "k", "DONE").Payload.Note, "new")
}
