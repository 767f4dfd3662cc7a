package sweeper

import (
	"context"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/tenant"
)

// StalledQueue is a queue whose turn was not passed on, as after a deletion by hand. It is passed on.
const StalledQueue Kind = "stalled_queue"

func (w *pass) examineQueues(ctx context.Context) error {
	settled, size, reported := w.graceEnded(), w.config.BatchSize, map[string]bool{}
	for last := store.FirstID; ; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.Member, error) { return sweep.Members(tx, after, settled, size) })
		if err != nil {
			return err
		}
		var gone, queues, untold []string
		for _, m := range page {
			switch last = m.ID; {
			case m.Gone:
				gone = append(gone, m.ID)
				w.found(stalled(m.ID, m.Queue, "a member has ended or been deleted without leaving"))
			case m.Headless && !reported[m.Queue]:
				queues, reported[m.Queue] = append(queues, m.Queue), true
				w.found(stalled(m.ID, m.Queue, "nobody has the turn"))
			case m.Untold:
				untold = append(untold, m.ID)
			}
		}
		if err := w.mendQueues(ctx, queues, gone, untold); err != nil || len(page) < size {
			return err
		}
	}
}

func stalled(id, queue, why string) Finding {
	return Finding{Kind: StalledQueue, InstanceID: id, Detail: fmt.Sprintf("in queue %s %s, so the turn is given out again", tenant.Quote(queue), why)}
}

func (w *pass) mendQueues(ctx context.Context, queues, gone, untold []string) error {
	if len(queues)+len(gone)+len(untold) == 0 {
		return nil
	}
	dryRun := w.dryRun
	waiting, err := batch(ctx, w, func(tx *store.Tx) ([]*store.Instance, error) {
		waiting, err := tx.Instances(`WHERE id = ANY($1::uuid[])`, pg.Strings(untold))
		waiting = slices.DeleteFunc(waiting, func(i *store.Instance) bool { return !i.State.AwaitsTurn() })
		if err != nil || dryRun {
			return waiting, err
		}
		for _, i := range waiting {
			if err := tx.PostTurns([]string{i.ID}); err != nil {
				return nil, err
			}
		}
		return waiting, tx.AdvanceQueues(queues, gone)
	})
	for _, i := range waiting {
		w.found(stalled(i.ID, i.State.Queue, "the first member never heard of its turn"))
	}
	return err
}
