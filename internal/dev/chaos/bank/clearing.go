package bank

import (
	"context"
	"errors"

	"github.com/steptable/steptable/external/client"
)

const topicUnclear = "unclear"

// Clear is the outside worker. It does StepClear and its undo until ctx ends.
func Clear(ctx context.Context, config client.Config, ledger *Client) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	undoing := make(chan error, 1)
	go func(config client.Config) {
		defer stop()
		config.Concurrency = 1
		undoing <- client.Run(ctx, config, topicUnclear, func(ctx context.Context, task client.Task, t *Transfer) error {
			return ledger.send(ctx, request{Key: task.ForwardKey, Posting: t.Postings()[StepClear], Reverse: true})
		})
	}(config)
	err := client.Run(ctx, config, StepClear, func(ctx context.Context, task client.Task, t *Transfer) error {
		t.Receipts[StepClear] = task.IdempotencyKey
		return ledger.send(ctx, request{Key: task.IdempotencyKey, Posting: t.Postings()[StepClear]})
	})
	stop()
	return errors.Join(err, <-undoing)
}
