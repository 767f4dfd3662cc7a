package worker

import (
	"context"

	"github.com/steptable/steptable/internal/store"
)

const mailBatch = 100

// deliverOnCall delivers the inbox whenever the poller has seen mail in it.
func (w *Worker) deliverOnCall(ctx context.Context, p *poller) {
	undeliverable := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.mail:
		}
		changed, err := Deliver(ctx, p.runtime.work)
		if err != nil {
			w.logRetry(ctx, "deliver messages", err)
		}
		// The same few would otherwise be reported at every poll.
		if len(changed.Failed) > undeliverable {
			for id, err := range changed.Failed {
				w.Config.Logger.WarnContext(ctx, "steptable: cannot deliver an instance's messages", "instance_id", id, "error", err)
			}
		}
		undeliverable = len(changed.Failed)
	}
}

// Delivered is what one pass over the inbox did.
type Delivered struct {
	Instances int
	Failed    map[string]error
}

// Deliver makes one pass over the inbox. It needs no handlers, so any worker
// delivers to any instance. It pages by id, so that instances which cannot
// take their mail never keep it from the others.
func Deliver(ctx context.Context, source store.Source) (Delivered, error) {
	delivered := Delivered{Failed: map[string]error{}}
	for after := store.FirstID; ; {
		ids, changed, err := store.DeliverAfter(ctx, source, after, mailBatch)
		delivered.Instances += len(changed.Writes)
		for id, err := range changed.Failed {
			delivered.Failed[id] = err
		}
		if err != nil || len(ids) < mailBatch {
			return delivered, err
		}
		after = ids[len(ids)-1]
	}
}
