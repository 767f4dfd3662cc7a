package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Order is one buyer's basket, with items from any number of sellers.
type Order struct {
	Email   string `json:"email"`
	Address string `json:"address"`
	Items   []Item `json:"items"`
	// Delivered has each parcel's tracking number.
	Delivered []string `json:"delivered,omitempty"`
}

// Item is one thing that was bought.
type Item struct {
	Seller string `json:"seller"`
	Name   string `json:"name"`
	Cents  int    `json:"cents"`
}

// Shipment is one seller's part of an order.
type Shipment struct {
	Seller   string `json:"seller"`
	Address  string `json:"address"`
	Cents    int    `json:"cents"`
	Tracking string `json:"tracking,omitempty"`
	SignedBy string `json:"signed_by,omitempty"`
}

// Scan is what the carrier's webhook says.
type Scan struct {
	SignedBy string `json:"signed_by"`
}

// Posting is one line of a seller's ledger.
type Posting struct {
	Account string `json:"account"`
	Memo    string `json:"memo"`
	Cents   int    `json:"cents"`
}

// What the outside world can tell an order or a shipment.
var (
	Packed        = steps.NewSignal[struct{}]("packed")
	Delivered     = steps.NewSignal[Scan]("delivered")
	ChangeAddress = steps.NewQuestion[string, string]("change address")
)

// Market is the processes' dependencies.
type Market struct {
	Bank    *Bank
	Carrier *Carrier
	Ledger  *Ledger
	// Postings is the handle of the process that Posting returns.
	Postings *orchestrator.Process[Posting]
}

// Order charges the buyer, waits for the warehouse, and ships each seller's items as a child.
func (m *Market) Order() steps.Definition[Order] {
	return steps.Define("order",
		steps.Scope("before shipping",
			steps.Call("charge", m.charge).Undo(m.refund),
			steps.Wait("packing", steps.On[Order](Packed, nil)),
		).Meanwhile(steps.Reply(ChangeAddress, changeAddress)),
		steps.Each("ship", m.Shipment(), 10, bySeller, func(o *Order, s steps.Ended[Shipment]) {
			o.Delivered = append(o.Delivered, s.Payload.Tracking)
		}),
	).Label("email", "email")
}

// Shipment hands a parcel to the carrier, and pays its seller once it has arrived.
func (m *Market) Shipment() steps.Definition[Shipment] {
	return steps.Define("shipment",
		steps.Call("hand to carrier", m.handOver).PointOfNoReturn(),
		steps.Wait("in transit", steps.On(Delivered, func(s *Shipment, scan Scan) { s.SignedBy = scan.SignedBy })).Overdue(7*24*time.Hour),
		steps.Tx("pay seller", m.paySeller),
	).Label("tracking", "tracking")
}

// Posting writes one line to the ledger.
func (m *Market) Posting() steps.Definition[Posting] {
	return steps.Define("posting", steps.Call("post", func(ctx context.Context, p *Posting) error {
		return m.Ledger.Post(steps.From(ctx).IdempotencyKey, *p)
	}).Retry(steps.Interval{Every: 100 * time.Millisecond}))
}

func (m *Market) charge(ctx context.Context, o *Order) error {
	total := 0
	for _, item := range o.Items {
		total += item.Cents
	}
	m.Bank.Charge(steps.From(ctx).IdempotencyKey, total)
	return nil
}

func (m *Market) refund(ctx context.Context, _ *Order) error {
	m.Bank.Refund(steps.From(ctx).ForwardKey)
	return nil
}

func changeAddress(_ context.Context, o *Order, address string) (string, error) {
	if strings.HasPrefix(address, "PO Box") {
		return "", steps.Reject("no deliveries to a PO box")
	}
	o.Address = address
	return "it will go to " + address, nil
}

func bySeller(o *Order) (shipments []Shipment) {
	for _, item := range o.Items {
		at := slices.IndexFunc(shipments, func(s Shipment) bool { return s.Seller == item.Seller })
		if at < 0 {
			at, shipments = len(shipments), append(shipments, Shipment{Seller: item.Seller, Address: o.Address})
		}
		shipments[at].Cents += item.Cents
	}
	return shipments
}

func (m *Market) handOver(ctx context.Context, s *Shipment) (err error) {
	s.Tracking, err = m.Carrier.Collect(ctx, steps.From(ctx).RootKey, s.Seller)
	return err
}

// paySeller starts the postings in the step's own transaction, in the seller's
// queue. So the fee is never taken before the sale has been credited.
func (m *Market) paySeller(ctx context.Context, tx *sqlx.Tx, s *Shipment) error {
	_, err := m.Postings.ForTenant(steps.From(ctx).Tenant).WithTx(tx).StartMany(ctx, []orchestrator.Request[Posting]{
		{BusinessKey: s.Tracking + " sale", Queue: s.Seller, Payload: Posting{s.Seller, "sale", s.Cents}},
		{BusinessKey: s.Tracking + " fee", Queue: s.Seller, Payload: Posting{s.Seller, "fee", -s.Cents / 10}},
	})
	return err
}
