// Command worker is one replica of the service in the chaos run. It prints a
// line when it is ready, and shuts down when its standard input closes.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/lib/pq"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
	"github.com/steptable/steptable/sweeper"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ledger := flag.String("ledger", "", "the ledger's URL")
	release := flag.String("release", string(bank.Original), "the release of the saga")
	lease := flag.Duration("lease", 0, "the engine's lease")
	verbose := flag.Bool("v", false, "print the engine's warnings")
	install := flag.Bool("install", false, "create the tables and exit")
	onPgx := flag.Bool("pgx", false, "run on a pgxpool instead of lib/pq")
	flag.Parse()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()

	db, err := sql.Open("postgres", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	if *install {
		if _, err := db.Exec(bank.BookingTable); err != nil {
			return err
		}
		return migrations.Up(context.Background(), db, migrations.Config{})
	}
	db.SetMaxOpenConns(14)
	db.SetMaxIdleConns(14)
	if *onPgx {
		if db, err = openPgx(ctx); err != nil {
			return err
		}
	}
	logger := slog.New(slog.DiscardHandler)
	if *verbose {
		logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	engine, err := orchestrator.New(db, orchestrator.Config{
		Logger: logger, Concurrency: 100, Lease: *lease, PollInterval: 50 * time.Millisecond, ShutdownTimeout: 300 * time.Millisecond,
		Sweeper: sweeper.Config{Schedule: "* * * * *", Grace: *lease},
	})
	if err != nil {
		return err
	}
	// The database may be down, or cut off, just now.
	for ctx.Err() == nil {
		advices, err := orchestrator.Register(ctx, engine, bank.AdviceDefinition())
		if err == nil {
			_, err = orchestrator.Register(ctx, engine, bank.Definition(bank.Release(*release), bank.NewClient(*ledger), advices))
		}
		if err != nil {
			logger.Warn("cannot register", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		fmt.Println("ready")
		return engine.Run(ctx)
	}
	return nil
}

func openPgx(ctx context.Context) (*sql.DB, error) {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		return nil, err
	}
	config.MaxConns = 14
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return pgxdriver.DB(pool), nil
}
