package orchestratortest

import (
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// StartWith starts an instance in a queue, for a later time or with a priority.
func (p *Process[P]) StartWith(request orchestrator.Request[P]) orchestrator.Result[P] {
	p.kit.t.Helper()
	_, err := p.handle.StartWith(p.kit.t.Context(), request)
	return p.after(request.BusinessKey, err)
}

// SignalLabelled sends a message to a label, and reports whether an instance had it.
func (p *Process[P]) SignalLabelled(to orchestrator.Label, message steps.Message) (delivered bool) {
	p.kit.t.Helper()
	delivered, err := p.handle.SignalLabelled(p.kit.t.Context(), to, message)
	p.kit.check(err)
	p.kit.settle()
	return delivered
}

// Broadcast sends a message to all instances that wait for it, and returns how many.
func (p *Process[P]) Broadcast(message steps.Message) int {
	p.kit.t.Helper()
	n, err := p.handle.Broadcast(p.kit.t.Context(), message)
	p.kit.check(err)
	p.kit.settle()
	return n
}
