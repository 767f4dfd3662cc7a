package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/steptable/steptable/steps"
)

// unluckyKey is the loan for which the credit bureau is down, once.
const unluckyKey = "L-1002"

// A bank has a real ledger, and stand-ins for the outside systems.
type bank struct {
	db     *sql.DB
	ledger string
	// pace is how long a quick outside system takes.
	pace time.Duration
	mail io.Writer
	// bureauIsBack is set by the bureau's one failure.
	bureauIsBack atomic.Bool
}

func (b *bank) open(ctx context.Context, schema string) error {
	b.ledger = pq.QuoteIdentifier(schema) + ".funds"
	_, err := b.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+b.ledger+" (loan text PRIMARY KEY, amount bigint NOT NULL, paid boolean NOT NULL DEFAULT false)")
	return err
}

func (b *bank) reserve(ctx context.Context, tx *sqlx.Tx, l *Loan) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO "+b.ledger+" (loan, amount) VALUES ($1, $2)", steps.From(ctx).BusinessKey, l.Amount)
	return err
}

func (b *bank) release(ctx context.Context, tx *sqlx.Tx, _ *Loan) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM "+b.ledger+" WHERE loan = $1", steps.From(ctx).BusinessKey)
	return err
}

func (b *bank) payOut(ctx context.Context, tx *sqlx.Tx, _ *Loan) error {
	_, err := tx.ExecContext(ctx, "UPDATE "+b.ledger+" SET paid = true WHERE loan = $1", steps.From(ctx).BusinessKey)
	return err
}

type funds struct{ Reserved, Paid int }

func (b *bank) funds(ctx context.Context) (f funds, err error) {
	err = b.db.QueryRowContext(ctx, "SELECT coalesce(sum(amount) FILTER (WHERE NOT paid), 0), coalesce(sum(amount) FILTER (WHERE paid), 0) FROM "+b.ledger).Scan(&f.Reserved, &f.Paid)
	return f, err
}

func (b *bank) score(ctx context.Context, l *Loan) error {
	if steps.From(ctx).BusinessKey == unluckyKey && !b.bureauIsBack.Swap(true) {
		return errors.New("the credit bureau answered 503")
	}
	l.Score = 740
	return b.take(ctx, 2)
}

func (b *bank) checkSecurity(ctx context.Context, l *Loan) error {
	l.Security = "clear"
	return b.take(ctx, 1)
}

func (b *bank) postContract(ctx context.Context, _ *Loan) error { return b.take(ctx, 7) }

func (b *bank) remind(ctx context.Context, l *Loan) error {
	_, err := fmt.Fprintf(b.mail, "Reminder: %s for %q has waited three days.\n", steps.From(ctx).BusinessKey, l.Applicant)
	return err
}

func (b *bank) take(ctx context.Context, paces int) error {
	select {
	case <-time.After(time.Duration(paces) * b.pace):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
