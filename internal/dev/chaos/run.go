//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/audit"
	"github.com/steptable/steptable/internal/dev/chaos/bank"
	"github.com/steptable/steptable/orchestrator"
)

const (
	batchSize = 50
	// maxLive holds starts back, so that faults are spread over the work and not just over the starts.
	maxLive = 600
	// faultTimeout bounds one fault and its mending.
	faultTimeout = 3 * time.Minute
)

var errStalled = errors.New("no saga has finished for too long")

type run struct {
	options
	cluster  cluster
	callers  callers
	observer *sql.DB
	began    time.Time

	// started counts accepted starts, and finished how many of them are known to have ended.
	started, finished atomic.Int64
	struck, accepted  tally
}

// runOnce performs and audits one run, on workers built with the edits.
func runOnce(ctx context.Context, o options, edits []edit) (findings audit.Findings, err error) {
	dir, err := os.MkdirTemp("", "steptable-chaos-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // nothing more can be done
	binary, err := buildWorker(ctx, dir, edits)
	if err != nil {
		return nil, err
	}
	ledger := bank.NewLedger(o.seed)
	server := httptest.NewServer(ledger)
	defer server.Close()

	r := &run{options: o}
	defer func() { err = errors.Join(err, r.cluster.stop()) }()
	if err := r.cluster.start(ctx, o, binary, server.URL); err != nil {
		return nil, err
	}
	disconnect, err := r.connect()
	if err != nil {
		return nil, err
	}
	defer disconnect()

	r.began = time.Now()
	trouble := r.perform(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	took := time.Since(r.began)
	for _, replica := range r.cluster.replicas {
		trouble = errors.Join(trouble, replica.checkAlive())
		replica.kill()
	}
	server.Close() // it waits for the postings that are still on their way
	statement := ledger.Statement()
	evidence, err := audit.Gather(ctx, r.observer, r.callers.promises, statement)
	if err != nil {
		return nil, errors.Join(trouble, err)
	}
	findings = evidence.Check()
	if trouble != nil {
		findings.Add(audit.Progress, "%v", trouble)
	}
	r.report(evidence, statement, findings, took)
	return findings, nil
}

func (r *run) connect() (disconnect func(), err error) {
	if r.observer, err = sql.Open("postgres", r.cluster.observer.URL); err != nil {
		return nil, err
	}
	db, err := sql.Open("postgres", r.cluster.callers.URL)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(12)
	db.SetMaxIdleConns(12)
	engine, err := orchestrator.New(db, orchestrator.Config{Lease: lease})
	if err != nil {
		return nil, err
	}
	r.callers = callers{
		engine: engine, transfers: orchestrator.Open[bank.Transfer](engine, bank.Process),
		random: rand.New(rand.NewPCG(r.seed, 1)), accepted: &r.accepted,
	}
	return func() { _, _ = db.Close(), r.observer.Close() }, nil
}

// perform returns when every saga has ended, or with the reason why it gave up.
func (r *run) perform(parent context.Context) error {
	ctx, giveUp := context.WithCancelCause(parent)
	var background sync.WaitGroup
	defer background.Wait()
	defer giveUp(nil)
	background.Go(func() { r.callers.operate(ctx) })
	background.Go(func() { giveUp(r.watch(ctx)) })

	if err := r.loadAndStrike(ctx, parent, giveUp); err != nil {
		giveUp(err)
	}
	r.callers.errands.Wait()
	r.awaitLive(ctx, 0)
	return context.Cause(ctx)
}

// loadAndStrike gives each fault an equal share of the sagas, and causes it just
// after they have started. A fault is mended, under mending, even if ctx ends.
func (r *run) loadAndStrike(ctx, mending context.Context, giveUp func(error)) error {
	var busy [layers]sync.WaitGroup
	defer func() {
		for i := range busy {
			busy[i].Wait()
		}
	}()
	for i, f := range schedule(rand.New(rand.NewPCG(r.seed, 2)), r.faults) {
		if time.Since(r.began) > r.limit {
			return nil
		}
		share := (i+1)*r.sagas/r.faults - int(r.started.Load())
		// The last batches wait for the layer's previous fault, so that this one finds work to strike.
		last := min(share, 3*batchSize)
		if err := r.load(ctx, share-last); err != nil {
			return err
		}
		busy[f.layer].Wait()
		if err := r.load(ctx, last); err != nil {
			return err
		}
		busy[f.layer].Go(func() {
			if err := r.strike(mending, f, rand.New(rand.NewPCG(r.seed, uint64(3+i)))); err != nil {
				giveUp(fmt.Errorf("%s: %w", f.name, err))
			}
		})
	}
	return nil
}

func (r *run) load(ctx context.Context, n int) error {
	for ; n > 0; n -= batchSize {
		r.awaitLive(ctx, maxLive)
		if err := r.callers.start(ctx, min(n, batchSize)); err != nil {
			return err
		}
		r.started.Add(int64(min(n, batchSize)))
	}
	return nil
}

func (r *run) strike(ctx context.Context, f fault, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(ctx, faultTimeout)
	defer cancel()
	pause(ctx, between(random, 50*time.Millisecond, 200*time.Millisecond))
	if r.verbose {
		fmt.Printf("%7.1fs %s, with %d sagas live\n", time.Since(r.began).Seconds(), f.name, r.live())
	}
	r.struck.add(f.name, 1)
	return f.cause(&r.cluster, ctx, random)
}

func (r *run) live() int64 { return r.started.Load() - r.finished.Load() }

func (r *run) awaitLive(ctx context.Context, most int64) {
	for r.live() > most && pause(ctx, 20*time.Millisecond) {
	}
}

// watch keeps count of finished sagas, and returns if the count stands still.
func (r *run) watch(ctx context.Context) error {
	moved, printed := time.Now(), time.Now()
	for pause(ctx, 200*time.Millisecond) {
		// Read first: a saga that starts meanwhile then makes the count too low, never too high.
		started := r.started.Load()
		var live int64 // a saga counts until its advice, which has the same key, has finished too
		err := r.observer.QueryRowContext(ctx, `SELECT count(DISTINCT business_key) FROM steptable.process_instance WHERE finished_at IS NULL AND parent_id IS NULL`).Scan(&live)
		if err == nil && (started-live > r.finished.Load() || live == 0) {
			r.finished.Store(started - live)
			moved = time.Now()
		}
		if time.Since(moved) > r.stall {
			return errors.Join(errStalled, err)
		}
		if time.Since(printed) > 30*time.Second {
			printed = time.Now()
			fmt.Printf("%7.1fs %d sagas finished, %d faults\n", time.Since(r.began).Seconds(), r.finished.Load(), r.struck.total())
		}
	}
	return nil
}
