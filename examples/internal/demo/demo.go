// Package demo is the part of each example's main that is not about steptable:
// finding a database, listening on a port, and stopping at Ctrl-C.
package demo

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/steptable/steptable/internal/dev/devpg"
)

// Main calls run with DATABASE_URL's database, or else a throwaway one. It exits with 1 if run fails.
func Main(run func(context.Context, *sql.DB) error) {
	untilInterrupted(func(ctx context.Context) error { return withDB(ctx, run) })
}

// MainOnURL is Main for an example that opens its own pool.
func MainOnURL(run func(ctx context.Context, url string) error) {
	untilInterrupted(func(ctx context.Context) error {
		announce()
		server, err := devpg.Start(ctx)
		if err != nil {
			return err
		}
		defer server.Stop()
		return run(ctx, server.URL)
	})
}

// MainWithPort is Main for an example that has pages.
func MainWithPort(run func(context.Context, *sql.DB, net.Listener) error) {
	port := flag.Int("port", 8080, "the port to listen on, on this machine only; 0 picks a free one")
	flag.Parse()
	untilInterrupted(func(ctx context.Context) error {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
		if err != nil {
			return fmt.Errorf("%w; choose another port with -port", err)
		}
		defer listener.Close()
		return withDB(ctx, func(ctx context.Context, db *sql.DB) error { return run(ctx, db, listener) })
	})
}

// Serve serves site, with the other tasks beside it, until ctx ends or one of them fails.
func Serve(ctx context.Context, listener net.Listener, site http.Handler, beside ...func(context.Context) error) error {
	server := &http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second}
	group, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { _ = server.Close() })
	group.Go(func() error { return server.Serve(listener) })
	for _, task := range beside {
		group.Go(func() error { return task(running) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// LocalOnly keeps a web page from reaching the demonstration through a name of its own.
func LocalOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host == "127.0.0.1" || host == "localhost" {
			next.ServeHTTP(w, r)
		} else {
			http.Error(w, "Use the address 127.0.0.1.", http.StatusForbidden)
		}
	})
}

func untilInterrupted(run func(context.Context) error) {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	cancel()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}

func withDB(ctx context.Context, run func(context.Context, *sql.DB) error) error {
	announce()
	db, stop, err := devpg.Open(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return run(ctx, db)
}

func announce() {
	if os.Getenv("DATABASE_URL") == "" {
		fmt.Print("Starting a throwaway PostgreSQL...\n\n")
	}
}
