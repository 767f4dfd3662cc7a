package orchestrator

import (
	"cmp"
	"context"
	"fmt"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/repair"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

// Signal stores a message for an instance, which consumes it once, now or when
// it comes to wait for it. It returns [ErrNotFound] or [ErrFinished] if there is
// no live instance. A duplicate of an earlier message returns nil, even then.
func (p *Process[P]) Signal(ctx context.Context, businessKey string, message steps.Message) error {
	key, err := p.storedKey(ctx, businessKey)
	if err != nil {
		return err
	}
	signal, err := p.engine.signalOf(p.name, p.actor, key, sealed.Open(message))
	if err != nil {
		return err
	}
	if p.tx == nil {
		_, err = explainUnstorable(p.engine.store.ForKey(key).SignalOne(ctx, signal))
	} else {
		_, err = submit(ctx, p.engine.store.ForKey(key), p.tx, func(tx *store.Tx) (string, error) { return tx.Signal(signal) })
	}
	return err
}

// SignalWithStart is [Process.Start] and then [Process.Signal], in one transaction.
func (p *Process[P]) SignalWithStart(ctx context.Context, businessKey string, payload P, message steps.Message) (Started, error) {
	start, err := p.prepare(ctx, &Request[P]{BusinessKey: businessKey, Payload: payload})
	if err != nil {
		return Started{}, err
	}
	signal, err := p.engine.signalOf(p.name, p.actor, start.Key, sealed.Open(message))
	if err != nil {
		return Started{}, err
	}
	origin, err := p.origin(ctx)
	if err != nil {
		return Started{}, err
	}
	started, err := submit(ctx, p.engine.store.ForKey(start.Key), p.tx, func(tx *store.Tx) (store.Started, error) { return tx.SignalWithStart(origin, start, signal) })
	return startedOf(started), err
}

func (e *Engine) signalOf(process, actor, key string, m handler.Message) (store.Signal, error) {
	signal := store.Signal{Process: process, Key: key, Actor: actor, Name: m.Signal, ID: cmp.Or(m.ID, store.NewID()), Body: m.Body}
	if err := cmp.Or(text.CheckName("the signal's name", signal.Name), text.CheckName("the message id", signal.ID)); err != nil {
		return signal, err
	}
	if m.Err != nil {
		return signal, fmt.Errorf("the body of signal %q: %w", m.Signal, m.Err)
	}
	return signal, payload.CheckSize("the signal's body", m.Body, e.store.MaxPayload)
}

// Cancel stops an instance and undoes its work. Once it has returned nil (and
// your transaction, if any, has committed), the instance cannot end as DONE.
// Running steps have their contexts cancelled, and are undone if they succeed.
//
// Cancelling again returns nil. An instance that ended otherwise gives [ErrFinished].
func (p *Process[P]) Cancel(ctx context.Context, businessKey, reason string) error {
	key, err := p.storedKey(ctx, businessKey)
	if err != nil {
		return err
	}
	by := machine.By{Actor: p.actor, Reason: text.Clean(reason)}
	_, err = submit(ctx, p.engine.store.ForKey(key), p.tx, func(tx *store.Tx) (string, error) { return tx.Cancel(p.name, key, by) })
	return err
}

// Retry gives a parked instance a fresh set of attempts, at the step or undo
// where it stopped, and makes a step that is between attempts due now. With
// nothing to retry it returns [ErrRefused], and after the end [ErrFinished].
func (p *Process[P]) Retry(ctx context.Context, businessKey string) error {
	record, err := p.outsideTx(ctx, "Retry", businessKey)
	if err != nil {
		return err
	}
	_, err = store.Change(ctx, p.engine.store.ForID(record.ID), record.ID, func(l *store.Locked) (*store.Write, error) { return repair.Retry(l, machine.By{}) })
	if err != nil {
		return fmt.Errorf("retry %q: %w", businessKey, err)
	}
	return nil
}
