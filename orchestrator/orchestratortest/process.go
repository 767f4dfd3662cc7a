package orchestratortest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// maxJumps is how many timers and retries Finish goes through before it gives up.
const maxJumps = 1000

// Process is an [orchestrator.Process] whose calls run everything that follows
// from them, and return the instance as it then stands.
type Process[P any] struct {
	kit    *Kit
	handle *orchestrator.Process[P]
}

// Register registers a definition, and its children, with the kit's engine.
func Register[P any](k *Kit, definition steps.Definition[P]) *Process[P] {
	k.t.Helper()
	handle, err := orchestrator.Register(k.t.Context(), k.Engine(), definition)
	k.check(err)
	return &Process[P]{k, handle}
}

// Open returns a process that is registered already: a child, or one that the
// code under test registered with [Kit.Engine].
func Open[P any](k *Kit, name string) *Process[P] {
	return &Process[P]{k, orchestrator.Open[P](k.Engine(), name)}
}

// Handle returns the ordinary handle, whose calls return errors and run nothing.
func (p *Process[P]) Handle() *orchestrator.Process[P] { return p.handle }

// Start starts an instance.
func (p *Process[P]) Start(businessKey string, payload P) orchestrator.Result[P] {
	p.kit.t.Helper()
	_, err := p.handle.Start(p.kit.t.Context(), businessKey, payload)
	return p.after(businessKey, err)
}

// Signal sends a message.
func (p *Process[P]) Signal(businessKey string, message steps.Message) orchestrator.Result[P] {
	p.kit.t.Helper()
	return p.after(businessKey, p.handle.Signal(p.kit.t.Context(), businessKey, message))
}

// Cancel cancels an instance.
func (p *Process[P]) Cancel(businessKey, reason string) orchestrator.Result[P] {
	p.kit.t.Helper()
	return p.after(businessKey, p.handle.Cancel(p.kit.t.Context(), businessKey, reason))
}

// TryCancel is [orchestrator.Process.TryCancel]. It reports false if that was too late.
func (p *Process[P]) TryCancel(businessKey, reason string) (_ orchestrator.Result[P], cancelled bool) {
	p.kit.t.Helper()
	err := p.handle.TryCancel(p.kit.t.Context(), businessKey, reason)
	if errors.Is(err, orchestrator.ErrTooLate) {
		return p.after(businessKey, nil), false
	}
	return p.after(businessKey, err), true
}

// Retry retries a parked instance.
func (p *Process[P]) Retry(businessKey string) orchestrator.Result[P] {
	p.kit.t.Helper()
	return p.after(businessKey, p.handle.Retry(p.kit.t.Context(), businessKey))
}

func (p *Process[P]) after(key string, err error) orchestrator.Result[P] {
	p.kit.t.Helper()
	if p.kit.interrupter == nil || !errors.Is(err, orchestrator.ErrFinished) {
		p.kit.check(err)
	}
	p.kit.settle()
	return p.Get(key)
}

// Finish advances the clock until the instance ends or parks, or nothing more
// would happen by time alone. It fails the test after 1,000 stops of the clock.
func (p *Process[P]) Finish(businessKey string) orchestrator.Result[P] {
	p.kit.t.Helper()
	for jumps := 0; ; {
		next := p.kit.settle()
		result := p.Get(businessKey)
		if next.due == 0 || result.Status.Final() || result.Status == orchestrator.StatusFailed {
			return result
		}
		if jumps == maxJumps {
			p.kit.t.Fatalf("orchestratortest: %q is still %s at %q after %d timers and retries; for a process that never ends, use Advance",
				businessKey, result.Status, result.CurrentStep, maxJumps)
		}
		if next.first() == next.due {
			jumps++
		}
		p.kit.setClock(next.first())
	}
}

// Get returns an instance. It runs nothing.
func (p *Process[P]) Get(businessKey string) orchestrator.Result[P] {
	p.kit.t.Helper()
	result, err := p.handle.Get(p.kit.t.Context(), businessKey)
	p.kit.check(err)
	return result
}

// Path returns the way that an instance has taken, in order:
//
//	"charge"               a step succeeded
//	"charge: RETRY"        likewise FAILED, REJECTED, COMPENSATED, LOST and STOPPED
//	"pickup: picked up"    a signal came
//	"pickup: timeout"      a timer fired: timeout, timer, date, deadline or reminder
//	"is large: yes"        a condition was answered
//	"open: new address"    a question was answered; "open: REFUSED" if it was not
//	"delivery: MISSED"     the scope's promise was missed
//
// What is handled for the whole process is under "(process)".
func (p *Process[P]) Path(businessKey string) []string {
	p.kit.t.Helper()
	var path []string
	for entry, err := range p.kit.Engine().History(p.kit.t.Context(), p.Get(businessKey).ID) {
		p.kit.check(err)
		switch entry.Outcome {
		case machine.LogOK:
			path = append(path, entry.Step)
		case machine.LogSignal, machine.LogTimer, machine.LogBranch, machine.LogAnswered:
			path = append(path, entry.Step+": "+entry.Detail)
		case machine.LogRetry, machine.LogFailed, machine.LogRejected, machine.LogCompensated, machine.LogLost, machine.LogStopped, machine.LogSetAside,
			machine.LogRefused, orchestrator.Outcome(machine.PromiseMissed):
			path = append(path, cmp.Or(entry.Step, graph.ProcessScope)+": "+string(entry.Outcome))
		}
	}
	return path
}

// WantPath fails the test unless [Process.Path] is exactly want.
func (p *Process[P]) WantPath(businessKey string, want ...string) {
	p.kit.t.Helper()
	if got := p.Path(businessKey); !slices.Equal(got, want) {
		p.kit.t.Errorf("the path of %q\n got: %s\nwant: %s", businessKey, strings.Join(got, " → "), strings.Join(want, " → "))
	}
}

// WantStatus ends the test unless the instance has this status, and returns the instance.
func (p *Process[P]) WantStatus(businessKey string, want orchestrator.Status) orchestrator.Result[P] {
	p.kit.t.Helper()
	got := p.Get(businessKey)
	if got.Status != want {
		p.kit.t.Fatalf("%q is %s, want %s\n  step: %q\n error: %q\nreason: %q\n  path: %s",
			businessKey, got.Status, want, got.CurrentStep, got.LastError, got.Reason, strings.Join(p.Path(businessKey), " → "))
	}
	return got
}
