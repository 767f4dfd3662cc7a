// Command replica is one worker of a service, written for the first release.
// It is built from that release and from this one. It runs until its input closes,
// and answers each line of input with what it has measured since the last.
// With a fourth argument, it also starts that many orders a second.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"

	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

type order struct {
	Key    string
	Reject bool
}

func main() {
	name, url, schema := os.Args[1], os.Args[2], os.Args[3]
	ctx, stop := context.WithCancel(context.Background())
	var m meter
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			m.report()
		}
		stop()
	}()
	db, err := sql.Open("postgres", url)
	check(err)
	db.SetMaxOpenConns(30)
	db.SetMaxIdleConns(30)
	if len(os.Args) > 4 {
		check(migrations.Up(ctx, db, migrations.Config{Schema: schema}))
	}
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema, PollInterval: 20 * time.Millisecond, Concurrency: 8})
	check(err)

	book := func(step string, amount int) func(context.Context, *sqlx.Tx, *order) error {
		return func(ctx context.Context, tx *sqlx.Tx, o *order) error {
			m.step()
			_, err := tx.ExecContext(ctx, `INSERT INTO `+schema+`.ledger VALUES ($1, $2, $3, $4)`, o.Key, step, amount, name)
			return err
		}
	}
	work := func(step string) steps.Action[order] { return steps.Tx(step, book(step, 1)).UndoTx(book(step, -1)) }
	same := func(o *order) order { return *o }
	wait := steps.Wait("wait", steps.On[order](steps.NewSignal[int]("go"), nil))
	for _, definition := range []steps.Definition[order]{
		steps.Define("order",
			steps.Parallel("both", work("reserve"), steps.Child("pack", steps.Define("parcel", work("label")), same, nil)),
			wait, work("charge"),
			steps.If("bad", func(o *order) bool { return o.Reject }, steps.Fail[order]("no"))),
		steps.Define("payout", work("debit"), steps.Child("send", steps.Define("wire", steps.Tx("wire", book("wire", 1)).PointOfNoReturn()), same, nil), wait),
	} {
		_, err = orchestrator.Register(ctx, engine, definition)
		check(err)
	}
	_, err = os.Stdout.WriteString("ready\n")
	check(err)
	if len(os.Args) > 4 {
		rate, err := strconv.Atoi(os.Args[4])
		check(err)
		go m.load(ctx, orchestrator.Open[order](engine, "order"), name, rate)
	}
	check(engine.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
