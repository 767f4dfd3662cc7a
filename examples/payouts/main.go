// Payouts pays a batch of 200 sellers, each in a child instance, and checks
// that the books balance although some accounts are closed.
//
//	go run ./examples/payouts
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// The process itself is in payouts.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		return run(ctx, db, "steptable", sellers(200), os.Stdout)
	})
}

// sellers makes a batch in which every fiftieth account is closed, from the second on.
func sellers(n int) (batch Batch) {
	for i := range n {
		account := fmt.Sprintf("seller-%d", i+1)
		if i%50 == 1 {
			account = "closed-" + account
		}
		batch.Payouts = append(batch.Payouts, Payout{Account: account, Cents: 1000 + i})
	}
	return batch
}

func run(ctx context.Context, db *sql.DB, schema string, batch Batch, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	if err != nil {
		return err
	}
	bank := NewBank()
	batches, err := orchestrator.Register(ctx, engine, Payouts(bank))
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- engine.Run(ctx) }()
	defer func() { cancel(); err = errors.Join(err, <-stopped) }()

	key := fmt.Sprint("batch-", time.Now().UnixMilli())
	if _, err := batches.Start(ctx, key, batch); err != nil {
		return err
	}
	ended, err := batches.Await(ctx, key)
	if err != nil {
		return err
	}
	result := ended.Payload
	fmt.Fprintf(out, "%s paid %d of %d sellers, %d cents in all.\n", key, len(result.Payouts)-len(result.Refused), len(result.Payouts), result.PaidCents)
	for _, refusal := range result.Refused {
		fmt.Fprintln(out, "  refused:", refusal)
	}
	if err := checkBooks(bank, result.PaidCents); err != nil {
		return err
	}
	fmt.Fprintln(out, "The books balance.")
	return nil
}

func checkBooks(bank *Bank, paid int) error {
	if spent, stuck := -bank.Balance(treasury), bank.Balance(outgoing); spent != paid || stuck != 0 {
		return fmt.Errorf("%d cents were paid, but %d left the treasury and %d are stuck on the way", paid, spent, stuck)
	}
	return nil
}
