package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
	"github.com/steptable/steptable/steps"
)

// Booking is the payload.
type Booking struct {
	Show  int64 `json:"show"`
	Seats int   `json:"seats"`
}

// Paid is sent when the money has arrived.
var Paid = steps.NewSignal[struct{}]("paid")

// Shop is the service that embeds the engine.
type Shop struct {
	pool     *pgxpool.Pool
	queries  *Queries
	bookings *orchestrator.Process[Booking]
}

// Booking holds seats for a quarter of an hour.
func (s *Shop) Booking() steps.Definition[Booking] {
	return steps.Define("booking",
		pgxdriver.Tx("hold seats", s.hold).UndoTx(s.release),
		steps.Wait("await payment", steps.On[Booking](Paid, nil)).Timeout(15*time.Minute, steps.Fail[Booking]("not paid")),
	)
}

func (s *Shop) hold(ctx context.Context, tx pgx.Tx, b *Booking) error {
	taken, err := s.queries.WithTx(tx).TakeSeats(ctx, b.Show, b.Seats)
	if err == nil && !taken {
		return steps.Reject("too few seats")
	}
	return err
}

func (s *Shop) release(ctx context.Context, tx pgx.Tx, b *Booking) error {
	_, err := s.queries.WithTx(tx).TakeSeats(ctx, b.Show, -b.Seats)
	return err
}

// Book stores an order and starts its process: both, or neither.
func (s *Shop) Book(ctx context.Context, b Booking) (key string, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if key, err = s.queries.WithTx(tx).CreateOrder(ctx, b.Show, b.Seats); err != nil {
			return err
		}
		_, err := s.bookings.WithTx(pgxdriver.Wrap(tx)).Start(ctx, key, b)
		return err
	})
	return key, err
}

// Pay marks the order as paid and tells its process, in one transaction.
func (s *Shop) Pay(ctx context.Context, key string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.queries.WithTx(tx).SetOrderState(ctx, key, "paid"); err != nil {
			return err
		}
		return s.bookings.WithTx(pgxdriver.Wrap(tx)).Signal(ctx, key, Paid.With("payment", struct{}{}))
	})
}

// Withdraw marks the order as withdrawn and cancels its process, which frees the seats.
func (s *Shop) Withdraw(ctx context.Context, key string) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.queries.WithTx(tx).SetOrderState(ctx, key, "withdrawn"); err != nil {
			return err
		}
		return s.bookings.WithTx(pgxdriver.Wrap(tx)).Cancel(ctx, key, "withdrawn")
	})
}
