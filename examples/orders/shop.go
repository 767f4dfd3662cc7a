package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// Each run begins with a delivery of mugs. The tables share the engine's schema
// only so that dropping it leaves nothing of the example behind.
const openingSQL = `
CREATE TABLE IF NOT EXISTS shop.example_stock (item text PRIMARY KEY, received int NOT NULL, on_shelf int NOT NULL);
CREATE TABLE IF NOT EXISTS shop.example_order (
	number int GENERATED ALWAYS AS IDENTITY (START WITH 1001) PRIMARY KEY,
	key text GENERATED ALWAYS AS ('order-' || number::text) STORED UNIQUE,
	mugs_taken int NOT NULL DEFAULT 0
);
INSERT INTO shop.example_stock AS s VALUES ('mug', 10, 10)
ON CONFLICT (item) DO UPDATE SET received = s.received + 10, on_shelf = s.on_shelf + 10`

// Shop sells mugs.
type Shop struct {
	db     *sqlx.DB
	schema string
	bank   Bank
}

func openShop(ctx context.Context, db *sql.DB, schema, gatewayURL string) (*Shop, error) {
	s := &Shop{db: sqlx.NewDb(db, "postgres"), schema: schema, bank: Bank{URL: gatewayURL}}
	if _, err := db.ExecContext(ctx, s.sql(openingSQL)); err != nil {
		return nil, fmt.Errorf("open the shop: %w", err)
	}
	return s, nil
}

// Place stores an order and starts its checkout in one transaction, so there is never one without the other.
func (s *Shop) Place(ctx context.Context, checkout *orchestrator.Process[Order], order Order) (key string, err error) {
	tx, err := s.db.BeginTxx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer tx.Rollback()
	if err := tx.GetContext(ctx, &key, s.sql(`INSERT INTO shop.example_order DEFAULT VALUES RETURNING key`)); err != nil {
		return "", err
	}
	if _, err := checkout.WithTx(tx).Start(ctx, key, order); err != nil {
		return "", err
	}
	return key, tx.Commit()
}

// assign books mugs to the order whose step is running.
func (s *Shop) assign(ctx context.Context, tx *sqlx.Tx, mugs int) error {
	_, err := tx.ExecContext(ctx, s.sql(`UPDATE shop.example_order SET mugs_taken = mugs_taken + $1 WHERE key = $2`), mugs, steps.From(ctx).BusinessKey)
	return err
}

func (s *Shop) sql(query string) string { return strings.ReplaceAll(query, "shop.", s.schema+".") }
