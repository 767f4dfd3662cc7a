package orchestrator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
	"github.com/steptable/steptable/steps"
)

var (
	// ErrTooLate is a [Process.TryCancel] of work that cannot all be undone, or a
	// question that the instance will never come to a reply for.
	ErrTooLate = errors.New("too late")
	// ErrReplyFailed is a question whose reply gave an error or panicked. Nothing
	// has changed, and asking again with the same id runs the reply again.
	ErrReplyFailed = errors.New("the reply failed")
)

// Refusal is the error for a question whose reply returned [steps.Reject]. It matches [ErrRefused].
type Refusal struct {
	// Code is what was given to Reject, and Reason the whole text of the reply's error.
	Code, Reason string
}

func (r *Refusal) Error() string { return "refused: " + r.Reason }
func (r *Refusal) Unwrap() error { return ErrRefused }

// Ask stores a question for an instance, and waits until a running engine has
// answered it. If ctx ends first, the question stands: ask again with the same id
// for its answer, until retention deletes the instance.
//
// The error is a [*Refusal], [ErrReplyFailed], [ErrInvalid] for a body that does
// not fit, or [ErrTooLate], which also matches [ErrFinished] if the instance has
// ended. None of these has changed anything.
func Ask[P, A any](ctx context.Context, p *Process[P], businessKey string, request steps.Request[A]) (answer A, _ error) {
	if p.tx != nil {
		return answer, text.Invalid("Ask cannot wait inside a transaction; use Submit there, commit, and Ask with the handle from before WithTx")
	}
	message, err := submitQuestion(ctx, p, businessKey, request)
	if err != nil {
		return answer, err
	}
	key, _ := p.storedKey(ctx, businessKey) // it has been checked
	stored, err := p.engine.worker.ForKey(key).AwaitAnswer(ctx, p.name, key, message)
	return answerOf[A](stored, err, sealed.Open(request).Signal, businessKey)
}

// Submit is [Ask] without the wait, and so can be part of your transaction. To read the answer, Ask with the same id.
func Submit[P, A any](ctx context.Context, p *Process[P], businessKey string, request steps.Request[A]) error {
	_, err := submitQuestion(ctx, p, businessKey, request)
	return err
}

func submitQuestion[P, A any](ctx context.Context, p *Process[P], businessKey string, request steps.Request[A]) (int64, error) {
	key, err := p.storedKey(ctx, businessKey)
	if err != nil {
		return 0, err
	}
	question, err := p.engine.signalOf(p.name, p.actor, key, sealed.Open(request))
	if err != nil {
		return 0, err
	}
	message, err := submit(ctx, p.engine.store.ForKey(key), p.tx, func(tx *store.Tx) (int64, error) { return tx.Ask(question) })
	return message, tooLateIfFinished(err)
}

func tooLateIfFinished(err error) error {
	if errors.Is(err, ErrFinished) {
		return fmt.Errorf("%w: %w", ErrTooLate, err)
	}
	return err
}

func answerOf[A any](stored *machine.Answer, err error, question, key string) (answer A, _ error) {
	switch {
	case err != nil:
		err = tooLateIfFinished(err)
	case stored.Denial == machine.Refused:
		err = &Refusal{Code: stored.Code, Reason: stored.Reason}
	case stored.Denial == machine.TooLate:
		err = fmt.Errorf("%w: %s", ErrTooLate, stored.Reason)
	case stored.Denial == machine.BadRequest:
		err = text.Invalid("%s", stored.Reason)
	case stored.Denial != "":
		err = fmt.Errorf("%w: %s", ErrReplyFailed, stored.Reason)
	default:
		if err = json.Unmarshal(stored.Value, &answer); err == nil {
			return answer, nil
		}
		// Not ErrInvalid, which says that nothing has changed.
		err = fmt.Errorf("it was answered, but the answer does not fit %T: %w", answer, err)
	}
	return answer, fmt.Errorf("question %q for %q: %w", question, key, err)
}

// TryCancel is [Process.Cancel], provided that everything can still be undone. It
// returns [ErrTooLate], and stops nothing, if the instance or any of its children
// has passed a point of no return or is running one. Once it has returned nil, none will begin.
//
// It locks the instance and its live children. In your transaction, their steps
// cannot be recorded until you commit, so do that promptly.
func (p *Process[P]) TryCancel(ctx context.Context, businessKey, reason string) error {
	key, err := p.storedKey(ctx, businessKey)
	if err != nil {
		return err
	}
	by := machine.By{Actor: p.actor, Reason: text.Clean(reason)}
	past, err := submit(ctx, p.engine.store.ForKey(key), p.tx, func(tx *store.Tx) (*machine.PastNoReturn, error) { return tx.TryCancel(p.name, key, by) })
	if err == nil && past != nil {
		return fmt.Errorf("%w to cancel %q: %s", ErrTooLate, businessKey, past.Error())
	}
	return tooLateIfFinished(err)
}
