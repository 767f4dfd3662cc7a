package orchestratortest

import "github.com/steptable/steptable/orchestrator"

// DeployFile deploys a file from files.Load. New decisions apply to running instances too.
func (k *Kit) DeployFile(file orchestrator.File) {
	k.t.Helper()
	_, err := k.Engine().Deploy(k.t.Context(), file)
	k.check(err)
}

// Decisions returns the decisions that the instance has evaluated, in order.
func (p *Process[P]) Decisions(businessKey string) []orchestrator.Decided {
	p.kit.t.Helper()
	var all []orchestrator.Decided
	for entry, err := range p.kit.Engine().History(p.kit.t.Context(), p.Get(businessKey).ID) {
		if p.kit.check(err); entry.Decision != nil {
			all = append(all, *entry.Decision)
		}
	}
	return all
}
