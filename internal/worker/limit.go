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
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

const (
	// askAgainAfter is a safety net: a held-back step is woken when its turn comes.
	askAgainAfter = time.Hour
	// returnPermitTimeout is how long a result waits for its permit to be returned. After that a review finds it.
	returnPermitTimeout = 2 * time.Second
	// leastRest keeps timers from running passes back to back.
	leastRest = 5 * time.Millisecond
)

// heldBack says that a limit keeps the attempt from running for now.
type heldBack struct{ delay time.Duration }

func (heldBack) Error() string { return "held back by a limit" }

// permitRequest is a request to keepLimits. Its answer is nil, heldBack or a hiccup.
type permitRequest struct {
	store.PermitRequest
	answer chan error
}

// admit takes the attempt's place under its step's limits and sets a.leave, or returns heldBack.
func (a *attempt) admit(in handler.Input) error {
	if len(a.node.Limits) == 0 {
		return nil
	}
	leaving := store.PermitRequest{RunID: store.RunID{Instance: a.instance.ID, Run: a.Run}, Try: a.Try, Priority: a.instance.Priority}
	entering := leaving
	var err error
	if entering.Needs, err = a.needs(in); err != nil {
		return err
	}
	if err := a.runtime.ask(a.ctx, entering); err != nil {
		return err
	}
	if slices.ContainsFunc(entering.Needs, func(n store.Need) bool { return n.Per == 0 }) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.leave = func() {
			ctx, cancel := context.WithTimeout(context.Background(), returnPermitTimeout)
			defer cancel()
			_ = a.runtime.ask(ctx, leaving)
		}
	}
	return nil
}

// needs lists the step's gates in the order that every step takes them. Keyed
// ones go first, so that one key's backlog holds nothing that other keys need.
func (a *attempt) needs(in handler.Input) ([]store.Need, error) {
	var keyed, shared []store.Need
	for _, l := range slices.SortedFunc(slices.Values(a.node.Limits), func(x, y graph.Limit) int { return cmp.Compare(x.Name, y.Name) }) {
		gate, needs := store.Gate{Name: l.Name}, &shared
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
			*needs = append(*needs, store.Need{Gate: gate, Size: l.AtOnce})
		}
		if gate.Per = l.Per.Microseconds(); l.Rate > 0 {
			*needs = append(*needs, store.Need{Gate: gate, Size: l.Rate})
		}
	}
	return append(keyed, shared...), nil
}

func (c *runtime) ask(ctx context.Context, request store.PermitRequest) error {
	p := &permitRequest{PermitRequest: request, answer: make(chan error, 1)}
	select {
	case c.permitRequests <- p:
	case <-ctx.Done():
		return transientError{ctx.Err()}
	}
	select {
	case err := <-p.answer:
		return err
	case <-ctx.Done():
		return transientError{ctx.Err()}
	}
}

// keepLimits serves whatever crossings have queued in one transaction, and
// between times frees the permits whose time is up. It sends no statement
// until this worker serves a version that has a limit.
func (c *runtime) keepLimits(ctx context.Context) {
	alarm := time.NewTimer(store.ReviewEvery)
	defer alarm.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-c.permitRequests:
			alarm.Reset(c.grantPermits(ctx, c.gatherPermitRequests(first)))
		case <-alarm.C:
			if c.catalog.limited.Load() {
				alarm.Reset(c.grantPermits(ctx, c.gatherPermitRequests()))
			} else {
				alarm.Reset(store.ReviewEvery)
			}
		}
	}
}

func (c *runtime) gatherPermitRequests(batch ...*permitRequest) []*permitRequest {
	for len(batch) < maxBatchRows {
		select {
		case next := <-c.permitRequests:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

// grantPermits returns how long the limits can now be left alone.
func (c *runtime) grantPermits(ctx context.Context, batch []*permitRequest) time.Duration {
	requests := make([]store.PermitRequest, len(batch))
	for i, p := range batch {
		requests[i] = p.PermitRequest
	}
	bounded, cancel := context.WithTimeout(ctx, c.Store.IdleTxTimeout)
	defer cancel()
	grants, err := store.InTx(bounded, c.work, func(tx *store.Tx) (store.Grants, error) { return tx.GrantPermits(requests) })
	if err != nil {
		if len(batch) == 0 {
			c.logRetry(ctx, "review limits", err)
		}
		for _, p := range batch {
			p.answer <- transientError{err}
		}
		return store.ReviewEvery
	}
	// Those who leave wait for the wake-up, since the end of a Drive would cut it short.
	for _, p := range batch {
		if len(p.Needs) > 0 && grants.Admitted[p.RunID] == p.Try {
			p.answer <- nil
		} else if len(p.Needs) > 0 {
			p.answer <- heldBack{askAgainAfter}
		} else {
			defer func() { p.answer <- nil }()
		}
	}
	if err := store.Wake(bounded, c.work, grants.Wake); err != nil {
		c.logRetry(ctx, "wake the steps that a limit held back", err)
	}
	switch {
	case grants.Again:
		return 0
	case grants.Next == 0:
		return store.ReviewEvery
	}
	return min(max(grants.Next.Sub(c.Store.Clock.Now()), leastRest), store.ReviewEvery)
}

// ReviewLimits does at once what Run does for limits as time passes.
func (w *Worker) ReviewLimits(ctx context.Context) error {
	for again := w.catalog.limited.Load(); again; {
		grants, err := store.InTx(ctx, w.Store, func(tx *store.Tx) (store.Grants, error) { return tx.GrantPermits(nil) })
		if err == nil {
			err = store.Wake(ctx, w.Store, grants.Wake)
		}
		if err != nil {
			return err
		}
		again = grants.Again
	}
	return nil
}
