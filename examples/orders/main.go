// Orders is a small shop that runs four checkouts as durable sagas, prints what
// happened to each, and checks that stock and money balance.
//
//	go run ./examples/orders
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// The process itself is in checkout.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

// story is an order, and what it is here to show.
type story struct {
	title string
	order Order
	want  orchestrator.Status
}

var stories = []story{
	{"all goes well", Order{Mugs: 2, Card: goodCard, Town: "Leeds"}, orchestrator.StatusDone},
	{"the gateway fails twice, and the card is charged once", Order{Mugs: 1, Card: unluckyCard, Town: "York"}, orchestrator.StatusDone},
	{"waits for a timer, then for a signal", Order{Mugs: 3, Card: goodCard, Collect: true}, orchestrator.StatusDone},
	{"rejected at its third step, so two are undone in reverse", Order{Mugs: 4, Card: goodCard, Town: "Atlantis"}, orchestrator.StatusCompensated},
}

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		if err := run(ctx, db, "steptable", os.Stdout); err != nil {
			return err
		}
		farewell := "The rows are still in your database. Try:\n" +
			"  psql \"$DATABASE_URL\" -c 'SELECT business_key, status, reason FROM steptable.process_instance'"
		if os.Getenv("DATABASE_URL") == "" {
			farewell = "Set DATABASE_URL to keep the rows and query them yourself."
		}
		fmt.Printf("\nThe process is in examples/orders/checkout.go.\n%s\n", farewell)
		return nil
	})
}

func run(ctx context.Context, db *sql.DB, schema string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	gateway := startGateway()
	defer gateway.Close()
	shop, err := openShop(ctx, db, schema, gateway.URL)
	if err != nil {
		return err
	}

	// Retries are logged at level Info, and the timelines show them anyway.
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema, Logger: logger})
	if err != nil {
		return err
	}
	checkout, err := orchestrator.Register(ctx, engine, shop.Checkout())
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- engine.Run(ctx) }()
	defer func() {
		cancel()
		err = errors.Join(err, <-stopped)
	}()

	var results []orchestrator.Result[Order]
	for _, story := range stories {
		result, err := play(ctx, shop, checkout, story)
		if err != nil {
			return err
		}
		if err := printTimeline(ctx, out, engine, story.title, result); err != nil {
			return err
		}
		results = append(results, result)
	}
	return audit(ctx, out, shop, gateway, results)
}

// play places an order, acts as its customer, and waits for the end.
func play(ctx context.Context, shop *Shop, checkout *orchestrator.Process[Order], story story) (result orchestrator.Result[Order], err error) {
	key, err := shop.Place(ctx, checkout, story.order)
	if err != nil {
		return result, err
	}
	if story.order.Collect {
		// The customer takes a while. Had she come early, the signal would have been kept for the wait.
		time.Sleep(packingTime + 500*time.Millisecond)
		if err := checkout.Signal(ctx, key, PickedUp.With("counter-scan-1", Pickup{By: "the customer"})); err != nil {
			return result, err
		}
	}
	result, err = checkout.Await(ctx, key)
	if result.Status != story.want {
		return result, errors.Join(fmt.Errorf("%s did not end as %s", key, story.want), err)
	}
	return result, nil
}
