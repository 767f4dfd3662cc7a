package main

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"time"
)

// The same for every engine.
const (
	stepsPerInstance = 5
	poolSize         = 20
	inFlight         = 1000
	callers          = 16
)

var stepNames = [stepsPerInstance]string{"one", "two", "three", "four", "five"}

// engine is one system under test, installed in a schema of its own.
type engine interface {
	// enqueue stores new instances. They do not run before start.
	enqueue(ctx context.Context, batch []payload) error
	// start begins to run instances in the background.
	start(ctx context.Context) error
	// runOne starts an instance and returns once its last step is durable.
	runOne(ctx context.Context, p payload) error
	// busy reports whether an instance is unfinished. It is polled while the
	// clock runs, so it must be cheap.
	busy(ctx context.Context) (bool, error)
	// count reads from the engine's tables how many instances are stored, how many
	// have finished and how many steps are on record. Idle rows are left out.
	count(ctx context.Context) (stored, finished, steps int, err error)
	// close stops the engine, started or not, and closes its pool.
	close() error
}

// starter is an engine that can run the workloads in which callers start instances.
type starter interface {
	// startOne returns once the instance is durable. If the trial is inHostTx, it
	// commits the start together with a business row.
	startOne(ctx context.Context, p payload) error
}

// signaller is an engine that can run signals. Its instances wait for one signal, and then finish.
type signaller interface {
	starter
	// waiting counts the instances that have come to their wait.
	waiting(ctx context.Context) (int, error)
	signal(ctx context.Context, p payload) error
}

// idleFiller is an engine that can run idleDrain.
type idleFiller interface {
	// fillIdle stores instances that have finished or will sleep past the trial.
	fillIdle(ctx context.Context, finished, sleeping int) error
}

// entrant describes an engine to the harness.
type entrant struct {
	name      string
	peer      bool // ratios are taken against the best peer
	workloads []workload
	open      func(context.Context, *trial) (engine, error)
}

// entrants is filled by each engine's own file.
var entrants []entrant

// trial is one measurement, as an engine sees it.
type trial struct {
	workload
	url    string
	schema string // exists, and holds only the business table
	// schemas are those that steptable is installed in.
	schemas []string
	db      *sql.DB // the harness's own connections, for busy and count

	abort    context.CancelCauseFunc // ends the trial with an error from the background
	stepsRun atomic.Int64
}

// payload is about 200 bytes as JSON.
type payload struct {
	ID    int    `json:"id"`
	Steps int    `json:"steps"`
	Note  string `json:"note"`
}

var note = strings.Repeat("0123456789", 17)

func newPayload(id int) payload { return payload{ID: id, Note: note} }

// step is the body of every step of every engine.
func (t *trial) step(p *payload) {
	p.Steps++
	t.stepsRun.Add(1)
}

// businessInsert is what each step of a transactional workload executes, with
// the payload's ID and Steps, in the transaction of its checkpoint.
func (t *trial) businessInsert() string {
	return t.sql("INSERT INTO {schema}.business (instance, step) VALUES ($1, $2)")
}

// stepAll is step for a batch, and returns the arguments of businessInsertMany.
func (t *trial) stepAll(items []*payload) (ids, steps []int64) {
	for _, p := range items {
		t.step(p)
		ids, steps = append(ids, int64(p.ID)), append(steps, int64(p.Steps))
	}
	return ids, steps
}

func (t *trial) businessInsertMany() string {
	return t.sql("INSERT INTO {schema}.business (instance, step) SELECT unnest($1::int[]), unnest($2::int[])")
}

// sql puts the trial's schema into a statement.
func (t *trial) sql(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", t.schema)
}

// exists reports whether a query returns a row.
func (t *trial) exists(ctx context.Context, query string) (found bool, err error) {
	err = t.db.QueryRowContext(ctx, t.sql("SELECT EXISTS ("+query+")")).Scan(&found)
	return found, err
}

// peerPoll is the poll interval at which the peers do best.
func (t *trial) peerPoll() time.Duration {
	if t.shape == oneAtATime {
		return time.Millisecond
	}
	return 100 * time.Millisecond
}

// lastStep tells runOne that an instance's last step is durable. Unlike waiting
// for the engine's own notice, it charges a peer nothing for marking the
// instance finished.
type lastStep chan struct{}

func newLastStep() lastStep { return make(lastStep, 1) }

func (l lastStep) reached() {
	select {
	case l <- struct{}{}:
	default: // nobody waits in a drain
	}
}

func (l lastStep) await(ctx context.Context) error {
	select {
	case <-l:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
