package main

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/steptable/steptable/pgxdriver"
	"github.com/steptable/steptable/steps"
)

func init() {
	entrants = append(entrants, entrant{name: "steptable-pgx", open: openSteptableOnPgx, workloads: append(slices.Clip(common), signals, batchDrain)})
}

// steptableOnPgx runs on a pgxpool, with steps and starts that take a pgx.Tx.
type steptableOnPgx struct {
	*steptable
	pool *pgxpool.Pool
}

func openSteptableOnPgx(ctx context.Context, t *trial) (_ engine, err error) {
	s := &steptableOnPgx{steptable: &steptable{trial: t, stop: func() {}}}
	if s.pool, err = t.openPGX(ctx); err != nil {
		return nil, err
	}
	s.db = pgxdriver.DB(s.pool)
	return s, s.register(ctx, func(name string) steps.Step[payload] {
		if t.name == batchDrain.name {
			return pgxdriver.TxBatch(name, batchSize, func(ctx context.Context, tx pgx.Tx, items []*payload) error {
				ids, numbers := t.stepAll(items)
				_, err := tx.Exec(ctx, t.businessInsertMany(), ids, numbers)
				return err
			})
		}
		return pgxdriver.Tx(name, func(ctx context.Context, tx pgx.Tx, p *payload) error {
			t.step(p)
			_, err := tx.Exec(ctx, t.businessInsert(), p.ID, p.Steps)
			return err
		})
	})
}

func (s *steptableOnPgx) startOne(ctx context.Context, p payload) error {
	if !s.trial.inHostTx {
		return s.steptable.startOne(ctx, p)
	}
	return s.trial.withBusinessRow(ctx, s.pool, p, func(tx pgx.Tx) error {
		_, err := s.process.WithTx(pgxdriver.Wrap(tx)).Start(ctx, businessKey(p), p)
		return err
	})
}

func (s *steptableOnPgx) close() error {
	defer s.pool.Close()
	return s.steptable.close()
}
