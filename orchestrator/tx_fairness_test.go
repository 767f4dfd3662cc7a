package orchestrator_test

import (
	"context"
	"slices"
	"testing"

	"github.com/jmoiron/sqlx"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestInstancesThatQueueForATxSlotMakeRoom(t *testing.T) {
	t.Parallel()
	const backlog = 30
	r := newRig(t, orchestrator.Config{Concurrency: 8, TxConcurrency: 1})
	gate := NewGate[order](t)
	bulk := Define(r, steps.If("posts", func(o *order) bool { return o.Note == "" },
		steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return gate.Pass(ctx, o) }).Retry(steps.Interval{Attempts: 1})))
	other := Register(r, steps.Define("other", steps.Call("a", increment)))
	startNumbered(t, bulk, "k", backlog)
	r.StartWorker()
	gate.AwaitEntries(t, 1)

	Must(other.Start(t.Context(), "other", order{}))
	Reach(t, other, "other", orchestrator.StatusDone)
	Must(bulk.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "urgent", Priority: 1, Payload: order{Note: "no Tx"}}))
	Reach(t, bulk, "urgent", orchestrator.StatusDone)

	gate.Open()
	r.AwaitInstances(backlog+2, `status = 'DONE'`)
	Equal(t, "failures", Value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE outcome IN ('RETRY', 'LOST')`), 0)
	Equal(t, "the engine's complaints", r.Complaints(), "")
}

func TestTxBacklogIsOvertaken(t *testing.T) {
	t.Parallel()
	const backlog = 200
	r := newRig(t, orchestrator.Config{TxConcurrency: 1})
	gate := NewGate[order](t)
	var ran Notes[string]
	step := steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, o *order) error {
		ran.Add(steps.From(ctx).BusinessKey)
		return gate.Pass(ctx, o)
	})
	bulk, other := Define(r, step), Register(r, steps.Define("other", step))
	startNumbered(t, bulk, "k", backlog)
	r.StartWorker()
	r.AwaitInstances(backlog, `lease_token IS NOT NULL`)
	Must(other.Start(t.Context(), "other", order{}))
	Must(bulk.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "urgent", Priority: 1}))
	r.AwaitInstances(backlog+2, `lease_token IS NOT NULL`)

	gate.Open()

	r.AwaitInstances(backlog+2, `status = 'DONE'`)
	for _, key := range []string{"other", "urgent"} {
		if place := slices.Index(ran.All(), key); place > backlog/2 {
			t.Errorf("%s ran after %d others", key, place)
		}
	}
}
