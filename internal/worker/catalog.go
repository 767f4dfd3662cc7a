package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// code is everything that one version needs to run.
type code map[graph.Ref]handler.Func

// catalog knows which versions this binary has the code for.
type catalog struct {
	// limited says that some served version has a limit.
	limited atomic.Bool
	// labelled says that some version that it has seen has labels.
	labelled atomic.Bool
	// dropped is told of each unexported payload field that a step sets.
	dropped atomic.Pointer[func(step, field string)]

	mu        sync.RWMutex
	own       map[string]registered
	resolvers []handler.Resolver
	served    map[store.VersionID]code
}

type registered struct {
	version *store.Version
	*handler.Program
}

// Register stores a program's graph, and those of the children given with it,
// and makes their code available to every version of those processes.
func (w *Worker) Register(ctx context.Context, program *handler.Program) (*store.Version, error) {
	if err := w.checkDriver(ctx, program); err != nil {
		return nil, err
	}
	for _, callee := range program.Callees {
		child, err := callee.Compile()
		if err != nil {
			return nil, err
		}
		if _, err := w.Register(ctx, child); err != nil {
			return nil, err
		}
	}
	c, name := w.catalog, program.Graph.Process
	if earlier := w.OwnVersion(name); earlier != nil && !sameGraph(earlier.Graph, program.Graph) {
		return nil, text.Invalid("this engine already has a different definition of process %q; give each process a name of its own", name)
	}
	version, err := store.Replicate(ctx, w.Store,
		func(tx *store.Tx) (*store.Version, error) { return register(tx, program) },
		func(tx *store.Tx) (*store.Version, error) { return tx.InForce(program.Graph) })
	if err != nil {
		return nil, fmt.Errorf("register process %q: %w", name, err)
	}
	if len(program.Unstored) > 0 {
		w.Config.Logger.WarnContext(ctx, `steptable: unexported payload fields are not stored, so each step finds them empty; export them, or tag them json:"-"`,
			"process", name, "fields", program.Unstored)
	}
	c.mu.Lock()
	if c.own == nil {
		c.own = map[string]registered{}
	}
	c.own[name] = registered{version, program}
	for id := range c.served {
		if id.Process == name {
			delete(c.served, id) // bound again, to the new code
		}
	}
	c.mu.Unlock()
	c.bind(version.VersionID, version.Graph)
	w.RefreshCatalog()
	return version, nil
}

func sameGraph(a, b *graph.Graph) bool {
	_, first, errA := a.Encode()
	_, second, errB := b.Encode()
	return errA == nil && errB == nil && first == second
}

// ReportDropped has report called whenever a step sets a payload field that is not stored.
func (w *Worker) ReportDropped(report func(step, field string)) { w.catalog.dropped.Store(&report) }

// distinguishes returns whether a process's payload keeps apart keys that differ in case. A file's variables do.
func (c *catalog) distinguishes(process string) func(a, b string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if own := c.own[process]; own.Program != nil {
		return own.Distinguishes
	}
	return func(string, string) bool { return true }
}

// codeFor returns the program's code under the names that g, some version of it, knows it by.
func (r registered) codeFor(g *graph.Graph) code {
	if r.Program == nil {
		return nil
	}
	funcs := maps.Clone(r.Funcs)
	for _, old := range g.Nodes {
		if n := r.Graph.Node(old.ID); n != nil {
			for was, is := range graph.Counterparts(old, n, func(id string) string { return id }) {
				if date := old.Trigger(was).Date; !date.IsZero() {
					funcs[date] = r.Funcs[n.Trigger(is).Date]
				}
			}
		}
	}
	return funcs
}

// AddResolver adds a source of code for refs that no registered program has.
func (w *Worker) AddResolver(resolve handler.Resolver) {
	w.catalog.mu.Lock()
	w.catalog.resolvers = append(w.catalog.resolvers, resolve)
	w.catalog.mu.Unlock()
	w.RefreshCatalog()
}

// RefreshCatalog asks Run to look again at which versions it can serve.
func (w *Worker) RefreshCatalog() {
	for _, shard := range w.shards {
		shard.refreshSoon.notify()
	}
}

// OwnVersion returns the version of a process that this binary registered, or nil.
func (w *Worker) OwnVersion(process string) *store.Version {
	w.catalog.mu.RLock()
	defer w.catalog.mu.RUnlock()
	return w.catalog.own[process].version
}

// Missing lists the code that this binary lacks to run a version.
func (w *Worker) Missing(v *store.Version) []string {
	_, missing := w.catalog.bind(v.VersionID, v.Graph)
	return missing
}

// bind returns a version's code, or else what is missing from it.
func (c *catalog) bind(id store.VersionID, g *graph.Graph) (code, []string) {
	c.mu.RLock()
	bound, program, resolvers := c.served[id], c.own[id.Process], c.resolvers
	c.mu.RUnlock()
	if bound != nil {
		return bound, nil
	}
	if len(g.Labels) > 0 {
		c.labelled.Store(true)
	}
	bound, own := code{}, program.codeFor(g)
	var missing []string
	for _, ref := range g.Refs() {
		f := own[ref]
		var reasons []error
		for i := 0; f == nil && i < len(resolvers); i++ {
			var err error
			f, err = resolvers[i](ref)
			reasons = append(reasons, err)
		}
		if bound[ref] = f; f != nil {
			continue
		}
		if err := errors.Join(reasons...); err != nil && ref.Spec != "" {
			missing = append(missing, text.Clean(fmt.Sprintf("%v (%v)", ref, err)))
		} else {
			missing = append(missing, ref.String())
		}
	}
	if len(missing) > 0 {
		return nil, missing
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.served == nil {
		c.served = map[store.VersionID]code{}
	}
	c.served[id] = bound
	if g.Limited() {
		c.limited.Store(true)
	}
	return bound, nil
}

// survey works out, for every stored version, whether this worker can serve it.
func (w *Worker) survey(tx *store.Tx) ([]store.Serving, error) {
	ids, err := tx.VersionIDs()
	if err != nil {
		return nil, err
	}
	servings := make([]store.Serving, len(ids))
	for i, id := range ids {
		own := w.OwnVersion(id.Process)
		servings[i].VersionID, servings[i].Registered = id, own != nil && own.VersionID == id
		switch v, err := tx.Version(id); {
		case store.Unreadable(err):
			servings[i].Missing = []string{err.Error()}
		case err != nil:
			return nil, err
		default:
			servings[i].Missing = w.Missing(v)
		}
	}
	return servings, nil
}

// heartbeat keeps the poller's list of versions, and this worker's row, up to date.
func (w *Worker) heartbeat(ctx context.Context, id string, p *poller) {
	host, _ := os.Hostname()
	host = text.Clean(fmt.Sprintf("%s (pid %d)", host, os.Getpid()))
	alive := max(w.Config.Lease, 5*time.Second)
	reported := map[store.VersionID]bool{}
	for retry := (backoff{}); ctx.Err() == nil; {
		servings, err := store.InTx(ctx, p.runtime.work, pg.Write, func(tx *store.Tx) ([]store.Serving, error) {
			servings, err := w.survey(tx)
			if err != nil {
				return nil, err
			}
			return servings, tx.Heartbeat(id, host, alive, servings)
		})
		if err != nil {
			w.logRetry(ctx, "record this worker's heartbeat", err)
			retry.wait(ctx)
			continue
		}
		retry = backoff{}
		var served []store.VersionID
		for _, s := range servings {
			if len(s.Missing) == 0 {
				served = append(served, s.VersionID)
			}
		}
		p.serve(served)
		for _, s := range slices.DeleteFunc(servings, func(s store.Serving) bool { return len(s.Missing) == 0 || reported[s.VersionID] }) {
			reported[s.VersionID] = w.reportUnserved(ctx, s)
		}
		sleep(ctx, alive/3, w.refreshSoon)
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = store.Do(detached, p.runtime.work, pg.Write, func(tx *store.Tx) error { return tx.Retire(id) }) // or else the row expires
}

// reportUnserved warns of live instances of one of this binary's own processes
// that it cannot run, and reports whether it did.
func (w *Worker) reportUnserved(ctx context.Context, s store.Serving) bool {
	if w.OwnVersion(s.Process) == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	count, err := store.InTx(ctx, w.Store, pg.Read, func(tx *store.Tx) (int, error) { return tx.CountLive(s.VersionID) })
	if err != nil || count == 0 {
		return false
	}
	w.Config.Logger.WarnContext(ctx, "steptable: this binary cannot run some live instances; keep their removed steps under Retired, or migrate them",
		"process", s.Process, "version", s.Number, "instances", count, "missing", s.Missing)
	return true
}
