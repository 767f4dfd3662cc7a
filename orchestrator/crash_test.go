package orchestrator_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// crashWorkerEnv, set to "schema role", makes the test binary a worker process.
const crashWorkerEnv = "STEPTABLE_TEST_WORKER"

// crashWorkerMain runs until it is killed, or its parent's end closes its input.
func crashWorkerMain(setting string) {
	schema, role, _ := strings.Cut(setting, " ")
	config := orchestrator.Config{Schema: schema, Lease: 3 * time.Second, PollInterval: 20 * time.Millisecond, Concurrency: 50}
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	midway := Nothing[order]
	switch role {
	case "stall":
		config.Concurrency = 200
		midway = func(ctx context.Context, _ *order) error {
			<-ctx.Done()
			return ctx.Err()
		}
	case "poison":
		config.Lease = time.Minute
		midway = crashOnPoison
	}
	db := Must(pgtest.Dial(os.Getenv("DATABASE_URL")))
	db.SetMaxOpenConns(10)
	db.SetMaxIdleConns(10)
	engine := Must(orchestrator.New(db, config))
	Must(orchestrator.Register(context.Background(), engine, steps.Define("p", effectSaga(schema, midway)...)))
	go func() { panic(engine.Run(context.Background())) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// crashOnPoison kills its process in one instance, and is slow in the others so that they die with it.
func crashOnPoison(ctx context.Context, _ *order) error {
	if steps.From(ctx).BusinessKey == "poison" {
		time.Sleep(40 * time.Millisecond)
		return Must(os.FindProcess(os.Getpid())).Kill()
	}
	time.Sleep(80 * time.Millisecond)
	return nil
}

type crashWorker struct {
	process *os.Process
	exited  chan struct{}
}

func crashStartWorker(t testing.TB, url, schema, role string) *crashWorker {
	t.Helper()
	output := new(Log)
	cmd := exec.Command(Must(os.Executable()))
	cmd.Env = append(os.Environ(), "DATABASE_URL="+url, crashWorkerEnv+"="+schema+" "+role)
	cmd.Stdout, cmd.Stderr = output, output
	Must(cmd.StdinPipe())
	Check(t, cmd.Start())
	w := &crashWorker{process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(w.exited)
	}()
	t.Cleanup(func() {
		w.kill()
		if t.Failed() || cmd.ProcessState.Exited() || strings.Contains(output.String(), "DATA RACE") {
			t.Errorf("worker process (%v):\n%.4000s", cmd.ProcessState, output)
		}
	})
	return w
}

// kill sends SIGKILL, and waits for the process to go.
func (w *crashWorker) kill() {
	_ = w.process.Kill() // it may be dead already
	<-w.exited
}

func (w *crashWorker) dead() bool {
	select {
	case <-w.exited:
		return true
	default:
		return false
	}
}

func TestKillingOneOfTwoWorkersAmidAThousandSagasLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const n = 1000
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	p := Define(r, effectSaga(r.Schema, Nothing[order])...)
	victim := crashStartWorker(t, pgtest.URL(t), r.Schema, "plain")
	crashStartWorker(t, pgtest.URL(t), r.Schema, "plain")
	pgtest.Eventually(t, "both workers are up", func() bool { return Value[int](r, `SELECT count(*) FROM {s}.process_worker`) == 2 })
	startNumbered(t, p, "k", n)
	pgtest.Eventually(t, "a third have finished", func() bool { return r.CountInstances(`finished_at IS NOT NULL`) >= n/3 })

	victim.kill()

	r.wantSagas(n)
	if Value[int](r, `SELECT count(*) FROM {s}.process_step_log WHERE outcome = 'LOST'`) == 0 {
		t.Error("the kill interrupted no step")
	}
}

func TestStepThatKillsItsProcessIsParkedAndItsNeighboursAreNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(effectsTable)
	p := Define(r, effectSaga(r.Schema, Nothing[order])...)
	poison := Must(p.Start(t.Context(), "poison", order{}))
	startNumbered(t, p, "k", 4)

	worker := crashStartWorker(t, pgtest.URL(t), r.Schema, "poison")
	pgtest.Eventually(t, "every instance has ended or parked", func() bool {
		if worker.dead() {
			r.ExpireLeases()
			worker = crashStartWorker(t, pgtest.URL(t), r.Schema, "poison")
		}
		return r.CountInstances(`finished_at IS NOT NULL OR status = 'FAILED'`) == 5
	})

	result, err := p.Await(t.Context(), "poison")
	ErrorIs(t, err, orchestrator.ErrParked, "midway", "5 workers in a row")
	Equal(t, "attempts", result.Attempts, 0)
	r.WantPath(poison.ID, "", orchestrator.OutcomeCompensated, orchestrator.OutcomeRetry)
	r.Exec(`DELETE FROM {s}.process_instance WHERE business_key = 'poison'`)
	r.wantSagas(4)
}
