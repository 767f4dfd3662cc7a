package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

type watchKey struct{ process, key string }

// watcher is a caller that waits for an instance to come to rest.
type watcher struct {
	changed wakeup
	// last is the write that woke it.
	last atomic.Pointer[store.Write]
	// question, if set, is the inbox row whose answer it waits for instead.
	question atomic.Int64
}

type watchers struct {
	mu    sync.Mutex
	byKey map[watchKey][]*watcher
}

func (ws *watchers) watch(process, key string) (_ *watcher, stop func()) {
	k, w := watchKey{process, key}, &watcher{changed: newWakeup()}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byKey == nil {
		ws.byKey = map[watchKey][]*watcher{}
	}
	ws.byKey[k] = append(ws.byKey[k], w)
	return w, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.byKey[k] = slices.DeleteFunc(ws.byKey[k], func(other *watcher) bool { return other == w }); len(ws.byKey[k]) == 0 {
			delete(ws.byKey, k)
		}
	}
}

func (ws *watchers) onCommit(event *store.CommitEvent) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byKey) == 0 {
		return
	}
	for _, write := range event.Writes {
		for _, w := range ws.byKey[watchKey{write.After.Process, write.After.Key}] {
			if w.concerns(write) {
				w.last.Store(write)
				w.changed.notify()
			}
		}
	}
}

// Await returns the latest generation of a key once it has finished or parked.
// It waits out a database outage.
func (w *Worker) Await(ctx context.Context, process, key string) (store.Record, error) {
	watcher, stop := w.watchers.watch(process, key)
	defer stop()
	for pause := soon; ; pause = min(2*pause, max(w.Config.PollInterval, 500*time.Millisecond)) {
		found, err := store.InTx(ctx, w.Store, pg.ReadByKey, func(tx *store.Tx) (store.Awaited, error) { return tx.Awaited(process, key) })
		record := found.Record
		if err == nil && found.AtRest || err != nil && !store.IsTransient(err) {
			return record, err
		}
		if sleep(ctx, pause, watcher.changed); ctx.Err() != nil {
			return record, ctx.Err()
		}
		if write := watcher.last.Load(); write != nil && write.After.ID == record.ID {
			if ending, ok := write.FinalRecord(); ok {
				return ending, nil
			}
		}
	}
}
