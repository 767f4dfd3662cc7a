package steps

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/steptable/steptable/internal/handler"
)

// Reject is a business "no": the step had no effect, and what was done before
// it is undone. The code is what [ScopeStep.Catch] matches. Wrap the error to
// give a fuller reason:
//
//	fmt.Errorf("%w: %s", steps.Reject("card declined"), reply.Message)
func Reject(code string) error { return &handler.Rejection{Code: cmp.Or(code, "rejected")} }

// Park stops retrying at once and holds the instance until a person acts.
func Park(err error) error {
	if err == nil {
		err = errors.New("parked by its handler")
	}
	return &handler.Parked{Err: err}
}

// NotYet runs the handler again after d. It is no failure, and uses no attempt.
func NotYet(d time.Duration) error { return &handler.Postponement{Delay: d} }

// Info describes the attempt that a handler is running in.
type Info struct {
	InstanceID  string
	Process     string
	BusinessKey string
	// RootKey is the business key of the instance at the top of the family: BusinessKey, unless this is a child.
	RootKey string
	// Slot is the time, in UTC, for which a schedule started the root, however late
	// it runs. It is read from the root's key, and is zero unless that has the form "name@2030-01-01T09:00:00Z".
	Slot time.Time
	// Tenant is "" for an instance that has none.
	Tenant string
	// Step is the step's name, followed by " (undo)" in an undo.
	Step string
	// Attempt is one more than the number of failed attempts of this run.
	Attempt int
	// IdempotencyKey is the same in every attempt of this run of the step,
	// across crashes and migrations, and new on each pass of a loop. In a
	// [Reply] it is the same whenever one request id is asked.
	IdempotencyKey string
	// ForwardKey, in an undo, is the IdempotencyKey of the run that it takes back.
	// The other side must remember the undo, in case the forward call arrives after it.
	ForwardKey string
	// OutcomeUnknown, in an undo, says that the run may or may not have taken
	// effect. Its changes to the payload were then never stored.
	OutcomeUnknown bool
	// Metadata is what the engine's Config.Metadata gave when the instance, or its root, was started.
	Metadata map[string]string
	// Logger carries the instance id, process, business key and step.
	Logger *slog.Logger
}

// From returns the Info in a handler's context. Elsewhere it has only a Logger.
func From(ctx context.Context) Info { return Info(handler.InfoFrom(ctx)) }
