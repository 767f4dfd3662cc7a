package orchestrator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/internal/dev/devpg"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

var (
	goSignal    = steps.NewSignal[int]("go")
	retryAtOnce = steps.Interval{Attempts: 3, Every: time.Millisecond}
)

// waitForGo waits for goSignal, and appends its body to Items.
func waitForGo(name string) steps.WaitStep[order] {
	return steps.Wait(name, steps.On(goSignal, func(o *order, n int) { o.Items = append(o.Items, n) }))
}

func rejectOrder(context.Context, *order) error { return steps.Reject("no") }

// undoableStep is a step and an undo that only the history shows.
func undoableStep(name string) steps.Action[order] {
	return steps.Call(name, Nothing[order]).Undo(func(ctx context.Context, _ *order) error { return ctx.Err() })
}

// startNumbered starts n instances, named prefix0 and up, with their number in N.
func startNumbered(t testing.TB, p *orchestrator.Process[order], prefix string, n int) {
	t.Helper()
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(prefix, i), Payload: order{N: i}}
	}
	_, err := p.StartMany(t.Context(), requests)
	Check(t, err)
}

const effectsTable = `CREATE TABLE {s}.effect (id serial, key text, step text)`

// addEffect is a Tx handler that adds a row to the table of effects.
func addEffect(schema string) func(context.Context, *sqlx.Tx, *order) error {
	return func(ctx context.Context, tx *sqlx.Tx, _ *order) error {
		info := steps.From(ctx)
		_, err := tx.ExecContext(ctx, `INSERT INTO `+schema+`.effect (key, step) VALUES ($1, $2)`, info.BusinessKey, info.Step)
		return err
	}
}

// effectSaga has two effects. Every odd instance is then rejected, and undoes them.
func effectSaga(schema string, midway func(context.Context, *order) error) []steps.Step[order] {
	effect, retry := addEffect(schema), steps.Interval{Attempts: steps.Forever, Every: 10 * time.Millisecond}
	step := func(name string) steps.Step[order] {
		return steps.Tx(name, effect).UndoTx(effect).Retry(retry).UndoRetry(retry)
	}
	return []steps.Step[order]{
		step("a"), steps.Call("midway", midway), step("b"),
		steps.If("odd", func(o *order) bool { return o.N%2 == 1 }, steps.Fail[order]("odd")),
	}
}

// wantSagas waits for an even number of effectSagas, and checks each one's effects and history.
func (r *rig) wantSagas(n int) {
	r.T.Helper()
	r.AwaitInstances(n, `finished_at IS NOT NULL`)
	got := Value[string](r, `
		SELECT string_agg(concat_ws(' | ', n, status, effects, logged), E'\n' ORDER BY status) FROM (
			SELECT count(*) AS n, status, effects, logged FROM {s}.process_instance i
			LEFT JOIN (SELECT key, string_agg(step, ',' ORDER BY id) AS effects FROM {s}.effect GROUP BY key) e ON key = business_key
			LEFT JOIN (SELECT instance_id, string_agg(step, ',' ORDER BY seq) AS logged FROM {s}.process_step_log
				WHERE outcome IN ('OK', 'COMPENSATED') GROUP BY instance_id) l ON instance_id = i.id
			GROUP BY status, effects, logged) kinds`)
	Equal(r.T, "sagas", got, fmt.Sprintf(
		"%d | COMPENSATED | a,b,b (undo),a (undo) | a,midway,b,b,a\n%[1]d | DONE | a,b | a,midway,b", n/2))
}

// proxied returns a replica whose network the test can break.
func (r *rig) proxied(config orchestrator.Config) (*rig, *pgproxy.Proxy) {
	replica, proxy := r.Proxied(config)
	return rigOf(replica), proxy
}

// newPrivateRig is newRig on a server of the test's own, in the default schema.
func newPrivateRig(t testing.TB, settings map[string]string, config orchestrator.Config) (*rig, *devpg.Server) {
	t.Helper()
	r, server := NewPrivateRig(t, settings, config)
	return rigOf(r), server
}
