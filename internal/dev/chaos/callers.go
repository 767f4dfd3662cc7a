//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/audit"
	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/orchestrator"
)

// callers start sagas, signal them and meddle with them, through the public
// API, and note what it accepted.
type callers struct {
	engine    *orchestrator.Engine
	transfers *orchestrator.Process[bank.Transfer]
	random    *rand.Rand
	// plain is the percentage of orders that take none of the extras.
	plain    int
	layout   bank.Layout
	accepted *tally
	archive  *audit.Archive
	// promises may be read once errands is done. A saga's errands write different fields.
	promises []*audit.Promises
	errands  sync.WaitGroup
}

var meddling = []orchestrator.Action{orchestrator.ActionCancel, orchestrator.ActionPause, orchestrator.ActionEdit}

// start starts n new sagas and sends their errands on their way.
func (c *callers) start(ctx context.Context, n int) error {
	batch, requests := make([]*audit.Promises, n), make([]orchestrator.Request[bank.Transfer], n)
	for i := range batch {
		place := len(c.promises) + i
		order := c.layout.Fit(bank.NewOrder(c.random, place, c.random.IntN(100) < c.plain), place)
		batch[i] = &audit.Promises{Order: order, Place: place}
		c.archive.Hold(order.Key)
		defer c.archive.Release(order.Key)
		requests[i] = orchestrator.Request[bank.Transfer]{BusinessKey: order.Key, Tenant: order.Tenant, Queue: order.Queue, Payload: bank.Transfer{Order: order, Receipts: map[string]string{}}}
	}
	send := c.startAtOnce
	if c.random.IntN(2) == 0 {
		send = c.startEach
		for _, p := range batch {
			p.Place = len(c.promises)
		}
	}
	// Every tenth batch is sent twice.
	for range 1 + c.random.IntN(10)/9 {
		if err := send(ctx, batch, requests); err != nil {
			return err
		}
	}
	c.promises = append(c.promises, batch...)
	for _, p := range batch {
		if delay := between(c.random, 0, time.Second); p.Order.Confirmations > 0 {
			c.errands.Go(func() { c.confirm(ctx, p, delay) })
		}
		// The label comes with the debit, so some signals find it and others are kept for it.
		if delay := between(c.random, 0, time.Second); p.Order.Traced {
			c.errands.Go(func() { c.scan(ctx, p, time.Duration(delay.Seconds()*float64(delay))) })
		}
		if c.random.IntN(100) < c.plain && p.Order.Confirmations == 0 {
			continue
		}
		// Half of the orders that are questioned wait for something; with the others, the questions race the end.
		if delay, n := between(c.random, 0, 400*time.Millisecond), c.random.IntN(100); n < 2 || n < 35 && p.Order.Confirmations > 0 {
			c.errands.Go(func() { c.question(ctx, p, delay) })
		}
		if delay, n := between(c.random, 0, 400*time.Millisecond), c.random.IntN(50); n < len(meddling) {
			c.errands.Go(func() { c.meddle(ctx, p, meddling[n], delay) })
		}
	}
	return nil
}

func (c *callers) startAtOnce(ctx context.Context, batch []*audit.Promises, requests []orchestrator.Request[bank.Transfer]) error {
	return insist(ctx, func(ctx context.Context) error {
		started, err := c.transfers.StartMany(ctx, requests)
		for i, s := range started {
			batch[i].StartedAs = append(batch[i].StartedAs, s.ID)
		}
		return err
	})
}

// startEach gives each start a caller of its own, and leaves the grouping to the engine.
func (c *callers) startEach(ctx context.Context, batch []*audit.Promises, requests []orchestrator.Request[bank.Transfer]) error {
	errs := make([]error, len(batch))
	var each sync.WaitGroup
	for i := range batch {
		each.Go(func() { errs[i] = c.startAtOnce(ctx, batch[i:i+1], requests[i:i+1]) })
	}
	each.Wait()
	return cmp.Or(errs...)
}

func (c *callers) of(p *audit.Promises) *orchestrator.Process[bank.Transfer] {
	return c.transfers.ForTenant(p.Order.Tenant)
}

// confirm sends each signal twice.
func (c *callers) confirm(ctx context.Context, p *audit.Promises, delay time.Duration) {
	for n := range p.Order.Confirmations {
		pause(ctx, delay)
		id := fmt.Sprint("confirmation-", n)
		send := func(ctx context.Context) error {
			return c.of(p).Signal(ctx, p.Order.Key, bank.Confirmed.With(id, bank.Secret+id))
		}
		if insist(ctx, send) == nil {
			p.Signals = append(p.Signals, id)
			c.accepted.add("signal", 1)
			_ = insist(ctx, send)
		}
	}
}

// scan sends each signal by label twice.
func (c *callers) scan(ctx context.Context, p *audit.Promises, delay time.Duration) {
	pause(ctx, delay)
	// However far behind the workers are, some signals come after their label.
	for waits := delay%3 == 0; waits && pause(ctx, lease/4); {
		got, err := c.of(p).Get(ctx, p.Order.Key)
		waits = !errors.Is(err, orchestrator.ErrNotFound) && !got.Status.Final() && got.Payload.Reference == ""
	}
	for n, where := range bank.Scans {
		var delivered bool
		send := func(ctx context.Context) (err error) {
			delivered, err = c.of(p).SignalLabelled(ctx, orchestrator.Label{Name: bank.Label, Value: p.Order.LabelValue()}, bank.Scanned.With(fmt.Sprint("scan-", n), where))
			return err
		}
		if insist(ctx, send) == nil {
			p.Scans = append(p.Scans, where)
			c.accepted.add(map[bool]string{true: labelDelivered, false: labelKept}[delivered], 1)
			_ = insist(ctx, send)
		}
	}
}

// question asks three questions at once, each twice.
func (c *callers) question(ctx context.Context, p *audit.Promises, delay time.Duration) {
	pause(ctx, delay)
	remarks := []string{bank.Secret + "first", bank.Secret + "second", bank.RefusedRemark}
	answers := make([][]audit.Answer, len(remarks))
	var each sync.WaitGroup
	for n, remark := range remarks {
		each.Go(func() {
			for range 2 {
				var number int
				err := insist(ctx, func(ctx context.Context) (err error) {
					number, err = orchestrator.Ask(ctx, c.of(p), p.Order.Key, bank.Annotate.With(fmt.Sprint("remark-", n), remark))
					return err
				})
				if _, refused := errors.AsType[*orchestrator.Refusal](err); err == nil || refused || errors.Is(err, orchestrator.ErrTooLate) {
					answers[n] = append(answers[n], audit.Answer{Remark: remark, Number: number})
					c.accepted.add(map[bool]string{true: answered, false: unanswered}[err == nil], 1)
				}
			}
		})
	}
	each.Wait()
	p.Answers = slices.Concat(answers...)
}

func (c *callers) meddle(ctx context.Context, p *audit.Promises, action orchestrator.Action, delay time.Duration) {
	pause(ctx, delay)
	id := p.StartedAs[0]
	switch action {
	case orchestrator.ActionCancel:
		p.CancelTried = true
		p.CancelAccepted = insist(ctx, func(ctx context.Context) error {
			if delay%2 == 0 { // a service's cancel takes another path than an operator's
				return c.count("cancel", c.of(p).Cancel(ctx, p.Order.Key, reason))
			}
			return c.repair(ctx, id, orchestrator.Repair{Action: action})
		}) == nil
	case orchestrator.ActionEdit:
		edit := orchestrator.Repair{Action: action, Patch: []byte(`{"note": "looked at"}`)}
		if insist(ctx, func(ctx context.Context) error { return c.repair(ctx, id, edit) }) == nil {
			p.Edits = append(p.Edits, "note")
		}
	default:
		_ = insist(ctx, func(ctx context.Context) error { return c.repair(ctx, id, orchestrator.Repair{Action: action}) })
	}
}

// insist repeats a request, as a caller must, until the engine gives a definite answer.
func insist(ctx context.Context, request func(context.Context) error) error {
	for {
		bounded, cancel := context.WithTimeout(ctx, lease)
		err := request(bounded)
		cancel()
		for _, answer := range []error{nil, orchestrator.ErrFinished, orchestrator.ErrTooLate, orchestrator.ErrRefused, orchestrator.ErrNotFound, orchestrator.ErrInvalid} {
			if errors.Is(err, answer) {
				return err
			}
		}
		if !pause(ctx, 100*time.Millisecond) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
