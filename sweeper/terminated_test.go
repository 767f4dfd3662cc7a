package sweeper_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestUndoOfAChildEndsIfItsParentWasTerminated(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	item := steps.Define("item", steps.Call("charge", nothing).Undo(func(context.Context, *order) error { return errors.New("down") }), awaitSignal())
	parent := r.drive(r.define("p", steps.Child("item", item, func(o *order) order { return *o }, func(*order, order) {})), "k")
	child := r.get(value[string](r, `SELECT id FROM {s}.process_instance WHERE parent_id = $1`, parent))
	items := orchestrator.Open[order](r.Engine, "item")
	must(items.Drive(t.Context(), child.BusinessKey))
	ok(t, items.Cancel(t.Context(), child.BusinessKey, "no"))
	must(items.Drive(t.Context(), child.BusinessKey))
	r.wantStatus(child.ID, orchestrator.StatusCompensating)
	must(r.Repair(t.Context(), parent, orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: "ana", Reason: "fraud", Revision: orchestrator.AnyRevision}))
	r.exec(`DELETE FROM {s}.process_inbox`)
	r.pass(time.Hour)

	r.sweep(counts{sweeper.OrphanedChild: 1})
	r.wantStatus(child.ID, orchestrator.StatusCancelled)
}
