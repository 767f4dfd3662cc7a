package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// directory is the company: invented people, and the groups that the templates look for.
var directory = tasks.Entries{
	{ID: "olga", Name: "Ольга Смирнова", Detail: "Operations, and designs the flows", Manager: "dana"},
	{ID: "tom", Name: "Tom Becker", Detail: "Engineer", Manager: "wei"},
	{ID: "wei", Name: "王伟", Detail: "Head of engineering", Manager: "dana"},
	{ID: "farah", Name: "Farah Haddad", Detail: "Controller", Manager: "dana", Groups: []string{"finance"}},
	{ID: "ivan", Name: "Иван Петров", Detail: "Accountant", Manager: "farah", Groups: []string{"finance"}},
	{ID: "li", Name: "李娜", Detail: "People team", Manager: "olga", Groups: []string{"hr"}},
	{ID: "dana", Name: "Dana Okafor", Detail: "Managing director", Manager: "carl", Groups: []string{"directors"}},
	{ID: "carl", Name: "Carl Lindqvist", Detail: "Chair", Groups: []string{"directors"}},
	{ID: "finance", Name: "Finance", Group: true},
	{ID: "hr", Name: "HR", Group: true},
	{ID: "directors", Name: "Directors", Group: true},
}

type company struct {
	engine *orchestrator.Engine
	studio *flows.Studio
}

// An order is what the automatic steps read of a request, and a receipt what they add to it.
type (
	order struct {
		Item string `json:"item"`
	}
	receipt struct {
		Number string `json:"order_number"`
	}
)

func openCompany(ctx context.Context, db *sql.DB, schema string, supplier io.Writer) (*company, error) {
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return nil, err
	}
	engine, err := orchestrator.New(db, orchestrator.Config{Schema: schema, ShutdownTimeout: time.Second})
	if err != nil {
		return nil, err
	}
	handlers, err := files.NewHandlers(files.Config{})
	if err != nil {
		return nil, err
	}
	place := func(ctx context.Context, o order) (receipt, error) {
		number := "PO-" + steps.From(ctx).BusinessKey
		_, err := fmt.Fprintf(supplier, "The supplier has order %s, for %q.\n", number, o.Item)
		return receipt{number}, err
	}
	cancel := func(_ context.Context, r receipt) (struct{}, error) {
		_, err := fmt.Fprintf(supplier, "The supplier has cancelled order %s.\n", r.Number)
		return struct{}{}, err
	}
	studio, err := flows.New(engine, flows.Config{Handlers: handlers, Directory: directory, Steps: []flows.Step{
		{Title: "Place the order", Handler: "place order", Sets: []flows.Variable{{Key: "order_number", Label: "Order number", Type: "text"}}},
		{Title: "Cancel the order", Handler: "cancel order"},
	}})
	return &company{engine, studio}, errors.Join(err, files.Handle(handlers, "place order", place), files.Handle(handlers, "cancel order", cancel), engine.ServeFiles(handlers))
}
