package handler

import (
	"context"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/pg/native"
)

// Batch is a Tx handler that takes many instances at once.
type Batch struct {
	Size int
	// Run is given inputs that share one Tx, and returns an output for each.
	Run func(ctx context.Context, ins []Input) ([]Output, error)
}

// ItemErrors are the errors of single items of a batch, by their place. Where a
// Batch returns them, nothing of it takes effect, and the other items run again.
type ItemErrors map[int]error

func (e ItemErrors) Error() string { return fmt.Sprintf("%d items of the batch failed", len(e)) }

// Alone runs a batch of one.
func (b *Batch) Alone(ctx context.Context, in Input) (Output, error) {
	outs, err := b.Run(WithItems(native.With(ctx, in.Loan), func(int) Info { return InfoFrom(ctx) }), []Input{in})
	if items, ok := errors.AsType[ItemErrors](err); ok {
		err = items[0]
	}
	if err != nil {
		return Output{}, err
	}
	return outs[0], nil
}

// MutateAll is Mutate for a batch.
func MutateAll[P any](ins []Input, change func([]*P) error) ([]Output, error) {
	values, edits, failed := make([]*P, len(ins)), make([]edit[P], len(ins)), ItemErrors{}
	for i, in := range ins {
		var err error
		if edits[i], err = beginEdit[P](in); err != nil {
			failed[i] = err
		}
		values[i] = edits[i].value
	}
	if len(failed) > 0 {
		return nil, failed
	}
	if err := change(values); err != nil {
		return nil, err
	}
	outs := make([]Output, len(ins))
	for i, in := range ins {
		var err error
		if outs[i], err = edits[i].finish(in); err != nil {
			failed[i] = err
		}
	}
	if len(failed) > 0 {
		return nil, failed
	}
	return outs, nil
}

type itemsKey struct{}

// WithItems attaches the Info of each item of a batch.
func WithItems(ctx context.Context, info func(item int) Info) context.Context {
	return context.WithValue(ctx, itemsKey{}, info)
}

// ItemInfo returns what WithItems attached, or else what WithInfo did.
func ItemInfo(ctx context.Context, item int) Info {
	if info, ok := ctx.Value(itemsKey{}).(func(int) Info); ok {
		return info(item)
	}
	return InfoFrom(ctx)
}
