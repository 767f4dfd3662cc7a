package guide_test

import (
	"context"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type Order struct {
	Customer string
	DueAt    time.Time
	Parcels  []Parcel
	Labels   []string
	Month    int
}

type Parcel struct{ Label string }

func work(context.Context, *Order) error { return nil }

var bookFlight, cancelFlight, bookHotel, cancelHotel, confirm, ask, reserve, release, charge, refund, mail = work, work, work, work, work, work, work, work, work, work, work

func printLabel(_ context.Context, p *Parcel) error { p.Label = "printed"; return nil }
func voidLabel(context.Context, *Parcel) error      { return nil }

var (
	Paid      = steps.NewSignal[struct{}]("paid")
	Shipped   = steps.NewSignal[struct{}]("shipped")
	Withdrawn = steps.NewSignal[struct{}]("withdrawn")
)

var trip = steps.Define("trip",
	steps.Parallel("book",
		steps.Call("book flight", bookFlight).Undo(cancelFlight),
		steps.Seq(
			steps.Call("book hotel", bookHotel).Undo(cancelHotel),
			steps.Call("confirm hotel", confirm),
		),
	),
	steps.Call("send tickets", mail),
)

var scoring = steps.Define("scoring",
	steps.Parallel("ask bureaus",
		steps.Call("ask north", ask),
		steps.Call("ask south", ask),
		steps.Call("ask west", ask),
	).Need(2),
)

var invoice = steps.Define("invoice",
	steps.Wait("await payment",
		steps.On(Paid, nil, steps.Call("send thanks", mail)),
		steps.On(Withdrawn, nil, steps.End[Order]("withdrawn")),
		steps.Until(func(o *Order) time.Time { return o.DueAt }, steps.Call("send demand", mail)),
	),
)

var purchase = steps.Define("purchase",
	steps.Scope("fulfil",
		steps.Call("reserve", reserve).Undo(release),
		steps.Call("charge", charge).Undo(refund),
		steps.Wait("await shipping", steps.On[Order](Shipped, nil)),
	).
		Interrupt(steps.On(Withdrawn, nil, steps.Call("confirm withdrawal", mail))).
		Deadline(72*time.Hour, steps.Call("apologise", mail)).
		Catch("card declined", steps.Call("ask for another card", mail)),
).Deadline(7 * 24 * time.Hour)

var shipment = steps.Define("shipment", steps.Call("print label", printLabel).Undo(voidLabel))

var dispatch = steps.Define("dispatch",
	steps.Each("ship parcels", shipment, 20,
		func(o *Order) []Parcel { return o.Parcels },
		func(o *Order, child steps.Ended[Parcel]) {
			if !child.Failed {
				o.Labels = append(o.Labels, child.Payload.Label)
			}
		},
	).TolerateFailures(),
)

var membership = steps.Define("membership",
	steps.Call("charge", charge),
	steps.Sleep[Order]("one month", 30*24*time.Hour),
	steps.HandOver("renew", steps.Named[Order]("membership"), func(o *Order) Order {
		return Order{Customer: o.Customer, Month: o.Month + 1}
	}),
)

func placeOrder(ctx context.Context, orders *orchestrator.Process[Order], key string, o Order) (orchestrator.Status, error) {
	if _, err := orders.Start(ctx, key, o); err != nil {
		return "", err
	}
	result, err := orders.Drive(ctx, key)
	return result.Status, err
}

var watchdog = steps.Define("order watchdog",
	steps.Wait("expect payment", steps.On[Order](Paid, nil)).
		Timeout(time.Hour, steps.End[Order]("never paid")),
	steps.Wait("expect shipping", steps.On[Order](Shipped, nil)).
		Overdue(24*time.Hour).
		Timeout(72*time.Hour, steps.End[Order]("paid but never shipped")),
)

func onEvent(ctx context.Context, watchdogs *orchestrator.Process[Order], orderNumber, eventID string, kind steps.Signal[struct{}]) error {
	_, err := watchdogs.SignalWithStart(ctx, orderNumber, Order{}, kind.With(eventID, struct{}{}))
	return err
}

var bank = steps.Limit{Name: "bank", AtOnce: 5, Rate: 100, Per: time.Minute}

var payment = steps.Define("payment",
	steps.Call("charge", charge).Undo(refund).
		Limit(bank).
		LimitBy(steps.Limit{Name: "customer", AtOnce: 1}, func(o *Order) string { return o.Customer }),
)
