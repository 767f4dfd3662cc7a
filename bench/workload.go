package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// shape is what a workload times.
type shape int

const (
	// backlog times stored instances, from the engine's start until all have finished.
	backlog shape = iota
	// oneAtATime times single instances on an idle engine.
	oneAtATime
	// flowing times callers who start instances while the engine runs, until all have finished.
	flowing
	// startsOnly times those callers with the engine stopped.
	startsOnly
	// signalling times senders who wake waiting instances, until all have finished.
	signalling
)

// workload is what an engine is asked to do.
type workload struct {
	name      string
	instances int    // unless -n says otherwise
	variantOf string // the workload whose figures this one is compared with
	shape     shape

	transactional bool          // each step also inserts a business row
	inHostTx      bool          // each start is in a transaction of the caller's, with a business row
	idleRows      bool          // the engine must be an idleFiller
	oldSnapshot   bool          // a transaction holds back vacuum throughout
	delay         time.Duration // is added to each of the engine's round trips
}

var (
	flow          = workload{name: "flow", instances: 10_000, shape: flowing}
	farFlow       = workload{name: "farflow", instances: 4_000, shape: flowing, delay: time.Millisecond}
	starts        = workload{name: "starts", instances: 20_000, shape: startsOnly}
	hostStarts    = workload{name: "hoststarts", instances: 8_000, shape: startsOnly, inHostTx: true}
	signals       = workload{name: "signals", instances: 3_000, shape: signalling}
	drain         = workload{name: "drain", instances: 20_000}
	txDrain       = workload{name: "txdrain", instances: 5_000, transactional: true}
	latency       = workload{name: "latency", instances: 200, shape: oneAtATime}
	farLatency    = workload{name: "farlatency", instances: 100, shape: oneAtATime, delay: time.Millisecond}
	idleDrain     = workload{name: "idledrain", instances: 20_000, variantOf: "drain", idleRows: true}
	snapshotDrain = workload{name: "snapshotdrain", instances: 100_000, variantOf: "drain", oldSnapshot: true}

	// common are the workloads that steptable and both peers run.
	common = []workload{flow, farFlow, starts, hostStarts, drain, txDrain, latency, farLatency}
)

// steps is how many steps each instance runs.
func (w workload) steps() int {
	switch w.shape {
	case startsOnly:
		return 0
	case signalling:
		return 1
	}
	return stepsPerInstance
}

// unit is what the workload's rate counts.
func (w workload) unit() string {
	switch w.shape {
	case startsOnly:
		return "starts"
	case signalling:
		return "signals"
	}
	return "steps"
}

// warmUps are run before latency is timed, to open connections and fill caches.
const warmUps = 10

// loadBacklog enqueues in small batches, so that memory does not grow with n.
func loadBacklog(ctx context.Context, e engine, n int) error {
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

// byCallers has each caller take the next of n numbers, and wait for its call to return.
func byCallers(ctx context.Context, n int, call func(context.Context, payload) error) error {
	var next atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, callers)
	for c := range callers {
		group.Go(func() {
			for id := int(next.Add(1)) - 1; id < n && errs[c] == nil; id = int(next.Add(1)) - 1 {
				errs[c] = call(ctx, newPayload(id))
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}

// awaitFinished returns when the database says that n instances have finished.
// It asks only once their steps have run, so as not to load the server.
func awaitFinished(ctx context.Context, t *trial, e engine, n int) error {
	for {
		if t.stepsRun.Load() >= int64(n*t.steps()) {
			if busy, err := e.busy(ctx); err != nil || !busy {
				return err
			}
		}
		if err := pause(ctx, 2*time.Millisecond); err != nil {
			return fmt.Errorf("after %d of %d steps: %w", t.stepsRun.Load(), n*t.steps(), err)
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
	stored, finished, steps, err := e.count(ctx)
	if err != nil {
		return err
	}
	var businessRows int
	if err := t.db.QueryRowContext(ctx, t.sql("SELECT count(*) FROM {schema}.business")).Scan(&businessRows); err != nil {
		return err
	}
	wantSteps, wantRows := n*t.steps(), 0
	if t.transactional {
		wantRows = wantSteps
	} else if t.inHostTx {
		wantRows = n
	}
	for _, check := range []struct {
		what      string
		got, want int
	}{
		{"stored instances", stored, n},
		{"finished instances", finished, min(n, wantSteps)},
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
