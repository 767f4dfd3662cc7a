// Loan takes applications through a bank, with people and machines in one process.
//
//	go run ./examples/loan
//
// It uses the schema "loan" in DATABASE_URL if that is set, and otherwise a
// throwaway PostgreSQL. The process is in loan.go.
package main

import (
	"context"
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

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on, on this machine only; 0 picks a free one")
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := lend(ctx, *port)
	if cancel(); err != nil {
		fmt.Fprintln(os.Stderr, "loan:", err)
		os.Exit(1)
	}
}

func lend(ctx context.Context, port int) error {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return fmt.Errorf("%w; choose another port with -port", err)
	}
	defer listener.Close()
	fmt.Println("Opening the bank...")
	db, stop, err := devpg.Open(ctx)
	if err != nil {
		return err
	}
	defer stop()
	o, err := openOffice(ctx, &bank{db: db, pace: time.Second, mail: os.Stdout}, "loan")
	if err != nil {
		return err
	}
	fmt.Printf("Choose who to be at http://%s/\nPress Ctrl-C to stop.\n", listener.Addr())
	return o.serve(ctx, listener)
}

// An office is the bank with its engine.
type office struct {
	bank   *bank
	engine *orchestrator.Engine
	loans  *orchestrator.Process[Loan]
}

func openOffice(ctx context.Context, b *bank, schema string) (*office, error) {
	if err := migrations.Up(ctx, b.db, migrations.Config{Schema: schema}); err != nil {
		return nil, err
	}
	if err := b.open(ctx, schema); err != nil {
		return nil, err
	}
	// The bureau's failure is on purpose, and the console is where to read about it.
	engine, err := orchestrator.New(b.db, orchestrator.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler), ShutdownTimeout: time.Second})
	if err != nil {
		return nil, err
	}
	o := &office{bank: b, engine: engine}
	if o.loans, err = orchestrator.Register(ctx, engine, b.process()); err != nil {
		return nil, err
	}
	for n := range len(applicants) {
		if _, err := o.apply(ctx, n); err != nil {
			return nil, err
		}
	}
	return o, nil
}

var applicants = []string{"Corner bakery", "Bicycle workshop", "Hillside vineyard", "Harbour café"}

// apply starts the nth loan, unless that has been done.
func (o *office) apply(ctx context.Context, n int) (orchestrator.Started, error) {
	return o.loans.Start(ctx, fmt.Sprint("L-", 1001+n), Loan{Applicant: applicants[n%len(applicants)], Account: fmt.Sprint("0042-", 7300+n)})
}

func (o *office) serve(ctx context.Context, listener net.Listener) error {
	site, err := o.site()
	if err != nil {
		return err
	}
	server := &http.Server{Handler: site, ReadHeaderTimeout: 10 * time.Second}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return o.engine.Run(running) })
	group.Go(func() error { return server.Serve(listener) })
	<-running.Done()
	_ = server.Close()
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
