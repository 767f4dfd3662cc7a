package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/store"
)

// transientDelay is the pause before an attempt that the database, not the step, kept from running.
const transientDelay = 250 * time.Millisecond

// intent is what a holder wants from its next write, besides its events.
type intent struct {
	// dispatch opens due attempts, provided the instance is still on version.
	dispatch bool
	version  int
	// keep holds on to the lease even if no attempt is open.
	keep      bool
	notBefore machine.Time
}

// plan decides a write with the given planner. It touches no holder, because
// it may run in a transaction that the holder has given up on.
func (in intent) plan(base *store.Instance, planner func(...machine.Event) (*store.Write, error), events []machine.Event) (*store.Write, error) {
	if in.dispatch && base.Number == in.version {
		events = append(slices.Clip(events), machine.Dispatch{})
	}
	w, err := planner(events...)
	if err != nil {
		return nil, err
	}
	if w.ByRunner = true; !in.keep && len(w.After.State.OpenAttempts()) == 0 {
		w.Release(in.notBefore)
	}
	return w, nil
}

// optimistic plans from the holder's own copy; the write's guard shows whether that was current.
func (in intent) optimistic(s *store.Store, base *store.Instance, events []machine.Event) (*store.Write, error) {
	return in.plan(base, func(events ...machine.Event) (*store.Write, error) { return s.Plan(base, events...) }, events)
}

// underLock plans from the row as it is.
func (in intent) underLock(lease string, events []machine.Event) store.Decide {
	return func(l *store.Locked) (*store.Write, error) {
		if l.Lease != lease {
			return nil, errLeaseLost
		}
		return in.plan(l.Instance, l.Plan, events)
	}
}

// record stores an attempt's result, and with it the opening of the next. Results
// of other branches that are waiting go in the same write, up to a Tx step's.
func (h *runner) record(r report) {
	var results []machine.Event
	for more := true; more; {
		if errors.Is(r.err, handler.ErrCrash) {
			h.lose(handler.ErrCrash)
			return
		}
		if r.tx != nil {
			if len(results) > 0 {
				h.commit(h.intentAfterResult(), results...)
			}
			delete(h.running, r.AttemptID)
			results = h.recordStep(r)
			break
		}
		delete(h.running, r.AttemptID)
		results = append(results, r.Result)
		select {
		case r = <-h.reports:
		default:
			more = false
		}
	}
	if len(results) > 0 {
		h.commit(h.intentAfterResult(), results...)
	}
}

// recordStep commits a Tx step, or returns the result that says why it could not.
func (h *runner) recordStep(r report) []machine.Event {
	if err := h.commitStep(h.intentAfterResult(), r); err != nil {
		// If the commit did happen after all, the attempt is closed and this is ignored.
		return []machine.Event{uncommitted(r.Result, err)}
	}
	return nil
}

func (h *runner) intentAfterResult() intent {
	in := h.intent()
	in.dispatch = in.dispatch && !h.shouldYield()
	return in
}

// uncommitted is what becomes of a success that could not be stored.
func uncommitted(r machine.Result, err error) machine.Result {
	failed := machine.Result{AttemptID: r.AttemptID, Duration: r.Duration, Jitter: r.Jitter}
	switch _, conflict := errors.AsType[*payload.Conflict](err); {
	case conflict:
		failed.Outcome, failed.Error = machine.Conflicted, err.Error()
	case store.Unstorable(err):
		failed.Outcome, failed.Error = machine.Unstorable, handler.Unstorable(err).Error()
	case store.IsCommitRejected(err):
		failed.Outcome, failed.Error = machine.Failed, fmt.Sprintf("commit: %v", err)
	default:
		failed.Outcome, failed.Delay = machine.Unrun, transientDelay
	}
	return failed
}

// commit stores the events, trying until it has or the lease is gone. Applying
// them twice is harmless, so a commit with an unknown outcome is simply repeated.
func (h *runner) commit(in intent, events ...machine.Event) {
	if w, err := in.optimistic(h.runtime.Store, h.instance, events); err == nil && w.Simple() && h.runtime.commitInGroup(h.ctx, w) {
		h.adopt(w)
		return
	}
	for retry := (backoff{}); h.ctx.Err() == nil; {
		w, err := store.Change(h.ctx, h.runtime.work, h.id, in.underLock(h.lease, events))
		result, succeeded := soleSuccess(events)
		switch {
		case err == nil:
			h.adopt(w)
			return
		case errors.Is(err, errLeaseLost):
			h.lose(errLeaseLost)
		case store.Unstorable(err) && len(events) > 1:
			for _, event := range events { // to find the one that is at fault
				if h.holding() {
					h.commit(in, event)
				}
			}
			return
		case store.Unstorable(err) && succeeded:
			events = []machine.Event{uncommitted(result, err)}
		case store.Unstorable(err) || store.Unreadable(err):
			h.setAside(err)
		case errors.Is(err, store.ErrBusy):
			retry.wait(h.ctx)
		default:
			h.runtime.logRetry(h.ctx, "store a step's result", err)
			retry.wait(h.ctx)
		}
	}
}

func soleSuccess(events []machine.Event) (machine.Result, bool) {
	if len(events) != 1 {
		return machine.Result{}, false
	}
	result, ok := events[0].(machine.Result)
	return result, ok && result.Outcome == machine.Succeeded
}

func (h *runner) adopt(w *store.Write) {
	h.instance = w.After
	if !w.After.State.Suspect() {
		h.leaveQuarantine()
	}
	for _, entry := range w.Log {
		switch entry.Outcome {
		case machine.LogRetry:
			h.logger().InfoContext(h.ctx, "steptable: step failed and will be retried", "step", entry.Step, "attempt", entry.Attempt, "error", entry.Detail)
		case machine.LogFailed:
			h.logger().ErrorContext(h.ctx, "steptable: instance parked until a person acts", "step", entry.Step, "error", entry.Detail)
		}
	}
}

// setAside takes an instance that cannot be run out of the queue.
func (h *runner) setAside(cause error) {
	if errors.Is(cause, graph.ErrNewerFormat) {
		h.logger().WarnContext(h.ctx, "steptable: instance is left to a newer replica, once its lease runs out", "error", cause)
		h.lose(cause)
		return
	}
	h.logger().ErrorContext(h.ctx, "steptable: instance cannot be run and is set aside", "error", cause)
	instance := h.instance
	if err := store.Do(h.ctx, h.runtime.work, func(tx *store.Tx) error { return tx.SetAside(instance, cause) }); err != nil {
		h.runtime.logRetry(h.ctx, "set an instance aside", err)
	}
	h.lose(cause)
}

// reload takes in a change from outside.
func (h *runner) reload() {
	id := h.id
	instance, ok := read(h, func(tx *store.Tx) (*store.Instance, error) { return tx.Load(id) })
	switch {
	case !ok:
	case instance.Unreadable != nil:
		h.setAside(instance.Unreadable)
	default:
		h.instance = instance
	}
}

func (h *runner) loadPayload() bool {
	loaded := *h.instance
	data, ok := read(h, func(tx *store.Tx) ([]byte, error) { return tx.Payload(loaded.ID) })
	if ok {
		// If it is newer than the rest, the next write's guard fails and all is read again.
		loaded.Payload = data
		h.instance = &loaded
	}
	return ok
}

// read tries f until it works or the lease is gone.
func read[T any](h *runner, f func(*store.Tx) (T, error)) (value T, ok bool) {
	for retry := (backoff{}); h.ctx.Err() == nil; retry.wait(h.ctx) {
		value, err := store.InTx(h.ctx, h.runtime.work, f)
		if err == nil {
			return value, true
		}
		if errors.Is(err, store.ErrNotFound) {
			h.lose(errLeaseLost)
		} else if store.Unstorable(err) {
			h.setAside(fmt.Errorf("PostgreSQL cannot give it back: %w", err))
		}
		h.runtime.logRetry(h.ctx, "read an instance", err)
	}
	return value, false
}
