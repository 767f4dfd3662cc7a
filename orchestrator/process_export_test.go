package orchestrator

import "time"

// Idle makes the handle behave as if it had started nothing for d.
func (p *Process[P]) Idle(d time.Duration) {
	p.own.kept.Store(&keptVersion{p.own.kept.Load().version, time.Now().Add(-d)})
}
