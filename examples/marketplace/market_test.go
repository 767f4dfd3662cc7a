package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func open(t *testing.T) (*orchestratortest.Kit, *Market, *orchestratortest.Process[Order]) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	m := &Market{Bank: new(Bank), Carrier: new(Carrier), Ledger: new(Ledger)}
	m.Postings = orchestratortest.Register(kit, m.Posting()).Handle()
	return kit, m, orchestratortest.Register(kit, m.Order())
}

func TestCancelBeforeShippingRefunds(t *testing.T) {
	kit, m, orders := open(t)
	orders.Start("o", basket)
	if m.Bank.Held() != 5000 {
		t.Fatalf("charged %d", m.Bank.Held())
	}
	if err := orders.Handle().TryCancel(t.Context(), "o", "not needed"); err != nil {
		t.Fatal(err)
	}
	kit.Settle()
	if orders.WantStatus("o", orchestrator.StatusCancelled); m.Bank.Held() != 0 {
		t.Errorf("%d cents were not refunded", m.Bank.Held())
	}
}

func TestWebhooksInAnyOrderKeepEachLedgerInOrder(t *testing.T) {
	kit, m, orders := open(t)
	shipments := orchestratortest.Open[Shipment](kit, "shipment")
	scan := func(key, seller string) bool {
		return shipments.SignalLabelled(orchestrator.Label{Name: "tracking", Value: trackingNumber(key, seller)}, Delivered.With("scan", Scan{"Ada"}))
	}
	for _, key := range []string{"a", "b"} {
		if orders.Start(key, basket); scan(key, "bakery") {
			t.Error("a parcel that has not been sent was found")
		}
		orders.Signal(key, Packed.With("", struct{}{}))
		if _, err := orchestratortest.Ask(orders, key, ChangeAddress.With("", "3 Late Lane")); !errors.Is(err, orchestrator.ErrTooLate) {
			t.Errorf("a change of address after packing: %v", err)
		}
		for range 2 {
			if !scan(key, "pottery") {
				t.Error("the webhook, or its repeat, was not taken")
			}
		}
		orders.WantStatus(key, orchestrator.StatusDone)
	}
	kit.Advance(time.Minute)
	if got := m.Ledger.Statement("bakery"); got != "sale +2000, fee -200, sale +2000, fee -200" {
		t.Errorf("the ledger has %s", got)
	}
}

func TestProgram(t *testing.T) {
	t.Parallel()
	db, out := pgtest.Open(t), new(strings.Builder)
	if err := run(t.Context(), db, pgtest.Schema(t, db), out); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	enginetest.Mentions(t, out.String(), "no, no deliveries to a PO box", "bakery's parcel comes early", "pottery's parcel reaches", "too late",
		"2 parcels have arrived at 2 New Street", "The pottery's ledger: sale +3000, fee -300.",
		"finds: order, shipment, shipment.", "finds: order.", `The table has "\u0001enc:`, "erases 3 instances. A replayed start creates another: false", "and then erases 1.")
}
