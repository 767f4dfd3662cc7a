package store

import (
	"context"
	"database/sql"
	"time"
)

// AllowPrepared lets Tx steps leave prepared statements on the pool's connections,
// until DropPrepared. Behind a pgxpool they would last for one step only, and pgx
// has a cache of its own.
func (s *Store) AllowPrepared() { s.mayPrepare.Store(s.outer == nil) }

// DropPrepared removes those statements. database/sql locks the host's whole pool
// while it does that, so they stay unless every idle connection has just answered.
func (s *Store) DropPrepared() {
	s.mayPrepare.Store(false)
	statements := s.stepStatements.Load()
	if statements == nil || len(*statements) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = await(ctx, func() error {
		if err := s.pingIdle(ctx); err != nil {
			return err
		}
		s.stepStatements.Store(nil)
		for _, statement := range *statements {
			_ = statement.Close()
		}
		return nil
	}, func() {})
}

// pingIdle holds each connection until the end, or the pool would offer the same one again.
func (s *Store) pingIdle(ctx context.Context) error {
	for n := s.db.Stats().Idle; n > 0 && s.db.Stats().Idle > 0; n-- {
		conn, err := s.take(ctx)
		if err != nil {
			return err
		}
		if err, finished := await(ctx, func() error { return conn.PingContext(ctx) }, conn.discard); !finished {
			conn.sever()
			return ctx.Err()
		} else if err != nil {
			conn.discard()
		} else {
			defer conn.release()
		}
	}
	return ctx.Err()
}

// prepareSteps prepares, once, the statements that end a Tx step, if the pool's
// connections are direct. Until it has, steps run without.
func (s *Store) prepareSteps(ctx context.Context) {
	if !s.mayPrepare.Load() || s.stepStatements.Load() != nil || !s.preparing.CompareAndSwap(false, true) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.IdleTxTimeout)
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
		if statements[query], err = s.db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // see DropPrepared
			return nil, err
		}
	}
	return statements, nil
}

// prepare returns one of those statements for this transaction, or nil.
func (t *StepTx) prepare(ctx context.Context, query string) (statement *sql.Stmt, _ error) {
	if statements := t.store.stepStatements.Load(); t.direct && statements != nil && (*statements)[query] != nil {
		statement = t.own.StmtContext(ctx, (*statements)[query]) //nolint:sqlclosecheck // closed with the transaction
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
	return u.step.own.ExecContext(ctx, query, args...)
}

func (u unprepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := u.completeSettings(ctx); err != nil {
		return nil, err
	}
	return u.step.own.QueryContext(ctx, query, args...)
}

func (u unprepared) completeSettings(ctx context.Context) (err error) {
	if u.step.brief {
		u.step.brief = false
		_, err = u.step.own.ExecContext(ctx, u.step.store.settings.write)
	}
	return err
}
