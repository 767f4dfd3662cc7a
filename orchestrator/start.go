package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

const (
	maxStarts        = 100_000
	maxMetadataBytes = 4 << 10
	// maxHeldBytes is how much of its payloads StartMany keeps encoded. The rest are encoded again as they are sent.
	maxHeldBytes = 16 << 20
)

// Request asks for one instance.
type Request[P any] struct {
	// BusinessKey is your own name for the instance, such as an order number: at
	// most 255 bytes of UTF-8, with no control characters.
	BusinessKey string
	// Tenant is whose key it is. The default is the handle's; see [Process.ForTenant].
	Tenant  string
	Payload P
	// At puts off the first step until then, by the database's clock.
	At time.Time
	// Priority is from -2 to 2. Within a process, higher ones run first. Children inherit it.
	Priority int
	// Queue, if set, has it wait until every instance that was started earlier with the
	// same Queue, in any process, has ended. It is a name, as a business key is.
	Queue string
}

// Started is the instance that answers a start.
type Started struct {
	ID         string
	Generation int
	// Created is false if the business key already had an instance, live or
	// finished. The new payload was then ignored.
	Created bool
}

// Start creates an instance, unless the business key has one. So it is always
// safe to call again, whatever error it returned.
func (p *Process[P]) Start(ctx context.Context, businessKey string, payload P) (Started, error) {
	return p.StartWith(ctx, Request[P]{BusinessKey: businessKey, Payload: payload})
}

// StartWith is [Process.Start] for a later time, another priority or a queue.
func (p *Process[P]) StartWith(ctx context.Context, request Request[P]) (Started, error) {
	all, err := p.StartMany(ctx, []Request[P]{request})
	if err != nil {
		return Started{}, err
	}
	return all[0], nil
}

// StartMany starts up to 100,000 instances, all or none, and answers in the order of the requests.
func (p *Process[P]) StartMany(ctx context.Context, requests []Request[P]) ([]Started, error) {
	if len(requests) > maxStarts {
		return nil, fmt.Errorf("a batch of %d starts is %w; the limit is %d", len(requests), ErrTooLarge, maxStarts)
	}
	var later laterEncoder
	defer later.close()
	starts, held := make([]store.Start, len(requests)), 0
	for i := range requests {
		var err error
		if starts[i], err = p.prepare(ctx, &requests[i]); err != nil {
			if len(requests) > 1 {
				err = fmt.Errorf("request %d: %w", i, err)
			}
			return nil, err
		}
		// Every request is checked before any is sent, since a host's transaction cannot take some back.
		if held += len(starts[i].Payload); held > maxHeldBytes && i > 0 {
			starts[i].Payload, starts[i].Encode = nil, later.of(func() (json.RawMessage, error) { return p.encode(&requests[i].Payload) })
		}
	}
	origin, err := p.origin(ctx)
	if err != nil {
		return nil, err
	}
	if len(starts) == 1 && p.tx == nil {
		started, err := explainUnstorable(p.engine.store.ForKey(starts[0].Key).StartOne(ctx, origin, starts[0]))
		if err != nil {
			return nil, err
		}
		return []Started{startedOf(started)}, nil
	}
	all, err := submit(ctx, p.engine.store, p.tx, func(tx *store.Tx) ([]store.Started, error) { return tx.Start(origin, starts...) })
	if err != nil {
		return nil, err
	}
	results := make([]Started, len(all))
	for i, started := range all {
		results[i] = startedOf(started)
	}
	return results, nil
}

// laterEncoder stops a transaction that its caller has abandoned from reading the caller's payloads.
type laterEncoder struct {
	mu     sync.Mutex
	closed bool
}

func (l *laterEncoder) of(encode func() (json.RawMessage, error)) func() (json.RawMessage, error) {
	return func() (json.RawMessage, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.closed {
			return nil, context.Canceled
		}
		return encode()
	}
}

func (l *laterEncoder) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// StartAgain runs a business key once more, as the generation after the given
// one, which must have finished. Asking twice creates one instance.
func (p *Process[P]) StartAgain(ctx context.Context, businessKey string, afterGeneration int, payload P) (Started, error) {
	start, err := p.prepare(ctx, &Request[P]{BusinessKey: businessKey, Payload: payload})
	if err != nil {
		return Started{}, err
	}
	if afterGeneration < 1 {
		return Started{}, text.Invalid("generation %d does not exist; the first is 1", afterGeneration)
	}
	origin, err := p.origin(ctx)
	if err != nil {
		return Started{}, err
	}
	origin.After = afterGeneration
	started, err := submit(ctx, p.engine.store.ForKey(start.Key), p.tx, func(tx *store.Tx) (store.Started, error) { return tx.StartAgain(origin, start) })
	return startedOf(started), err
}

func startedOf(s store.Started) Started {
	return Started{ID: s.ID, Generation: s.Generation, Created: s.Created}
}

func (p *Process[P]) prepare(ctx context.Context, r *Request[P]) (store.Start, error) {
	if r.Tenant != "" {
		if p.tenant != "" && p.tenant != r.Tenant {
			return store.Start{}, text.Invalid("the handle is for tenant %q, and the request names another", p.tenant)
		}
		p = p.ForTenant(r.Tenant)
	}
	key, err := p.storedKey(ctx, r.BusinessKey)
	start := store.Start{ID: store.NewID(), Key: key, Priority: r.Priority}
	if err != nil {
		return start, err
	}
	if r.Priority < store.MinPriority || r.Priority > store.MaxPriority {
		return start, text.Invalid("priority %d is out of range; choose from %d to %d", r.Priority, store.MinPriority, store.MaxPriority)
	}
	if start.Queue = r.Queue; r.Queue != "" {
		if err := cmp.Or(text.CheckName("the queue", r.Queue), p.engine.store.NeedsTenantTogether("a queue")); err != nil {
			return start, err
		}
	}
	if !r.At.IsZero() {
		start.At = machine.TimeOf(r.At)
	}
	start.Payload, err = p.encode(&r.Payload)
	return start, err
}

func (p *Process[P]) encode(value *P) (json.RawMessage, error) {
	data, err := payload.Encode(value)
	if err != nil {
		return nil, fmt.Errorf("the payload: %w", err)
	}
	return data, payload.CheckSize("the payload", data, p.engine.store.MaxPayload)
}

// origin returns the version and metadata for new instances.
func (p *Process[P]) origin(ctx context.Context) (origin store.Origin, err error) {
	origin.Process, origin.Actor = p.name, p.actor
	if origin.Metadata, err = p.engine.metadata(ctx); err != nil || p.own == nil {
		return origin, err
	}
	origin.Version, err = p.own.keep(ctx, p.engine.store)
	if err != nil && p.tx != nil {
		// The host's transaction may have the pool's last connection.
		origin.Version, err = submit(ctx, p.engine.store, p.tx, func(tx *store.Tx) (*store.Version, error) { return tx.Restore(origin.Version) })
	}
	return origin, err
}

func (e *Engine) metadata(ctx context.Context) (json.RawMessage, error) {
	if e.config.Metadata == nil {
		return nil, nil
	}
	values := e.config.Metadata(ctx)
	if len(values) == 0 {
		return nil, nil
	}
	data, err := payload.Encode(values)
	if err != nil {
		return nil, fmt.Errorf("Config.Metadata: %w", err)
	}
	if len(data) > maxMetadataBytes {
		return nil, fmt.Errorf("what Config.Metadata returned is %w: %d bytes, and the limit is %d", ErrTooLarge, len(data), maxMetadataBytes)
	}
	return data, nil
}
