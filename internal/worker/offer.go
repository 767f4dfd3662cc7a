package worker

import (
	"context"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
)

// performForOffer runs the code on either side of a task or a piece of external work.
func (a *attempt) performForOffer(ctx context.Context, in handler.Input) (machine.Result, error) {
	offer := a.node.Offer
	if a.Token.Phase == machine.Accepting {
		return a.applyBody(ctx, offer.Apply, in)
	}
	ref := offer.Assign
	if ref.IsZero() {
		ref = offer.Input
	}
	out, err := a.code[ref](ctx, in)
	return machine.Result{Value: out.Value}, err
}
