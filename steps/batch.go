package steps

import (
	"context"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

const maxBatchSize = 10_000

// TxBatch is [Tx] for up to size instances at once: its handler gets the payloads
// of those that are due at this step, and one transaction. It takes effect exactly
// once for each. It never waits to fill a batch, and has at most
// orchestrator.Config.Concurrency items.
//
// To reject or fail single items, return [ItemErrors]. After any other error the
// batch is split until the item at fault stands alone, and only that one uses up
// an attempt. In both cases the transaction is rolled back and the rest run again,
// so the handler must have no effect outside it.
//
// Undo, retries, limits and the history are each instance's own. Changing a step
// between Tx and TxBatch makes no new version.
func TxBatch[P any](name string, size int, do func(ctx context.Context, tx *sqlx.Tx, items []*P) error) Action[P] {
	batch := &handler.Batch{Size: size, Run: func(ctx context.Context, ins []handler.Input) ([]handler.Output, error) {
		return handler.MutateAll(ins, func(items []*P) error { return itemErrorsOf(do(ctx, ins[0].Tx, items), len(items)) })
	}}
	return Action[P]{node: graph.Node{ID: name}, do: &work{kind: graph.Tx, present: do != nil, run: batch.Alone, batch: batch}}
}

// ItemErrors gives single items of a [TxBatch] an error, by their index. Each means
// what it would from a step of its own, such as [Reject]. An empty one is a success.
type ItemErrors map[int]error

func (e ItemErrors) Error() string { return handler.ItemErrors(e).Error() }

func itemErrorsOf(err error, items int) error {
	given, ok := errors.AsType[ItemErrors](err)
	if !ok {
		return err
	}
	failed := handler.ItemErrors{}
	for i, err := range given {
		if i < 0 || i >= items {
			return &handler.Parked{Err: fmt.Errorf("the handler's ItemErrors has index %d, in a batch of %d; use an item's index in the slice", i, items)}
		}
		if err != nil {
			failed[i] = err
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return failed
}

// FromItem is [From] for the item of a [TxBatch] that has this index. There, From
// itself names only the process and the step.
func FromItem(ctx context.Context, index int) Info { return Info(handler.ItemInfo(ctx, index)) }

func (c *compiler[P]) bindBatch(n *graph.Node, batch *handler.Batch) {
	if batch == nil {
		return
	}
	if batch.Size < 1 || batch.Size > maxBatchSize {
		c.fault(n.ID, "has a batch size of %d; choose from 1 to %d", batch.Size, maxBatchSize)
	}
	c.batches[n.Handler] = batch
}
