package store

import (
	"context"
	"database/sql"
	"maps"
	"slices"
)

// PrepareSteps prepares, once, the statements that end a Tx step, if the pool's
// connections are direct. They are never closed: on a silent network that would
// block the host's whole pool.
func (s *Store) PrepareSteps(ctx context.Context) error {
	if s.stepStatements.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	err, finished := await(ctx, func() error { return s.prepareSteps(ctx) }, func() {})
	if !finished {
		return ctx.Err()
	}
	return s.explain(err)
}

func (s *Store) prepareSteps(ctx context.Context) error {
	conn, err := s.take(ctx)
	if err != nil {
		return err
	}
	direct, err := s.direct(ctx, conn.Conn)
	if s.give(conn); !direct {
		return err
	}
	statements := map[string]*sql.Stmt{}
	for _, template := range slices.AppendSeq([]string{lockToFinishSQL}, maps.Values(writeStatements)) {
		query := s.SQL(template)
		if statements[query], err = s.db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // see PrepareSteps
			return err
		}
	}
	s.stepStatements.Store(&statements)
	return nil
}

// prepare returns one of those statements for this transaction, or nil.
func (t *StepTx) prepare(ctx context.Context, query string) (statement *sql.Stmt, _ error) {
	if statements := t.store.stepStatements.Load(); t.direct && statements != nil && (*statements)[query] != nil {
		statement = t.Tx.StmtContext(ctx, (*statements)[query]) //nolint:sqlclosecheck // closed with the transaction
	}
	return statement, nil
}
