package orchestrator_test

import (
	"context"
	"strings"
	"testing"

	"github.com/steptable/steptable/encryption"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestAConfinedCallerAsksAndCancelsUnderEncryption(t *testing.T) {
	t.Parallel()
	r := NewRig(t, orchestrator.Config{Keys: encryption.Local{encryption.NewKey("k1")}})
	echo, same := steps.NewQuestion[string, string]("echo"), func(o *order) order { return *o }
	leg := steps.Define("leg", steps.Call("ship", Nothing[order]).PointOfNoReturn(), steps.Step[order](untilClosed()))
	p := Register(r, steps.Define("p", steps.Child("send", leg, same, nil)).
		Meanwhile(steps.Reply(echo, func(ctx context.Context, _ *order, said string) (string, error) {
			if said == "secret no" {
				return "", steps.Reject(said)
			}
			return said + " for " + steps.From(ctx).RootKey, nil
		})))
	r.StartWorker()
	confine := func(tenant string) context.Context {
		return orchestrator.Confine(t.Context(), orchestrator.Scope{Tenants: []string{tenant}, Processes: []string{"p"}})
	}
	acme, other := confine("acme"), confine("other")
	Must(p.Start(acme, "k", order{}))
	r.AwaitInstances(1, `process = 'leg' AND status = 'WAITING'`)

	Equal(t, "the answer", Must(orchestrator.Ask(acme, p, "k", echo.With("1", "secret"))), "secret for k")
	ErrorIs(t, ErrOf(orchestrator.Ask(acme, p, "k", echo.With("2", "secret no"))), orchestrator.ErrRefused, "secret no")
	ErrorIs(t, p.TryCancel(acme, "k", ""), orchestrator.ErrTooLate, `"ship"`)
	for _, handle := range []*orchestrator.Process[order]{p, p.ForTenant("acme")} {
		ErrorIs(t, ErrOf(orchestrator.Ask(other, handle, "k", echo.With("1", ""))), orchestrator.ErrNotFound)
		ErrorIs(t, handle.TryCancel(other, "k", ""), orchestrator.ErrNotFound)
	}
	stored := Value[string](r, `SELECT (SELECT json_agg(m) FROM {s}.process_inbox m)::text || (SELECT json_agg(l) FROM {s}.process_step_log l)::text`)
	if strings.Contains(stored, "secret") {
		t.Errorf("a question or its answer is stored in the clear: %s", stored)
	}
}
