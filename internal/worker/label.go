package worker

import (
	"context"
	"time"

	"github.com/steptable/steptable/internal/store"
)

// recheckEvery is how often a worker looks for kept signals that are due for another look.
const recheckEvery = 500 * time.Millisecond

// keepSignals delivers the kept signals whose sender and recipient missed each
// other. It sends no statement until this worker has seen a version with labels.
func (w *Worker) keepSignals(ctx context.Context, source store.Source) {
	for sleep(ctx, recheckEvery, nil); ctx.Err() == nil; sleep(ctx, recheckEvery, nil) {
		if err := w.RecheckSignals(ctx, source); err != nil {
			w.logRetry(ctx, "match kept signals", err)
		}
	}
}

// RecheckSignals does at once what Run does for kept signals as time passes.
func (w *Worker) RecheckSignals(ctx context.Context, source store.Source) error {
	if !w.catalog.labelled.Load() {
		return nil
	}
	return store.RecheckSignals(ctx, source)
}
