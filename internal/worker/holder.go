package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

const (
	// yieldAfter is how long a holder chains steps while other work waits for a slot.
	yieldAfter = time.Second
	// quarantineWait is how long a suspect waits for its turn before it is put back.
	quarantineWait = time.Second
)

// mode is how far a holder is into shutting down. It only ever rises.
type mode int32

const (
	working      mode = iota
	draining          // open no more attempts
	interrupting      // cancel the open ones
	leaving           // give up, and let the lease run out
)

var (
	errShutdown = errors.New("steptable: the worker is shutting down")
	errStopped  = errors.New("steptable: the step was cancelled")
)

// runner runs one instance under one lease. The state says which attempts are
// open; the holder's whole job is to run exactly those and report them.
type runner struct {
	runtime   *runtime
	poller    *poller
	id, lease string
	// ctx ends with the lease, by this machine's own timer if need be.
	ctx       context.Context
	lose      context.CancelCauseFunc
	expiry    *time.Timer
	claimedAt time.Time
	leasedAt  time.Time // belongs to renewLeases

	mode    atomic.Int32
	newest  atomic.Int64 // the highest revision that anybody has seen
	wake    wakeup
	reports chan report
	done    chan struct{}

	// trail is what the last undo read of the log.
	trail atomic.Pointer[machine.Trail]

	// The rest belongs to run.
	instance    *store.Instance
	running     map[machine.AttemptID]*attempt
	quarantined bool
	// nextTx is the transaction, and slot, that a Tx step has left for the one after it.
	nextTx *store.StepTx
}

func newInstanceRunner(ctx context.Context, c *runtime, claimed *store.Claimed, leasedAt time.Time, p *poller) *runner {
	h := &runner{
		runtime: c, poller: p, id: claimed.ID, lease: claimed.Lease, claimedAt: leasedAt, leasedAt: leasedAt,
		wake: newWakeup(), reports: make(chan report), done: make(chan struct{}),
		instance: &claimed.Instance, running: map[machine.AttemptID]*attempt{},
	}
	h.ctx, h.lose = context.WithCancelCause(ctx)
	h.expiry = time.AfterFunc(time.Until(leasedAt.Add(c.Lease)), func() { h.lose(errLeaseLost) })
	return h
}

func (h *runner) setMode(m mode) {
	for old := h.mode.Load(); old < int32(m); old = h.mode.Load() {
		if h.mode.CompareAndSwap(old, int32(m)) {
			h.wake.notify()
		}
	}
	if m == leaving {
		h.lose(errShutdown)
	}
}

// notice says that the row has reached this revision.
func (h *runner) notice(revision int64) {
	if revision > h.newest.Load() {
		h.newest.Store(revision)
		h.wake.notify()
	}
}

func (h *runner) logger() *slog.Logger {
	return h.runtime.Logger.With("instance_id", h.id, "process", h.instance.Process, "business_key", h.instance.Key)
}

func (h *runner) holding() bool { return h.ctx.Err() == nil && h.instance.Lease == h.lease }

func (h *runner) run(lost bool) {
	defer h.finish()
	if h.instance.Unreadable != nil {
		h.setAside(h.instance.Unreadable)
		return
	}
	if lost {
		h.commit(intent{keep: true}, machine.LeaseLost{})
	} else if h.instance.State.OpenedLateRetry(h.runtime.Store.Clock.Now()) {
		h.commit(intent{keep: true}, machine.PutBack{})
	}
	for h.holding() {
		if !h.launchOpenAttempts() {
			h.advance()
		} else if h.holding() {
			h.awaitChange()
		}
	}
}

func (h *runner) finish() {
	if p := recover(); p != nil {
		h.logger().Error("steptable: internal error; the instance is left to its next claim", "panic", p)
	}
	if len(h.running) > 0 && errors.Is(context.Cause(h.ctx), errLeaseLost) {
		h.logger().Warn("steptable: lease lost; the running step is cancelled and its result will be discarded")
	}
	h.lose(errLeaseLost)
	h.expiry.Stop()
	h.leaveQuarantine()
	if h.nextTx != nil {
		h.runtime.rollBack(h.nextTx)
	}
}

// launchOpenAttempts makes what runs match the state, and reports whether anything does.
func (h *runner) launchOpenAttempts() bool {
	open := h.instance.State.OpenAttempts()
	if len(open) > 0 && h.instance.Payload == nil && !h.loadPayload() {
		return true
	}
	for _, o := range open {
		a := h.running[o.AttemptID]
		if a == nil {
			a = newAttempt(h, o)
			h.running[o.AttemptID] = a
			defer h.runtime.goroutines.launch(a) // after any cancel below, which it then sees before it begins
		}
		if h.instance.State.Cancels(h.instance.Graph, o.Token) {
			a.cancel(errStopped)
		}
		if mode(h.mode.Load()) >= interrupting {
			a.interrupt()
		}
	}
	return len(open) > 0
}

// awaitChange waits for a report, a due token or news from outside, and acts on it.
func (h *runner) awaitChange() {
	var alarm <-chan time.Time
	now := h.runtime.Store.Clock.Now()
	if due := h.instance.State.Summarize(h.instance.Graph, now).Due; due > now || due != 0 && h.intent().dispatch {
		alarm = time.After(due.Sub(now))
	}
	select {
	case <-h.ctx.Done():
	case r := <-h.reports:
		h.record(r)
	case <-alarm:
		h.advance()
	case <-h.wake:
		if h.newest.Load() > h.instance.Revision {
			h.reload()
		}
	}
}

// advance lets time pass and opens what is due, or else gives the instance up.
func (h *runner) advance() {
	if len(h.running) == 0 && h.instance.State.Suspect() && !h.quarantined && mode(h.mode.Load()) == working {
		select {
		case h.runtime.quarantine <- struct{}{}:
			h.quarantined = true
		case <-h.ctx.Done():
			return
		case <-time.After(quarantineWait):
			h.commit(intent{notBefore: h.runtime.Store.Clock.Now().Add(quarantineWait)})
			return
		}
	}
	h.commit(h.intent())
}

func (h *runner) leaveQuarantine() {
	if h.quarantined {
		h.quarantined = false
		<-h.runtime.quarantine
	}
}

func (h *runner) intent() intent {
	return intent{
		dispatch: mode(h.mode.Load()) == working && (h.quarantined || !h.instance.State.Suspect()) && h.code() != nil,
		version:  h.instance.Number,
	}
}

// code is nil if the instance was migrated to a version that this binary cannot run.
func (h *runner) code() code {
	bound, _ := h.runtime.catalog.bind(h.instance.VersionID, h.instance.Graph)
	return bound
}

func (h *runner) shouldYield() bool {
	return len(h.running) == 0 && h.poller != nil && time.Since(h.claimedAt) > yieldAfter && h.poller.crowded()
}
