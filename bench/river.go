package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

func init() {
	entrants = append(entrants, entrant{name: "river", peer: true, open: openRiver, workloads: common})
}

// peerLogger keeps the peers off standard output, and spends no time on chatter.
var peerLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

type riverArgs struct{ payload }

func (riverArgs) Kind() string { return "bench" }

// riverEngine runs an instance as one job of five resumable steps. A checkpoint
// holds only the step's name, so River is spared storing the changed payload.
type riverEngine struct {
	river.WorkerDefaults[riverArgs]
	trial    *trial
	pool     *pgxpool.Pool
	client   *river.Client[pgx.Tx]
	lastStep lastStep
}

func openRiver(ctx context.Context, t *trial) (_ engine, err error) {
	e := &riverEngine{trial: t, lastStep: newLastStep()}
	if e.pool, err = t.openPGX(ctx); err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(e.pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: t.schema, Logger: peerLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, e)
	e.client, err = river.NewClient(driver, &river.Config{
		Schema:            t.schema,
		Logger:            peerLogger,
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: inFlight}},
		FetchCooldown:     t.peerPoll(),
		FetchPollInterval: t.peerPoll(),
	})
	return e, err
}

func (e *riverEngine) Work(ctx context.Context, job *river.Job[riverArgs]) error {
	p := job.Args.payload
	for _, name := range stepNames {
		river.ResumableStep(ctx, name, nil, func(ctx context.Context) error {
			e.trial.step(&p)
			return pgx.BeginFunc(ctx, e.pool, func(tx pgx.Tx) error {
				if e.trial.transactional {
					if _, err := tx.Exec(ctx, e.trial.businessInsert(), p.ID, p.Steps); err != nil {
						return err
					}
				}
				_, err := river.ResumableSetStepTx[*riverpgxv5.Driver](ctx, tx, job)
				return err
			})
		})
	}
	e.lastStep.reached()
	return nil
}

func (e *riverEngine) enqueue(ctx context.Context, batch []payload) error {
	jobs := make([]river.InsertManyParams, len(batch))
	for i, p := range batch {
		jobs[i].Args = riverArgs{p}
	}
	_, err := e.client.InsertManyFast(ctx, jobs)
	return err
}

func (e *riverEngine) start(ctx context.Context) error { return e.client.Start(ctx) }

func (e *riverEngine) startOne(ctx context.Context, p payload) error {
	if e.trial.inHostTx {
		return e.trial.withBusinessRow(ctx, e.pool, p, func(tx pgx.Tx) error {
			_, err := e.client.InsertTx(ctx, tx, riverArgs{p}, nil)
			return err
		})
	}
	_, err := e.client.Insert(ctx, riverArgs{p}, nil)
	return err
}

func (e *riverEngine) runOne(ctx context.Context, p payload) error {
	if err := e.startOne(ctx, p); err != nil {
		return err
	}
	return e.lastStep.await(ctx)
}

func (e *riverEngine) busy(ctx context.Context) (bool, error) {
	return e.trial.exists(ctx, "SELECT FROM {schema}.river_job WHERE state IN ('available', 'running', 'retryable')")
}

// count infers the steps from the position of each job's latest checkpoint, as
// River keeps no earlier ones.
func (e *riverEngine) count(ctx context.Context) (stored, finished, steps int, err error) {
	err = e.pool.QueryRow(ctx, e.trial.sql(`
		SELECT count(*), count(*) FILTER (WHERE state = 'completed'), coalesce(sum(array_position($1::text[], metadata->>'river:resumable_step')), 0)
		FROM {schema}.river_job`), stepNames[:]).Scan(&stored, &finished, &steps)
	return stored, finished, steps, err
}

func (e *riverEngine) close() error {
	defer e.pool.Close()
	return e.client.StopAndCancel(context.Background())
}
