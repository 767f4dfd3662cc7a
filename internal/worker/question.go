package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// AwaitAnswer waits for the answer to the question in an inbox row, on whichever
// replica it is given. It waits out a database outage.
func (w *Worker) AwaitAnswer(ctx context.Context, process, key string, message int64) (*machine.Answer, error) {
	watcher, stop := w.watchers.watch(process, key)
	defer stop()
	watcher.question.Store(message)
	for pause := soon; ; pause = min(2*pause, 250*time.Millisecond) {
		answer, err := store.InTx(ctx, w.Store, pg.ReadByKey, func(tx *store.Tx) (*machine.Answer, error) { return tx.Answer(message) })
		if answer != nil || errors.Is(err, store.ErrFinished) || err != nil && !store.IsTransient(err) && ctx.Err() == nil {
			return answer, err
		}
		if idle, ok := ctx.Value(idleKey{}).(func() error); ok {
			if err := idle(); err != nil {
				return nil, err
			}
		} else {
			sleep(ctx, pause, watcher.changed)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

type idleKey struct{}

// WithIdle has AwaitAnswer call idle where it would sleep, and give up on its error. It is for the test kit, which has no workers to wait for.
func WithIdle(ctx context.Context, idle func() error) context.Context {
	return context.WithValue(ctx, idleKey{}, idle)
}

// concerns reports whether the write may be what the watcher waits for.
func (w *watcher) concerns(write *store.Write) bool {
	if question := w.question.Load(); question != 0 {
		return write.Status.Final() || slices.ContainsFunc(write.Answers, func(a machine.Answer) bool { return a.Message == question })
	}
	return write.After.Lease == "" || write.Status == machine.StatusFailed
}

// Types returns the Go types of a process's input. They are empty unless this binary registered it.
func (w *Worker) Types(process string) *handler.Types { return w.catalog.types(process) }
