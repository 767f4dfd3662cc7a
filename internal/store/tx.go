package store

import (
	"context"
	"time"

	"github.com/steptable/steptable/internal/pg"
)

// Tx is a transaction on a store. What it changes is published to the store's listeners after the commit.
type Tx struct {
	*pg.Tx
	Store *Store
	event CommitEvent
	// others are what On has returned.
	others []*Tx
}

func (tx *Tx) publish() {
	tx.Store.publish(&tx.event)
	for _, other := range tx.others {
		other.publish()
	}
}

func (s *Store) wrap(raw *pg.Tx) *Tx {
	tx := &Tx{Tx: raw, Store: s, event: CommitEvent{Uncommitted: raw.InHost}}
	raw.OnCommit = tx.publish
	return tx
}

// Source is where a store's transaction runs: on the host's pool through the
// Store itself, or on what In or On returns.
type Source interface{ source() (*Store, pg.Source) }

func (s *Store) source() (*Store, pg.Source) { return s, s.DB }

type boundSource struct {
	store *Store
	on    pg.Source
}

func (b boundSource) source() (*Store, pg.Source) { return b.store, b.on }

// On returns connections that the engine keeps as a Source.
func (s *Store) On(reserved *pg.ReservedPool) Source { return boundSource{s, reserved.For(s.DB)} }

// In returns the host's transaction as a Source, or for nil the store itself.
func (s *Store) In(host pg.Conn) Source {
	if host == nil {
		return s
	}
	return boundSource{s, s.DB.In(host)}
}

// InTx is pg.InTx for a store.
func InTx[T any](ctx context.Context, source Source, mode pg.Mode, f func(*Tx) (T, error)) (T, error) {
	s, on := source.source()
	return pg.InTx(ctx, on, mode, func(raw *pg.Tx) (T, error) { return f(s.wrap(raw)) })
}

// Do is InTx with no result.
func Do(ctx context.Context, source Source, mode pg.Mode, f func(*Tx) error) error {
	_, err := InTx(ctx, source, mode, func(tx *Tx) (struct{}, error) { return struct{}{}, f(tx) })
	return err
}

// CommitStep is StepTx.Commit for a store.
func (s *Store) CommitStep(ctx context.Context, step *pg.StepTx, write func(*Tx) (next time.Duration, err error)) (chained bool, err error) {
	return step.Commit(ctx, func(raw *pg.Tx) (time.Duration, error) { return write(s.wrap(raw)) })
}
