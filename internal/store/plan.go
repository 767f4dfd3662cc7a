package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

// ErrPayloadNeeded says that a plan changes a payload that has not been read.
var ErrPayloadNeeded = errors.New("the payload has not been read")

// Write is a change to one instance that the machine has decided on.
type Write struct {
	Before, After *Instance
	machine.Summary
	machine.Effects
	Now machine.Time
	// ByHolder marks a write by the holder of the lease, who needs no telling of it.
	ByHolder bool

	state          []byte
	payloadChanged bool
	// changes holds each log entry's change as JSON.
	changes [][]byte
	// mail is what the plan delivers. Only a plan made under the lock has any.
	mail   []message
	locked bool
}

// Plan gives events to the machine. The write keeps any lease until Release.
func (s *Store) Plan(i *Instance, events ...machine.Event) (*Write, error) {
	if i.Unreadable != nil {
		return nil, i.Unreadable
	}
	now := s.Clock.Now()
	state, effects, err := machine.Apply(i.Graph, i.State, now, events...)
	if err != nil {
		return nil, err
	}
	after := *i
	after.State = state
	return s.planned(i, &after, effects, now)
}

// planned completes a write whose After has its new graph and state.
func (s *Store) planned(before, after *Instance, effects machine.Effects, now machine.Time) (*Write, error) {
	w := &Write{Before: before, After: after, Summary: after.State.Summarize(after.Graph, now), Effects: effects, Now: now}
	after.Revision, after.Status, after.claimedAt = before.Revision+1, w.Status, 0
	if after.Lease == "" || w.Status.Final() {
		w.Release(0)
	}
	w.changes = make([][]byte, len(effects.Log))
	for i, entry := range effects.Log {
		if len(entry.Change) == 0 {
			continue
		}
		if after.Payload == nil {
			return nil, ErrPayloadNeeded
		}
		after.Payload, w.payloadChanged = entry.Change.Apply(after.Payload), true
		w.changes[i] = entry.Change.Encode()
	}
	if w.payloadChanged && len(after.Payload) > s.MaxPayload {
		// PostgreSQL hands JSON back with spaces, which do not count.
		if compact, err := json.Marshal(after.Payload); err == nil {
			after.Payload = compact
		}
		if err := payload.CheckSize("the payload", after.Payload, s.MaxPayload); err != nil {
			return nil, fmt.Errorf("%w: %w", errUnstorable, err)
		}
	}
	var err error
	// The column would take it, but no query could then look inside.
	if w.state, err = after.State.Encode(); err == nil && payload.HasNUL(w.state) {
		err = fmt.Errorf("%w: the state contains NUL", errUnstorable)
	}
	return w, err
}

// Release gives up the lease with this write. The row comes due when its
// earliest token does, but not before notBefore. No attempt may be open.
func (w *Write) Release(notBefore machine.Time) {
	w.After.Lease, w.After.NextAttempt = "", 0
	if w.Due != 0 {
		// Never in the past, where the claims' cursor has already been.
		w.After.NextAttempt = max(w.Due, notBefore, w.Now)
	}
}

// Simple reports whether the write touches nothing that another transaction might hold.
func (w *Write) Simple() bool { return len(w.Family)+len(w.Offers) == 0 }

// Size is roughly how many bytes the write sends.
func (w *Write) Size() int { return len(w.state) + len(w.changedPayload()) }

func (w *Write) completes() bool { return w.Status == machine.StatusDone && !w.Before.Status.Final() }
