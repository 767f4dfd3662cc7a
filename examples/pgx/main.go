// Pgx is a ticket shop on a pgxpool. It books each order in its own pgx.Tx, and
// its steps run the same queries, written the way sqlc generates them.
//
//	go run ./examples/pgx
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// The process itself is in booking.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
)

func main() {
	demo.MainOnURL(func(ctx context.Context, url string) error {
		pool, err := pgxpool.New(ctx, url)
		if err != nil {
			return fmt.Errorf("check DATABASE_URL: %w", err)
		}
		defer pool.Close()
		return run(ctx, pool, "steptable", os.Stdout)
	})
}

func run(ctx context.Context, pool *pgxpool.Pool, schema string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	db := pgxdriver.DB(pool)
	defer db.Close()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	shop := &Shop{pool: pool, queries: &Queries{db: pool, schema: schema}}
	show, err := shop.queries.CreateShow(ctx, 10)
	if err != nil {
		return err
	}

	engine, err := pgxdriver.New(pool, orchestrator.Config{Schema: schema})
	if err != nil {
		return err
	}
	if shop.bookings, err = orchestrator.Register(ctx, engine, shop.Booking()); err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- engine.Run(ctx) }()
	defer func() { // before the pool is closed, which waits for Run's connections
		cancel()
		err = errors.Join(err, <-stopped)
	}()

	fmt.Fprintln(out, "The show has 10 seats.")
	for _, customer := range []struct {
		story string
		seats int
		then  func(context.Context, string) error
	}{
		{"Ana books 4 seats and pays", 4, shop.Pay},
		{"Ben books 5 seats and changes his mind", 5, shop.Withdraw},
		{"Cleo asks for 7 seats", 7, nil},
	} {
		key, err := shop.Book(ctx, Booking{Show: show, Seats: customer.seats})
		if err != nil {
			return err
		}
		if customer.then != nil {
			if err := awaitHold(ctx, shop, key); err != nil {
				return err
			}
			if err := customer.then(ctx, key); err != nil {
				return err
			}
		}
		result, err := shop.bookings.Await(ctx, key)
		if !result.Status.Final() {
			return err
		}
		free, err := shop.queries.FreeSeats(ctx, show)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%-40s %-12s %-18s %d seats free\n", customer.story, result.Status, result.Reason, free)
	}
	return nil
}

// awaitHold stands for the time that a customer takes. The process does not need it.
func awaitHold(ctx context.Context, shop *Shop, key string) error {
	for {
		if booking, err := shop.bookings.Get(ctx, key); err != nil || booking.Status == orchestrator.StatusWaiting {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
