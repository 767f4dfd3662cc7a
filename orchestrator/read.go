package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Get returns the instance with this business key. If its payload no longer
// fits P, the error says so and the Instance is still filled in.
func (p *Process[P]) Get(ctx context.Context, businessKey string) (Result[P], error) {
	return resultOf[P](p.latest(ctx, businessKey))
}

// Await waits until the instance ends or parks, on whichever replica. The error
// is nil only if it is DONE, and otherwise [ErrRejected], [ErrCancelled] or
// [ErrParked], with the reason. The end of ctx does not affect the instance.
func (p *Process[P]) Await(ctx context.Context, businessKey string) (Result[P], error) {
	key, err := p.storedKey(ctx, businessKey)
	if err = cmp.Or(p.checkOutsideTx("Await"), err); err != nil {
		return Result[P]{}, err
	}
	result, err := resultOf[P](p.engine.worker.ForKey(key).Await(ctx, p.name, key))
	switch result.Status {
	case StatusCompensated:
		return result, fmt.Errorf("%w: %s", ErrRejected, result.Reason)
	case StatusCancelled:
		return result, fmt.Errorf("%w: %s", ErrCancelled, result.Reason)
	case StatusFailed:
		return result, fmt.Errorf("%w at %q: %s", ErrParked, result.CurrentStep, result.LastError)
	}
	return result, err
}

// Drive runs the instance's due steps now, in this process, and returns it once
// it waits, parks or ends. Call it after a start or a signal to answer a request
// with the outcome. A pause between attempts, and a child, count as waiting.
//
// Each step commits by itself, and the engine need not be running. If ctx ends
// first, nothing is cancelled: the running step finishes, and workers carry on.
func (p *Process[P]) Drive(ctx context.Context, businessKey string) (Result[P], error) {
	record, err := p.outsideTx(ctx, "Drive", businessKey)
	for driven := ""; err == nil && record.ID != driven; { // again after a hand-over to itself
		driven = record.ID
		if err = p.engine.worker.ForKey(record.Key).Drive(ctx, p.name, record.Key, driven); err == nil {
			record, err = p.latest(ctx, businessKey)
		}
	}
	return resultOf[P](record, err)
}

func (p *Process[P]) latest(ctx context.Context, businessKey string) (store.Record, error) {
	key, err := p.storedKey(ctx, businessKey)
	if err != nil {
		return store.Record{}, err
	}
	read := func(tx *store.Tx) (store.Record, error) { return tx.Latest(p.name, key) }
	if p.tx != nil {
		return submit(ctx, p.engine.store.ForKey(key), p.tx, read)
	}
	return store.InTx(ctx, p.engine.store.ForKey(key), pg.Read, read)
}

// outsideTx reads the instance for a call that cannot be part of the host's transaction.
func (p *Process[P]) outsideTx(ctx context.Context, call, key string) (store.Record, error) {
	if err := p.checkOutsideTx(call); err != nil {
		return store.Record{}, err
	}
	return p.latest(ctx, key)
}

func (p *Process[P]) checkOutsideTx(call string) error {
	if p.tx != nil {
		return text.Invalid("%s cannot be part of a transaction; commit it, and use the handle from before WithTx", call)
	}
	return nil
}

func resultOf[P any](record store.Record, err error) (Result[P], error) {
	if err != nil {
		return Result[P]{}, err
	}
	result := Result[P]{Instance: instanceOf(record)}
	if err := json.Unmarshal(record.Payload, &result.Payload); err != nil {
		return result, text.Invalid("the stored payload of %q does not fit %T: %w", result.BusinessKey, result.Payload, err)
	}
	return result, nil
}

// Find returns the latest instance of each process and tenant that has exactly this
// business key, newest first. It returns none, and no error, if there are none.
func (e *Engine) Find(ctx context.Context, businessKey string) ([]Instance, error) {
	if err := text.CheckName("the business key", businessKey); err != nil {
		return nil, err
	}
	records, err := store.InTx(ctx, e.store, pg.Read, func(tx *store.Tx) ([]store.Record, error) {
		return store.GatherFrom(tx, e.store.Within(tx.Scope(), businessKey), func(tx *store.Tx) ([]store.Record, error) { return tx.Find(businessKey) })
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b store.Record) int { return b.CreatedAt.Compare(a.CreatedAt) })
	instances := make([]Instance, len(records))
	for i, record := range records {
		instances[i] = instanceOf(record)
	}
	return instances, nil
}

// Get returns the instance with this id.
func (e *Engine) Get(ctx context.Context, id string) (Instance, error) {
	if err := checkID(id); err != nil {
		return Instance{}, err
	}
	record, err := store.InTx(ctx, e.store.ForID(id), pg.Read, func(tx *store.Tx) (store.Record, error) { return tx.Record(id) })
	if err != nil {
		return Instance{}, err
	}
	return instanceOf(record), nil
}

func checkID(id string) error {
	if len(id) != 36 || uuid.Validate(id) != nil {
		return text.Invalid("%q is not an instance id, which is a UUID; to look up a business key, use Find", text.Cut(id, 64))
	}
	return nil
}
