// Loan takes applications through a bank, with people and machines in one process.
//
//	go run ./examples/loan
//
// It uses the schema "loan" in DATABASE_URL if that is set, and otherwise a
// throwaway PostgreSQL. The process is in loan.go.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

func main() {
	demo.MainWithPort(func(ctx context.Context, db *sql.DB, listener net.Listener) error {
		o, err := openOffice(ctx, &bank{db: db, pace: time.Second, mail: os.Stdout}, "loan")
		if err != nil {
			return err
		}
		fmt.Printf("Choose who to be at http://%s/\nPress Ctrl-C to stop.\n", listener.Addr())
		return o.serve(ctx, listener)
	})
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
	return demo.Serve(ctx, listener, site, o.engine.Run)
}
