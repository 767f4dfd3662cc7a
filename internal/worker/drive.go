package worker

import (
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/store"
)

// Drive runs an instance here and now, until it waits or ends. If somebody else
// holds it, Drive waits for them instead. When ctx ends it returns at once: the
// open attempt is still recorded, and pollers take the instance from there.
func (w *Worker) Drive(ctx context.Context, process, key, id string) error {
	if err := w.checkPool(); err != nil {
		return err
	}
	watcher, stop := w.watchers.watch(process, key)
	defer stop()
	for pause := time.Millisecond; ; pause = min(2*pause, w.PollInterval) {
		idle, err := w.driveOnce(ctx, id)
		if idle || err != nil && !errors.Is(err, store.ErrBusy) {
			return err
		}
		sleep(ctx, pause, watcher.changed)
	}
}

// driveOnce reports whether the instance has nothing more to do for now.
func (w *Worker) driveOnce(ctx context.Context, id string) (idle bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	c := w.join()
	var h *runner
	defer func() {
		if h == nil {
			w.leave(c)
			return
		}
		h.setMode(draining)
		go func() { <-h.done; w.leave(c) }()
	}()
	if err := c.connect(ctx); err != nil {
		return false, err
	}
	var waits bool
	claimed, began, err := c.claim(ctx, store.InTx, func(tx *store.Tx) ([]*store.Claimed, error) {
		var i *store.Instance
		write, err := tx.Change(id, func(l *store.Locked) (*store.Write, error) {
			if i = l.Instance; i.Unreadable != nil {
				return nil, i.Unreadable
			}
			return store.Deliver(l)
		})
		if err != nil {
			return nil, err
		}
		if write != nil {
			i = write.After
		}
		waits = i.Lease == "" && (i.NextAttempt == 0 || i.NextAttempt > w.Store.Clock.Now())
		if bound, _ := w.catalog.bind(i.VersionID, i.Graph); waits || bound == nil {
			return nil, nil
		}
		return tx.ClaimOne(w.Lease, id, i.Number)
	})
	if err != nil || len(claimed) == 0 {
		return err == nil && waits, err
	}
	h = c.hold(context.WithoutCancel(ctx), claimed[0], began, nil)
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-h.done:
	}
	i, cause := h.instance, context.Cause(h.ctx)
	if h = nil; errors.Is(cause, handler.ErrCrash) {
		return false, cause
	}
	return i.Lease == "" && (i.NextAttempt == 0 || i.NextAttempt > w.Store.Clock.Now()), nil
}
