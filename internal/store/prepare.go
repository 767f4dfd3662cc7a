package store

import (
	"context"
	"database/sql"
)

// prepareSteps prepares, once, the statements that end a Tx step, if the pool's
// connections are direct. Until it has, steps run without. The statements are
// never closed: on a silent network that would block the host's whole pool.
func (s *Store) prepareSteps(ctx context.Context) {
	if s.stepStatements.Load() != nil || !s.preparing.CompareAndSwap(false, true) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	await(ctx, func() error {
		defer s.preparing.Store(false)
		statements, err := s.newStepStatements(ctx)
		if err == nil {
			s.stepStatements.Store(&statements)
		}
		return err
	}, func() {})
}

func (s *Store) newStepStatements(ctx context.Context) (map[string]*sql.Stmt, error) {
	conn, err := s.take(ctx)
	if err != nil {
		return nil, err
	}
	direct, err := s.direct(ctx, conn.Conn)
	if s.give(conn); !direct {
		return nil, err
	}
	statements := map[string]*sql.Stmt{}
	for _, template := range []string{lockToFinishSQL, writeStatements[shape{true, true}], writeStatements[shape{true, false}]} {
		query := s.SQL(template)
		if statements[query], err = s.db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // see prepareSteps
			return nil, err
		}
	}
	return statements, nil
}

// prepare returns one of those statements for this transaction, or nil.
func (t *StepTx) prepare(ctx context.Context, query string) (statement *sql.Stmt, _ error) {
	if statements := t.store.stepStatements.Load(); t.direct && statements != nil && (*statements)[query] != nil {
		statement = t.Tx.StmtContext(ctx, (*statements)[query]) //nolint:sqlclosecheck // closed with the transaction
	}
	return statement, nil
}
