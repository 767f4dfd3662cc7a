package store

import (
	"context"

	"github.com/steptable/steptable/internal/pg"
)

// DeliverAfter hands over the mail of up to limit instances that follow an id,
// and returns those that had any. Unless one of them spoils it, that takes one transaction.
func DeliverAfter(ctx context.Context, source Source, after string, limit int) ([]string, Changed, error) {
	type batch struct {
		ids     []string
		changed Changed
	}
	done, err := InTx(ctx, source, pg.Write, func(tx *Tx) (b batch, err error) {
		if b.ids, err = tx.Addressees(after, limit); err == nil && len(b.ids) > 0 {
			b.changed, err = tx.changeMany(b.ids, Deliver)
		}
		return b, err
	})
	if err == nil {
		return done.ids, done.changed, nil
	}
	ids, err := InTx(ctx, source, pg.Write, func(tx *Tx) ([]string, error) { return tx.Addressees(after, limit) })
	if err != nil || len(ids) == 0 {
		return nil, Changed{}, err
	}
	changed, err := ChangeMany(ctx, source, ids, Deliver)
	return ids, changed, err
}
