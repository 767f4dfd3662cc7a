package main

import (
	"errors"
	"strings"
	"sync"
)

// Our own accounts.
const (
	treasury = "treasury"
	outgoing = "outgoing"
)

var errClosed = errors.New("the account is closed")

// Bank stands in for a real one. It acts once for each idempotency key.
type Bank struct {
	mu    sync.Mutex
	moves map[string]move
}

type move struct {
	from, to string
	cents    int
}

// NewBank returns a bank whose accounts are all at zero.
func NewBank() *Bank { return &Bank{moves: map[string]move{}} }

// Move moves money, unless the key has been used or reversed.
func (b *Bank) Move(key, from, to string, cents int) error {
	if strings.HasPrefix(to, "closed") {
		return errClosed
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, used := b.moves[key]; !used {
		b.moves[key] = move{from, to, cents}
	}
	return nil
}

// Reverse takes a move back. It keeps the key, in case the move arrives later.
func (b *Bank) Reverse(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.moves[key] = move{}
}

// Balance is what an account has gained or lost.
func (b *Bank) Balance(account string) (cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.moves {
		switch account {
		case m.to:
			cents += m.cents
		case m.from:
			cents -= m.cents
		}
	}
	return cents
}
