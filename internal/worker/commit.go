package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// transientDelay is the pause before an attempt that the database, not the step, kept from running.
const transientDelay = 250 * time.Millisecond

// intent is what a runner wants from its next write, besides its events.
type intent struct {
	// dispatch opens due attempts, provided the instance is still on version.
	dispatch bool
	version  int
	// keep holds on to the lease even if no attempt is open.
	keep      bool
	notBefore machine.Time
}

// plan decides a write with the given planner. It touches no runner, because
// it may run in a transaction that the runner has given up on.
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

// optimistic plans from the runner's own copy; the write's guard shows whether that was current.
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

// whileOpen is underLock for a result whose effects must be rolled back unless its attempt is still open.
func (in intent) whileOpen(lease string, r machine.Result) store.Decide {
	return func(l *store.Locked) (*store.Write, error) {
		if t := l.State.Token(r.Run); t == nil || !t.Open || t.Try != r.Try {
			return nil, errSuperseded
		}
		return in.underLock(lease, []machine.Event{r})(l)
	}
}

// record stores an attempt's result, and with it the opening of the next. Results
// of other branches that are waiting go in the same write, up to a Tx step's.
//
// r is a pointer so that the calls from here to the machine fit in a stack of 8 kB.
// A larger one is halved by each garbage collection and regrown by the next step.
func (rn *runner) record(r *report) {
	var results []machine.Event
	for more := true; more; {
		if errors.Is(r.err, handler.ErrCrash) {
			rn.lose(handler.ErrCrash)
			return
		}
		if r.tx != nil {
			if len(results) > 0 {
				rn.commit(rn.intentAfterResult(), results...)
			}
			delete(rn.running, r.AttemptID)
			results = rn.recordStep(r)
			break
		}
		delete(rn.running, r.AttemptID)
		if r.stored == nil {
			results = append(results, r.Result)
		} else if r.stored.After.Revision > rn.instance.Revision {
			rn.adopt(r.stored)
		}
		select {
		case *r = <-rn.reports:
		default:
			more = false
		}
	}
	if len(results) > 0 {
		rn.commit(rn.intentAfterResult(), results...)
	}
}

// recordStep commits a Tx step, or returns the result that says why it could not.
func (rn *runner) recordStep(r *report) []machine.Event {
	if err := rn.commitStep(rn.intentAfterResult(), r); err != nil {
		// If the commit did happen after all, the attempt is closed and this is ignored.
		return []machine.Event{uncommitted(r.Result, err)}
	}
	return nil
}

func (rn *runner) intentAfterResult() intent {
	in := rn.intent()
	in.dispatch = in.dispatch && !rn.shouldYield()
	return in
}

// uncommitted is what becomes of a success that could not be stored.
func uncommitted(r machine.Result, err error) machine.Result {
	failed := machine.Result{AttemptID: r.AttemptID, Duration: r.Duration, Jitter: r.Jitter}
	switch _, conflict := errors.AsType[*payload.Conflict](err); {
	case conflict:
		failed.Outcome, failed.Error = machine.Conflicted, err.Error()
	case pg.Unstorable(err):
		failed.Outcome, failed.Error = machine.Unstorable, handler.Unstorable(err).Error()
	case pg.IsCommitRejected(err):
		failed.Outcome, failed.Error = machine.Failed, fmt.Sprintf("commit: %v", err)
	default:
		failed.Outcome, failed.Delay = machine.Unrun, transientDelay
	}
	return failed
}

// commit stores the events, trying until it has or the lease is gone. Applying
// them twice is harmless, so a commit with an unknown outcome is simply repeated.
func (rn *runner) commit(in intent, events ...machine.Event) {
	if w, err := in.optimistic(rn.runtime.store, rn.instance, events); err == nil && w.Simple() && rn.runtime.commitInGroup(rn.ctx, w) {
		rn.adopt(w)
	} else {
		rn.commitUnderLock(in, events)
	}
}

func (rn *runner) commitUnderLock(in intent, events []machine.Event) {
	for retry := (backoff{}); rn.ctx.Err() == nil; {
		w, err := store.Change(rn.ctx, rn.runtime.work, rn.id, in.underLock(rn.lease, events))
		result, succeeded := soleSuccess(events)
		switch {
		case err == nil:
			rn.adopt(w)
			return
		case errors.Is(err, errLeaseLost):
			rn.lose(errLeaseLost)
		case pg.Unstorable(err) && len(events) > 1:
			for _, event := range events { // to find the one that is at fault
				if rn.holding() {
					rn.commit(in, event)
				}
			}
			return
		case pg.Unstorable(err) && succeeded:
			events = []machine.Event{uncommitted(result, err)}
		case pg.Unstorable(err) || store.Unreadable(err):
			rn.setAside(err)
		case errors.Is(err, pg.ErrBusy):
			retry.wait(rn.ctx)
		default:
			rn.runtime.worker.logRetry(rn.ctx, "store a step's result", err)
			retry.wait(rn.ctx)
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

func (rn *runner) adopt(w *store.Write) {
	rn.instance = w.After
	if !w.After.State.Suspect() {
		rn.leaveQuarantine()
	}
	for _, entry := range w.Log {
		switch entry.Outcome {
		case machine.LogRetry:
			rn.logger().InfoContext(rn.ctx, "steptable: step failed and will be retried", "step", entry.Step, "attempt", entry.Attempt, "error", entry.Detail)
		case machine.LogFailed:
			rn.logger().ErrorContext(rn.ctx, "steptable: instance parked until a person acts", "step", entry.Step, "error", entry.Detail)
		}
	}
}

// setAside takes an instance that cannot be run out of the queue.
func (rn *runner) setAside(cause error) {
	if errors.Is(cause, crypt.ErrKey) {
		rn.holdForKey(cause, false)
		return
	}
	if errors.Is(cause, graph.ErrNewerFormat) {
		rn.logger().WarnContext(rn.ctx, "steptable: instance is left to a newer replica, once its lease runs out", "error", cause)
		rn.lose(cause)
		return
	}
	rn.logger().ErrorContext(rn.ctx, "steptable: instance cannot be run and is set aside", "error", cause)
	instance := rn.instance
	if err := store.Do(rn.ctx, rn.runtime.work, pg.Write, func(tx *store.Tx) error { return tx.SetAside(instance, cause) }); err != nil {
		rn.runtime.worker.logRetry(rn.ctx, "set an instance aside", err)
	}
	rn.lose(cause)
}

// holdForKey gives up an instance that this replica cannot decrypt; see store.Tx.HoldForKey.
func (rn *runner) holdForKey(cause error, unused bool) {
	rn.logger().ErrorContext(rn.ctx, "steptable: instance is held until a replica has its key", "error", cause)
	instance := rn.instance
	if err := store.Do(rn.ctx, rn.runtime.work, pg.Write, func(tx *store.Tx) error { return tx.HoldForKey(instance, cause, unused) }); err != nil {
		rn.runtime.worker.logRetry(rn.ctx, "hold an instance", err)
	}
	rn.lose(cause)
}

// lacksKey finds out, before anything has run, whether the claimed instance cannot be decrypted.
func (rn *runner) lacksKey() error {
	err := rn.instance.Unreadable
	if err == nil && rn.instance.Encrypted && rn.instance.Payload == nil { // its payload may have an older key than its state
		loaded, id := *rn.instance, rn.id
		if loaded.Payload, err = store.InTx(rn.ctx, rn.runtime.work, pg.Write, func(tx *store.Tx) ([]byte, error) { return tx.Payload(id) }); err == nil {
			rn.instance = &loaded
		}
	}
	if errors.Is(err, crypt.ErrKey) {
		return err
	}
	return nil
}

// reload takes in a change from outside.
func (rn *runner) reload() {
	id := rn.id
	instance, ok := read(rn, func(tx *store.Tx) (*store.Instance, error) { return tx.Load(id) })
	switch {
	case !ok:
	case instance.Unreadable != nil:
		rn.setAside(instance.Unreadable)
	default:
		rn.instance = instance
	}
}

func (rn *runner) loadPayload() bool {
	loaded := *rn.instance
	data, ok := read(rn, func(tx *store.Tx) ([]byte, error) { return tx.Payload(loaded.ID) })
	if ok {
		// If it is newer than the rest, the next write's guard fails and all is read again.
		loaded.Payload = data
		rn.instance = &loaded
	}
	return ok
}

// read tries f until it works or the lease is gone.
func read[T any](rn *runner, f func(*store.Tx) (T, error)) (value T, ok bool) {
	for retry := (backoff{}); rn.ctx.Err() == nil; retry.wait(rn.ctx) {
		value, err := store.InTx(rn.ctx, rn.runtime.work, pg.Write, f)
		if err == nil {
			return value, true
		}
		if errors.Is(err, pg.ErrNotFound) {
			rn.lose(errLeaseLost)
		} else if errors.Is(err, crypt.ErrKey) {
			rn.setAside(err)
		} else if pg.Unstorable(err) {
			rn.setAside(fmt.Errorf("PostgreSQL cannot give it back: %w", err))
		}
		rn.runtime.worker.logRetry(rn.ctx, "read an instance", err)
	}
	return value, false
}
