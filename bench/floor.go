package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/lib/pq"
)

func init() {
	entrants = append(entrants, entrant{name: "floor", open: openFloor, workloads: []workload{drain, txDrain, latency, idleDrain, snapshotDrain}})
}

const (
	floorSchema = `
		CREATE TABLE {schema}.instance (
			id bigint PRIMARY KEY,
			payload jsonb NOT NULL,
			version int NOT NULL DEFAULT 0,
			next_attempt_at timestamptz,
			updated_at timestamptz NOT NULL DEFAULT now()
		) WITH (fillfactor = 50);
		CREATE INDEX ON {schema}.instance (next_attempt_at) WHERE next_attempt_at IS NOT NULL;
		CREATE TABLE {schema}.log (
			instance_id bigint NOT NULL REFERENCES {schema}.instance,
			step int NOT NULL,
			occurred_at timestamptz NOT NULL DEFAULT now(),
			PRIMARY KEY (instance_id, step)
		)`

	floorInsert = `
		INSERT INTO {schema}.instance (id, payload, next_attempt_at)
		SELECT (p->>'id')::bigint, p, now() FROM jsonb_array_elements($1::jsonb) p`

	floorClaim = `
		WITH due AS MATERIALIZED (
			SELECT id FROM {schema}.instance WHERE next_attempt_at <= now()
			ORDER BY next_attempt_at LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED)
		UPDATE {schema}.instance SET next_attempt_at = now() + interval '1 hour'
		WHERE id = ANY (ARRAY(SELECT id FROM due)) RETURNING payload`

	// A row's version is the number of steps that it has taken.
	floorSaveMany = `
		WITH saved AS (
			UPDATE {schema}.instance i SET payload = s.payload, version = s.step, updated_at = now(),
				next_attempt_at = CASE WHEN s.step < $4 THEN i.next_attempt_at END
			FROM unnest($1::bigint[], $2::int[], $3::text[]::jsonb[]) s (id, step, payload)
			WHERE i.id = s.id AND i.version = s.step - 1 RETURNING i.id, i.version)
		INSERT INTO {schema}.log (instance_id, step) SELECT id, version FROM saved`

	floorSaveOne = `
		WITH saved AS (
			UPDATE {schema}.instance SET payload = $3, version = $2, updated_at = now(),
				next_attempt_at = CASE WHEN $2::int < $4::int THEN next_attempt_at END
			WHERE id = $1 AND version = $2::int - 1 RETURNING id, version)
		INSERT INTO {schema}.log (instance_id, step) SELECT id, version FROM saved`
)

// floor is not an engine, but the SQL that one needs at the least: claim a
// batch, chain each instance's steps, and commit steps in groups. It has no
// retries, lease renewal or recovery, and it stops at the first error.
type floor struct {
	trial                             *trial
	db                                *sql.DB
	saveMany, saveOne, insertBusiness *sql.Stmt

	slots    chan struct{} // holds a token for each instance in flight
	finished chan finishedStep
	nudge    chan struct{}
	lastStep lastStep

	running sync.WaitGroup
	stop    context.CancelFunc
}

type finishedStep struct {
	payload payload
	encoded string
	saved   chan<- struct{}
}

func openFloor(ctx context.Context, t *trial) (_ engine, err error) {
	f := &floor{
		trial:    t,
		slots:    make(chan struct{}, inFlight),
		finished: make(chan finishedStep, inFlight),
		nudge:    make(chan struct{}, 1),
		lastStep: newLastStep(),
		stop:     func() {},
	}
	if f.db, err = t.openPQ(); err != nil {
		return nil, err
	}
	_, err = f.db.ExecContext(ctx, t.sql(floorSchema))
	prepare := func(statement string) (prepared *sql.Stmt) {
		if err == nil {
			prepared, err = f.db.PrepareContext(ctx, t.sql(statement)) //nolint:sqlclosecheck // closed with the pool
		}
		return prepared
	}
	f.saveMany, f.saveOne, f.insertBusiness = prepare(floorSaveMany), prepare(floorSaveOne), prepare(t.businessInsert())
	return f, err
}

func (f *floor) enqueue(ctx context.Context, batch []payload) error {
	encoded, err := json.Marshal(batch)
	if err == nil {
		_, err = f.db.ExecContext(ctx, f.trial.sql(floorInsert), string(encoded))
	}
	return err
}

// fillIdle gives idle instances negative ids, which keeps them out of count.
func (f *floor) fillIdle(ctx context.Context, finished, sleeping int) error {
	_, err := f.db.ExecContext(ctx, f.trial.sql(`
		INSERT INTO {schema}.instance (id, payload, next_attempt_at)
		SELECT -n, jsonb_build_object('note', $3::text), CASE WHEN n > $1 THEN now() + interval '1 year' END
		FROM generate_series(1, $1::int + $2::int) n`), finished, sleeping, note)
	return err
}

func (f *floor) start(ctx context.Context) error {
	ctx, f.stop = context.WithCancel(ctx)
	f.spawn(ctx, f.claimLoop)
	// Two, so that one encodes its batch while the other waits for the server.
	f.spawn(ctx, f.writeLoop)
	f.spawn(ctx, f.writeLoop)
	return nil
}

func (f *floor) spawn(ctx context.Context, work func(context.Context) error) {
	f.running.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			f.trial.abort(err)
		}
	})
}

func (f *floor) claimLoop(ctx context.Context) error {
	for ctx.Err() == nil {
		wait := time.Millisecond // for slots to come free
		if free := inFlight - len(f.slots); free >= inFlight/10 {
			claimed, err := f.claim(ctx, free)
			if err != nil {
				return err
			}
			if claimed < free {
				wait = 100 * time.Millisecond
			}
		}
		select {
		case <-time.After(wait):
		case <-f.nudge:
		case <-ctx.Done():
		}
	}
	return nil
}

func (f *floor) claim(ctx context.Context, limit int) (claimed int, err error) {
	rows, err := f.db.QueryContext(ctx, f.trial.sql(floorClaim), limit)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for ; rows.Next(); claimed++ {
		var encoded []byte
		if err := rows.Scan(&encoded); err != nil {
			return 0, err
		}
		f.slots <- struct{}{}
		f.spawn(ctx, func(ctx context.Context) error { return f.runInstance(ctx, encoded) })
	}
	return claimed, rows.Err()
}

func (f *floor) runInstance(ctx context.Context, stored []byte) error {
	defer func() { <-f.slots }()
	var p payload
	if err := json.Unmarshal(stored, &p); err != nil {
		return err
	}
	save := f.saveInGroup
	if f.trial.transactional {
		save = f.saveWithBusinessRow
	}
	for range stepsPerInstance {
		f.trial.step(&p)
		encoded, err := json.Marshal(p)
		if err == nil {
			err = save(ctx, p, string(encoded))
		}
		if err != nil {
			return err
		}
	}
	f.lastStep.reached()
	return nil
}

func (f *floor) saveWithBusinessRow(ctx context.Context, p payload, encoded string) error {
	tx, err := f.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Stmt(f.insertBusiness).Exec(p.ID, p.Steps); err != nil { //nolint:sqlclosecheck // closed with tx
		return err
	}
	if _, err := tx.Stmt(f.saveOne).Exec(p.ID, p.Steps, encoded, stepsPerInstance); err != nil { //nolint:sqlclosecheck // closed with tx
		return err
	}
	return tx.Commit()
}

func (f *floor) saveInGroup(ctx context.Context, p payload, encoded string) error {
	saved := make(chan struct{})
	f.finished <- finishedStep{p, encoded, saved}
	select {
	case <-saved:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *floor) writeLoop(ctx context.Context) error {
	for {
		select {
		case first := <-f.finished:
			if err := f.write(ctx, f.withQueued(first)); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// withQueued makes a batch of what is there, and never waits for more.
func (f *floor) withQueued(batch ...finishedStep) []finishedStep {
	for {
		select {
		case next := <-f.finished:
			batch = append(batch, next)
		default:
			return batch
		}
	}
}

func (f *floor) write(ctx context.Context, batch []finishedStep) error {
	var ids, steps pq.Int64Array
	var payloads pq.StringArray
	for _, s := range batch {
		ids, steps = append(ids, int64(s.payload.ID)), append(steps, int64(s.payload.Steps))
		payloads = append(payloads, s.encoded)
	}
	if _, err := f.saveMany.ExecContext(ctx, ids, steps, payloads, stepsPerInstance); err != nil {
		return fmt.Errorf("save %d steps: %w", len(batch), err)
	}
	for _, s := range batch {
		close(s.saved)
	}
	return nil
}

func (f *floor) runOne(ctx context.Context, p payload) error {
	if err := f.enqueue(ctx, []payload{p}); err != nil {
		return err
	}
	select {
	case f.nudge <- struct{}{}:
	default:
	}
	return f.lastStep.await(ctx)
}

func (f *floor) busy(ctx context.Context) (bool, error) {
	return f.trial.exists(ctx, "SELECT FROM {schema}.instance WHERE id >= 0 AND next_attempt_at < now() + interval '1 day'")
}

func (f *floor) count(ctx context.Context) (stored, finished, steps int, err error) {
	err = f.trial.db.QueryRowContext(ctx, f.trial.sql(`SELECT
		(SELECT count(*) FROM {schema}.instance WHERE id >= 0),
		(SELECT count(*) FROM {schema}.instance WHERE id >= 0 AND next_attempt_at IS NULL),
		(SELECT count(*) FROM {schema}.log)`)).Scan(&stored, &finished, &steps)
	return stored, finished, steps, err
}

func (f *floor) close() error {
	f.stop()
	f.running.Wait()
	return f.db.Close()
}
