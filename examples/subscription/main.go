// Subscription bills customers each month and chases those whose card is
// declined. Here a month lasts a second; the tests use real months.
//
//	go run ./examples/subscription
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// The process itself is in subscription.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		return run(ctx, db, "steptable", os.Stdout)
	})
}

func run(ctx context.Context, db *sql.DB, schema string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	say, mailed := log.New(out, "", 0), make(chan struct{}, 1)
	billing := &Billing{
		Bank: new(Bank), Grace: 500 * time.Millisecond,
		BillingDate: func(began time.Time, period int) time.Time { return began.Add(time.Duration(period) * time.Second) },
		Mail: func(customer, text string) {
			say.Printf("mail to %s: %s", customer, text)
			select {
			case mailed <- struct{}{}:
			default:
			}
		},
	}
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	if err != nil {
		return err
	}
	subscriptions, err := orchestrator.Register(ctx, engine, billing.Definition())
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- engine.Run(ctx) }()
	defer func() { cancel(); err = errors.Join(err, <-stopped) }()

	subscribe := func(customer string, act func(key string) error) error {
		key := fmt.Sprintf("%s-%d", customer, time.Now().UnixMilli())
		if _, err := subscriptions.Start(ctx, key, Subscription{Customer: customer, Card: expiredCard, Cents: 900, Began: time.Now()}); err != nil {
			return err
		}
		if err := act(key); err != nil {
			return err
		}
		ended, err := subscriptions.Await(ctx, key)
		if err == nil {
			say.Printf("%s ended in month %d: %s. The bank has taken %d cents in all.\n\n", customer, ended.Generation, ended.Reason, billing.Bank.Taken())
		}
		return err
	}

	say.Print("The first customer replaces an expired card, stays for three months and leaves.")
	err = subscribe("customer-1", func(key string) error {
		select {
		case <-mailed:
		case <-ctx.Done():
		}
		if err := subscriptions.Signal(ctx, key, CardUpdated.With("", "new")); err != nil {
			return err
		}
		time.Sleep(2300 * time.Millisecond)
		return subscriptions.Signal(ctx, key, Unsubscribed.With("", struct{}{}))
	})
	if err != nil {
		return err
	}
	say.Print("The second never answers.")
	return subscribe("customer-2", func(string) error { return nil })
}
