package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/limit"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

// limitGauge counts the handlers that are inside it.
type limitGauge struct {
	mu        sync.Mutex
	now, peak int
	came      []string
}

func (g *limitGauge) hold(until <-chan struct{}) func(context.Context, *order) error {
	return func(ctx context.Context, _ *order) error {
		g.mu.Lock()
		g.now++
		g.peak, g.came = max(g.peak, g.now), append(g.came, steps.From(ctx).BusinessKey)
		g.mu.Unlock()
		defer func() { g.mu.Lock(); g.now--; g.mu.Unlock() }()
		select {
		case <-until:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (g *limitGauge) read() (now, peak int, came []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.now, g.peak, slices.Clone(g.came)
}

func (g *limitGauge) await(t testing.TB, inside int) {
	t.Helper()
	pgtest.Eventually(t, fmt.Sprint(inside, " handlers run"), func() bool { now, _, _ := g.read(); return now == inside })
}

func limitStart(r *rig, p *orchestrator.Process[order], prefix string, n, priority int) {
	requests := make([]orchestrator.Request[order], n)
	for i := range requests {
		requests[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(prefix, i), Payload: order{N: i, Note: prefix}, Priority: priority}
	}
	Must(p.StartMany(r.T.Context(), requests))
}

func limitAwait(r *rig, want int, rows string) {
	r.T.Helper()
	pgtest.Eventually(r.T, fmt.Sprint(want, " rows in ", rows), func() bool { return Value[int](r, `SELECT count(*) FROM {s}.`+rows) == want })
}

func limitCommand(r *rig, p *orchestrator.Process[order], key string, action orchestrator.Action) {
	r.T.Helper()
	seen := Must(p.Get(r.T.Context(), key))
	_, err := r.Repair(r.T.Context(), seen.ID, orchestrator.Repair{Action: action, Revision: seen.Revision, Actor: "ops", Reason: "to look"})
	Check(r.T, err)
}

const (
	limitAsleep = `process_instance WHERE lease_token IS NULL AND next_attempt_at > now() + interval '30 minutes'`
	limitDone   = `process_instance WHERE status = 'DONE'`
)

func TestLimitHoldsAcrossReplicasAndProcesses(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 10})
	var gauge limitGauge
	proceed := make(chan struct{})
	step := steps.Call("call", gauge.hold(proceed)).Limit(steps.Limit{Name: "bank", AtOnce: 3})
	for i, replica := range []*rig{r, r.replica(orchestrator.Config{Concurrency: 10})} {
		limitStart(r, Register(replica, steps.Define(fmt.Sprint("p", i), step)), "k", 30, 0)
		replica.StartWorker()
	}
	limitAwait(r, 57, limitAsleep) // so they hold no slot, and do not poll
	for left := 60; left > 0; left-- {
		pgtest.Eventually(t, "the permit is used again", func() bool { _, _, came := gauge.read(); return len(came) >= min(60, 63-left) })
		proceed <- struct{}{}
	}
	limitAwait(r, 60, limitDone)
	limitAwait(r, 0, `process_permit`)
	if _, peak, came := gauge.read(); peak != 3 || len(came) != 60 {
		t.Errorf("%d at once, %d in all", peak, len(came))
	}
	limitAwait(r, 0, `process_step_log WHERE outcome NOT IN ('STARTED', 'OK', 'FINISHED') OR attempt > 1`)
}

func TestLimitByKeyLetsOtherKeysPass(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var gauge limitGauge
	proceed := make(chan struct{})
	p := Define(r, steps.Call("call", gauge.hold(proceed)).
		Limit(steps.Limit{Name: "all", AtOnce: 3}).
		LimitBy(steps.Limit{Name: "customer", AtOnce: 1}, func(o *order) string { return strings.Repeat("\x00'{s}", 1000) + o.Note }))
	r.StartWorker()
	limitStart(r, p, "a", 10, 0)
	limitAwait(r, 9, limitAsleep)
	for _, customer := range []string{"b", "c", "d"} {
		limitStart(r, p, customer, 2, 0)
	}
	limitAwait(r, 13, limitAsleep)
	gauge.await(t, 3)
	if _, _, came := gauge.read(); came[0][0] == came[1][0] || came[1][0] == came[2][0] || came[0][0] == came[2][0] {
		t.Errorf("running together: %v", came)
	}
	close(proceed)
	limitAwait(r, 16, limitDone)
	limitAwait(r, 0, `process_permit`)
}

func TestLimitQueueGoesByPriorityThenArrivalAndSkipsTheStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	var gauge limitGauge
	proceed := make(chan struct{})
	p := Define(r, steps.Call("call", gauge.hold(proceed)).Limit(steps.Limit{Name: "bank", AtOnce: 1}))
	r.StartWorker()
	for i, key := range []string{"running", "cancelled", "paused", "first", "second", "urgent"} {
		limitStart(r, p, key, 1, i/5)
		gauge.await(t, 1)
		limitAwait(r, i, limitAsleep)
	}
	Check(t, p.Cancel(t.Context(), "cancelled0", "no"))
	Reach(t, p, "cancelled0", orchestrator.StatusCancelled)
	limitCommand(r, p, "paused0", orchestrator.ActionPause)
	close(proceed)
	limitAwait(r, 4, limitDone)
	limitCommand(r, p, "paused0", orchestrator.ActionResume)
	limitAwait(r, 5, limitDone)
	if _, _, came := gauge.read(); !slices.Equal(came, []string{"running0", "urgent0", "first0", "second0", "paused0"}) {
		t.Errorf("ran %v", came)
	}
}

func TestLimitGetsBackADeadWorkersPermit(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	limit := steps.Limit{Name: "bank", AtOnce: 1}
	// Nobody else serves this process, so only the end of the lease can free its permit.
	doomed := Register(r, steps.Define("doomed", steps.Call("call", Nothing[order]).Limit(limit)))
	limitStart(r, doomed, "k", 1, 0)
	survivor := r.replica(orchestrator.Config{})
	p := Define(survivor, steps.Call("call", Nothing[order]).Limit(limit))
	r.Exec(`UPDATE {s}.process_instance SET lease_token = md5('another')::uuid, claimed_at = now(), next_attempt_at = now() + interval '10 minutes'`)
	r.Exec(`INSERT INTO {s}.process_permit (instance_id, run, try, name, key, per, size, priority, stage, changed_at, check_at)
		SELECT id, 1, 1, 'bank', '', 0, 1, 0, 'running', now(), now() FROM {s}.process_instance`)
	stop := survivor.StartWorker()
	limitStart(r, p, "k", 3, 0)
	limitAwait(r, 3, limitAsleep)
	stop() // a worker that starts with nothing due must find it too
	r.Exec(`UPDATE {s}.process_instance SET next_attempt_at = now() WHERE process = 'doomed'`)
	survivor.StartWorker()
	limitAwait(r, 3, limitDone)
}

func TestLimitRateHoldsInEveryWindow(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	start := kit.Now()
	var began []string
	note := func(ctx context.Context, _ *order) error {
		began = append(began, fmt.Sprint(steps.From(ctx).BusinessKey, " ", kit.Now().Sub(start)))
		return nil
	}
	p := orchestratortest.Register(kit, steps.Define("p",
		steps.Call("call", note).Undo(note).Limit(steps.Limit{Name: "bank", AtOnce: 1, Rate: 2, Per: time.Minute}),
		steps.If("is bad", func(o *order) bool { return o.N == 1 }, steps.Fail[order]("bad"))))
	p.Start("a", order{})
	kit.Advance(50 * time.Second)
	p.Start("b", order{})
	p.Start("c", order{})
	p.Start("d", order{})
	p.Start("e", order{N: 1})
	kit.Advance(time.Hour)
	if want := []string{"a 0s", "b 50s", "c 1m0s", "d 1m50s", "e 2m0s", "e 2m50s"}; !slices.Equal(began, want) {
		t.Errorf("began %v, want %v", began, want)
	}
}

func TestLimitAmongBranchesRetriesAndCrashes(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	a, b := steps.Limit{Name: "a", AtOnce: 1}, steps.Limit{Name: "b", AtOnce: 1}
	p := orchestratortest.Register(kit, steps.Define("p", steps.Parallel("all",
		steps.Call("x", Nothing[order]).Limit(a).Limit(b),
		steps.Call("y", Nothing[order]).Limit(b).Limit(a),
		steps.Call("z", Nothing[order]).Limit(b))))
	kit.Fail("x", 2, errors.New("down"))
	kit.CrashAfter("y")
	p.Start("k", order{})
	kit.Advance(5 * time.Second)
	p.WantStatus("k", orchestrator.StatusDone)
}

func TestLimitIgnoresAnAttemptThatLostItsLease(t *testing.T) {
	t.Parallel()
	s := sealed.Open(orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{}).Engine()).Store
	needs := []limit.Need{{Gate: limit.Gate{Name: "bank"}, Size: 1}}
	mine, other := limit.RunID{Instance: store.NewID(), Run: 1}, limit.RunID{Instance: store.NewID(), Run: 1}
	var admitted []int
	for _, crossing := range []limit.PermitRequest{
		{RunID: mine, Try: 2, Needs: needs}, {RunID: mine, Try: 1, Needs: needs}, {RunID: mine, Try: 1}, {RunID: other, Try: 1, Needs: needs},
		{RunID: mine, Try: 2}, {RunID: other, Try: 2, Needs: needs},
	} {
		passed := Must(store.InTx(t.Context(), s, pg.Write, func(tx *store.Tx) (limit.Grants, error) {
			return limit.GrantPermits(tx, limit.Pass{Requests: []limit.PermitRequest{crossing}})
		}))
		admitted = append(admitted, len(passed.Admitted))
	}
	if !slices.Equal(admitted, []int{1, 0, 0, 0, 0, 1}) {
		t.Errorf("admitted %v", admitted)
	}
}

func TestLimitFaults(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	step, one := steps.Call("call", Nothing[order]), steps.Limit{Name: "bank", AtOnce: 1}
	for want, faulty := range map[string]steps.Action[order]{
		"whose name":     step.Limit(steps.Limit{AtOnce: 1}),
		"bounds nothing": step.Limit(steps.Limit{Name: "bank"}),
		"5 per 0s":       step.Limit(steps.Limit{Name: "bank", Rate: 5}),
		"0 per 1s":       step.Limit(steps.Limit{Name: "bank", AtOnce: 5, Per: time.Second}),
		"the highest is": step.Limit(steps.Limit{Name: "bank", AtOnce: 10_001}),
		"two limits":     step.Limit(one).Limit(one),
		"nil key":        step.LimitBy(one, nil),
	} {
		if _, err := orchestrator.Register(t.Context(), r.Engine, steps.Define("p", faulty)); !errors.Is(err, orchestrator.ErrInvalidDefinition) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitCostsNothingWhenUnused(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	r.Exec(`DROP TABLE {s}.process_permit`)
	limitStart(r, Define(r, steps.Call("call", Nothing[order])), "k", 5, 0)
	r.StartWorker()
	limitAwait(r, 5, limitDone)
	if strings.Contains(r.Logs.String(), "limit") {
		t.Errorf("logged %s", r.Logs)
	}
}

func TestHigherPrioritiesRunFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 1})
	var gauge limitGauge
	open := make(chan struct{})
	close(open)
	p := Define(r, steps.Call("call", gauge.hold(open)))
	for i, priority := range []int{-2, 0, 2, 1} {
		limitStart(r, p, "dcab"[i:i+1], 3, priority)
	}
	r.StartWorker()
	limitAwait(r, 12, limitDone)
	if _, _, came := gauge.read(); !slices.IsSortedFunc(came, func(a, b string) int { return int(a[0]) - int(b[0]) }) {
		t.Errorf("ran %v", came)
	}
}

func TestABacklogDoesNotStarveAnotherProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{Concurrency: 4})
	var gauge limitGauge
	proceed := make(chan struct{})
	limitStart(r, Register(r, steps.Define("bulk", steps.Call("call", gauge.hold(proceed)))), "k", 200, 2)
	small := Register(r, steps.Define("small", steps.Call("call", Nothing[order])))
	r.StartWorker()
	gauge.await(t, 4)
	limitStart(r, small, "k", 5, -2)
	proceed <- struct{}{} // one slot comes free, and the backlog would keep it for ever
	limitAwait(r, 5, limitDone+` AND process = 'small'`)
}
