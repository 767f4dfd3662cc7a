package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps"
)

const batchSize = 500

var (
	zeroDrain     = workload{name: "zerodrain", instances: 20_000, variantOf: "drain"}
	poolerDrain   = workload{name: "poolerdrain", instances: 20_000, variantOf: "drain"}
	poolerLatency = workload{name: "poolerlatency", instances: 200, variantOf: "latency", shape: oneAtATime}
	batchDrain    = workload{name: "batchdrain", instances: 20_000, variantOf: "txdrain", transactional: true}
	limitDrain    = workload{name: "limitdrain", instances: 400, variantOf: "drain"}
	encryptedFlow = workload{name: "encryptedflow", instances: flow.instances, variantOf: "flow", shape: flowing}

	shardedFlow        = workload{name: "shardedflow", instances: flow.instances, variantOf: "flow", shape: flowing}
	partitionedFlow    = workload{name: "partitionedflow", instances: flow.instances, variantOf: "flow", shape: flowing}
	partitionedTxDrain = workload{name: "partitionedtxdrain", instances: txDrain.instances, variantOf: "txdrain", transactional: true}

	steptableWorkloads = slices.Concat(common, []workload{encryptedFlow, shardedFlow, partitionedFlow, partitionedTxDrain, signals, zeroDrain, batchDrain, limitDrain, poolerLatency, poolerDrain, idleDrain, snapshotDrain})

	wake = steps.NewSignal[int]("wake")
)

func init() {
	entrants = append(entrants, entrant{name: "steptable", open: openSteptable, workloads: steptableWorkloads})
}

type steptable struct {
	trial          *trial
	db             *sql.DB
	engine         *orchestrator.Engine
	process        *orchestrator.Process[payload]
	insertBusiness *sql.Stmt

	running sync.WaitGroup
	stop    context.CancelFunc
}

// config is the zero Config, but for the schema, unless the workload calls for more.
func (s *steptable) config() orchestrator.Config {
	config := orchestrator.Config{Schema: s.trial.schema}
	switch s.trial.name {
	case encryptedFlow.name:
		config.Keys = encryption.Local{encryption.NewKey("bench")}
	case shardedFlow.name:
		config.Shards = shards.Layout{By: shards.Key, Count: 2}
	case txDrain.name, partitionedTxDrain.name:
		config.TxConcurrency = poolSize - 5 // the engine keeps four, and its sweeper needs one
	case poolerLatency.name, poolerDrain.name:
		config.Pooler = orchestrator.TransactionPooler
	case drain.name, batchDrain.name, idleDrain.name, snapshotDrain.name:
		config.Concurrency = inFlight
	}
	return config
}

func openSteptable(ctx context.Context, t *trial) (_ engine, err error) {
	s := &steptable{trial: t, stop: func() {}}
	if s.db, err = t.openPQ(); err != nil {
		return nil, err
	}
	if s.insertBusiness, err = s.db.PrepareContext(ctx, t.businessInsert()); err != nil { //nolint:sqlclosecheck // closed with the pool
		return s, err
	}
	return s, s.register(ctx, func(name string) steps.Step[payload] {
		if t.name == batchDrain.name {
			return steps.TxBatch(name, batchSize, s.batchStep)
		}
		return steps.Tx(name, s.txStep)
	})
}

// register makes the engine and its process. inTx makes a step of a transactional workload.
func (s *steptable) register(ctx context.Context, inTx func(name string) steps.Step[payload]) (err error) {
	config := s.config()
	if s.trial.schemas, err = config.Shards.Schemas(config.Schema); err != nil {
		return err
	}
	if err := migrations.Up(ctx, s.db, migrations.Config{Schema: config.Schema, Shards: config.Shards}); err != nil {
		return err
	}
	if err := devpg.Distribute(ctx, s.db, s.trial.schemas...); err != nil {
		return err
	}
	if s.engine, err = orchestrator.New(s.db, config); err != nil {
		return err
	}
	if s.trial.name == partitionedFlow.name || s.trial.name == partitionedTxDrain.name {
		if err := s.partitionLog(ctx); err != nil {
			return err
		}
	}
	s.process, err = orchestrator.Register(ctx, s.engine, steps.Define("bench", s.steps(inTx)...))
	return err
}

// partitionLog gives the log 100 partitions, about as many as a retention of three months keeps.
func (s *steptable) partitionLog(ctx context.Context) error {
	err := s.engine.Sweeper().PartitionLog(ctx, 24*time.Hour)
	for n := 0; n < 94 && err == nil; n++ {
		_, err = s.db.ExecContext(ctx, fmt.Sprintf(`CREATE TABLE %[1]s.log_%[2]d PARTITION OF %[1]s.process_step_log FOR VALUES FROM ('f%031[2]x') TO ('f%031[3]x')`, s.trial.schema, n, n+1))
	}
	return err
}

func (s *steptable) steps(inTx func(name string) steps.Step[payload]) (all []steps.Step[payload]) {
	if s.trial.shape == signalling {
		return append(all, steps.Wait("wait", steps.On(wake, func(p *payload, _ int) { s.trial.step(p) })))
	}
	for _, name := range stepNames {
		switch {
		case s.trial.name == limitDrain.name:
			all = append(all, steps.Call(name, s.callStep).Limit(steps.Limit{Name: "bench", AtOnce: 5}))
		case s.trial.transactional:
			all = append(all, inTx(name))
		default:
			all = append(all, steps.Call(name, s.callStep))
		}
	}
	return all
}

func (s *steptable) callStep(_ context.Context, p *payload) error {
	s.trial.step(p)
	return nil
}

func (s *steptable) txStep(ctx context.Context, tx *sqlx.Tx, p *payload) error {
	s.trial.step(p)
	_, err := tx.StmtContext(ctx, s.insertBusiness).ExecContext(ctx, p.ID, p.Steps) //nolint:sqlclosecheck // closed with tx
	return err
}

func (s *steptable) batchStep(ctx context.Context, tx *sqlx.Tx, items []*payload) error {
	ids, numbers := s.trial.stepAll(items)
	_, err := tx.ExecContext(ctx, s.trial.businessInsertMany(), pq.Array(ids), pq.Array(numbers))
	return err
}

func businessKey(p payload) string { return "order-" + strconv.Itoa(p.ID) }

func (s *steptable) enqueue(ctx context.Context, batch []payload) error {
	requests := make([]orchestrator.Request[payload], len(batch))
	for i, p := range batch {
		requests[i] = orchestrator.Request[payload]{BusinessKey: businessKey(p), Payload: p}
	}
	_, err := s.process.StartMany(ctx, requests)
	return err
}

// fillIdle copies a real row, of the process and version under test, so that the
// sleepers share the drain's own part of the index. The copies have no history.
func (s *steptable) fillIdle(ctx context.Context, finished, sleeping int) error {
	_, err := s.process.StartWith(ctx, orchestrator.Request[payload]{BusinessKey: "idle", Payload: newPayload(0), At: time.Now().AddDate(1, 0, 0)})
	if err != nil {
		return err
	}
	_, err = s.db.ExecContext(ctx, s.trial.sql(`
		INSERT INTO {schema}.process_instance (id, created_at, updated_at, process, process_version, generation, priority, business_key,
			state_format, current_step, status, next_attempt_at, finished_at, state, payload)
		SELECT lpad(to_hex(n), 32, '0')::uuid, created_at, updated_at, process, process_version, 1, 0, 'idle-' || n,
			state_format, current_step, CASE WHEN n > $1 THEN status ELSE 'DONE' END,
			CASE WHEN n > $1 THEN next_attempt_at + n * interval '1 second' END, CASE WHEN n <= $1 THEN created_at END, state, payload
		FROM {schema}.process_instance, generate_series(1, $1::int + $2::int) n WHERE business_key = 'idle'`), finished, sleeping)
	return err
}

func (s *steptable) start(ctx context.Context) error {
	ctx, s.stop = context.WithCancel(ctx)
	s.running.Go(func() {
		if err := s.engine.Run(ctx); err != nil {
			s.trial.abort(err)
		}
	})
	return nil
}

func (s *steptable) startOne(ctx context.Context, p payload) error {
	if !s.trial.inHostTx {
		_, err := s.process.Start(ctx, businessKey(p), p)
		return err
	}
	tx, err := s.db.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Stmt(s.insertBusiness).Exec(p.ID, p.Steps); err != nil { //nolint:sqlclosecheck // closed with tx
		return err
	}
	if _, err := s.process.WithTx(tx).Start(ctx, businessKey(p), p); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *steptable) signal(ctx context.Context, p payload) error {
	return s.process.Signal(ctx, businessKey(p), wake.With("1", p.ID))
}

func (s *steptable) waiting(ctx context.Context) (n int, err error) {
	err = s.trial.db.QueryRowContext(ctx, s.trial.sql(`SELECT count(*) FROM {schema}.process_instance WHERE status = 'WAITING'`)).Scan(&n)
	return n, err
}

// runOne, unlike the peers', includes marking the instance finished and reading it back.
func (s *steptable) runOne(ctx context.Context, p payload) error {
	if _, err := s.process.Start(ctx, businessKey(p), p); err != nil {
		return err
	}
	result, err := s.process.Await(ctx, businessKey(p))
	if err == nil && result.Payload.Steps != stepsPerInstance {
		return fmt.Errorf("the payload shows %d steps", result.Payload.Steps)
	}
	return err
}

func (s *steptable) busy(ctx context.Context) (bool, error) {
	for _, schema := range s.trial.schemas {
		busy, err := s.trial.exists(ctx, "SELECT FROM "+schema+".process_instance WHERE finished_at IS NULL AND status = 'RUNNING' ORDER BY process DESC, process_version DESC, id DESC LIMIT 1 OFFSET 0")
		if busy || err != nil {
			return busy, err
		}
	}
	return false, nil
}

func (s *steptable) count(ctx context.Context) (stored, finished, steps int, err error) {
	for i := 0; i < len(s.trial.schemas) && err == nil; i++ {
		err = s.trial.db.QueryRowContext(ctx, strings.ReplaceAll(`SELECT
			$2 + (SELECT count(*) FROM {schema}.process_instance WHERE business_key LIKE 'order-%'),
			$3 + (SELECT count(*) FROM {schema}.process_instance WHERE status = 'DONE' AND (payload->>'steps')::int = $1 AND $1 > 0),
			$4 + (SELECT count(*) FROM {schema}.process_step_log WHERE outcome IN ('OK', 'SIGNAL'))`, "{schema}", s.trial.schemas[i]),
			s.trial.steps(), stored, finished, steps).Scan(&stored, &finished, &steps)
	}
	if err == nil && s.trial.name == encryptedFlow.name {
		finished, err = s.countEncrypted(ctx)
	}
	return stored, finished, steps, err
}

// countEncrypted counts the finished instances whose payload, which SQL cannot read, shows every step.
func (s *steptable) countEncrypted(ctx context.Context) (n int, err error) {
	done := orchestrator.Filter{Statuses: []orchestrator.Status{orchestrator.StatusDone}, PayloadField: "steps", PayloadValue: strconv.Itoa(s.trial.steps())}
	for page, first := (orchestrator.Page{}), true; err == nil && (first || page.Next != ""); first = false {
		page, err = s.engine.List(ctx, done, page.Next, 1000)
		n += len(page.Instances)
	}
	return n, err
}

func (s *steptable) close() error {
	s.stop()
	s.running.Wait()
	return s.db.Close()
}
