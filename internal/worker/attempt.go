package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// report is the end of an attempt. A successful Tx step hands over its open
// transaction, and the slot that goes with it.
type report struct {
	machine.Result
	err error
	tx  *pg.StepTx
	// stored is set for an item of a batch, which has been committed already.
	stored *store.Write
}

// attempt is one run of user code, in a goroutine of its own so that it can be abandoned.
type attempt struct {
	machine.Attempt
	runner   *runner
	runtime  *runtime
	instance *store.Instance
	node     *graph.Node
	code     code
	// batch is set if the attempt runs together with others, and intent is then that of its write.
	batch  *handler.Batch
	intent intent
	// ctx covers the attempt's preparation. The code's own context comes from start.
	ctx       context.Context
	cancelCtx context.CancelCauseFunc

	// read is the part of Info that had to be read from the database, if any.
	read atomic.Pointer[readInfo]

	decisions decisions

	mu          sync.Mutex
	began       time.Time
	watchdog    *time.Timer
	cancelCode  context.CancelFunc
	interrupted bool
	// ended is set by whichever comes first: the code's return or the watchdog.
	ended  bool
	tx     *pg.StepTx
	stored *store.Write
	// leave gives back the attempt's place under the step's limits.
	leave func()
}

// transientError is trouble of the engine's own, which uses up no attempt.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func newAttempt(rn *runner, open machine.Attempt) *attempt {
	a := &attempt{Attempt: open, runner: rn, runtime: rn.runtime, instance: rn.instance, node: rn.instance.Graph.Node(open.Token.Node), code: rn.code()}
	a.tx, rn.nextTx = rn.nextTx, nil
	if a.batch = rn.runtime.batchOf(a.instance, a.node); a.batch != nil {
		a.intent = rn.intentAfterResult()
	}
	a.ctx, a.cancelCtx = context.WithCancelCause(rn.ctx)
	return a
}

func (a *attempt) info() handler.Info {
	i := a.instance
	info := handler.Info{
		InstanceID: i.ID, Process: i.Process, BusinessKey: tenant.Plain(i.Key), Tenant: tenant.Of(i.Key), Step: a.node.ID, Attempt: a.Token.Failures + 1,
		Logger: instanceLogger(a.runtime.config.Logger, i).With("step", a.node.ID),
	}
	info.IdempotencyKey, info.ForwardKey = machine.Keys(i.ID, a.Run, a.Token.Undoing)
	if read := a.read.Load(); read != nil {
		info.RootKey, info.IdempotencyKey = read.rootKey, cmp.Or(read.questionKey, info.IdempotencyKey)
	} else {
		info.RootKey, _ = i.RootKey()
	}
	info.Slot = slotOf(info.RootKey)
	info.OutcomeUnknown = a.Token.Undoing != nil && a.Token.Undoing.Unknown
	if len(i.Metadata) > 0 {
		_ = json.Unmarshal(i.Metadata, &info.Metadata) // advisory: a damaged value must not stop the step
	}
	return info
}

func (a *attempt) run() {
	r := report{Result: machine.Result{Outcome: machine.Failed, Error: "the handler ended its goroutine without returning"}}
	defer func() {
		if p := recover(); p != nil {
			r = report{Result: machine.Result{Outcome: machine.Failed, Error: fmt.Sprintf("panic: %v", p)}}
			a.info().Logger.Error("steptable: handler panicked", "panic", p, "stack", string(debug.Stack()))
		}
		_, retryable := errors.AsType[*handler.Retryable](r.err)
		if r.Outcome == machine.Failed && !retryable && a.Token.Phase != machine.Acting && a.Token.Phase != machine.Assigning && a.Token.Phase != machine.Listing {
			r.Outcome = machine.Parked // a function of the payload alone would fail again
		}
		if !a.end(r) {
			a.runtime.worker.abandoned.Add(-1)
		}
	}()
	result, err := a.perform()
	if err != nil {
		result = a.classify(err)
	}
	result.Base, result.Decided = a.instance.Payload, a.decisions.all()
	r = report{Result: result, err: err}
}

// start begins the timeout, once the attempt has everything that it queued for.
func (a *attempt) start() (context.Context, context.CancelFunc) {
	timeout := a.node.AttemptTimeout()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.began = time.Now()
	if !a.interrupted {
		a.watchdog = time.AfterFunc(min(timeout, 1<<62)+abandonGrace, a.abandon)
	}
	// A child of a.ctx would cost every step a map of children.
	ctx, cancel := context.WithTimeout(a.runner.ctx, timeout)
	if a.cancelCode = cancel; a.ctx.Err() != nil {
		cancel()
	}
	return handler.WithInfo(handler.WithDecisions(ctx, a), a.info), cancel
}

func (a *attempt) cancel(cause error) {
	a.cancelCtx(cause)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancelCode != nil {
		a.cancelCode()
	}
}

// interrupt cancels the attempt for a shutdown, and allows it a moment to return.
func (a *attempt) interrupt() {
	a.cancel(errShutdown)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.interrupted || a.ended {
		return
	}
	if a.interrupted = true; a.watchdog != nil {
		a.watchdog.Stop()
	}
	a.watchdog = time.AfterFunc(abandonGrace, a.abandon)
}

// abandon reports an attempt whose code does not return. Go cannot stop it, but its slot is free again.
func (a *attempt) abandon() {
	r := machine.Result{Outcome: machine.Failed, Error: fmt.Sprintf("timed out after %v and ignored its context, so it was abandoned and may still be running", a.node.AttemptTimeout())}
	if errors.Is(context.Cause(a.ctx), errShutdown) {
		r = machine.Result{Outcome: machine.Interrupted, Error: "the worker shut down and the handler ignored its context"}
	}
	if a.end(report{Result: r}) {
		a.runtime.worker.abandoned.Add(1)
		a.info().Logger.Error("steptable: handler abandoned because it ignores its context", "error", r.Error)
	}
}

// end sends the attempt's one report, and returns false if that has been sent already.
func (a *attempt) end(r report) bool {
	a.mu.Lock()
	ended, tx, leave := a.ended, a.tx, a.leave
	a.ended, a.tx, a.leave, r.stored = true, nil, nil, a.stored
	if a.watchdog != nil {
		a.watchdog.Stop()
	}
	if !a.began.IsZero() {
		r.Duration = time.Since(a.began)
	}
	a.mu.Unlock()
	a.cancel(errStopped)
	if leave != nil {
		leave()
	}

	if !ended && r.Outcome == machine.Succeeded {
		r.tx = tx
	} else if tx != nil {
		a.runtime.rollBack(tx)
	}
	if ended {
		return false
	}
	r.AttemptID, r.Jitter = a.AttemptID, rand.Float64()
	select {
	case a.runner.reports <- r:
	case <-a.runner.ctx.Done():
		if r.tx != nil {
			a.runtime.rollBack(r.tx)
		}
	}
	return true
}

// classify turns what user code returned into an outcome.
func (a *attempt) classify(err error) machine.Result {
	r := machine.Result{Outcome: machine.Failed, Error: err.Error()}
	if held, ok := errors.AsType[heldBack](err); ok {
		return machine.Result{Outcome: machine.Held, Delay: held.delay}
	}
	if _, ok := errors.AsType[transientError](err); ok {
		if a.ctx.Err() != nil {
			return machine.Result{Outcome: machine.Unrun}
		}
		a.runtime.worker.logRetry(a.ctx, "prepare a step", err)
		return machine.Result{Outcome: machine.Unrun, Delay: transientDelay}
	}
	if errors.Is(err, handler.ErrUnstorable) {
		r.Outcome = machine.Unstorable
	} else if _, ok := errors.AsType[*payload.Conflict](err); ok {
		r.Outcome = machine.Conflicted
	} else if _, ok := errors.AsType[*handler.BadBody](err); ok {
		r.Outcome = machine.Misfit
	} else if _, ok := errors.AsType[*handler.Parked](err); ok {
		r.Outcome = machine.Parked
	} else if _, ok := errors.AsType[*handler.Unfit](err); ok {
		r.Outcome = machine.Unfit
	} else if rejection, ok := errors.AsType[*handler.Rejection](err); ok {
		r.Outcome, r.Code = machine.Rejected, rejection.Code
	} else if later, ok := errors.AsType[*handler.Postponement](err); ok {
		r.Outcome, r.Delay = machine.NotYet, later.Delay
	} else if _, ok := errors.AsType[*handler.Declined](err); ok {
		r.Outcome = machine.Declined
	} else if errors.Is(context.Cause(a.ctx), errShutdown) {
		r.Outcome, r.Error = machine.Interrupted, "the worker shut down: "+r.Error
	} else if timeout := a.node.AttemptTimeout(); time.Since(a.began) >= timeout && !a.began.IsZero() {
		r.Error = fmt.Sprintf("timed out after %v: %s", timeout, r.Error)
	}
	return r
}
