package guide_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

type (
	Address  struct{ Country, City string }
	Quote    struct{ Cents int }
	Shipment struct {
		Address Address
		Notes   []string
	}
)

var Packed = steps.NewSignal[struct{}]("packed")

func addNote(s *Shipment, note string) { s.Notes = append(s.Notes, note) }

var shipParcel, tellSeller, sendVoucher = enginetest.Nothing[Shipment], enginetest.Nothing[Shipment], enginetest.Nothing[Shipment]

var (
	NoteAdded     = steps.NewSignal[string]("note added")
	ChangeAddress = steps.NewQuestion[Address, Quote]("change address")
)

var delivery = steps.Define("delivery",
	steps.Scope("before shipping",
		steps.Wait("await packing", steps.On[Shipment](Packed, nil)),
	).Meanwhile(steps.Reply(ChangeAddress, changeAddress)),
	steps.Call("ship", shipParcel).PointOfNoReturn(),
	steps.Sleep[Shipment]("on its way", 48*time.Hour),
).Meanwhile(steps.On(NoteAdded, addNote, steps.Call("tell the seller", tellSeller)))

func changeAddress(_ context.Context, s *Shipment, to Address) (Quote, error) {
	if to.Country != s.Address.Country {
		return Quote{}, steps.Reject("abroad")
	}
	s.Address = to
	return Quote{Cents: 300}, nil
}

var promised = delivery.Promise("delivered", 48*time.Hour, steps.Call("send a voucher", sendVoucher))

func askForQuote(ctx context.Context, deliveries *orchestrator.Process[Shipment], requestID string, address Address) (Quote, error) {
	quote, err := orchestrator.Ask(ctx, deliveries, "order-1042", ChangeAddress.With(requestID, address))
	return quote, err
}

func tryCancel(ctx context.Context, deliveries *orchestrator.Process[Shipment]) error {
	err := deliveries.TryCancel(ctx, "order-1042", "the customer changed their mind")
	return err
}

func TestMessages(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, openDB(t), orchestratortest.Config{})
	p, bergen := orchestratortest.Register(kit, promised), Address{"NO", "Bergen"}
	p.Start("order-1042", Shipment{Address: Address{"NO", "Oslo"}})
	enginetest.Must(orchestratortest.Ask(p, "order-1042", ChangeAddress.With("r1", bergen)))
	if _, err := orchestratortest.Ask(p, "order-1042", ChangeAddress.With("r2", Address{"SE", "Lund"})); !errors.Is(err, orchestrator.ErrRefused) {
		t.Errorf("a move abroad gave %v", err)
	}
	kit.Advance(time.Hour)
	p.Signal("order-1042", Packed.With("", struct{}{}))
	p.Signal("order-1042", NoteAdded.With("", "ring twice"))
	enginetest.Equal(t, "the quote", enginetest.Must(askForQuote(t.Context(), p.Handle(), "r1", bergen)), Quote{300})
	enginetest.ErrorIs(t, tryCancel(t.Context(), p.Handle()), orchestrator.ErrTooLate, `"ship"`)
	p.Finish("order-1042")
	p.WantPath("order-1042", "before shipping: change address", "before shipping: REFUSED", "await packing: packed", "ship",
		"(process): note added", "tell the seller", "(process): MISSED", "send a voucher", "on its way: timer")
}
