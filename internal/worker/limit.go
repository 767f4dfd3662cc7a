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

// permitRequest is a request to keepLimits. Its answer is nil, heldBack or a transientError.
type permitRequest struct {
	limit.PermitRequest
	answer chan error
}

// admit takes the attempt's place under its step's limits and sets a.leave, or returns heldBack.
func (a *attempt) admit(in handler.Input) error {
	if len(a.node.Limits) == 0 {
		return nil
	}
	leaving := limit.PermitRequest{RunID: limit.RunID{Instance: a.instance.ID, Run: a.Run}, Try: a.Try, Priority: a.instance.Priority}
	entering := leaving
	var err error
	if entering.Needs, err = a.needs(in); err != nil {
		return err
	}
	if err := a.runtime.ask(a.ctx, entering); err != nil {
		return err
	}
	if slices.ContainsFunc(entering.Needs, func(n limit.Need) bool { return n.Per == 0 }) {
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

func (rt *runtime) ask(ctx context.Context, request limit.PermitRequest) error {
	p := &permitRequest{PermitRequest: request, answer: make(chan error, 1)}
	select {
	case rt.permitRequests <- p:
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

// keepLimits serves whatever requests have queued in one transaction, and
// between times frees the permits whose time is up. It sends no statement
// until this worker serves a version that has a limit.
func (rt *runtime) keepLimits(ctx context.Context) {
	alarm := time.NewTimer(limit.ReviewEvery)
	defer alarm.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-rt.permitRequests:
			alarm.Reset(rt.grantPermits(ctx, rt.gatherPermitRequests(first)))
		case <-alarm.C:
			if rt.catalog.limited.Load() {
				alarm.Reset(rt.grantPermits(ctx, rt.gatherPermitRequests()))
			} else {
				alarm.Reset(limit.ReviewEvery)
			}
		}
	}
}

func (rt *runtime) gatherPermitRequests(batch ...*permitRequest) []*permitRequest {
	for len(batch) < maxBatchRows {
		select {
		case next := <-rt.permitRequests:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

// grantPermits returns how long the limits can now be left alone.
func (rt *runtime) grantPermits(ctx context.Context, batch []*permitRequest) time.Duration {
	requests := make([]limit.PermitRequest, len(batch))
	for i, p := range batch {
		requests[i] = p.PermitRequest
	}
	bounded, cancel := context.WithTimeout(ctx, rt.store.IdleTxTimeout)
	defer cancel()
	grants, err := store.InTx(bounded, rt.work, pg.Write, func(tx *store.Tx) (limit.Grants, error) { return limit.GrantPermits(tx, requests) })
	if err != nil {
		if len(batch) == 0 {
			rt.worker.logRetry(ctx, "review limits", err)
		}
		for _, p := range batch {
			p.answer <- transientError{err}
		}
		return limit.ReviewEvery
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
	if err := limit.Wake(bounded, rt.work, grants.Wake); err != nil {
		rt.worker.logRetry(ctx, "wake the steps that a limit held back", err)
	}
	switch {
	case grants.Again:
		return 0
	case grants.Next == 0:
		return limit.ReviewEvery
	}
	return min(max(grants.Next.Sub(rt.store.Clock.Now()), leastRest), limit.ReviewEvery)
}

// ReviewLimits does at once what Run does for limits as time passes.
func (w *Worker) ReviewLimits(ctx context.Context) error {
	for again := w.catalog.limited.Load(); again; {
		grants, err := store.InTx(ctx, w.Store, pg.Write, func(tx *store.Tx) (limit.Grants, error) { return limit.GrantPermits(tx, nil) })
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
