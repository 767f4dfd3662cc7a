package store

import (
	"fmt"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

// offerEvent reads a message from a person or an outside worker.
func offerEvent(m message) (machine.Event, error) {
	return nil, fmt.Errorf("a message of kind %q was %w", m.kind, graph.ErrNewerFormat)
}

// storeOffers hands out and calls back tasks and external work.
func (tx *Tx) storeOffers(writes []*Write) error {
	for _, w := range writes {
		if len(w.Offers) > 0 {
			return fmt.Errorf("work for people and outside workers %w by this release", errUnstorable)
		}
	}
	return nil
}
