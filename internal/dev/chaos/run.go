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
	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/orchestrator"
)

const (
	batchSize = 50
	// maxLive holds starts back, so that faults are spread over the work and not just over the starts.
	maxLive = 600
	// everyFault is how many faults it takes to have one of each kind.
	everyFault = 8
	// faultTimeout bounds one fault and its mending.
	faultTimeout = 3 * time.Minute
)

var errStalled = errors.New("no saga has finished for too long")

type run struct {
	options
	schemas []string
	cluster cluster
	callers callers
	// db is the callers' pool.
	db, observer *sql.DB
	archive      *audit.Archive
	began        time.Time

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

	r := &run{options: o, archive: audit.NewArchive()}
	archive := httptest.NewServer(r.archive)
	defer archive.Close()
	if r.schemas, err = o.layout.Schemas(""); err != nil {
		return nil, err
	}
	flags := []string{"-ledger", server.URL, "-shards=" + o.layout.String(), fmt.Sprintf("-v=%t", o.verbose), fmt.Sprintf("-encrypt=%t", o.encrypt)}
	if o.retention {
		flags = append(flags, "-archive", archive.URL)
	}
	defer func() { err = errors.Join(err, r.cluster.stop()) }()
	if err := r.cluster.start(ctx, o, binary, flags...); err != nil {
		return nil, err
	}
	disconnect, err := r.connect()
	if err != nil {
		return nil, err
	}
	defer disconnect()

	if o.database == "" {
		fmt.Println("to look at the tables meanwhile: psql", r.cluster.observer.URL)
	}
	citus, err := devpg.HasCitus(ctx, r.observer)
	if err != nil {
		return nil, err
	}
	r.partitions = r.partitions && !citus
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
	archive.Close()
	sources := audit.Sources{DB: r.observer, Schemas: r.schemas, Archive: r.archive, Promises: r.callers.promises, Ledger: ledger.Statement()}
	if o.encrypt {
		sources.Keys = map[string][]byte{}
		for _, key := range bank.Original.Keys() {
			sources.Keys[key.Name] = key.Secret
		}
	}
	evidence, err := audit.Gather(ctx, sources)
	if err != nil {
		return nil, errors.Join(trouble, err)
	}
	findings = evidence.Check()
	if trouble != nil {
		findings.Add(audit.Progress, "%v", trouble)
	}
	r.report(evidence, sources.Ledger, findings, took)
	return findings, nil
}

func (r *run) connect() (disconnect func(), err error) {
	if r.observer, err = sql.Open("postgres", r.cluster.observer.URL); err != nil {
		return nil, err
	}
	if r.db, err = sql.Open("postgres", r.cluster.callers.URL); err != nil {
		return nil, err
	}
	r.db.SetMaxOpenConns(12)
	r.db.SetMaxIdleConns(12)
	engine, err := orchestrator.New(r.db, r.config(bank.Original))
	if err != nil {
		return nil, err
	}
	r.callers = callers{
		engine: engine, transfers: orchestrator.Open[bank.Transfer](engine, bank.Process),
		random: rand.New(rand.NewPCG(r.seed, 1)), plain: r.plain, layout: r.layout, accepted: &r.accepted, archive: r.archive,
	}
	return func() { _, _ = r.db.Close(), r.observer.Close() }, nil
}

// config is for an engine of the callers or the operator.
func (r *run) config(release bank.Release) orchestrator.Config {
	config := orchestrator.Config{Lease: lease, Shards: r.layout.Layout}
	if r.encrypt {
		config.Keys = release.Keys()
	}
	return config
}

// perform returns when every saga has ended, or with the reason why it gave up.
func (r *run) perform(parent context.Context) error {
	ctx, giveUp := context.WithCancelCause(parent)
	var background sync.WaitGroup
	defer background.Wait()
	defer giveUp(nil)
	background.Go(func() { r.callers.operate(ctx) })
	background.Go(func() { giveUp(r.watch(ctx)) })
	if r.encrypt {
		background.Go(func() { giveUp(r.rotateKeys(ctx, r.db)) })
	}

	if err := r.loadAndStrike(ctx, parent, giveUp); err != nil {
		giveUp(err)
	}
	r.callers.errands.Wait()
	r.awaitLive(ctx, 0)
	// A worker that was killed while it pruned keeps the others from it for a minute.
	for r.retention && r.faults >= everyFault && r.archive.Len() == 0 && time.Since(r.began) < 3*time.Minute && pause(ctx, 200*time.Millisecond) {
	}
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
	if r.partitions {
		if err := r.load(ctx, min(batchSize, r.sagas/r.faults)); err != nil {
			return err
		}
		if err := r.callers.engine.Sweeper().PartitionLog(ctx, r.span); err != nil {
			return fmt.Errorf("partition the log: %w", err)
		}
	}
	for i, f := range schedule(rand.New(rand.NewPCG(r.seed, 2)), r.faults) {
		if time.Since(r.began) > r.limit {
			return nil
		}
		if f.layer == database && r.database != "" {
			f = kill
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

// countLive counts a saga until its advice, which has the same key and so the same schema, has finished too.
func (r *run) countLive(ctx context.Context) (live int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, r.stall)
	defer cancel()
	for _, schema := range r.schemas {
		var n int64
		err := r.observer.QueryRowContext(ctx, `SELECT count(DISTINCT business_key) FROM `+schema+`.process_instance WHERE finished_at IS NULL AND parent_id IS NULL`).Scan(&n)
		if err != nil {
			return 0, err
		}
		live += n
	}
	return live, nil
}

// watch keeps count of finished sagas, and returns if the count stands still.
func (r *run) watch(ctx context.Context) error {
	moved, printed := time.Now(), time.Now()
	for pause(ctx, 200*time.Millisecond) {
		// Read first: a saga that starts meanwhile then makes the count too low, never too high.
		started := r.started.Load()
		live, err := r.countLive(ctx)
		if err == nil && (started-live > r.finished.Load() || live == 0) {
			r.finished.Store(started - live)
			moved = time.Now()
		}
		if time.Since(moved) > r.stall {
			return errors.Join(errStalled, err)
		}
		if time.Since(printed) > 30*time.Second {
			printed = time.Now()
			fmt.Printf("%7.1fs %d sagas finished, %d faults, %d instances archived\n", time.Since(r.began).Seconds(), r.finished.Load(), r.struck.total(), r.archive.Len())
		}
	}
	return nil
}
