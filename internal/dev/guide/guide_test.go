package guide_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

var openDB = pgtest.Open

func TestPagesShowThisCode(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	code := read("patterns_test.go") + read("batch_test.go") + read("guide_test.go") + read("messages_test.go")
	for _, page := range []string{"patterns.md", "testing.md", "flow-control.md", "messages.md"} {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../../docs/"+page), -1) {
			if !strings.Contains(code, block[1]) {
				t.Errorf("%s shows code that is not in this package:\n%s", page, block[1])
			}
		}
	}
}

func TestPatterns(t *testing.T) {
	t.Parallel()
	kit, ctx := orchestratortest.New(t, openDB(t), orchestratortest.Config{}), t.Context()
	start := func(definition steps.Definition[Order], o Order) *orchestratortest.Process[Order] {
		p := orchestratortest.Register(kit, definition)
		p.Start("k", o)
		return p
	}
	kit.Fail("confirm hotel", 1, steps.Reject("full"))
	start(trip, Order{}).WantStatus("k", orchestrator.StatusCompensated)
	kit.Fail("ask north", 1, steps.Reject("unknown customer"))
	start(scoring, Order{}).WantStatus("k", orchestrator.StatusDone)
	start(invoice, Order{DueAt: kit.Now()}).WantPath("k", "await payment: date", "send demand")
	kit.Fail("print label", 1, steps.Reject("too heavy"))
	if labels := start(dispatch, Order{Parcels: make([]Parcel, 3)}).Get("k").Payload.Labels; len(labels) != 2 {
		t.Errorf("labels: %q", labels)
	}
	if status, err := placeOrder(ctx, orchestratortest.Register(kit, payment).Handle(), "k", Order{}); status != orchestrator.StatusDone {
		t.Errorf("%s, %v", status, err)
	}

	members, watchdogs := start(membership, Order{}), orchestratortest.Register(kit, watchdog)
	for key, events := range map[string][]steps.Signal[struct{}]{"out of order": {Shipped, Paid}, "lost": {Paid, Paid}} {
		for _, kind := range events {
			if err := onEvent(ctx, watchdogs.Handle(), key, "1", kind); err != nil {
				t.Fatal(err)
			}
		}
	}
	kit.Advance(60 * 24 * time.Hour)
	got := []string{fmt.Sprint(members.Get("k").Payload.Month), watchdogs.WantStatus("out of order", orchestrator.StatusDone).Reason, watchdogs.Get("lost").Reason}
	if !slices.Equal(got, []string{"2", "", "paid but never shipped"}) {
		t.Errorf("got %q", got)
	}
}

func TestLateShippingIsRefunded(t *testing.T) {
	kit := orchestratortest.New(t, openDB(t), orchestratortest.Config{})
	purchases := orchestratortest.Register(kit, purchase)

	kit.CrashAfter("charge")
	purchases.Start("order-1", Order{})
	purchases.WantStatus("order-1", orchestrator.StatusWaiting)

	kit.Advance(72 * time.Hour)
	purchases.WantPath("order-1", "reserve", "charge: LOST", "charge", "fulfil: deadline",
		"await shipping: STOPPED", "charge: COMPENSATED", "reserve: COMPENSATED", "apologise")
}

// fakeBank holds the charges by idempotency key.
type fakeBank map[string]bool

func checkout(bank fakeBank) steps.Definition[Order] {
	return steps.Define("checkout",
		steps.Call("charge", func(ctx context.Context, _ *Order) error { bank[steps.From(ctx).IdempotencyKey] = true; return nil }).
			Undo(func(ctx context.Context, _ *Order) error { delete(bank, steps.From(ctx).ForwardKey); return nil }),
		steps.Wait("await shipping", steps.On(Shipped, nil, steps.Call("send receipt", mail))))
}

func TestMoneyIsKeptOnlyForFinishedOrders(t *testing.T) {
	orchestratortest.Explore(t, openDB(t), orchestratortest.Config{},
		func(t *testing.T, _ *orchestratortest.Kit) orchestratortest.Saga[Order] {
			bank := fakeBank{}
			return orchestratortest.Saga[Order]{
				Definition: checkout(bank),
				Play: func(p *orchestratortest.Process[Order], key string) {
					p.Signal(key, Shipped.With("", struct{}{}))
				},
				Check: func(ending orchestratortest.Ending[Order]) {
					if done := ending.Status == orchestrator.StatusDone; done && len(bank) != 1 || !done && len(bank) != 0 {
						t.Errorf("%s with %d charges, by way of %q", ending.Status, len(bank), ending.Path)
					}
				},
			}
		})
}
