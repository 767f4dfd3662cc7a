package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

type watchKey struct{ process, key string }

// watchers are the callers that wait for an instance to come to rest.
type watchers struct {
	mu    sync.Mutex
	bells map[watchKey][]bell
}

func (ws *watchers) watch(process, key string) (changed bell, stop func()) {
	k, b := watchKey{process, key}, newBell()
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.bells == nil {
		ws.bells = map[watchKey][]bell{}
	}
	ws.bells[k] = append(ws.bells[k], b)
	return b, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.bells[k] = slices.DeleteFunc(ws.bells[k], func(other bell) bool { return other == b }); len(ws.bells[k]) == 0 {
			delete(ws.bells, k)
		}
	}
}

func (ws *watchers) hear(news *store.News) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.bells) == 0 {
		return
	}
	for _, w := range news.Writes {
		if w.After.Lease == "" || w.Status == machine.StatusFailed {
			for _, b := range ws.bells[watchKey{w.After.Process, w.After.Key}] {
				b.ring()
			}
		}
	}
}

// Await returns the latest generation of a key once it has finished or parked.
// It waits out a database outage.
func (w *Worker) Await(ctx context.Context, process, key string) (store.Record, error) {
	changed, stop := w.watchers.watch(process, key)
	defer stop()
	for pause := soon; ; pause = min(2*pause, max(w.PollInterval, 500*time.Millisecond)) {
		record, err := store.Read(ctx, w.Store, func(tx *store.Tx) (store.Record, error) { return tx.Latest(process, key) })
		if err == nil && (record.Status.Final() || record.Status == machine.StatusFailed) || err != nil && !store.Passing(err) {
			return record, err
		}
		if sleep(ctx, pause, changed); ctx.Err() != nil {
			return record, ctx.Err()
		}
	}
}
