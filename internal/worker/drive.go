package worker

import (
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// Drive runs an instance here and now, until it waits or ends. If somebody else
// holds it, Drive waits for them instead. When ctx ends it returns at once: the
// open attempt is still recorded, and pollers take the instance from there.
func (w *Worker) Drive(ctx context.Context, process, key, id string) error {
	if err := w.checkPool(); err != nil {
		return err
	}
	ctx = tenant.Unconfine(ctx) // the caller has found the instance, and its steps run as they would anywhere
	watcher, stop := w.watchers.watch(process, key)
	defer stop()
	for pause := time.Millisecond; ; pause = min(2*pause, w.Config.PollInterval) {
		idle, err := w.driveOnce(ctx, id)
		if idle || err != nil && !errors.Is(err, pg.ErrBusy) {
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
	rt := w.join()
	var rn *runner
	defer func() {
		if rn == nil {
			w.leave(rt)
			return
		}
		rn.setMode(draining)
		go func() { <-rn.done; w.leave(rt) }()
	}()
	if err := rt.connect(ctx); err != nil {
		return false, err
	}
	var waits bool
	claimed, began, err := rt.claim(ctx, pg.Write, func(tx *store.Tx) ([]*store.Claimed, error) {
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
			if i = write.After; i.State.AwaitsTurn() {
				return nil, nil // it may just have been sent its turn
			}
		}
		waits = i.Lease == "" && (i.NextAttempt == 0 || i.NextAttempt > w.Store.Clock.Now())
		if bound, _ := w.catalog.bind(i.VersionID, i.Graph); waits || bound == nil {
			return nil, nil
		}
		return tx.ClaimOne(w.Config.Lease, id, i.Number)
	})
	if err != nil || len(claimed) == 0 {
		return err == nil && waits, err
	}
	rn = rt.hold(context.WithoutCancel(ctx), claimed[0], began, nil)
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-rn.done:
	}
	i, cause := rn.instance, context.Cause(rn.ctx)
	if rn = nil; errors.Is(cause, handler.ErrCrash) {
		return false, cause
	}
	return i.Lease == "" && (i.NextAttempt == 0 || i.NextAttempt > w.Store.Clock.Now()), nil
}
