package sweeper_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func TestUndoOfAChildEndsIfItsParentWasTerminated(t *testing.T) {
	t.Parallel()
	r := newRig(t, sweeper.Config{})
	item := steps.Define("item", steps.Call("charge", Nothing[order]).Undo(func(context.Context, *order) error { return errors.New("down") }), awaitSignal())
	parent := r.drive(r.define("p", steps.Child("item", item, func(o *order) order { return *o }, func(*order, order) {})), "k")
	child := r.Stored(Value[string](r, `SELECT id FROM {s}.process_instance WHERE parent_id = $1`, parent))
	items := orchestrator.Open[order](r.Engine, "item")
	Must(items.Drive(t.Context(), child.BusinessKey))
	Check(t, items.Cancel(t.Context(), child.BusinessKey, "no"))
	Must(items.Drive(t.Context(), child.BusinessKey))
	r.wantStatus(child.ID, orchestrator.StatusCompensating)
	Must(r.Repair(t.Context(), parent, orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: "ana", Reason: "fraud", Revision: orchestrator.AnyRevision}))
	r.Exec(`DELETE FROM {s}.process_inbox`)
	r.Advance(time.Hour)

	r.sweep(counts{sweeper.OrphanedChild: 1})
	r.wantStatus(child.ID, orchestrator.StatusCancelled)
}
