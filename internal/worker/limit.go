package worker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/limit"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// heldBack says that a limit keeps the attempt from running for now.
type heldBack struct{ delay time.Duration }

func (heldBack) Error() string { return "held back by a limit" }

// admit takes the attempt's place under its step's limits and sets a.leave, or returns heldBack.
func (a *attempt) admit(in handler.Input) error {
	if len(a.node.Limits) == 0 {
		return nil
	}
	entering := limit.PermitRequest{RunID: limit.RunID{Instance: a.instance.ID, Run: a.Run}, Try: a.Try, Priority: a.instance.Priority}
	var err error
	if entering.Needs, err = a.needs(in); err != nil {
		return err
	}
	if err := a.runtime.limits.enter(a.ctx, entering); err != nil {
		return err
	}
	if slices.ContainsFunc(entering.Needs, func(n limit.Need) bool { return n.Per == 0 }) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.leave = func() { a.runtime.limits.leave(a.runner.ctx, entering) }
	}
	return nil
}

// needs lists the step's gates in the order that every step takes them. Keyed
// ones go first, so that one key's backlog holds nothing that other keys need.
func (a *attempt) needs(in handler.Input) ([]limit.Need, error) {
	var keyed, shared []limit.Need
	for _, l := range slices.SortedFunc(slices.Values(a.node.Limits), func(x, y graph.Limit) int { return cmp.Compare(x.Name, y.Name) }) {
		gate, needs := limit.Gate{Name: l.Name}, &shared
		if !l.Key.IsZero() {
			out, err := a.code[l.Key](a.ctx, in)
			if err != nil {
				return nil, err
			}
			if gate.Key, needs = string(out.Value), &keyed; len(gate.Key) > text.MaxName {
				gate.Key = fmt.Sprintf("%x", sha256.Sum256(out.Value))
			}
		}
		if l.AtOnce > 0 {
			*needs = append(*needs, limit.Need{Gate: gate, Size: l.AtOnce})
		}
		if gate.Per = l.Per.Microseconds(); l.Rate > 0 {
			*needs = append(*needs, limit.Need{Gate: gate, Size: l.Rate})
		}
	}
	return append(keyed, shared...), nil
}

// ReviewLimits does at once what Run does for limits as time passes.
func (w *Worker) ReviewLimits(ctx context.Context) error {
	for again := w.catalog.limited.Load(); again; {
		grants, err := store.InTx(ctx, w.Store, pg.Write, func(tx *store.Tx) (limit.Grants, error) { return limit.GrantPermits(tx, limit.Pass{}) })
		if err == nil {
			err = limit.Wake(ctx, w.Store, grants.Wake)
		}
		if err != nil {
			return err
		}
		again = grants.Again
	}
	return nil
}
