package worker

import (
	"context"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	maxBatchRows  = 1000
	maxBatchBytes = 4 << 20
	// The next writer may begin this long after the last did, and at once after a batch of fullBatchRows.
	writerOverlapAfter = 10 * time.Millisecond
	fullBatchRows      = 128
	// On Citus a commit is several statements, each planned twice, so small batches cost more.
	citusOverlapAfter = 60 * time.Millisecond
)

type queuedWrite struct {
	write  *store.Write
	stored chan bool
}

// commitInGroup stores w together with whatever else has queued. False means
// that it may not have been stored, for any reason.
func (rt *runtime) commitInGroup(ctx context.Context, w *store.Write) bool {
	queued := &queuedWrite{write: w, stored: make(chan bool, 1)}
	select {
	case rt.writes <- queued:
	case <-ctx.Done():
		return false
	}
	select {
	case stored := <-queued.stored:
		return stored
	case <-ctx.Done():
		return false
	}
}

// commitInGroups never waits to fill a batch: one forms while the last commits.
// A statement costs as much as ten of its rows, so a second writer takes its turn
// only if the first one is slow, or has many rows.
func (rt *runtime) commitInGroups(ctx context.Context) {
	for {
		var batch []*queuedWrite
		select {
		case <-ctx.Done():
			return
		case <-rt.writersTurn:
		}
		select {
		case <-ctx.Done():
			return
		case first := <-rt.writes:
			batch = rt.gather(first)
		}
		overlap := writerOverlapAfter
		if rt.store.FoundCitus() {
			overlap = citusOverlapAfter
		}
		passTurn := time.AfterFunc(max(0, overlap-time.Duration(len(batch))*overlap/fullBatchRows), rt.writersTurn.notify)
		writes := make([]*store.Write, len(batch))
		for i, queued := range batch {
			writes[i] = queued.write
		}
		bounded, cancel := context.WithTimeout(ctx, rt.store.IdleTxTimeout)
		stored, err := store.InTx(bounded, rt.work, pg.OneStatement, func(tx *store.Tx) ([]bool, error) { return tx.Write(writes...) })
		cancel()
		if err != nil {
			rt.config.Logger.DebugContext(ctx, "steptable: a group commit failed; its rows go one by one", "rows", len(batch), "error", err)
		}
		for i, queued := range batch {
			queued.stored <- err == nil && stored[i]
		}
		if passTurn.Stop() {
			rt.writersTurn.notify()
		}
	}
}

func (rt *runtime) gather(first *queuedWrite) []*queuedWrite {
	batch := []*queuedWrite{first}
	for size := first.write.Size(); len(batch) < maxBatchRows && size < maxBatchBytes; {
		select {
		case next := <-rt.writes:
			batch, size = append(batch, next), size+next.write.Size()
		default:
			return batch
		}
	}
	return batch
}
