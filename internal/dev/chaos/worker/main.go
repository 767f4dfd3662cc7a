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
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/lib/pq"

	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/external/client"
	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/pgxdriver"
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
	archive := flag.String("archive", "", "the archive's URL; without one, nothing is deleted")
	encrypt := flag.Bool("encrypt", false, "encrypt with the release's keys")
	var layout bank.Layout
	flag.Var(&layout, "shards", "the schemas")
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
		schemas, err := layout.Schemas("")
		if err == nil {
			err = migrations.Up(context.Background(), db, migrations.Config{Shards: layout.Layout})
		}
		if err != nil {
			return err
		}
		return devpg.Distribute(context.Background(), db, schemas...)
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
	config := orchestrator.Config{
		Logger: logger, Concurrency: 100, Lease: *lease, PollInterval: *lease / 40, ShutdownTimeout: 300 * time.Millisecond,
		Sweeper: bank.Sweeping(*archive, *lease), Shards: layout.Layout,
	}
	if *encrypt {
		config.Keys = bank.Release(*release).Keys()
	}
	engine, err := orchestrator.New(db, config)
	if err != nil {
		return err
	}
	// The database may be down, or cut off, just now.
	for ctx.Err() == nil {
		advices, err := orchestrator.Register(ctx, engine, bank.AdviceDefinition())
		if err == nil {
			_, err = orchestrator.Register(ctx, engine, bank.Definition(bank.Release(*release), layout, bank.NewClient(*ledger), advices))
		}
		if err != nil {
			logger.Warn("cannot register", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if err := workOutside(ctx, engine, client.Config{Concurrency: 2, Lock: *lease, Logger: logger}, bank.NewClient(*ledger)); err != nil {
			return err
		}
		fmt.Println("ready")
		return engine.Run(ctx)
	}
	return nil
}

// workOutside serves the engine's outside work on loopback, and does it. So the
// outside worker dies and freezes with the replica.
func workOutside(ctx context.Context, engine *orchestrator.Engine, config client.Config, ledger *bank.Client) error {
	handler, err := external.New(engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "clearing house", AllTopics: true}, nil
	})
	if err != nil {
		return err
	}
	config.URL = httptest.NewServer(handler).URL
	go func() {
		if err := bank.Clear(ctx, config, ledger); err != nil {
			log.Fatal(err)
		}
	}()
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
