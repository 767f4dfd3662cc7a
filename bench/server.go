package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/dev/devpg"
)

// startServer returns the server named by DATABASE_URL, or a throwaway one that
// is durable and does not checkpoint in the middle of a measurement.
func startServer(ctx context.Context) (*devpg.Server, error) {
	if os.Getenv("DATABASE_URL") != "" {
		return devpg.Start(ctx)
	}
	return devpg.StartPrivate(ctx, map[string]string{
		"fsync":              "on",
		"synchronous_commit": "on",
		"shared_buffers":     "512MB",
		"max_wal_size":       "8GB",
		"checkpoint_timeout": "1h",
	})
}

// openPQ gives an engine its pool, over lib/pq.
func (t *trial) openPQ() (*sql.DB, error) {
	db, err := sql.Open("postgres", t.url)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	return db, nil
}

// openPGX gives a peer its pool, over its own driver with prepared statements.
func (t *trial) openPGX(ctx context.Context) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(t.url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = poolSize
	return pgxpool.NewWithConfig(ctx, config)
}

// withBusinessRow runs start in a transaction that also inserts a business row.
func (t *trial) withBusinessRow(ctx context.Context, pool *pgxpool.Pool, p payload, start func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, t.businessInsert(), p.ID, p.Steps); err != nil {
			return err
		}
		return start(tx)
	})
}

// onEachNode returns a query's one value from the server or, on Citus, from the coordinator and then each worker.
func onEachNode[T any](ctx context.Context, db *sql.DB, query string) (values []T, _ error) {
	citus, err := devpg.HasCitus(ctx, db)
	if err != nil {
		return nil, err
	}
	if citus {
		query = "SELECT result FROM run_command_on_all_nodes(" + pq.QuoteLiteral(query) + ") JOIN pg_dist_node USING (nodeid) ORDER BY groupid"
	}
	err = sqlx.NewDb(db, "postgres").SelectContext(ctx, &values, query)
	return values, err
}

func isDurable(ctx context.Context, db *sql.DB) (bool, error) {
	durable, err := onEachNode[bool](ctx, db, "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'")
	return !slices.Contains(durable, false), err
}

// walPosition counts the whole server's WAL, so nothing else should be using it.
func walPosition(ctx context.Context, db *sql.DB) (bytes int64, _ error) {
	positions, err := onEachNode[int64](ctx, db, "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint")
	for _, position := range positions {
		bytes += position
	}
	return bytes, err
}

// checkpoint keeps a trial from paying for the dirty pages of the one before.
// A role that may not ask for one goes without.
func checkpoint(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "CHECKPOINT")
	if refusal, ok := errors.AsType[*pq.Error](err); ok && refusal.Code.Name() == "insufficient_privilege" {
		return nil
	}
	return err
}

// analyze gives the planner the statistics that autovacuum soon would. It skips
// empty tables: a prepared statement would go on scanning them as they grow.
func analyze(ctx context.Context, t *trial) error {
	var statements string
	err := t.db.QueryRowContext(ctx, t.sql(`
		SELECT coalesce(string_agg('ANALYZE ' || oid::regclass, ';'), '') FROM pg_class
		WHERE relnamespace = '{schema}'::regnamespace AND relkind = 'r' AND pg_relation_size(oid) > 0`)).Scan(&statements)
	if err == nil {
		_, err = t.db.ExecContext(ctx, statements)
	}
	return err
}

// holdSnapshot does what a long report in the host would.
func holdSnapshot(ctx context.Context, db *sql.DB) (*sql.Tx, error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return nil, err
	}
	if _, err := tx.ExecContext(ctx, "SELECT 1"); err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx, nil
}
