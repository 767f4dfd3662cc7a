// Command bpmn runs an expense claim that was drawn as a BPMN file, with a DMN
// table that says when receipts are needed. It changes the table, and then the
// process, while a claim is in flight. It needs no set-up: without
// DATABASE_URL it starts a PostgreSQL of its own.
package main

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

//go:embed expense.bpmn
var expenseFile []byte

//go:embed receipts.dmn
var rulesFile []byte

// Claim holds the variables that a claim starts with.
type Claim struct {
	Amount  int    `json:"amount"`
	Kind    string `json:"kind"`
	Account string `json:"account"`
}

// Payment is a handler's result. Its fields become variables.
type Payment struct {
	Reference string `json:"reference"`
}

var receiptsSent = steps.NewSignal[files.Vars]("receipts sent")

func payClaim(ctx context.Context, c Claim) (Payment, error) {
	if c.Account == "closed" {
		return Payment{}, steps.Reject("account closed") // the file's error boundary catches this code
	}
	return Payment{Reference: steps.From(ctx).IdempotencyKey}, nil
}

// budget holds reservations by idempotency key, so that a repeated call is harmless.
type budget struct{ held sync.Map }

func (b *budget) reserve(ctx context.Context, c Claim) (struct{}, error) {
	b.held.Store(steps.From(ctx).IdempotencyKey, c.Amount)
	return struct{}{}, nil
}

func (b *budget) release(ctx context.Context, _ Claim) (struct{}, error) {
	b.held.Delete(steps.From(ctx).ForwardKey)
	return struct{}{}, nil
}

func (b *budget) total() (sum int) {
	for _, amount := range b.held.Range {
		sum += amount.(int)
	}
	return sum
}

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		return run(ctx, db, "steptable", os.Stdout)
	})
}

func run(ctx context.Context, db *sql.DB, schema string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	if err != nil {
		return err
	}
	handlers, err := files.NewHandlers(files.Config{})
	if err != nil {
		return err
	}
	var spent budget
	if err := errors.Join(
		files.Handle(handlers, "reserveBudget", spent.reserve),
		files.Handle(handlers, "releaseBudget", spent.release),
		files.Handle(handlers, "payClaim", payClaim),
		engine.ServeFiles(handlers),
	); err != nil {
		return err
	}

	stopped := make(chan error)
	go func() { stopped <- engine.Run(ctx) }()
	err = demonstrate(ctx, engine, out)
	fmt.Fprintf(out, "\nbudget spent: %d\n", spent.total())
	cancel()
	return errors.Join(err, <-stopped)
}

func demonstrate(ctx context.Context, engine *orchestrator.Engine, out io.Writer) error {
	claims := orchestrator.Open[Claim](engine, "expense")
	batch := time.Now().Format("claim-20060102-150405.000-") // a key starts only once, so each run has its own
	start := func(key string, claim Claim) error {
		_, err := claims.Start(ctx, batch+key, claim)
		return err
	}

	if err := errors.Join(
		deploy(ctx, engine, out, "receipts are needed above 500", rulesFile),
		deploy(ctx, engine, out, "receipts may take 14 days", expenseFile),
		start("1", Claim{Amount: 120, Kind: "meal", Account: "closed"}),
		start("2", Claim{Amount: 800, Kind: "hotel"}),
		untilWaiting(ctx, claims, batch+"2"),

		// A changed rule makes no new version of the process. Claim 3, for the same amount as claim 2, needs no receipts.
		deploy(ctx, engine, out, "receipts are needed above 1000", bytes.Replace(rulesFile, []byte("&gt; 500"), []byte("&gt; 1000"), 1)),
		start("3", Claim{Amount: 800, Kind: "hotel"}),

		// A changed process takes new starts, and claim 2 stays on its version.
		deploy(ctx, engine, out, "receipts may take 30 days", bytes.Replace(expenseFile, []byte("P14D"), []byte("P30D"), 1)),
		start("4", Claim{Amount: 1500, Kind: "mileage"}),
		claims.Signal(ctx, batch+"2", receiptsSent.With("mail-1", files.Vars{"receipts": 4})),
	); err != nil {
		return err
	}

	for _, key := range []string{"1", "2", "3", "4"} {
		claim, err := claims.Await(ctx, batch+key)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\nclaim %s for %d, on version %d\n", key, claim.Payload.Amount, claim.ProcessVersion)
		for entry, err := range engine.History(ctx, claim.ID) {
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "  %-10s %-12s %s\n", entry.Step, entry.Outcome, entry.Detail)
		}
	}
	return nil
}

// untilWaiting returns once the claim has passed its decision and waits for the receipts.
func untilWaiting(ctx context.Context, claims *orchestrator.Process[Claim], key string) error {
	for {
		if claim, err := claims.Get(ctx, key); err != nil || claim.Status == orchestrator.StatusWaiting {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func deploy(ctx context.Context, engine *orchestrator.Engine, out io.Writer, what string, data []byte) error {
	file, err := files.Load(data)
	if err != nil {
		return err
	}
	deployed, err := engine.Deploy(ctx, file)
	for _, d := range deployed {
		fmt.Fprintf(out, "deployed version %d of %q: %s\n", d.Version, cmp.Or(d.Process, d.Decision), what)
	}
	return err
}
