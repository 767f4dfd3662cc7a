// Designer lets the people of a small company build approval flows and file requests.
//
//	go run ./examples/designer
//
// It uses the schema "designer" in DATABASE_URL if that is set, and otherwise a
// throwaway PostgreSQL. What the service offers to designers is in company.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/steptable/steptable/internal/dev/devpg"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on, on this machine only; 0 picks a free one")
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *port)
	if cancel(); err != nil {
		fmt.Fprintln(os.Stderr, "designer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, port int) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -port", err)
	}
	defer listener.Close()
	fmt.Println("Opening the company...")
	db, stop, err := devpg.Open(ctx)
	if err != nil {
		return err
	}
	defer stop()
	c, err := openCompany(ctx, db, "designer", os.Stdout)
	if err != nil {
		return err
	}
	fmt.Printf("Choose who to be at http://%s/\nPress Ctrl-C to stop.\n", listener.Addr())
	return c.serve(ctx, listener)
}

func (c *company) serve(ctx context.Context, listener net.Listener) error {
	site, err := c.site()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return c.engine.Run(running) })
	group.Go(func() error { return server.Serve(listener) })
	<-running.Done()
	_ = server.Close()
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
