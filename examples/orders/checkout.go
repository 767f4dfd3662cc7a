package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/steps"
)

const (
	mugPrice    = 12 // dollars
	packingTime = time.Second
)

// Order is the payload: it is stored as JSON, and each step may change it.
type Order struct {
	Mugs    int    `json:"mugs"`
	Card    string `json:"card"`
	Town    string `json:"town,omitempty"`
	Collect bool   `json:"collect,omitempty"`

	Charge      string `json:"charge,omitempty"`
	Courier     string `json:"courier,omitempty"`
	CollectedBy string `json:"collected_by,omitempty"`
}

// Total is the order's price in dollars.
func (o *Order) Total() int { return o.Mugs * mugPrice }

// Pickup is the body of the PickedUp signal.
type Pickup struct{ By string }

// PickedUp is sent from the shop's counter.
var PickedUp = steps.NewSignal[Pickup]("picked up")

// Checkout is the process. Each step is stored before the next begins, so after
// a crash any replica carries on from there.
func (s *Shop) Checkout() steps.Definition[Order] {
	return steps.Define("checkout",
		steps.Tx("reserve stock", s.reserve).UndoTx(s.release),
		steps.Call("charge card", s.charge).Undo(s.refund).Retry(steps.Backoff{Attempts: 8, Initial: 200 * time.Millisecond}),
		steps.If("collect in shop?", func(o *Order) bool { return o.Collect },
			steps.Sleep[Order]("pack", packingTime),
			steps.Wait("await pickup", steps.On(PickedUp, func(o *Order, p Pickup) { o.CollectedBy = p.By })).
				Timeout(72*time.Hour, steps.Fail[Order]("never collected")),
		).Else(
			steps.Call("book courier", bookCourier),
		),
	)
}

// reserve commits together with the record of its step, so it happens exactly once.
func (s *Shop) reserve(ctx context.Context, tx *sqlx.Tx, o *Order) error {
	var left int
	if err := tx.GetContext(ctx, &left, s.sql(`UPDATE shop.example_stock SET on_shelf = on_shelf - $1 RETURNING on_shelf`), o.Mugs); err != nil {
		return err
	}
	if left < 0 {
		return steps.Reject("out of stock") // which also rolls the update back
	}
	return s.assign(ctx, tx, o.Mugs)
}

func (s *Shop) release(ctx context.Context, tx *sqlx.Tx, o *Order) error {
	if _, err := tx.ExecContext(ctx, s.sql(`UPDATE shop.example_stock SET on_shelf = on_shelf + $1`), o.Mugs); err != nil {
		return err
	}
	return s.assign(ctx, tx, -o.Mugs)
}

// charge may run more than once. The key is the same each time, so the gateway charges once.
func (s *Shop) charge(ctx context.Context, o *Order) (err error) {
	step := steps.From(ctx)
	o.Charge, err = s.bank.Charge(ctx, step.IdempotencyKey, Payment{Order: step.BusinessKey, Card: o.Card, Dollars: o.Total()})
	return err // an error means "try again"
}

// refund goes by the charge's key, so it works even if the charge's reply was lost.
func (s *Shop) refund(ctx context.Context, _ *Order) error {
	return s.bank.Refund(ctx, steps.From(ctx).ForwardKey)
}

func bookCourier(_ context.Context, o *Order) error {
	if o.Town == "Atlantis" {
		return steps.Reject("no courier goes to " + o.Town) // a business "no" undoes what was done
	}
	o.Courier = fmt.Sprintf("van to %s", o.Town)
	return nil
}
