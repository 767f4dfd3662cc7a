package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// act runs a step's or an undo's own handler.
func (a *attempt) act(in handler.Input) (machine.Result, error) {
	if err := a.admit(in); err != nil {
		return machine.Result{}, err
	}
	if a.batch != nil {
		return a.actInBatch(in)
	}
	var tx *pg.StepTx
	if a.node.Kind == graph.Tx {
		var err error
		if tx, err = a.beginTx(); err != nil {
			return machine.Result{}, transientError{err}
		}
		in.Tx, in.Loan = tx.Tx, tx.Loan
	}
	ctx, cancel := a.start()
	defer cancel()

	out, err := a.callHandler(ctx, in, a.code[a.node.Handler])
	if tx != nil {
		err = takeBack(tx, err)
	}
	return machine.Result{Patch: out.Patch, Passes: out.Passes, Broadcast: out.Broadcast}, err
}

// takeBack ends a handler's use of its transaction, and returns the attempt's error.
func takeBack(tx *pg.StepTx, err error) error {
	broken := tx.TakeBack()
	if errors.Is(broken, pg.ErrTxEnded) {
		return &handler.Parked{Err: broken}
	}
	if err != nil {
		return err
	}
	return broken
}

func (a *attempt) callHandler(ctx context.Context, in handler.Input, code handler.Func) (handler.Output, error) {
	if len(a.runtime.config.Middleware) == 0 {
		return code(ctx, in)
	}
	var out handler.Output
	call := func(ctx context.Context) (err error) {
		out, err = code(ctx, in)
		return err
	}
	for _, middleware := range slices.Backward(a.runtime.config.Middleware) {
		next := call
		call = func(ctx context.Context) error { return middleware(ctx, next) }
	}
	err := call(ctx)
	return out, err
}

// lookUp reads something that an attempt needs.
func lookUp[T any](a *attempt, f func(*store.Tx) (T, error)) (T, error) {
	return lookUpIn(a, pg.OneStatement, f)
}

// readLog is lookUp for the instance's log, which may be partitioned.
func readLog[T any](a *attempt, f func(*store.Tx) (T, error)) (T, error) {
	return lookUpIn(a, pg.OneStatement|pg.ByValue, f)
}

func lookUpIn[T any](a *attempt, mode pg.Mode, f func(*store.Tx) (T, error)) (T, error) {
	value, err := store.InTx(a.ctx, a.runtime.work, mode, f)
	if errors.Is(err, crypt.ErrKey) {
		err = &handler.Parked{Err: err} // and never a failure, which might end in an undo
	} else if err != nil && !store.Unreadable(err) {
		err = transientError{err}
	}
	return value, err
}
