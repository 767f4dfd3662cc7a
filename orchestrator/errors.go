package orchestrator

import (
	"errors"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// Errors about a request. Nothing was stored.
var (
	// ErrInvalid is a bad key, name, payload or setting.
	ErrInvalid = text.ErrInvalid
	// ErrInvalidDefinition is a definition with faults. The message names them all.
	ErrInvalidDefinition = graph.ErrInvalid
	// ErrTooLarge is input past a stated limit.
	ErrTooLarge = payload.ErrTooLarge
	// ErrNotFound is an instance, process or version that does not exist.
	ErrNotFound = pg.ErrNotFound
	// ErrFinished is a signal or cancel for an instance that has ended.
	ErrFinished = store.ErrFinished
	// ErrRefused is a command that does not apply to the instance as it is now.
	ErrRefused = machine.ErrRefused
	// ErrBusy is a conflict with another transaction. Try again; if the call was
	// in your own transaction, run that whole transaction again.
	ErrBusy = pg.ErrBusy
	// ErrNotAllowed is a change outside the [Scope] that the context is confined to.
	ErrNotAllowed = tenant.ErrNotAllowed
	// ErrSchema says that the tables are missing or old. The message says what to run.
	ErrSchema = pg.ErrSchema
)

// Errors from [Process.Await] for an instance that did not succeed. It returns the instance too.
var (
	// ErrRejected says that it was rejected and undone.
	ErrRejected = errors.New("instance was rejected")
	// ErrCancelled says that it was cancelled or terminated.
	ErrCancelled = errors.New("instance was cancelled")
	// ErrParked says that it waits for a person. It has not ended, and may yet succeed.
	ErrParked = errors.New("instance is parked")
)
