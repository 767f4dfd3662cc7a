package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Order is a checkout's payload.
type Order struct {
	Item     string  `json:"item"`
	Cents    int     `json:"cents"`
	Card     string  `json:"card"`
	Address  Address `json:"address"`
	Shelf    string  `json:"shelf,omitempty"`
	ChargeID string  `json:"charge_id,omitempty"`
	Courier  string  `json:"courier,omitempty"`
}

// Address is where an order goes.
type Address struct {
	Town     string `json:"town"`
	Postcode string `json:"postcode"`
}

// Stocktake is the payload of the scheduled process.
type Stocktake struct {
	Counted int `json:"counted"`
}

var pickedUp = steps.NewSignal[struct{}]("picked up")

type shop struct {
	checkout *orchestrator.Process[Order]
	// gatewayDown fails charges, and refundsDown refunds.
	gatewayDown, refundsDown atomic.Bool
}

func openShop(ctx context.Context, engine *orchestrator.Engine) (*shop, error) {
	s := new(shop)
	briefly := steps.Backoff{Attempts: 4, Initial: 100 * time.Millisecond}
	var err error
	s.checkout, err = orchestrator.Register(ctx, engine, steps.Define("checkout",
		steps.Call("reserve stock", reserve).Undo(pretend),
		steps.If("large order?", func(o *Order) bool { return o.Cents > 10_000 }, steps.Call("check for fraud", pretend)),
		steps.Call("charge card", s.charge).Undo(s.refund).Retry(briefly).UndoRetry(briefly),
		steps.Call("book courier", bookCourier).Undo(pretend),
		steps.Wait("await pickup", steps.On(pickedUp, func(*Order, struct{}) {})).
			Overdue(30*time.Second).
			Timeout(72*time.Hour, steps.Fail[Order]("never picked up")),
		steps.Call("send receipt", pretend),
	))
	if err != nil {
		return nil, err
	}
	stocktake, err := orchestrator.Register(ctx, engine, steps.Define("stocktake",
		steps.Call("count the shelves", func(_ context.Context, s *Stocktake) error {
			s.Counted = 400 + rand.IntN(50)
			return nil
		})))
	if err != nil {
		return nil, err
	}
	return s, stocktake.SetSchedule(ctx, orchestrator.Schedule[Stocktake]{Name: "shelves", Cron: "*/5 * * * *"})
}

// pretend takes as long as a call to another service might.
func pretend(ctx context.Context, _ *Order) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(20*time.Millisecond + rand.N(100*time.Millisecond)):
		return nil
	}
}

func reserve(ctx context.Context, o *Order) error {
	o.Shelf = "B-14"
	return pretend(ctx, o)
}

func (s *shop) charge(ctx context.Context, o *Order) error {
	if err := pretend(ctx, o); err != nil {
		return err
	}
	if s.gatewayDown.Load() {
		return errors.New("gateway timeout")
	}
	key := steps.From(ctx).IdempotencyKey
	o.ChargeID = "ch_" + key[len(key)-10:]
	return nil
}

func (s *shop) refund(ctx context.Context, o *Order) error {
	if s.refundsDown.Load() {
		return errors.New("the refund service is closed for maintenance")
	}
	return pretend(ctx, o)
}

func bookCourier(ctx context.Context, o *Order) error {
	switch {
	case o.Address.Postcode == "":
		return steps.Park(errors.New("the address has no postcode"))
	case o.Address.Town == "Atlantis":
		return steps.Reject("no courier goes to Atlantis")
	}
	o.Courier = "cargo bike"
	return pretend(ctx, o)
}
