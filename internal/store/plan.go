package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
)

// These say that a plan needs more than it was given. Locked.Plan reads what is missing.
var (
	errPayloadNeeded = errors.New("the payload has not been read")
	errBacklogNeeded = errors.New("the backlog of signals has not been read")
	errFamilyNeeded  = errors.New("the parents and children have not been read")
)

// Write is a change to one instance that the machine has decided on.
type Write struct {
	Before, After *Instance
	machine.Summary
	machine.Effects
	Now machine.Time
	// ByRunner marks a write by the holder of the lease, who needs no telling of it.
	ByRunner bool
	// Transition is set for an operator's command.
	Transition *machine.Transition

	// These are as they are stored. payload is nil unless it has changed.
	lastError, reason string
	state, payload    []byte
	format            int
	payloadChanged    bool
	// relabels says that the instance's labels change, to labels.
	relabels bool
	labels   []label
	// blank says that the stored state could not be read.
	blank bool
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
	events, err := rebase(i, events)
	if err != nil {
		return nil, err
	}
	after := *i
	var effects machine.Effects
	after.State, effects, err = machine.Apply(i.Graph, i.State, now, events...)
	switch {
	case err != nil:
		return nil, err
	case effects.NeedsBacklog:
		return nil, errBacklogNeeded
	case effects.NeedsFamily:
		return nil, errFamilyNeeded
	}
	return s.planned(i, &after, effects, now)
}

// rebase fits each result's patch to the payload as others have left it since the
// attempt began. A Tx step's conflict is an error, since its transaction must roll back.
func rebase(i *Instance, events []machine.Event) ([]machine.Event, error) {
	current := i.Payload
	var pending payload.Patch
	for n, event := range events {
		r, ok := event.(machine.Result)
		if !ok || len(r.Patch) == 0 || r.Base == nil || !i.State.IsOpen(r.AttemptID) {
			continue
		}
		if current == nil {
			return nil, errPayloadNeeded
		}
		current, pending = pending.Apply(current), r.Patch
		if bytes.Equal(r.Base, current) {
			continue
		}
		var err error
		if r.Patch, err = r.Patch.Rebase(r.Base, current, payload.SideBySide(i.Graph.FromFile)); err != nil {
			if t := i.State.Token(r.Run); t.Phase == machine.Acting && i.Graph.Node(t.Node).Kind == graph.Tx {
				return nil, err
			}
			r = machine.Result{AttemptID: r.AttemptID, Outcome: machine.Conflicted, Error: err.Error(), Duration: r.Duration}
		}
		events = slices.Clone(events)
		events[n], pending = r, r.Patch
	}
	return events, nil
}

// planned completes a write whose After has its new graph and state.
func (s *Store) planned(before, after *Instance, effects machine.Effects, now machine.Time) (*Write, error) {
	w := &Write{Before: before, After: after, Summary: after.State.Summarize(after.Graph, now), Effects: effects, Now: now}
	after.Revision, after.Status, after.claimedAt = before.Revision+1, w.Status, 0
	w.format = s.formatOf(after.Key, after.State.LowestFormat(after.Graph, now))
	if after.Lease == "" || w.Status.Final() {
		w.Release(0)
	}
	w.changes = make([][]byte, len(effects.Log))
	for i, entry := range effects.Log {
		if len(entry.Change) == 0 {
			continue
		}
		if after.Payload == nil {
			return nil, errPayloadNeeded
		}
		after.Payload, w.payloadChanged = entry.Change.Apply(after.Payload), true
		w.changes[i] = entry.Change.Encode()
	}
	if w.payloadChanged {
		if err := payload.CheckSize("the payload", after.Payload, s.MaxPayload); err != nil {
			return nil, fmt.Errorf("%w: %w", pg.ErrUnstorable, err)
		}
	}
	w.planLabels()
	var err error
	// The column would take it, but no query could then look inside.
	if w.state, err = after.State.Encode(); err == nil && payload.HasNUL(w.state) {
		err = fmt.Errorf("%w: the state contains NUL", pg.ErrUnstorable)
	}
	if err != nil {
		return w, err
	}
	return w, s.encrypt(w)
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
func (w *Write) Simple() bool { return len(w.Family)+len(w.Work) == 0 }

// Size is roughly how many bytes the write sends.
func (w *Write) Size() int { return len(w.state) + len(w.payload) }

func (w *Write) completes() bool { return w.Status == machine.StatusDone && !w.Before.Status.Final() }
