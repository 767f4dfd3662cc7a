package orchestratortest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/steps"
)

// Fail makes the next attempts of a step return err instead of running its
// handler. times may be [steps.Forever], and err one of [steps.Reject],
// [steps.Park] and [steps.NotYet].
//
// The step is a Call or Tx of any process; the undo of "pay" is "pay (undo)".
// Faults at one step happen in the order given. One that never happens fails the test.
func (k *Kit) Fail(step string, times int, err error) {
	k.t.Helper()
	k.addFault(fault{site: site{step: step}, times: times, err: err})
}

// FailAfter is [Kit.Fail], but runs the handler first, as when a reply is lost.
func (k *Kit) FailAfter(step string, times int, err error) {
	k.t.Helper()
	k.addFault(fault{site: site{step: step}, times: times, err: err, after: true})
}

// CrashBefore drops the instance, as a dying process would, when the step's
// next attempt is about to run. The lease then runs out at once, with no time
// passing, and the instance is claimed again.
func (k *Kit) CrashBefore(step string) { k.Fail(step, 1, handler.ErrCrash) }

// CrashAfter is [Kit.CrashBefore] between the handler's return and the commit
// of its result. A Call has then had its effect; a Tx is rolled back.
func (k *Kit) CrashAfter(step string) { k.FailAfter(step, 1, handler.ErrCrash) }

// Heal ends the faults at a step.
func (k *Kit) Heal(step string) {
	k.faults.mu.Lock()
	defer k.faults.mu.Unlock()
	for _, f := range k.faults.all {
		if f.step == step {
			f.times = 0
		}
	}
}

func (k *Kit) addFault(f fault) {
	k.t.Helper()
	if f.err == nil || f.times < 1 && f.times != steps.Forever {
		k.t.Fatalf("orchestratortest: the fault at step %q needs an error, and a positive number of times or steps.Forever", f.step)
	}
	k.faults.mu.Lock()
	defer k.faults.mu.Unlock()
	k.faults.all = append(k.faults.all, &f)
}

// site is a step or an undo. In a fault, no process means any.
type site struct {
	process, step string
	undo          bool
}

type fault struct {
	site
	times    int
	err      error
	after    bool
	happened bool
}

// faults is the innermost middleware of a kit's engines.
type faults struct {
	// running is held for reading by each handler.
	running sync.RWMutex

	mu      sync.Mutex
	all     []*fault
	visited []site
	crashed bool
}

func (fs *faults) inject(ctx context.Context, next func(context.Context) error) error {
	fs.running.RLock()
	defer fs.running.RUnlock()
	if errors.Is(context.Cause(ctx), handler.ErrCrash) {
		return handler.ErrCrash // a branch beside the one that crashed
	}
	info := steps.From(ctx)
	f := fs.visit(site{info.Process, info.Step, info.ForwardKey != ""})
	if f == nil {
		return next(ctx)
	}
	if f.after {
		_ = next(ctx) // whatever it answers is lost
	}
	return f.err
}

// visit returns the fault that is next at a site, if any.
func (fs *faults) visit(at site) *fault {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if !slices.Contains(fs.visited, at) {
		fs.visited = append(fs.visited, at)
	}
	for _, f := range fs.all {
		if f.times == 0 || f.step != at.step || f.process != "" && f.process != at.process {
			continue
		}
		if f.happened = true; f.times > 0 {
			f.times--
		}
		fs.crashed = fs.crashed || errors.Is(f.err, handler.ErrCrash)
		return f
	}
	return nil
}

// awaitCrashed reports whether there was a crash since the last call. It waits
// for the handlers beside that one, which a real crash would have taken with it.
func (fs *faults) awaitCrashed() bool {
	fs.mu.Lock()
	crashed := fs.crashed
	fs.crashed = false
	fs.mu.Unlock()
	if crashed {
		fs.running.Lock()
		defer fs.running.Unlock()
	}
	return crashed
}

func (fs *faults) unused() (names []string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.all {
		// Explore's own faults name a process, and a race may take another way round them.
		if !f.happened && f.process == "" {
			names = append(names, f.step)
		}
	}
	return names
}

func (fs *faults) sites() []site {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return slices.Clone(fs.visited)
}
