package orchestrator_test

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTakeoverSurvivesARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	const n = 200
	r, server := faultPrivateRig(t, nil, orchestrator.Config{Lease: 3 * time.Second})
	r.exec(faultEffectsTable)
	takeover := newFaultGate(t)
	p := define(r, faultSaga(r.schema, takeover.pass)...)
	faultStart(t, p, "k", n)
	doomed := crashStartWorker(t, server.URL, r.schema, "stall")
	r.faultAwaitCount(n, `current_step = 'midway'`)
	doomed.kill()
	r.faultExpireLeases()
	awaited := make(chan error, 1)
	go func() {
		_, err := p.Await(t.Context(), "k0")
		awaited <- err
	}()
	r.run()
	takeover.awaitEntries(t, n/4)

	takeover.open()
	check(t, server.Restart(t.Context()))

	r.faultCheckSagas(n)
	check(t, faultReceive(t, awaited))
}

func TestLostCommitRepliesNeverRepeatAnEffect(t *testing.T) {
	t.Parallel()
	const n = 60
	r := newRig(t, orchestrator.Config{})
	r.exec(faultEffectsTable)
	unlucky, proxy := r.faultProxied(orchestrator.Config{Lease: 2 * time.Second})
	faultStart(t, define(unlucky, faultSaga(r.schema, nothing[order])...), "k", n)

	proxy.DropCommitReplies(0.1)
	unlucky.run()

	r.faultCheckSagas(n)
	if proxy.DroppedCommitReplies() < 10 {
		t.Errorf("only %d replies were dropped", proxy.DroppedCommitReplies())
	}
}

func TestRequestsWhoseCommitReplyIsLostHappenOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	client, proxy := r.faultProxied(orchestrator.Config{})
	var repaired atomic.Bool
	body := []steps.Step[order]{
		steps.Call("s", func(context.Context, *order) error {
			if repaired.Load() {
				return nil
			}
			return steps.Park(errors.New("broken"))
		}),
		steps.Loop("all", faultWait("wait")),
	}
	p, remote := define(r, body...), define(client, body...)
	r.run()

	proxy.DropNextCommitReply()
	started := must(remote.Start(t.Context(), "k", order{}))
	proxy.DropNextCommitReply()
	check(t, remote.Signal(t.Context(), "k", faultGo.With("", 7)))
	reach(t, p, "k", orchestrator.StatusFailed)
	repaired.Store(true)
	check(t, p.Retry(t.Context(), "k"))
	reach(t, p, "k", orchestrator.StatusWaiting)
	proxy.DropNextCommitReply()
	check(t, remote.Cancel(t.Context(), "k", "enough"))

	faultEqual(t, "items", reach(t, p, "k", orchestrator.StatusCancelled).Payload.Items, []int{7})
	faultEqual(t, "created", started.Created, true)
	faultEqual(t, "dropped replies", proxy.DroppedCommitReplies(), 3)
	r.wantPath(started.ID, "STARTED, wait SIGNAL, CANCEL", "STARTED", "SIGNAL", "CANCEL")
}

func TestCutConnectionsCostALongStepNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.exec(faultEffectsTable)
	worker, proxy := r.faultProxied(orchestrator.Config{})
	gate := newFaultGate(t)
	faultStart(t, define(worker, faultSaga(r.schema, gate.pass)...), "k", 10)
	worker.run()
	gate.awaitEntries(t, 10)

	proxy.Cut()
	gate.open()

	r.faultCheckSagas(10)
	faultEqual(t, "failures", value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE outcome IN ('RETRY', 'LOST')`), 0)
}

func TestARequestEndsWithItsContextWhileANewConnectionGetsNoGreeting(t *testing.T) {
	t.Parallel()
	proxy := pgproxy.Start(t, pgtest.URL(t))
	pool := must(pgtest.Dial(proxy.URL)) // with no connection yet
	defer pool.Close()
	client := newRig(t, orchestrator.Config{}).replicaOn(pool, orchestrator.Config{})
	proxy.Silence()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()

	ended := make(chan error, 1)
	go func() {
		_, err := orchestrator.Open[order](client.Engine, "p").Start(ctx, "k", order{})
		ended <- err
	}()

	if err := faultReceive(t, ended); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestRunWaitsForADatabaseThatIsDownAtFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	proxy := pgproxy.Start(t, pgtest.URL(t))
	worker := r.replicaOn(pgtest.OpenURL(t, proxy.URL), orchestrator.Config{})
	p := define(worker, steps.Call("s", increment))
	must(p.Start(t.Context(), "k", order{}))

	proxy.DropCommitReplies(1)
	worker.run()
	worker.faultAwaitLog("cannot reach the database")
	proxy.DropCommitReplies(0)

	faultEqual(t, "N", must(p.Await(t.Context(), "k")).Payload.N, 1)
}

// The server's clock runs ten minutes behind this machine's, in another time
// zone, and the role may only read and write rows.
func TestRestrictedRoleOnAServerWithAnotherClock(t *testing.T) {
	t.Parallel()
	admin, server := faultPrivateRig(t, map[string]string{"timezone": "America/Bogota"}, orchestrator.Config{})
	admin.exec(faultEffectsTable)
	admin.exec(`
		CREATE SCHEMA slow;
		CREATE FUNCTION slow.statement_timestamp() RETURNS timestamptz STABLE LANGUAGE sql
			AS $$ SELECT pg_catalog.statement_timestamp() - interval '10 min' $$;
		CREATE ROLE service LOGIN PASSWORD 'service';
		ALTER ROLE service SET search_path = slow, pg_catalog;
		REVOKE ALL ON DATABASE postgres FROM PUBLIC;
		GRANT CONNECT ON DATABASE postgres TO service;
		GRANT USAGE ON SCHEMA {s}, slow TO service;
		GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {s} TO service;
		GRANT USAGE ON SEQUENCE {s}.effect_id_seq TO service`)
	address := must(url.Parse(server.URL))
	address.User = url.UserPassword("service", "service")
	pool := pgtest.OpenURL(t, address.String())
	check(t, migrations.Up(t.Context(), pool, migrations.Config{}))
	r := admin.replicaOn(pool, orchestrator.Config{})
	r.run()

	faultStart(t, define(r, faultSaga(r.schema, nothing[order])...), "k", 4)
	r.faultCheckSagas(4)

	gate, peer := newFaultGate(t), admin.replicaOn(pgtest.OpenURL(t, address.String()), orchestrator.Config{})
	timed := steps.Define("timed",
		steps.Call("flaky", func(ctx context.Context, _ *order) error {
			if steps.From(ctx).Attempt == 1 {
				return errors.New("once")
			}
			return nil
		}).Retry(steps.Interval{Every: 300 * time.Millisecond}),
		steps.Call("held", gate.pass), faultWait("wait"))
	p := register(r, timed)
	started := must(p.Start(t.Context(), "held", order{}))
	gate.awaitEntries(t, 1)
	peer.run()
	must(register(peer, timed).Start(t.Context(), "other", order{}))
	gate.awaitEntries(t, 1)
	gate.open()
	check(t, p.Signal(t.Context(), "held", faultGo.With("", 1)))
	must(p.Await(t.Context(), "held"))

	r.wantPath(started.ID, "flaky RETRY, flaky OK, held OK", "RETRY", "OK", "LOST")
	entries := r.history(started.ID, "RETRY", "OK")
	if pause := entries[1].OccurredAt.Sub(entries[0].OccurredAt); pause < 300*time.Millisecond {
		t.Errorf("the retry came after %v", pause)
	}
	faultEqual(t, "entries by another clock", value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE occurred_at > slow.statement_timestamp() + interval '1 min'`), 0)
	faultEqual(t, "the engine's complaints", r.faultComplaints(), "")
}
