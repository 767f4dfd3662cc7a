// Maintenance breaks instances in each of the ways that the sweeper knows, and
// shows a sweep mending them.
//
//	go run ./examples/maintenance
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// Either way it works in a schema of its own, which it drops at the end.
// The faults are in faults.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/sweeper"
)

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		schema := fmt.Sprintf("maintenance_%d", time.Now().UnixNano())
		err := run(ctx, db, schema, os.Stdout)
		_, dropped := db.ExecContext(context.WithoutCancel(ctx), "DROP SCHEMA IF EXISTS "+schema+" CASCADE")
		return errors.Join(err, dropped)
	})
}

func run(ctx context.Context, db *sql.DB, schema string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	shop, err := openShop(ctx, db, schema)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "With no worker running, these go wrong:")
	for _, f := range faults {
		fmt.Fprintf(table, "  %s\t%s\n", f.key, f.story)
	}
	if err := shop.breakInstances(ctx); err != nil {
		return err
	}

	// This sweeper has no handlers. Engine.Run keeps one like it, on a schedule.
	sweep, err := sweeper.New(db, sweeper.Config{
		Schema:    schema,
		Grace:     time.Microsecond, // no worker is coming
		Retention: 90 * 24 * time.Hour,
		Archive: func(_ context.Context, instances []sweeper.Archived) error {
			for _, i := range instances {
				fmt.Fprintf(table, "  %s\tarchived\twith %d history entries, before it is deleted\n", i.BusinessKey, len(i.History))
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(table, "\nA sweep:")
	if err := show(ctx, table, sweep, false); err != nil {
		return err
	}

	stop := shop.work(ctx)
	defer stop()
	if err := shop.await(ctx, func(f fault) string { return f.mended }); err != nil {
		return err
	}
	fmt.Fprintln(table, "\nThe workers come back, and the next sweep finds:")
	if err := show(ctx, table, sweep, true); err != nil {
		return err
	}
	fmt.Fprintln(table, "\nIn the end:")
	for _, f := range faults {
		found, err := shop.engine.Find(ctx, f.key)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			fmt.Fprintf(table, "  %s\tdeleted\t\n", f.key)
			continue
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", f.key, found[0].Status, found[0].Reason+found[0].LastError)
	}
	return table.Flush()
}

// show sweeps and prints the findings. With no workers every version is unserved, which says nothing.
func show(ctx context.Context, out io.Writer, sweep *sweeper.Sweeper, workers bool) error {
	report, err := sweep.Sweep(ctx)
	for _, f := range report.Findings {
		switch {
		case f.BusinessKey != "":
			fmt.Fprintf(out, "  %s\t%s\t%s\n", f.BusinessKey, f.Kind, f.Detail)
		case workers:
			fmt.Fprintf(out, "  process %s\t%s\t%s\n", f.Process, f.Kind, f.Detail)
		}
	}
	return err
}
