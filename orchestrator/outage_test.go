package orchestrator_test

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgproxy"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestTakeoverSurvivesARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	const n = 200
	r, server := newPrivateRig(t, nil, orchestrator.Config{Lease: 3 * time.Second})
	r.Exec(effectsTable)
	takeover := NewGate[order](t)
	p := Define(r, effectSaga(r.Schema, takeover.Pass)...)
	startNumbered(t, p, "k", n)
	doomed := crashStartWorker(t, server.URL, r.Schema, "stall")
	r.AwaitInstances(n, `current_step = 'midway'`)
	doomed.kill()
	r.ExpireLeases()
	awaited := make(chan error, 1)
	go func() {
		_, err := p.Await(t.Context(), "k0")
		awaited <- err
	}()
	r.StartWorker()
	takeover.AwaitEntries(t, n/4)

	takeover.Open()
	Check(t, server.Restart(t.Context()))

	r.wantSagas(n)
	Check(t, Receive(t, awaited))
}

func TestLostCommitRepliesNeverRepeatAnEffect(t *testing.T) {
	t.Parallel()
	const n = 60
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	unlucky, proxy := r.proxied(orchestrator.Config{Lease: 2 * time.Second})
	startNumbered(t, Define(unlucky, effectSaga(r.Schema, Nothing[order])...), "k", n)

	proxy.DropCommitReplies(0.1)
	unlucky.StartWorker()

	r.wantSagas(n)
	if proxy.DroppedCommitReplies() < 10 {
		t.Errorf("only %d replies were dropped", proxy.DroppedCommitReplies())
	}
}

func TestRequestsWhoseCommitReplyIsLostHappenOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	client, proxy := r.proxied(orchestrator.Config{})
	var repaired atomic.Bool
	body := []steps.Step[order]{
		steps.Call("s", func(context.Context, *order) error {
			if repaired.Load() {
				return nil
			}
			return steps.Park(errors.New("broken"))
		}),
		steps.Loop("all", waitForGo("wait")),
	}
	p, remote := Define(r, body...), Define(client, body...)
	r.StartWorker()

	proxy.DropNextCommitReply()
	started := Must(remote.Start(t.Context(), "k", order{}))
	proxy.DropNextCommitReply()
	Check(t, remote.Signal(t.Context(), "k", goSignal.With("", 7)))
	Reach(t, p, "k", orchestrator.StatusFailed)
	repaired.Store(true)
	Check(t, p.Retry(t.Context(), "k"))
	Reach(t, p, "k", orchestrator.StatusWaiting)
	proxy.DropNextCommitReply()
	Check(t, remote.Cancel(t.Context(), "k", "enough"))

	Equal(t, "items", Reach(t, p, "k", orchestrator.StatusCancelled).Payload.Items, []int{7})
	Equal(t, "created", started.Created, true)
	Equal(t, "dropped replies", proxy.DroppedCommitReplies(), 3)
	r.WantPath(started.ID, "STARTED, wait SIGNAL, CANCEL", "STARTED", "SIGNAL", "CANCEL")
}

func TestCutConnectionsCostALongStepNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	worker, proxy := r.proxied(orchestrator.Config{})
	gate := NewGate[order](t)
	startNumbered(t, Define(worker, effectSaga(r.Schema, gate.Pass)...), "k", 10)
	worker.StartWorker()
	gate.AwaitEntries(t, 10)

	proxy.Cut()
	gate.Open()

	r.wantSagas(10)
	Equal(t, "failures", Value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE outcome IN ('RETRY', 'LOST')`), 0)
}

func TestARequestEndsWithItsContextWhileANewConnectionGetsNoGreeting(t *testing.T) {
	t.Parallel()
	proxy := pgproxy.Start(t, pgtest.URL(t))
	pool := Must(pgtest.Dial(proxy.URL)) // with no connection yet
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

	if err := Receive(t, ended); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestRunWaitsForADatabaseThatIsDownAtFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	proxy := pgproxy.Start(t, pgtest.URL(t))
	worker := r.replicaOn(pgtest.OpenURL(t, proxy.URL), orchestrator.Config{})
	p := Define(worker, steps.Call("s", increment))
	Must(p.Start(t.Context(), "k", order{}))

	proxy.DropCommitReplies(1)
	worker.StartWorker()
	worker.AwaitLog("cannot reach the database")
	proxy.DropCommitReplies(0)

	Equal(t, "N", Must(p.Await(t.Context(), "k")).Payload.N, 1)
}

// The server's clock runs ten minutes behind this machine's, in another time
// zone, and the role may only read and write rows.
func TestRestrictedRoleOnAServerWithAnotherClock(t *testing.T) {
	t.Parallel()
	admin, server := newPrivateRig(t, map[string]string{"timezone": "America/Bogota"}, orchestrator.Config{})
	admin.Exec(effectsTable)
	admin.Exec(`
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
	address := Must(url.Parse(server.URL))
	address.User = url.UserPassword("service", "service")
	pool := pgtest.OpenURL(t, address.String())
	Check(t, migrations.Up(t.Context(), pool, migrations.Config{}))
	r := admin.replicaOn(pool, orchestrator.Config{})
	r.StartWorker()

	startNumbered(t, Define(r, effectSaga(r.Schema, Nothing[order])...), "k", 4)
	r.wantSagas(4)

	gate, peer := NewGate[order](t), admin.replicaOn(pgtest.OpenURL(t, address.String()), orchestrator.Config{})
	timed := steps.Define("timed",
		steps.Call("flaky", func(ctx context.Context, _ *order) error {
			if steps.From(ctx).Attempt == 1 {
				return errors.New("once")
			}
			return nil
		}).Retry(steps.Interval{Every: 300 * time.Millisecond}),
		steps.Call("held", gate.Pass), waitForGo("wait"))
	p := Register(r, timed)
	started := Must(p.Start(t.Context(), "held", order{}))
	gate.AwaitEntries(t, 1)
	peer.StartWorker()
	Must(Register(peer, timed).Start(t.Context(), "other", order{}))
	gate.AwaitEntries(t, 1)
	gate.Open()
	Check(t, p.Signal(t.Context(), "held", goSignal.With("", 1)))
	Must(p.Await(t.Context(), "held"))

	r.WantPath(started.ID, "flaky RETRY, flaky OK, held OK", "RETRY", "OK", "LOST")
	entries := r.Entries(started.ID, "RETRY", "OK")
	if pause := entries[1].OccurredAt.Sub(entries[0].OccurredAt); pause < 300*time.Millisecond {
		t.Errorf("the retry came after %v", pause)
	}
	Equal(t, "entries by another clock", Value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE occurred_at > slow.statement_timestamp() + interval '1 min'`), 0)
	Equal(t, "the engine's complaints", r.Complaints(), "")
}
