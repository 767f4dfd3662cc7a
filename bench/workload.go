package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// workload is what an engine is asked to do.
type workload struct {
	name      string
	instances int    // unless -n says otherwise
	variantOf string // the workload whose figures this one is compared with

	oneAtATime    bool // time single instances on an idle engine, not a backlog
	transactional bool // each step also inserts a business row
	idleRows      bool // the engine must be an idleFiller
	oldSnapshot   bool // a transaction holds back vacuum throughout
}

var (
	drain         = workload{name: "drain", instances: 20_000}
	txDrain       = workload{name: "txdrain", instances: 5_000, transactional: true}
	latency       = workload{name: "latency", instances: 200, oneAtATime: true}
	idleDrain     = workload{name: "idledrain", instances: 20_000, variantOf: "drain", idleRows: true}
	snapshotDrain = workload{name: "snapshotdrain", instances: 100_000, variantOf: "drain", oldSnapshot: true}
)

// warmUps are run before latency is timed, to open connections and fill caches.
const warmUps = 10

// loadBacklog enqueues in small batches, so that memory does not grow with n.
func loadBacklog(ctx context.Context, e engine, n int) error {
	const batchSize = 500
	for first := 0; first < n; first += batchSize {
		batch := make([]payload, min(batchSize, n-first))
		for i := range batch {
			batch[i] = newPayload(first + i)
		}
		if err := e.enqueue(ctx, batch); err != nil {
			return fmt.Errorf("enqueue: %w", err)
		}
	}
	return nil
}

// awaitFinished returns when the database says that n instances have finished.
// It asks only once their steps have run, so as not to load the server.
func awaitFinished(ctx context.Context, t *trial, e engine, n int) error {
	for {
		if t.stepsRun.Load() >= int64(n*stepsPerInstance) {
			if busy, err := e.busy(ctx); err != nil || !busy {
				return err
			}
		}
		if err := pause(ctx, 2*time.Millisecond); err != nil {
			return fmt.Errorf("after %d of %d steps: %w", t.stepsRun.Load(), n*stepsPerInstance, err)
		}
	}
}

// timeEach runs n instances one after another and returns their times, sorted.
func timeEach(ctx context.Context, e engine, n int) ([]time.Duration, error) {
	times := make([]time.Duration, warmUps+n)
	for i := range times {
		// Let the engine fall idle, out of step with any timer of its own.
		if err := pause(ctx, 10*time.Millisecond+rand.N(10*time.Millisecond)); err != nil {
			return nil, err
		}
		began := time.Now()
		if err := e.runOne(ctx, newPayload(i)); err != nil {
			return nil, err
		}
		times[i] = time.Since(began)
	}
	times = times[warmUps:]
	slices.Sort(times)
	return times, nil
}

// verify checks that all the work of n instances was done, and done once.
func verify(ctx context.Context, t *trial, e engine, n int) error {
	instances, steps, err := e.count(ctx)
	if err != nil {
		return err
	}
	var businessRows, wantRows int
	if err := t.db.QueryRowContext(ctx, t.sql("SELECT count(*) FROM {schema}.business")).Scan(&businessRows); err != nil {
		return err
	}
	wantSteps := n * stepsPerInstance
	if t.transactional {
		wantRows = wantSteps
	}
	for _, check := range []struct {
		what      string
		got, want int
	}{
		{"finished instances", instances, n},
		{"steps run", int(t.stepsRun.Load()), wantSteps},
		{"steps on record", steps, wantSteps},
		{"business rows", businessRows, wantRows},
	} {
		if check.got != check.want {
			return fmt.Errorf("counted %d %s, want %d", check.got, check.what, check.want)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
