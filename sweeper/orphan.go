package sweeper

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

func (e *exam) expiredLease(i *store.Instance) ([]remedy, error) {
	abandoned := i.Lease == "" && len(i.State.OpenAttempts()) > 0
	if !abandoned && (i.Lease == "" || i.NextAttempt > e.now.Add(-e.config.Grace)) {
		return nil, nil
	}
	return []remedy{newRemedy(ExpiredLease, i, nil, "its worker's lease ran out and no other took over, so it is released", machine.LeaseLost{})}, nil
}

func (e *exam) orphanedChild(i *store.Instance) ([]remedy, error) {
	fate, orphaned := e.fates[i.Parent.ID]
	if stop := i.State.Stop; !orphaned || stop != nil && (stop.Undo && !fate.Terminated || stop.Hard) {
		return nil, nil
	}
	by := machine.By{Actor: machine.Sweeper, Reason: "its parent is gone"}
	if fate.Terminated { // whoever did that wanted nothing undone
		by.Reason = "its parent was terminated"
		return []remedy{newRemedy(OrphanedChild, i, nil, by.Reason+", so it is too", machine.Terminate{By: by})}, nil
	}
	if fate.Status != "" {
		by.Reason = "its parent has ended as " + string(fate.Status)
	}
	return []remedy{newRemedy(OrphanedChild, i, nil, by.Reason+", so it is cancelled", machine.Cancel{By: by})}, nil
}

func (w *pass) reportUnserved(ctx context.Context) error {
	shortfalls, err := batch(ctx, w, (*store.Tx).MissingHandlers)
	if err != nil {
		return err
	}
	for _, id := range slices.SortedFunc(maps.Keys(w.live), compareVersions) {
		missing, known := shortfalls[id]
		if known && len(missing) == 0 {
			continue
		}
		why := "no running worker knows this version"
		if known {
			why = "every running worker lacks code for it; the closest lacks " + strings.Join(missing, ", ")
		}
		w.found(Finding{
			Kind: Unserved, Process: id.Process, ProcessVersion: id.Number, Instances: w.live[id], Missing: missing,
			Detail: fmt.Sprintf("%d live on version %d, but %s", w.live[id], id.Number, why),
		})
	}
	return nil
}

func compareVersions(a, b store.VersionID) int {
	return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.Number, b.Number))
}
