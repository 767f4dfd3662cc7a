package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/pg/native"
	"github.com/steptable/steptable/internal/store"
)

// run answers every item. A try that fails for some of them is repeated without
// those, and one that fails as a whole is split.
func (q *batchQueue) run(items []*batchItem) {
	for {
		items = slices.DeleteFunc(items, func(item *batchItem) bool {
			err := item.attempt.ctx.Err()
			if err != nil {
				item.answer <- batchAnswer{err: transientError{err}}
			}
			return err != nil
		})
		if len(items) == 0 {
			return
		}
		answers, failure := q.try(items)
		if failure != nil && len(items) == 1 {
			answers = map[int]batchAnswer{0: *failure}
		} else if failure != nil {
			second := slices.Clone(items[len(items)/2:])
			go q.withSlot(func() []*batchItem { return second })
			items = items[:len(items)/2]
			continue
		}
		rest := items[:0]
		for i, item := range items {
			if answer, ok := answers[i]; ok {
				item.answer <- answer
			} else {
				rest = append(rest, item)
			}
		}
		items = rest
	}
}

// try runs the items in one transaction. It returns answers for some or all of
// them, by their place, or else a failure that any of them may have caused.
func (q *batchQueue) try(items []*batchItem) (answers map[int]batchAnswer, failure *batchAnswer) {
	ctx, cancel := untilAllEnd(items)
	defer cancel()
	answers = make(map[int]batchAnswer, len(items))
	tx, err := q.runtime.store.BeginStep(ctx, q.timeout)
	if err != nil {
		for i := range items {
			answers[i] = batchAnswer{err: transientError{err}}
		}
		return answers, nil
	}
	began := time.Now()
	outs, err := q.callHandler(ctx, tx, slices.Clone(items))
	if err != nil {
		tx.Rollback()
		failed, ok := errors.AsType[handler.ItemErrors](err)
		if !ok {
			return nil, &batchAnswer{err: err}
		}
		for i, err := range failed {
			answers[i] = batchAnswer{err: err}
		}
		return answers, nil
	}
	results := make([]machine.Result, len(items))
	for i, item := range items {
		results[i] = machine.Result{AttemptID: item.attempt.AttemptID, Patch: outs[i].Patch, Base: item.attempt.instance.Payload, Duration: time.Since(began)}
	}
	writes, err := q.commit(ctx, tx, slices.Clone(items), results)
	unstored, some := errors.AsType[handler.ItemErrors](err)
	if !some && (pg.Unstorable(err) || pg.IsCommitRejected(err)) {
		return nil, &batchAnswer{result: uncommitted(results[0], err)}
	}
	if err != nil && !some {
		q.runtime.worker.logRetry(ctx, "commit a batch step", err)
	}
	for i, result := range results {
		switch {
		case err == nil:
			answers[i] = batchAnswer{result: result, stored: writes[i]}
		case !some:
			answers[i] = batchAnswer{result: uncommitted(result, err)}
		case unstored[i] != nil:
			answers[i] = batchAnswer{result: uncommitted(result, unstored[i])}
		}
	}
	return answers, nil
}

// untilAllEnd returns a context that ends once those of all the attempts have.
func untilAllEnd(items []*batchItem) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(items[0].attempt.ctx))
	items = slices.Clone(items)
	go func() {
		defer cancel()
		for _, item := range items {
			select {
			case <-item.attempt.ctx.Done():
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

// callHandler runs the handler in a goroutine of its own, so that it can be abandoned.
func (q *batchQueue) callHandler(ctx context.Context, tx *pg.StepTx, items []*batchItem) ([]handler.Output, error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	step := items[0].attempt.node.ID
	logger := q.runtime.config.Logger.With("process", q.process, "step", step)
	ctx = handler.WithInfo(native.With(ctx, tx.Loan), func() handler.Info { return handler.Info{Process: q.process, Step: step, Logger: logger} })
	ctx = handler.WithItems(ctx, func(i int) handler.Info { return items[i].attempt.info() })
	ins := make([]handler.Input, len(items))
	for i, item := range items {
		ins[i] = item.in
		ins[i].Tx, ins[i].Loan = tx.Tx, tx.Loan
	}

	var outs []handler.Output
	var settled atomic.Bool
	returned := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine without returning")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
				logger.Error("steptable: handler panicked", "panic", p, "stack", string(debug.Stack()))
			}
			if returned <- err; settled.Swap(true) {
				q.runtime.worker.abandoned.Add(-1)
			}
		}()
		var failure error
		outs, failure = q.batch.Run(ctx, ins)
		err = takeBack(tx, failure)
	}()
	var err error
	select {
	case err = <-returned:
	case <-ctx.Done():
		select {
		case err = <-returned:
		case <-time.After(abandonGrace):
			if !settled.Swap(true) {
				q.runtime.worker.abandoned.Add(1)
			}
			logger.Error("steptable: handler abandoned because it ignores its context")
			return nil, fmt.Errorf("timed out after %v and ignored its context, so it was abandoned and may still be running", q.timeout)
		}
	}
	if _, some := errors.AsType[handler.ItemErrors](err); err != nil && !some && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("timed out after %v: %w", q.timeout, err)
	}
	return outs, err
}

// commit stores all the results with the handler's effects, or none. Its error
// is ItemErrors if it can tell which results stand in the way.
func (q *batchQueue) commit(ctx context.Context, step *pg.StepTx, items []*batchItem, results []machine.Result) ([]*store.Write, error) {
	s, writes := q.runtime.store, make([]*store.Write, len(items))
	_, err := s.CommitStep(context.WithoutCancel(ctx), step, func(tx *store.Tx) (time.Duration, error) {
		var planned []*store.Write
		var places []int
		for i, item := range items {
			if w, err := item.attempt.intentNow().optimistic(s, item.attempt.instance, []machine.Event{results[i]}); err == nil {
				planned, places = append(planned, w), append(places, i)
			}
		}
		if len(planned) > 0 {
			stored, err := tx.Write(planned...)
			if err != nil {
				return 0, err
			}
			for n, i := range places {
				if stored[n] {
					writes[i] = planned[n]
				}
			}
		}
		failed := handler.ItemErrors{}
		for i, item := range items {
			if writes[i] != nil {
				continue
			}
			a := item.attempt
			var err error
			if writes[i], err = tx.Change(a.instance.ID, a.intentNow().whileOpen(a.runner.lease, results[i])); err != nil {
				if failed[i] = err; pg.SQLState(err) != "" { // the transaction is spoilt
					break
				}
			}
		}
		if len(failed) > 0 {
			return 0, failed
		}
		return 0, nil
	})
	if err != nil {
		return nil, err
	}
	return writes, nil
}

// intentNow is the runner's intent from when the attempt began, unless a shutdown has begun since.
func (a *attempt) intentNow() intent {
	in := a.intent
	in.dispatch = in.dispatch && mode(a.runner.mode.Load()) == working
	return in
}
