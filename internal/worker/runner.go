package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/machine/undoview"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

const (
	// yieldAfter is how long a runner chains steps while other work waits for a slot.
	yieldAfter = time.Second
	// quarantineWait is how long a suspect waits for its turn before it is put back.
	quarantineWait = time.Second
)

// mode is how far a runner is into shutting down. It only ever rises.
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
// open; the runner's whole job is to run exactly those and report them.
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
	trail atomic.Pointer[undoview.Trail]

	// The rest belongs to run.
	instance    *store.Instance
	running     map[machine.AttemptID]*attempt
	quarantined bool
	// nextTx is the transaction, and slot, that a Tx step has left for the one after it.
	nextTx *pg.StepTx
}

func newRunner(ctx context.Context, rt *runtime, claimed *store.Claimed, leasedAt time.Time, p *poller) *runner {
	rn := &runner{
		runtime: rt, poller: p, id: claimed.ID, lease: claimed.Lease, claimedAt: leasedAt, leasedAt: leasedAt,
		wake: newWakeup(), reports: make(chan report), done: make(chan struct{}),
		instance: &claimed.Instance, running: map[machine.AttemptID]*attempt{},
	}
	rn.ctx, rn.lose = context.WithCancelCause(ctx)
	rn.expiry = time.AfterFunc(time.Until(leasedAt.Add(rt.config.Lease)), func() { rn.lose(errLeaseLost) })
	return rn
}

func (rn *runner) setMode(m mode) {
	for old := rn.mode.Load(); old < int32(m); old = rn.mode.Load() {
		if rn.mode.CompareAndSwap(old, int32(m)) {
			rn.wake.notify()
		}
	}
	if m == leaving {
		rn.lose(errShutdown)
	}
}

// notice says that the row has reached this revision.
func (rn *runner) notice(revision int64) {
	if revision > rn.newest.Load() {
		rn.newest.Store(revision)
		rn.wake.notify()
	}
}

func (rn *runner) logger() *slog.Logger {
	return instanceLogger(rn.runtime.config.Logger, rn.instance)
}

func instanceLogger(base *slog.Logger, i *store.Instance) *slog.Logger {
	logger := base.With("instance_id", i.ID, "process", i.Process, "business_key", tenant.Plain(i.Key))
	if name := tenant.Of(i.Key); name != "" {
		return logger.With("tenant", name)
	}
	return logger
}

func (rn *runner) holding() bool { return rn.ctx.Err() == nil && rn.instance.Lease == rn.lease }

func (rn *runner) run(lost bool) {
	defer rn.finish()
	if err := rn.lacksKey(); err != nil {
		rn.holdForKey(err, !lost)
		return
	}
	if rn.instance.Unreadable != nil {
		rn.setAside(rn.instance.Unreadable)
		return
	}
	if lost {
		rn.commit(intent{keep: true}, machine.LeaseLost{})
	} else if rn.instance.State.OpenedLateRetry(rn.runtime.store.Clock.Now()) {
		rn.commit(intent{keep: true}, machine.PutBack{})
	}
	for rn.holding() {
		if !rn.launchOpenAttempts() {
			rn.advance()
		} else if rn.holding() {
			rn.awaitChange()
		}
	}
}

func (rn *runner) finish() {
	if p := recover(); p != nil {
		rn.logger().Error("steptable: internal error; the instance is left to its next claim", "panic", p)
	}
	if len(rn.running) > 0 && errors.Is(context.Cause(rn.ctx), errLeaseLost) {
		rn.logger().Warn("steptable: lease lost; the running step is cancelled and its result will be discarded")
	}
	rn.lose(errLeaseLost)
	rn.expiry.Stop()
	rn.leaveQuarantine()
	if rn.nextTx != nil {
		rn.runtime.rollBack(rn.nextTx)
	}
}

// launchOpenAttempts makes what runs match the state, and reports whether anything does.
func (rn *runner) launchOpenAttempts() bool {
	open := rn.instance.State.OpenAttempts()
	if len(open) > 0 && rn.instance.Payload == nil && !rn.loadPayload() {
		return true
	}
	for _, o := range open {
		a := rn.running[o.AttemptID]
		if a == nil {
			a = newAttempt(rn, o)
			rn.running[o.AttemptID] = a
			defer rn.runtime.goroutines.launch(a) // after any cancel below, which it then sees before it begins
		}
		if rn.instance.State.Cancels(rn.instance.Graph, o.Token) {
			a.cancel(errStopped)
		}
		if mode(rn.mode.Load()) >= interrupting {
			a.interrupt()
		}
	}
	return len(open) > 0
}

// awaitChange waits for a report, a due token or a change from outside, and acts on it.
func (rn *runner) awaitChange() {
	select {
	case <-rn.ctx.Done():
	case r := <-rn.reports:
		rn.record(&r)
	case <-rn.alarm():
		rn.advance()
	case <-rn.wake:
		if rn.newest.Load() > rn.instance.Revision {
			rn.reload()
		}
	}
}

// alarm fires when the next token is due, or is nil.
func (rn *runner) alarm() <-chan time.Time {
	now := rn.runtime.store.Clock.Now()
	if due := rn.instance.State.Summarize(rn.instance.Graph, now).Due; due > now || due != 0 && rn.intent().dispatch {
		return time.After(due.Sub(now))
	}
	return nil
}

// advance lets time pass and opens what is due, or else gives the instance up.
func (rn *runner) advance() {
	if len(rn.running) == 0 && rn.instance.State.Suspect() && !rn.quarantined && mode(rn.mode.Load()) == working {
		select {
		case rn.runtime.worker.quarantine <- struct{}{}:
			rn.quarantined = true
		case <-rn.ctx.Done():
			return
		case <-time.After(quarantineWait):
			rn.commit(intent{notBefore: rn.runtime.store.Clock.Now().Add(quarantineWait)})
			return
		}
	}
	rn.commit(rn.intent())
}

func (rn *runner) leaveQuarantine() {
	if rn.quarantined {
		rn.quarantined = false
		<-rn.runtime.worker.quarantine
	}
}

func (rn *runner) intent() intent {
	return intent{
		dispatch: mode(rn.mode.Load()) == working && (rn.quarantined || !rn.instance.State.Suspect()) && rn.code() != nil,
		version:  rn.instance.Number,
	}
}

// code is nil if the instance was migrated to a version that this binary cannot run.
func (rn *runner) code() code {
	bound, _ := rn.runtime.catalog.bind(rn.instance.VersionID, rn.instance.Graph)
	return bound
}

func (rn *runner) shouldYield() bool {
	return len(rn.running) == 0 && rn.poller != nil && time.Since(rn.claimedAt) > yieldAfter && rn.poller.crowded()
}
