// Package worker claims instances, runs their handlers and stores the results.
//
// A poller claims due rows and gives each to a runner, a goroutine that runs the
// instance for as long as it has something to do. The runners share a runtime: the
// writers that commit their results in groups, and the renewal of their leases.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// minPool is one connection for the engine, one for Tx steps, and one for the host.
const minPool = 3

// Middleware runs around each attempt of a step or undo.
type Middleware func(ctx context.Context, next func(context.Context) error) error

// Config is a worker's settings, with defaults already filled in.
type Config struct {
	Concurrency     int
	TxConcurrency   int
	Lease           time.Duration
	PollInterval    time.Duration
	ShutdownTimeout time.Duration
	Logger          *slog.Logger
	Middleware      []Middleware
	// ListenDSN, if set, turns on wake-ups between replicas.
	ListenDSN string
}

// Worker runs the instances of one schema.
type Worker struct {
	Store  *store.Store
	Config Config

	// shards has the worker of each schema, which with one schema is this one. They share the fields of this group.
	shards      []*Worker
	catalog     *catalog
	connections *connectionSets
	pollers     *pollers
	// quarantine is held by the one instance that is suspected of killing workers.
	quarantine chan struct{}
	// abandoned counts the handlers that are still running long after their timeout.
	abandoned *atomic.Int64
	// lastLogged holds the second, counted from born, in which each kind was last logged.
	lastLogged *sync.Map
	born       time.Time

	watchers    watchers
	announcer   announcer
	refreshSoon wakeup

	mu sync.Mutex
	// poller is set while Run is, and runtime while anybody needs one.
	poller  *poller
	runtime *runtime
}

// run is Run for one shard. id is the replica's.
func (w *Worker) run(ctx context.Context, id string) error {
	if err := w.awaitSchema(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	p, err := w.beginRun(ctx)
	if err != nil {
		return err
	}
	// The heartbeat goes on through the drain, like the renewal of leases.
	alive, retire := context.WithCancel(context.WithoutCancel(ctx))
	var heartbeat, background sync.WaitGroup
	heartbeat.Go(func() { w.heartbeat(pg.BeginPromptly(alive), id, p) })
	background.Go(func() { w.deliverOnCall(pg.BeginPromptly(ctx), p) })
	background.Go(func() { w.keepSignals(pg.BeginPromptly(ctx), p.runtime.work) })
	w.Store.SetTaker(p)
	p.run(ctx)
	w.Store.SetTaker(nil)
	background.Wait()

	p.runtime.shutDown(w.Config.ShutdownTimeout)
	retire()
	heartbeat.Wait()
	w.Store.DropPrepared()
	w.pollers.remove(p)
	w.mu.Lock()
	w.poller = nil
	w.mu.Unlock()
	w.leave(p.runtime)
	return nil
}

func (w *Worker) checkPool() error {
	if size := w.Store.PoolSize(); size > 0 && size < minPool {
		return text.Invalid("the *sql.DB allows %d connections and running steps needs at least %d; raise SetMaxOpenConns, or MaxConns of its pgxpool", size, minPool)
	}
	return nil
}

func (w *Worker) awaitSchema(ctx context.Context) error {
	for retry := (backoff{}); ctx.Err() == nil; retry.wait(ctx) {
		err := w.Store.CheckSchema(pg.EndPromptly(ctx))
		if err == nil || errors.Is(err, pg.ErrSchema) {
			return err
		}
		w.logRetry(ctx, "reach the database", err)
	}
	return nil
}

func (w *Worker) beginRun(ctx context.Context) (*poller, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.poller != nil {
		return nil, text.Invalid("Run is already running on this engine; call it once")
	}
	connections := 3
	if size := w.Store.PoolSize(); size > 0 && size < 10 {
		connections = 1
	}
	w.Store.AllowPrepared()
	w.runtime = newRuntime(w, connections, true)
	w.poller = newPoller(ctx, w, w.runtime)
	w.pollers.add(w.poller)
	return w.poller, nil
}

// onCommit shortens the sleep of whoever a local transaction concerns. Polling
// would find the same, later.
func (w *Worker) onCommit(event *store.CommitEvent) {
	w.mu.Lock()
	p, rt := w.poller, w.runtime
	w.mu.Unlock()
	if p != nil {
		p.onCommit(event)
	}
	if rt != nil {
		rt.onCommit(event)
	}
	w.watchers.onCommit(event)
	if w.Config.ListenDSN != "" && leavesWork(event, p) {
		w.announcer.announce(w.Store, event.Uncommitted)
	}
}

// logRetry logs a failure that will be tried again, unless it is only the end of ctx.
// In an outage every held instance has the same trouble, so each kind is logged once a second.
func (w *Worker) logRetry(ctx context.Context, doing string, err error) {
	if ctx.Err() != nil {
		return
	}
	second := int64(time.Since(w.born) / time.Second)
	if last, known := w.lastLogged.Swap(doing, second); !known || last != second {
		w.Config.Logger.WarnContext(ctx, "steptable: cannot "+doing+"; trying again", "error", err)
	}
}

// Abandoned counts the handlers that ignored their timeout and are still running.
func (w *Worker) Abandoned() int { return int(w.abandoned.Load()) }
