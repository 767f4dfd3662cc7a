package orchestrator_test

import (
	"context"
	"slices"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestInstancesThatQueueForATxSlotMakeRoom(t *testing.T) {
	t.Parallel()
	const backlog = 30
	r := newRig(t, orchestrator.Config{Concurrency: 8, TxConcurrency: 1})
	gate := newFaultGate(t)
	bulk := define(r, steps.If("posts", func(o *order) bool { return o.Note == "" },
		steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return gate.pass(ctx, o) }).Retry(steps.Interval{Attempts: 1})))
	other := register(r, steps.Define("other", steps.Call("a", increment)))
	faultStart(t, bulk, "k", backlog)
	r.run()
	gate.awaitEntries(t, 1)

	must(other.Start(t.Context(), "other", order{}))
	reach(t, other, "other", orchestrator.StatusDone)
	must(bulk.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "urgent", Priority: 1, Payload: order{Note: "no Tx"}}))
	reach(t, bulk, "urgent", orchestrator.StatusDone)

	gate.open()
	r.faultAwaitCount(backlog+2, `status = 'DONE'`)
	faultEqual(t, "failures", value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE outcome IN ('RETRY', 'LOST')`), 0)
	faultEqual(t, "the engine's complaints", r.faultComplaints(), "")
}

func TestTxBacklogIsOvertaken(t *testing.T) {
	t.Parallel()
	const backlog = 200
	r := newRig(t, orchestrator.Config{TxConcurrency: 1})
	gate := newFaultGate(t)
	var ran faultNotes[string]
	step := steps.Tx("a", func(ctx context.Context, _ *sqlx.Tx, o *order) error {
		ran.add(steps.From(ctx).BusinessKey)
		return gate.pass(ctx, o)
	})
	bulk, other := define(r, step), register(r, steps.Define("other", step))
	faultStart(t, bulk, "k", backlog)
	r.run()
	r.faultAwaitCount(backlog, `lease_token IS NOT NULL`)
	must(other.Start(t.Context(), "other", order{}))
	must(bulk.StartWith(t.Context(), orchestrator.Request[order]{BusinessKey: "urgent", Priority: 1}))
	r.faultAwaitCount(backlog+2, `lease_token IS NOT NULL`)

	gate.open()

	r.faultAwaitCount(backlog+2, `status = 'DONE'`)
	for _, key := range []string{"other", "urgent"} {
		if place := slices.Index(ran.all(), key); place > backlog/2 {
			t.Errorf("%s ran after %d others", key, place)
		}
	}
}
