package orchestratortest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

type Order struct{ Total int }

var PickedUp = steps.NewSignal[struct{}]("picked up")

// Bank is a fake that, like a real one, acts once for each idempotency key.
type Bank map[string]int

func (b Bank) Charge(ctx context.Context, o *Order) error {
	b[steps.From(ctx).IdempotencyKey] = o.Total
	return nil
}

func (b Bank) Refund(ctx context.Context, _ *Order) error {
	delete(b, steps.From(ctx).ForwardKey)
	return nil
}

func sendMail(context.Context, *Order) error { return nil }

func Checkout(bank Bank) steps.Definition[Order] {
	return steps.Define("checkout",
		steps.Call("charge", bank.Charge).Undo(bank.Refund),
		steps.Wait("pickup", steps.On[Order](PickedUp, nil)).Timeout(30*24*time.Hour, steps.Fail[Order]("abandoned")),
		steps.Call("send receipt", sendMail),
	)
}

func Example() {
	t, db := exampleTest() // your *testing.T and *sql.DB
	defer t.end()

	kit := orchestratortest.New(t, db, orchestratortest.Config{})
	checkout := orchestratortest.Register(kit, Checkout(Bank{}))

	fmt.Println(checkout.Start("order-1", Order{Total: 40}).Status)
	kit.Advance(30 * 24 * time.Hour)
	fmt.Println(checkout.Get("order-1").Status)
	fmt.Println(strings.Join(checkout.Path("order-1"), "\n"))
	// Output:
	// WAITING
	// COMPENSATED
	// charge
	// pickup: timeout
	// abandoned (fail): REJECTED
	// charge: COMPENSATED
}

func ExampleKit_Fail() {
	t, db := exampleTest()
	defer t.end()

	kit := orchestratortest.New(t, db, orchestratortest.Config{})
	checkout := orchestratortest.Register(kit, Checkout(Bank{}))

	kit.Fail("charge", steps.Forever, errors.New("the bank is down"))
	checkout.Start("order-1", Order{Total: 40})
	parked := checkout.Finish("order-1")
	fmt.Println(parked.Status, parked.Attempts, parked.LastError)

	kit.Heal("charge")
	fmt.Println(checkout.Retry("order-1").CurrentStep)
	// Output:
	// FAILED 20 the bank is down
	// pickup
}

func ExampleKit_CrashAfter() {
	t, db := exampleTest()
	defer t.end()

	kit, bank := orchestratortest.New(t, db, orchestratortest.Config{}), Bank{}
	checkout := orchestratortest.Register(kit, Checkout(bank))

	kit.CrashAfter("charge")
	checkout.Start("order-1", Order{Total: 40})
	fmt.Printf("%q, %d charge\n", checkout.Path("order-1"), len(bank))
	// Output: ["charge: LOST" "charge"], 1 charge
}

func ExampleKit_Deploy() {
	t, db := exampleTest()
	defer t.end()

	kit, bank := orchestratortest.New(t, db, orchestratortest.Config{}), Bank{}
	orchestratortest.Register(kit, Checkout(bank)).Start("old", Order{Total: 40})

	kit.Deploy()
	checkout := orchestratortest.Register(kit,
		steps.Define("checkout", steps.Call("charge", bank.Charge).Undo(bank.Refund)).
			Retired(steps.Call("send receipt", sendMail)))
	checkout.Start("new", Order{Total: 15})
	checkout.Signal("old", PickedUp.With("", struct{}{}))
	fmt.Printf("%q\n%q\n", checkout.Path("old"), checkout.Path("new"))
	// Output:
	// ["charge" "pickup: picked up" "send receipt"]
	// ["charge"]
}

func ExampleExplore() {
	TestCheckoutKeepsMoneyOnlyIfDone := func(t *testing.T) {
		orchestratortest.Explore(t, openDB(t), orchestratortest.Config{}, func(t *testing.T, _ *orchestratortest.Kit) orchestratortest.Saga[Order] {
			bank := Bank{}
			return orchestratortest.Saga[Order]{
				Definition: Checkout(bank),
				Payload:    Order{Total: 40},
				Play:       func(p *orchestratortest.Process[Order], key string) { p.Signal(key, PickedUp.With("", struct{}{})) },
				Check: func(ending orchestratortest.Ending[Order]) {
					if done := ending.Status == orchestrator.StatusDone; done && len(bank) != 1 || !done && len(bank) != 0 {
						t.Errorf("%s with charges %v", ending.Status, bank)
					}
				},
			}
		})
	}
	_ = TestCheckoutKeepsMoneyOnlyIfDone
}
