package orchestratortest

import (
	"errors"

	"github.com/steptable/steptable/internal/worker"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// ErrPending is a question that the instance has not come to a reply for yet. It stands: ask again with the same id later.
var ErrPending = errors.New("the question has not been answered yet")

// Ask is [orchestrator.Ask]. In place of waiting it runs everything that is due,
// and returns [ErrPending] if that gave no answer. Its errors do not fail the test.
func Ask[P, A any](p *Process[P], businessKey string, request steps.Request[A]) (A, error) {
	p.kit.t.Helper()
	settled := false
	ctx := worker.WithIdle(p.kit.t.Context(), func() error {
		p.kit.t.Helper()
		if settled {
			return ErrPending
		}
		p.kit.settle()
		settled = true
		return nil
	})
	return orchestrator.Ask(ctx, p.handle, businessKey, request)
}
