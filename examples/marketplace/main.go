// Marketplace follows an order that is split by seller: a change of address, the
// carrier's webhooks by tracking number, a cancel that comes too late, and each seller's ledger.
// One service runs two markets as tenants, encrypts their data, and erases a buyer's on request.
//
//	go run ./examples/marketplace
//
// It uses DATABASE_URL if that is set, and otherwise a throwaway PostgreSQL.
// The processes are in market.go, and what happens to them is in story.go and privacy.go.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/examples/internal/demo"
	"github.com/steptable/steptable/ingress"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
)

func main() {
	demo.Main(func(ctx context.Context, db *sql.DB) error {
		return run(ctx, db, "steptable", os.Stdout)
	})
}

func run(ctx context.Context, db *sql.DB, schema string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := migrations.Up(ctx, db, migrations.Config{Schema: schema}); err != nil {
		return err
	}
	keys, err := encryption.ParseKeys(cmp.Or(os.Getenv("STEPTABLE_KEYS"), exampleKey))
	if err != nil {
		return err
	}
	engine, err := orchestrator.New(db, orchestrator.Config{
		Schema: schema, Keys: keys, Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	s := &story{Market: &Market{Bank: new(Bank), Carrier: new(Carrier), Ledger: new(Ledger)}, engine: engine, db: db, schema: schema, out: out, token: rand.Text()}
	if s.Postings, err = orchestrator.Register(ctx, engine, s.Posting()); err != nil {
		return err
	}
	if s.orders, err = orchestrator.Register(ctx, engine, s.Order()); err != nil {
		return err
	}
	s.orders = s.orders.ForTenant(north)

	// The carrier may send signals to this market's shipments, and do nothing else.
	webhooks, err := ingress.New(engine, func(r *http.Request) (ingress.Client, error) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
			return ingress.Client{}, errors.New("wrong token")
		}
		return ingress.Client{Name: "carrier", Tenant: north, Rights: map[string]ingress.Right{"shipment": ingress.Signal}}, nil
	})
	if err != nil {
		return err
	}
	server := httptest.NewServer(webhooks)
	defer server.Close()
	s.url, s.Carrier.OnCollect = server.URL+"/ingress", s.deliverLocally

	stopped := make(chan error, 1)
	go func() { stopped <- engine.Run(ctx) }()
	defer func() { cancel(); err = errors.Join(err, <-stopped) }()
	return s.tell(ctx, fmt.Sprint("order-", time.Now().UnixMilli()))
}
