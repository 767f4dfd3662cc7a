package pg

import (
	"context"
	"database/sql"
	"time"
)

// AllowPrepared lets Tx steps leave prepared statements on the pool's connections,
// until DropPrepared. Behind a pgxpool they would last for one step only, and pgx
// has a cache of its own.
func (db *DB) AllowPrepared() { db.mayPrepare.Store(db.outer == nil) }

// DropPrepared removes those statements. database/sql locks the host's whole pool
// while it does that, so they stay unless every idle connection has just answered.
func (db *DB) DropPrepared() {
	db.mayPrepare.Store(false)
	statements := db.stepStatements.Load()
	if statements == nil || len(*statements) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = await(ctx, func() error {
		if err := db.pingIdle(ctx); err != nil {
			return err
		}
		db.stepStatements.Store(nil)
		for _, statement := range *statements {
			_ = statement.Close()
		}
		return nil
	}, func() {})
}

// pingIdle holds each connection until the end, or the pool would offer the same one again.
func (db *DB) pingIdle(ctx context.Context) error {
	for n := db.pool.Stats().Idle; n > 0 && db.pool.Stats().Idle > 0; n-- {
		conn, err := db.take(ctx)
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
func (db *DB) prepareSteps(ctx context.Context) {
	if !db.mayPrepare.Load() || db.stepStatements.Load() != nil || !db.preparing.CompareAndSwap(false, true) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, db.IdleTxTimeout)
	defer cancel()
	_, _ = await(ctx, func() error { // the next step tries again
		defer db.preparing.Store(false)
		statements, err := db.newStepStatements(ctx)
		if err == nil {
			db.stepStatements.Store(&statements)
		}
		return err
	}, func() {})
}

func (db *DB) newStepStatements(ctx context.Context) (map[string]*sql.Stmt, error) {
	conn, err := db.take(ctx)
	if err != nil {
		return nil, err
	}
	citus, err := db.onCitus(ctx, conn.Conn)
	direct := false
	if err == nil && !citus {
		direct, err = db.direct(ctx, conn.Conn)
	}
	if db.give(conn); !direct {
		return nil, err
	}
	statements := map[string]*sql.Stmt{}
	for _, template := range db.StepStatements {
		query := db.SQL(template)
		if statements[query], err = db.pool.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // see DropPrepared
			return nil, err
		}
	}
	return statements, nil
}

// prepare returns one of those statements for this transaction, or nil.
func (t *StepTx) prepare(ctx context.Context, query string) (statement *sql.Stmt, _ error) {
	if statements := t.db.stepStatements.Load(); t.direct && statements != nil && (*statements)[query] != nil {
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
		_, err = u.step.own.ExecContext(ctx, u.step.db.settings.write)
	}
	return err
}
