package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/limit"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// askAgainAfter is a safety net: a held-back step is woken when its turn comes.
	askAgainAfter = time.Hour
	// returnPermitTimeout is how long a result waits for its permit to be returned. After that a review finds it.
	returnPermitTimeout = 2 * time.Second
	// leastRest keeps timers from running passes back to back.
	leastRest = 5 * time.Millisecond
)

// permitRequest is answered once, with nil, heldBack or a transientError.
type permitRequest struct {
	limit.PermitRequest
	ctx    context.Context
	asked  time.Time
	answer chan error
	// handedOn marks an ended attempt whose permit another is using.
	handedOn bool
	answered bool
}

func (p *permitRequest) reply(err error) {
	if !p.answered {
		p.answered = true
		p.answer <- err
	}
}

// limitKeeper serves a runtime's permit requests, all that have queued in one transaction.
//
// Between two of those, an attempt that ends hands its permit straight to the head
// of the queue, if that waits here. The permit's row stays the first attempt's, and
// a review leaves it alone because that attempt stays open until a pass has stored the exchange.
type limitKeeper struct {
	runtime *runtime
	pace    limit.Pace
	asked   wakeup
	// early takes runs to wake before their turn.
	early chan []limit.RunID

	mu sync.Mutex
	// requests also has those whose turn is near, which are made again in every pass.
	requests []*permitRequest
	// heads is, for each gate, as much of the start of its queue as waits here.
	heads  map[limit.Gate][]*permitRequest
	handed []limit.PermitRequest
}

func newLimitKeeper(rt *runtime) *limitKeeper {
	return &limitKeeper{runtime: rt, asked: newWakeup(), early: make(chan []limit.RunID, 64)}
}

func (k *limitKeeper) enter(ctx context.Context, request limit.PermitRequest) error {
	p := &permitRequest{PermitRequest: request, ctx: ctx, asked: time.Now(), answer: make(chan error, 1)}
	k.mu.Lock()
	k.requests = append(k.requests, p)
	k.mu.Unlock()
	k.asked.notify()
	select {
	case err := <-p.answer:
		return err
	case <-ctx.Done():
		return transientError{ctx.Err()}
	}
}

// leave gives back what an attempt entered with. lease is its instance's context.
func (k *limitKeeper) leave(lease context.Context, entered limit.PermitRequest) {
	p := &permitRequest{PermitRequest: limit.PermitRequest{RunID: entered.RunID, Try: entered.Try}, answer: make(chan error, 1)}
	k.mu.Lock()
	gate := entered.Needs[0].Gate
	if heads := k.heads[gate]; len(heads) > 0 && len(entered.Needs) == 1 && lease.Err() == nil {
		if next := heads[0]; slices.Equal(next.Needs, entered.Needs) && next.ctx.Err() == nil {
			k.heads[gate], k.handed, p.handedOn = heads[1:], append(k.handed, next.PermitRequest), true
			next.reply(nil)
		}
	}
	k.requests = append(k.requests, p)
	k.mu.Unlock()
	k.asked.notify()
	if !p.handedOn {
		var cancel func()
		lease, cancel = context.WithTimeout(context.Background(), returnPermitTimeout)
		defer cancel()
	}
	select {
	case <-p.answer:
	case <-lease.Done():
	}
}

// run also frees, between requests, the permits whose time is up. It sends no
// statement until this worker serves a version that has a limit.
func (k *limitKeeper) run(ctx context.Context) {
	for rest := limit.ReviewEvery; ; {
		if sleep(ctx, rest, k.asked); ctx.Err() != nil {
			return
		}
		if k.runtime.catalog.limited.Load() {
			rest = k.pass(ctx)
		}
	}
}

// pass returns how long the limits can now be left alone.
func (k *limitKeeper) pass(ctx context.Context) time.Duration {
	rt, now := k.runtime, time.Now()
	k.mu.Lock()
	batch := slices.DeleteFunc(k.requests, func(p *permitRequest) bool { return p.answered || len(p.Needs) > 0 && p.ctx.Err() != nil })
	pass := limit.Pass{Handed: k.handed}
	k.requests, k.handed = nil, nil
	k.mu.Unlock()
	pass.SkipReview = !k.pace.ReviewDue(now, len(batch) == 0 || !rt.lasting)
	if ahead := k.pace.Ahead(now, rt.config.Concurrency/3); rt.lasting {
		pass.Ahead = ahead
	}
	for _, p := range batch {
		pass.Requests = append(pass.Requests, p.PermitRequest)
	}
	bounded, cancel := context.WithTimeout(ctx, rt.store.IdleTxTimeout)
	defer cancel()
	grants, err := store.InTx(bounded, rt.work, pg.Write, func(tx *store.Tx) (limit.Grants, error) { return limit.GrantPermits(tx, pass) })
	if err != nil {
		if len(batch) == 0 {
			rt.worker.logRetry(ctx, "review limits", err)
		}
		return k.failed(batch, pass.Handed, err)
	}
	lingering := k.answerEntering(batch, grants)
	if near := k.pace.Note(slices.Concat(pass.Requests, pass.Handed), grants); len(near) > 0 {
		select {
		case k.early <- near:
		default: // they are woken in their turn
		}
	}
	// Those who leave wait for the wake-up, since the end of a Drive would cut it short.
	k.wake(bounded, grants.Wake)
	for _, p := range batch {
		if len(p.Needs) == 0 {
			p.reply(nil)
		}
	}
	switch {
	case grants.Again:
		return 0
	case pass.SkipReview || lingering: // another replica may call those
		return leastRest
	case grants.Next == 0:
		return limit.ReviewEvery
	}
	return min(max(grants.Next.Sub(rt.store.Clock.Now()), leastRest), limit.ReviewEvery)
}

// failed keeps the exchanges of permits for the next pass, with the ends that may follow them.
func (k *limitKeeper) failed(batch []*permitRequest, handed []limit.PermitRequest, err error) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.heads, k.handed = nil, append(handed, k.handed...)
	for _, p := range batch {
		if len(p.Needs) == 0 && len(handed) > 0 {
			k.requests = append(k.requests, p)
		} else {
			p.reply(transientError{err})
		}
	}
	if len(k.handed) > 0 {
		return transientDelay
	}
	return limit.ReviewEvery
}

// answerEntering reports whether it left some to wait here, because their turn is near.
func (k *limitKeeper) answerEntering(batch []*permitRequest, grants limit.Grants) (lingering bool) {
	near := map[limit.RunID]*permitRequest{}
	for _, runs := range grants.Near {
		for _, run := range runs {
			near[run] = nil
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range batch {
		switch _, isNear := near[p.RunID]; {
		case len(p.Needs) == 0:
		case grants.Admitted[p.RunID] == p.Try:
			p.reply(nil)
		case isNear && (p.answered || time.Since(p.asked) < limit.MaxLinger):
			near[p.RunID], k.requests, lingering = p, append(k.requests, p), true
		default:
			p.reply(heldBack{askAgainAfter})
		}
	}
	k.heads = map[limit.Gate][]*permitRequest{}
	for gate, runs := range grants.Near {
		for _, run := range runs {
			p := near[run]
			if p == nil {
				break
			}
			if !p.answered { // or else it was handed a permit during the pass
				k.heads[gate] = append(k.heads[gate], p)
			}
		}
	}
	return lingering
}

func (k *limitKeeper) wake(ctx context.Context, runs []limit.RunID) {
	if err := limit.Wake(ctx, k.runtime.work, runs); err != nil {
		k.runtime.worker.logRetry(ctx, "wake the steps that a limit held back", err)
	}
}

// wakeEarly rests between rounds, since nobody waits for it and larger ones are cheaper.
func (k *limitKeeper) wakeEarly(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case runs := <-k.early:
			for len(k.early) > 0 {
				runs = append(runs, <-k.early...)
			}
			k.wake(pg.EndPromptly(ctx), runs)
			sleep(ctx, leastRest, nil)
		}
	}
}
