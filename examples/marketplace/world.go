package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"

	"github.com/steptable/steptable/steps"
)

// Bank stands in for a payment provider.
type Bank struct {
	mu      sync.Mutex
	charges map[string]int
}

// Charge takes money, once for each key.
func (b *Bank) Charge(key string, cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.charges == nil {
		b.charges = map[string]int{}
	}
	b.charges[key] = cents
}

// Refund takes a charge back, if there was one.
func (b *Bank) Refund(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.charges, key)
}

// Held is all that has been charged and not refunded.
func (b *Bank) Held() (cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, charge := range b.charges {
		cents += charge
	}
	return cents
}

// Carrier stands in for a parcel service.
type Carrier struct {
	// OnCollect, if set, runs before the shop has been told the tracking number.
	OnCollect func(ctx context.Context, seller, tracking string) error
}

// Collect takes a parcel, and returns its tracking number.
func (c *Carrier) Collect(ctx context.Context, order, seller string) (string, error) {
	tracking := trackingNumber(order, seller)
	if c.OnCollect == nil {
		return tracking, nil
	}
	return tracking, c.OnCollect(ctx, seller, tracking)
}

func trackingNumber(order, seller string) string {
	return fmt.Sprintf("TR%010d", crc32.ChecksumIEEE([]byte(order+" "+seller)))
}

// Ledger stands in for an accounting system, which allows no overdraft and is down for the first try of each sale.
type Ledger struct {
	mu            sync.Mutex
	tried, posted map[string]bool
	lines         []Posting
}

// Post adds a line, once for each key.
func (l *Ledger) Post(key string, p Posting) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tried == nil {
		l.tried, l.posted = map[string]bool{}, map[string]bool{}
	}
	balance := p.Cents
	for _, line := range l.lines {
		if line.Account == p.Account {
			balance += line.Cents
		}
	}
	switch {
	case l.posted[key]:
	case p.Cents > 0 && !l.tried[key]:
		l.tried[key] = true
		return errors.New("the ledger is busy")
	case balance < 0:
		return steps.Reject("overdrawn")
	default:
		l.lines, l.posted[key] = append(l.lines, p), true
	}
	return nil
}

// Statement is an account's lines, in order.
func (l *Ledger) Statement(account string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for _, line := range l.lines {
		if line.Account == account {
			lines = append(lines, fmt.Sprintf("%s %+d", line.Memo, line.Cents))
		}
	}
	return strings.Join(lines, ", ")
}
