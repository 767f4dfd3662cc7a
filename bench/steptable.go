package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var (
	zeroDrain     = workload{name: "zerodrain", instances: 20_000, variantOf: "drain"}
	poolerDrain   = workload{name: "poolerdrain", instances: 20_000, variantOf: "drain"}
	poolerLatency = workload{name: "poolerlatency", instances: 200, variantOf: "latency", oneAtATime: true}
)

func init() {
	entrants = append(entrants, entrant{name: "steptable", open: openSteptable, workloads: []workload{drain, zeroDrain, txDrain, latency, poolerDrain, poolerLatency, idleDrain, snapshotDrain}})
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
	case zeroDrain.name, latency.name:
	case txDrain.name:
		config.TxConcurrency = poolSize - 5 // the engine keeps four, and its sweeper needs one
	case poolerLatency.name, poolerDrain.name:
		config.Pooler = orchestrator.TransactionPooler
	default:
		config.Concurrency = inFlight
	}
	return config
}

func openSteptable(ctx context.Context, t *trial) (_ engine, err error) {
	s := &steptable{trial: t, stop: func() {}}
	if s.db, err = t.openPQ(); err != nil {
		return nil, err
	}
	if err := migrations.Up(ctx, s.db, migrations.Config{Schema: t.schema}); err != nil {
		return s, err
	}
	if s.engine, err = orchestrator.New(s.db, s.config()); err != nil {
		return s, err
	}
	if s.insertBusiness, err = s.db.PrepareContext(ctx, t.businessInsert()); err != nil { //nolint:sqlclosecheck // closed with the pool
		return s, err
	}
	var all []steps.Step[payload]
	for _, name := range stepNames {
		if t.transactional {
			all = append(all, steps.Tx(name, s.txStep))
		} else {
			all = append(all, steps.Call(name, s.callStep))
		}
	}
	s.process, err = orchestrator.Register(ctx, s.engine, steps.Define("bench", all...))
	return s, err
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

// runOne goes through the poller, and unlike the peers' includes marking the instance finished and reading it back.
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
	return s.trial.exists(ctx, "SELECT FROM {schema}.process_instance WHERE finished_at IS NULL AND status = 'RUNNING' ORDER BY process DESC, process_version DESC, id DESC LIMIT 1 OFFSET 0")
}

func (s *steptable) count(ctx context.Context) (instances, steps int, err error) {
	err = s.trial.db.QueryRowContext(ctx, s.trial.sql(`SELECT
		(SELECT count(*) FROM {schema}.process_instance WHERE status = 'DONE' AND payload->>'steps' = '5'),
		(SELECT count(*) FROM {schema}.process_step_log WHERE outcome = 'OK')`)).Scan(&instances, &steps)
	return instances, steps, err
}

func (s *steptable) close() error {
	s.stop()
	s.running.Wait()
	return s.db.Close()
}
