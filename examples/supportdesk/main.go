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
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/examples/internal/demo"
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
	demo.MainWithPort(func(ctx context.Context, db *sql.DB, listener net.Listener) error {
		return run(ctx, db, "supportdesk", listener, func() { fmt.Printf(tour, listener.Addr()) })
	})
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
	return demo.Serve(ctx, listener, mux, engine.Run, func(ctx context.Context) error { return shop.trade(ctx, ready) })
}

// onThisMachine stands in for a real service's sign-in. It looks at Host so that
// a web page cannot reach the demonstration through a name of its own.
func onThisMachine(r *http.Request) (admin.Actor, error) {
	if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
		return admin.Actor{}, errors.New("not addressed to this machine")
	}
	return admin.Actor{Name: "support", Role: admin.RoleAdmin}, nil
}
