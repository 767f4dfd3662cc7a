package pg

import (
	"context"
	"errors"
	"time"
)

var errStalled = errors.New("the database did not answer in time, or the pool had no connection to spare")

// stallLimit says how much of a transaction must be over within IdleTxTimeout.
// Without one, a stalled connection holds its caller up for giveUpAfter.
type stallLimit int

const (
	untilBegun stallLimit = iota + 1
	untilEnded
	noLimit
)

type stallLimitKey struct{}

// BeginPromptly returns a context whose transactions fail unless they have begun
// within IdleTxTimeout. It is for background work that tries again, and whose statements may be slow.
func BeginPromptly(ctx context.Context) context.Context {
	return context.WithValue(ctx, stallLimitKey{}, untilBegun)
}

// EndPromptly returns a context whose transactions each fail unless they have ended within IdleTxTimeout.
func EndPromptly(ctx context.Context) context.Context {
	return context.WithValue(ctx, stallLimitKey{}, untilEnded)
}

// AllowLong returns a context whose transactions may last until its deadline, however far off that is.
func AllowLong(ctx context.Context) context.Context {
	return context.WithValue(ctx, stallLimitKey{}, noLimit)
}

// Prompt reports whether ctx came from BeginPromptly or EndPromptly.
func Prompt(ctx context.Context) bool {
	limit := ctx.Value(stallLimitKey{})
	return limit == untilBegun || limit == untilEnded
}

// bound returns the context of one transaction. Call begun once the server has answered.
func (db *DB) bound(ctx context.Context) (_ context.Context, begun, cancel func()) {
	limit, _ := ctx.Value(stallLimitKey{}).(stallLimit)
	if limit == noLimit {
		ctx, cancel = context.WithCancel(ctx)
		return ctx, func() {}, cancel
	}
	if limit == untilEnded {
		ctx, cancel = context.WithTimeoutCause(ctx, db.IdleTxTimeout, errStalled)
		return ctx, func() {}, cancel
	}
	ctx, cancel = context.WithTimeout(ctx, giveUpAfter)
	if limit != untilBegun {
		return ctx, func() {}, cancel
	}
	ctx, stall := context.WithCancelCause(ctx)
	timer, end := time.AfterFunc(db.IdleTxTimeout, func() { stall(errStalled) }), cancel
	return ctx, func() { timer.Stop() }, func() { timer.Stop(); end() }
}

// whyEnded is ctx.Err, but names a stall, or a schema that cannot be reached.
func whyEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, errStalled) || errors.Is(cause, errUnreachable) {
		return cause
	}
	return ctx.Err()
}
