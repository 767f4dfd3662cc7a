package orchestrator_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type Invoice struct {
	Cents     int
	Reference string
}

var Paid = steps.NewSignal[string]("paid")

var Billing = steps.Define("billing",
	steps.Call("send invoice", func(ctx context.Context, i *Invoice) error {
		fmt.Printf("sent %s for %d cents\n", steps.From(ctx).BusinessKey, i.Cents)
		return nil
	}),
	steps.Wait("await payment", steps.On(Paid, func(i *Invoice, reference string) { i.Reference = reference })).
		Timeout(30*24*time.Hour, steps.Fail[Invoice]("unpaid")),
)

// exampleDatabase stands for your service's own pool, with the tables installed.
func exampleDatabase() (db *sql.DB, schema string, closeDB func()) {
	db, stop, err := devpg.Open(context.Background())
	if err != nil {
		log.Panic(err)
	}
	schema = fmt.Sprint("example_", time.Now().UnixNano())
	if err := migrations.Up(context.Background(), db, migrations.Config{Schema: schema}); err != nil {
		log.Panic(err)
	}
	return db, schema, func() {
		_, _ = db.Exec(`DROP SCHEMA ` + schema + ` CASCADE`)
		stop()
	}
}

func Example() {
	db, schema, closeDB := exampleDatabase()
	defer closeDB()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	if err != nil {
		log.Panic(err)
	}
	billing, err := orchestrator.Register(ctx, engine, Billing)
	if err != nil {
		log.Panic(err)
	}
	stopped := make(chan error)
	go func() { stopped <- engine.Run(ctx) }()

	if _, err := billing.Start(ctx, "invoice-7", Invoice{Cents: 1250}); err != nil {
		log.Panic(err)
	}
	// A signal may come before its wait. The id makes it safe to send twice.
	if err := billing.Signal(ctx, "invoice-7", Paid.With("bank-event-81", "transfer 81")); err != nil {
		log.Panic(err)
	}
	result, err := billing.Await(ctx, "invoice-7")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Status, "by", result.Payload.Reference)

	shutDown()
	if err := <-stopped; err != nil {
		log.Panic(err)
	}
	// Output:
	// sent invoice-7 for 1250 cents
	// DONE by transfer 81
}

// A start in your own transaction happens if and only if you commit.
func ExampleProcess_WithTx() {
	db, schema, closeDB := exampleDatabase()
	defer closeDB()
	ctx := context.Background()
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema})
	if err != nil {
		log.Panic(err)
	}
	billing, err := orchestrator.Register(ctx, engine, Billing)
	if err != nil {
		log.Panic(err)
	}

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		log.Panic(err)
	}
	defer tx.Rollback()
	started, err := billing.WithTx(tx).Start(ctx, "invoice-8", Invoice{Cents: 900})
	if err != nil {
		log.Panic(err)
	}
	_, err = billing.Get(ctx, "invoice-8")
	fmt.Println("hidden before the commit:", errors.Is(err, orchestrator.ErrNotFound))
	if err := tx.Commit(); err != nil {
		log.Panic(err)
	}

	for entry, err := range engine.History(ctx, started.ID) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(entry.Seq, entry.Outcome)
	}
	// Output:
	// hidden before the commit: true
	// 1 STARTED
}
