package main

import (
	"context"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func init() {
	entrants = append(entrants, entrant{name: "dbos", peer: true, open: openDBOS, workloads: []workload{drain, txDrain, latency}})
}

// dbosName names the application, its version, its queue and its workflow.
const dbosName = "bench"

// dbosEngine runs an instance as a queued workflow of five steps.
type dbosEngine struct {
	trial    *trial
	pool     *pgxpool.Pool
	app      dbos.Context
	business *dbos.DataSource
	lastStep lastStep
}

func openDBOS(ctx context.Context, t *trial) (_ engine, err error) {
	e := &dbosEngine{trial: t, lastStep: newLastStep()}
	if e.pool, err = t.openPGX(ctx); err != nil {
		return nil, err
	}
	e.app, err = dbos.NewContext(ctx, dbos.Config{
		AppName:            dbosName,
		ApplicationVersion: dbosName,
		SystemDBPool:       e.pool,
		DatabaseSchema:     t.schema,
		Logger:             peerLogger,
	})
	if err != nil {
		return nil, err
	}
	// On the system database's own pool, DBOS needs one commit a step, not two.
	if e.business, err = dbos.NewDataSource(e.app, e.pool, dbos.WithDataSourceSchema(t.schema)); err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(e.app, e.workflow, dbos.WithWorkflowName(dbosName))
	_, err = dbos.RegisterQueue(e.app, dbosName, dbos.WithWorkerConcurrency(inFlight), dbos.WithQueueBasePollingInterval(t.peerPoll()))
	return e, err
}

func (e *dbosEngine) workflow(ctx dbos.Context, p payload) (_ int, err error) {
	for _, name := range stepNames {
		if p, err = e.runStep(ctx, name, p); err != nil {
			return 0, err
		}
	}
	e.lastStep.reached()
	return p.Steps, nil
}

func (e *dbosEngine) runStep(ctx dbos.Context, name string, p payload) (payload, error) {
	if !e.trial.transactional {
		return dbos.RunAsStep(ctx, func(context.Context) (payload, error) {
			e.trial.step(&p)
			return p, nil
		}, dbos.WithStepName(name))
	}
	return dbos.RunAsTransaction(ctx, e.business, func(ctx context.Context, tx dbos.Tx) (payload, error) {
		e.trial.step(&p)
		_, err := tx.Exec(ctx, e.trial.businessInsert(), p.ID, p.Steps)
		return p, err
	}, dbos.WithStepName(name))
}

func (e *dbosEngine) enqueue(ctx context.Context, batch []payload) error {
	return pgx.BeginFunc(ctx, e.pool, func(tx pgx.Tx) error {
		for _, p := range batch {
			if _, err := dbos.Enqueue[int](e.app, dbosName, dbosName, p, dbos.WithEnqueueTransaction(tx)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *dbosEngine) start(context.Context) error { return dbos.Launch(e.app) }

func (e *dbosEngine) runOne(ctx context.Context, p payload) error {
	if _, err := dbos.Enqueue[int](e.app, dbosName, dbosName, p); err != nil {
		return err
	}
	return e.lastStep.await(ctx)
}

func (e *dbosEngine) busy(ctx context.Context) (bool, error) {
	return e.trial.exists(ctx, "SELECT FROM {schema}.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')")
}

func (e *dbosEngine) count(ctx context.Context) (instances, steps int, err error) {
	err = e.trial.db.QueryRowContext(ctx, e.trial.sql(`SELECT
		(SELECT count(*) FROM {schema}.workflow_status WHERE status = 'SUCCESS'),
		(SELECT count(*) FROM {schema}.operation_outputs WHERE error IS NULL)`)).Scan(&instances, &steps)
	return instances, steps, err
}

func (e *dbosEngine) close() error {
	defer e.pool.Close()
	return dbos.Shutdown(e.app, 30*time.Second)
}
