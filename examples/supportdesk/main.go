// Supportdesk opens the console on a small shop whose orders get stuck, and
// keeps new ones coming.
//
//	go run ./examples/supportdesk
//
// It uses the schema "supportdesk" in DATABASE_URL if that is set, and otherwise
// a throwaway PostgreSQL. The processes are in shop.go.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/sweeper"
)

const tour = `The support desk is at http://%s/console/

Type an order number in the search box, and fix it:

  1042  The payment gateway was down. It is back: retry it, or all of them from the overview.
  1047  The postcode is missing. Edit the payload, then retry.
  1048  The courier's message was lost. Send the signal "picked up".
  1049  Rejected, but the refund failed. Retry it, and watch the undo finish.

Press Ctrl-C to stop.
`

func main() {
	port := flag.Int("port", 8080, "the port to listen on, on this machine only; 0 picks a free one")
	flag.Parse()
	if err := demonstrate(*port); err != nil {
		fmt.Fprintln(os.Stderr, "supportdesk:", err)
		os.Exit(1)
	}
}

func demonstrate(port int) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -port", err)
	}
	defer listener.Close()
	fmt.Println("Opening the shop...")
	db, stop, err := devpg.Open(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return run(ctx, db, "supportdesk", listener, func() { fmt.Printf(tour, listener.Addr()) })
}

// run serves until ctx ends. It calls ready once the tour's orders are stuck.
func run(ctx context.Context, db *sql.DB, schema string, listener net.Listener, ready func()) error {
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	// The failures are on purpose, and the console is where to read about them.
	quiet := slog.New(slog.DiscardHandler)
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema, Logger: quiet, Sweeper: sweeper.Config{Schedule: "@every 30s"}})
	if err != nil {
		return err
	}
	handlers, err := files.NewHandlers(files.Config{})
	if err != nil {
		return err
	}
	if err := engine.ServeFiles(handlers); err != nil {
		return err
	}
	shop, err := openShop(ctx, engine)
	if err != nil {
		return err
	}
	console, err := admin.New(engine, admin.Config{
		Authorize: onThisMachine,
		Redact:    func(f admin.Field) bool { return f.Name == "card" },
	})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/console/", http.StripPrefix("/console", console))
	mux.Handle("/{$}", http.RedirectHandler("/console/", http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	group, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { _ = server.Close() })
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error { return engine.Run(running) })
	group.Go(func() error { return shop.trade(running, ready) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// onThisMachine stands in for a real service's sign-in. It looks at Host so that
// a web page cannot reach the demonstration through a name of its own.
func onThisMachine(r *http.Request) (admin.Actor, error) {
	if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
		return admin.Actor{}, errors.New("not addressed to this machine")
	}
	return admin.Actor{Name: "support", Role: admin.RoleAdmin}, nil
}
