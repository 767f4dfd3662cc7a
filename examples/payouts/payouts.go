package main

import (
	"context"
	"errors"

	"github.com/steptable/steptable/steps"
)

// Batch is the payload of the parent.
type Batch struct {
	Payouts []Payout `json:"payouts"`
	// PaidCents and Refused are filled in as the result.
	PaidCents int      `json:"paid_cents"`
	Refused   []string `json:"refused,omitempty"`
}

// Payout is the payload of each child.
type Payout struct {
	Account string `json:"account"`
	Cents   int    `json:"cents"`
}

// Payouts pays a batch, ten at a time. A refused payout gets its money back and
// is reported; cancelling the batch takes back those that were sent.
func Payouts(bank *Bank) steps.Definition[Batch] {
	payout := steps.Define("payout",
		steps.Call("reserve funds", func(ctx context.Context, p *Payout) error {
			return bank.Move(steps.From(ctx).IdempotencyKey, treasury, outgoing, p.Cents)
		}).Undo(reverse(bank)),

		steps.Call("transfer", func(ctx context.Context, p *Payout) error {
			err := bank.Move(steps.From(ctx).IdempotencyKey, outgoing, p.Account, p.Cents)
			if errors.Is(err, errClosed) {
				return steps.Reject("account closed")
			}
			return err
		}).Undo(reverse(bank)).Limit(steps.Limit{Name: "bank transfers", AtOnce: 5}), // across all batches and replicas
	)
	return steps.Define("payout batch",
		steps.Each("pay everyone", payout, 10, func(b *Batch) []Payout { return b.Payouts }, tally).TolerateFailures(),
	)
}

func reverse(bank *Bank) func(context.Context, *Payout) error {
	return func(ctx context.Context, _ *Payout) error {
		bank.Reverse(steps.From(ctx).ForwardKey)
		return nil
	}
}

func tally(b *Batch, child steps.Ended[Payout]) {
	if child.Failed {
		b.Refused = append(b.Refused, child.Payload.Account+": "+child.Reason)
	} else {
		b.PaidCents += child.Payload.Cents
	}
}
