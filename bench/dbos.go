package main

import (
	"context"
	"slices"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func init() {
	entrants = append(entrants, entrant{name: "dbos", peer: true, open: openDBOS, workloads: append(slices.Clip(common), signals)})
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
	dbos.RegisterWorkflow(e.app, e.receive, dbos.WithWorkflowName("receive"))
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

// receive is the workflow of signals.
func (e *dbosEngine) receive(ctx dbos.Context, p payload) (int, error) {
	if _, err := dbos.Recv[int](ctx, dbosName, time.Hour); err != nil {
		return 0, err
	}
	e.trial.step(&p)
	return p.Steps, nil
}

// waiting counts the timeouts on record: Recv stores one when it begins to wait.
func (e *dbosEngine) waiting(ctx context.Context) (n int, err error) {
	err = e.trial.db.QueryRowContext(ctx, e.trial.sql(`SELECT count(*) FROM {schema}.operation_outputs WHERE function_name = 'DBOS.sleep'`)).Scan(&n)
	return n, err
}

func (e *dbosEngine) signal(_ context.Context, p payload) error {
	return dbos.Send(e.app, businessKey(p), p.ID, dbosName)
}

func (e *dbosEngine) startOne(ctx context.Context, p payload) (err error) {
	switch {
	case e.trial.shape == signalling: // with no queue, whose limit would keep most from waiting
		_, err = dbos.RunWorkflow(e.app, e.receive, p, dbos.WithWorkflowID(businessKey(p)))
	case e.trial.inHostTx:
		err = e.trial.withBusinessRow(ctx, e.pool, p, func(tx pgx.Tx) error {
			_, err := dbos.Enqueue[int](e.app, dbosName, dbosName, p, dbos.WithEnqueueTransaction(tx))
			return err
		})
	default:
		_, err = dbos.Enqueue[int](e.app, dbosName, dbosName, p)
	}
	return err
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
	if err := e.startOne(ctx, p); err != nil {
		return err
	}
	return e.lastStep.await(ctx)
}

func (e *dbosEngine) busy(ctx context.Context) (bool, error) {
	return e.trial.exists(ctx, "SELECT FROM {schema}.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')")
}

func (e *dbosEngine) count(ctx context.Context) (stored, finished, steps int, err error) {
	err = e.trial.db.QueryRowContext(ctx, e.trial.sql(`SELECT
		(SELECT count(*) FROM {schema}.workflow_status),
		(SELECT count(*) FROM {schema}.workflow_status WHERE status = 'SUCCESS'),
		(SELECT count(*) FROM {schema}.operation_outputs WHERE error IS NULL AND function_name <> 'DBOS.sleep')`)).Scan(&stored, &finished, &steps)
	return stored, finished, steps, err
}

func (e *dbosEngine) close() error {
	defer e.pool.Close()
	return dbos.Shutdown(e.app, 30*time.Second)
}
