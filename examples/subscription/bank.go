package main

import (
	"errors"
	"sync"
)

const expiredCard = "expired"

var errDeclined = errors.New("card declined")

// Bank stands in for a payment provider. It charges once for each idempotency key.
type Bank struct {
	mu      sync.Mutex
	charges map[string]int
}

// Charge takes the amount from a card.
func (b *Bank) Charge(key, card string, cents int) error {
	if card == expiredCard {
		return errDeclined
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.charges == nil {
		b.charges = map[string]int{}
	}
	b.charges[key] = cents
	return nil
}

// Taken is the sum of all charges.
func (b *Bank) Taken() (cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, charge := range b.charges {
		cents += charge
	}
	return cents
}
