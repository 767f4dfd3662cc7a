package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"strings"

	"github.com/steptable/steptable/orchestrator"
)

// printTimeline prints an instance's history, which is its rows in process_step_log.
func printTimeline(ctx context.Context, out io.Writer, engine *orchestrator.Engine, title string, result orchestrator.Result[Order]) error {
	fmt.Fprintf(out, "%s: %s\n", result.BusinessKey, title)
	for entry, err := range engine.History(ctx, result.ID) {
		if err != nil {
			return err
		}
		elapsed := max(0, entry.OccurredAt.Sub(result.CreatedAt))
		line := fmt.Sprintf("  %5.2fs  %-16s  %-11s  %s", elapsed.Seconds(), entry.Step, entry.Outcome, remark(entry, result.Payload))
		fmt.Fprintln(out, strings.TrimRight(line, " "))
	}
	fmt.Fprintln(out)
	return nil
}

func remark(entry orchestrator.Entry, order Order) string {
	switch entry.Outcome {
	case orchestrator.OutcomeStarted:
		return fmt.Sprintf("%d × mug, $%d", order.Mugs, order.Total())
	case orchestrator.OutcomeCompensated:
		return "undone"
	}
	var parts []string
	if entry.Attempt > 1 || entry.Outcome == orchestrator.OutcomeRetry {
		parts = append(parts, fmt.Sprintf("attempt %d", entry.Attempt))
	}
	if entry.Detail != "" {
		parts = append(parts, entry.Detail)
	}
	for _, change := range entry.Changes {
		parts = append(parts, fmt.Sprintf("%s = %s", strings.TrimPrefix(change.Path, "/"), change.Value))
	}
	return strings.Join(parts, ": ")
}

// audit compares the shop's tables and the gateway's books with how each order ended.
func audit(ctx context.Context, out io.Writer, shop *Shop, gateway *gateway, results []orchestrator.Result[Order]) error {
	tx, err := shop.db.BeginTxx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback()

	const row = "%-12s %-12s %5v %8s %9s\n"
	fmt.Fprintf(out, row, "order", "status", "mugs", "charged", "refunded")
	var allCharged, allRefunded, sales int
	for _, result := range results {
		var taken, sold int
		if err := tx.GetContext(ctx, &taken, shop.sql(`SELECT mugs_taken FROM shop.example_order WHERE key = $1`), result.BusinessKey); err != nil {
			return err
		}
		charged, refunded := gateway.statement(result.BusinessKey)
		fmt.Fprintf(out, row, result.BusinessKey, result.Status, taken, fmt.Sprint("$", charged), fmt.Sprint("$", refunded))
		if result.Status == orchestrator.StatusDone {
			sold = result.Payload.Mugs
		}
		if taken != sold || charged-refunded != sold*mugPrice {
			return fmt.Errorf("%s does not balance: it should have %d mugs and have paid $%d", result.BusinessKey, sold, sold*mugPrice)
		}
		allCharged, allRefunded, sales = allCharged+charged, allRefunded+refunded, sales+sold*mugPrice
	}

	var received, onShelf, taken int
	err = tx.QueryRowContext(ctx, shop.sql(`SELECT received, on_shelf, (SELECT sum(mugs_taken) FROM shop.example_order) FROM shop.example_stock`)).
		Scan(&received, &onShelf, &taken)
	if err != nil {
		return err
	}
	if received != onShelf+taken {
		return fmt.Errorf("stock does not balance: %d mugs received, %d sold and %d on the shelf", received, taken, onShelf)
	}
	fmt.Fprintf(out, "\nStock balances: %d mugs received = %d sold + %d on the shelf.\n", received, taken, onShelf)
	fmt.Fprintf(out, "Money balances: $%d charged - $%d refunded = $%d of sales.\n", allCharged, allRefunded, sales)
	return nil
}
