package sweeper

import (
	"context"
	"fmt"

	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
)

// removeVersions deletes the old versions that no instance has, live or
// finished. No index answers that, so it walks the table, but only when a
// version's last known instance has gone.
func (w *pass) removeVersions(ctx context.Context) error {
	if w.store.Sharded() {
		return nil // they all keep every version, so that they give the next one the same number
	}
	spare, err := batch(ctx, w, sweep.SpareVersions)
	if err != nil || len(spare) == 0 {
		return err
	}
	newest, size := map[store.VersionID]sweep.Use{}, 20*w.config.BatchSize
	for last, more := store.FirstID, true; more; {
		after := last
		uses, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.Use, error) { return sweep.Uses(tx, after, size) })
		if err != nil {
			return err
		}
		for _, use := range uses {
			newest[use.VersionID], last = use, use.ID
		}
		more = len(uses) > 0
	}
	for _, id := range spare {
		use, used := newest[id]
		removed := !used
		if !w.dryRun {
			removed, err = batch(ctx, w, func(tx *store.Tx) (bool, error) {
				if used {
					return false, sweep.NoteUse(tx, use)
				}
				return sweep.RemoveVersion(tx, id)
			})
		}
		if err != nil {
			return err
		}
		if removed {
			w.found(Finding{Kind: RemovedVersion, Process: id.Process, ProcessVersion: id.Number, Detail: fmt.Sprintf("nothing uses version %d, so it is removed", id.Number)})
		}
	}
	return nil
}
