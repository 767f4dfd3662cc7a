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
	_, _ = await(ctx, func() error { // the next step tries again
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

// unprepared runs any other statement of the engine's in a step's transaction,
// once all of the engine's settings are in force.
type unprepared struct{ step *StepTx }

func (u unprepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := u.completeSettings(ctx); err != nil {
		return nil, err
	}
	return u.step.Tx.ExecContext(ctx, query, args...)
}

func (u unprepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := u.completeSettings(ctx); err != nil {
		return nil, err
	}
	return u.step.Tx.QueryContext(ctx, query, args...)
}

func (u unprepared) completeSettings(ctx context.Context) (err error) {
	if u.step.brief {
		u.step.brief = false
		_, err = u.step.Tx.ExecContext(ctx, u.step.store.settings.write)
	}
	return err
}
