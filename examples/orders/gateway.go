package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

const (
	goodCard = "4242"
	// unluckyCard finds the gateway busy, and is then charged without being told so.
	unluckyCard = "1313"
)

// Payment is a request to charge a card.
type Payment struct {
	Order, Card string
	Dollars     int
}

// Bank is the shop's client for the payment gateway.
type Bank struct{ URL string }

// Charge takes a payment, once for each key, and returns the charge's id.
func (b Bank) Charge(ctx context.Context, key string, payment Payment) (string, error) {
	body, err := json.Marshal(payment)
	if err != nil {
		return "", err
	}
	return b.post(ctx, "/charges/"+key, body)
}

// Refund gives back whatever was charged under the key.
func (b Bank) Refund(ctx context.Context, key string) error {
	_, err := b.post(ctx, "/refunds/"+key, nil)
	return err
}

func (b Bank) post(ctx context.Context, path string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.URL+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("no reply from the gateway (%w)", errors.Unwrap(err))
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the gateway answered %s", response.Status)
	}
	return strings.TrimSpace(string(reply)), err
}

// gateway is a payment service on loopback HTTP.
type gateway struct {
	*httptest.Server

	mu      sync.Mutex
	charges map[string]*charge // by idempotency key
	issued  int
}

type charge struct {
	Payment
	id       string // empty until the money is taken
	requests int
	refunded bool
}

func startGateway() *gateway {
	g := &gateway{charges: map[string]*charge{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /charges/{key}", g.serve(g.charge))
	// The refund is remembered even if there is no charge yet, in case that arrives late.
	mux.HandleFunc("POST /refunds/{key}", g.serve(func(_ http.ResponseWriter, _ *http.Request, c *charge) { c.refunded = true }))
	g.Server = httptest.NewServer(mux)
	return g
}

func (g *gateway) serve(handle func(http.ResponseWriter, *http.Request, *charge)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		key := r.PathValue("key")
		if g.charges[key] == nil {
			g.charges[key] = new(charge)
		}
		handle(w, r, g.charges[key])
	}
}

func (g *gateway) charge(w http.ResponseWriter, r *http.Request, c *charge) {
	if err := json.NewDecoder(r.Body).Decode(&c.Payment); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if c.requests++; c.Card == unluckyCard && c.requests == 1 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if c.id == "" {
		g.issued++
		c.id = fmt.Sprintf("ch_%d", g.issued)
	}
	if c.Card == unluckyCard && c.requests == 2 {
		panic(http.ErrAbortHandler) // hangs up, with the money taken
	}
	fmt.Fprintln(w, c.id)
}

// statement returns the dollars that were charged and refunded for an order.
func (g *gateway) statement(order string) (charged, refunded int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.charges {
		if c.Order == order && c.id != "" {
			if charged += c.Dollars; c.refunded {
				refunded += c.Dollars
			}
		}
	}
	return charged, refunded
}
