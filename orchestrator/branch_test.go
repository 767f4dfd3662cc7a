package orchestrator_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

var branchGo, branchStop = steps.NewSignal[int]("go"), steps.NewSignal[int]("stop")

func branchKit(t testing.TB, all ...steps.Step[order]) (*orchestratortest.Kit, *orchestratortest.Process[order]) {
	t.Helper()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	return kit, orchestratortest.Register(kit, steps.Define("p", all...))
}

// branchWork is a step that can be undone.
func branchWork(name string) steps.Action[order] {
	return steps.Call(name, Nothing[order]).Undo(Nothing[order])
}

// branchAfter runs the steps after some hours, which puts branches in a known order.
func branchAfter(hours int, then ...steps.Step[order]) steps.Step[order] {
	return steps.Seq(steps.Sleep[order](fmt.Sprint(hours, "h"), time.Duration(hours)*time.Hour), steps.Seq(then...))
}

// branchBarrier lets each instance family's handlers go only once n are inside.
func branchBarrier(n, families int, calls *atomic.Int64) func(context.Context, *order) error {
	arrived, open := make([]atomic.Int64, families), make([]chan struct{}, families)
	for i := range open {
		open[i] = make(chan struct{})
	}
	return func(ctx context.Context, o *order) error {
		calls.Add(1)
		if arrived[o.N].Add(1) == int64(n) {
			close(open[o.N])
		}
		select {
		case <-open[o.N]:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestJoinFiresOnceWhenAllFinishTogether(t *testing.T) {
	t.Parallel()
	child := func(body func(context.Context, *order) error, n int) steps.Step[order] {
		return steps.Each("all", steps.Define("child", steps.Call("body", body)), n, func(o *order) []order { return slices.Repeat([]order{*o}, n) }, nil)
	}
	branch := func(body func(context.Context, *order) error, n int) steps.Step[order] {
		branches := make([]steps.Step[order], n)
		for i := range branches {
			branches[i] = steps.Call(fmt.Sprint("body ", i), body)
		}
		return steps.Parallel("all", branches...)
	}
	for kind, fanOut := range map[string]func(func(context.Context, *order) error, int) steps.Step[order]{"branches": branch, "children": child} {
		for n, repeats := range map[int]int{2: 30, 50: 2} {
			t.Run(fmt.Sprint(n, " ", kind), func(t *testing.T) {
				t.Parallel()
				var bodies, continuations atomic.Int64
				all := []steps.Step[order]{
					fanOut(branchBarrier(n, repeats, &bodies), n),
					steps.Call("after", func(context.Context, *order) error { continuations.Add(1); return nil }),
				}
				// Neither replica has room for all the children.
				r := newRig(t, orchestrator.Config{Concurrency: n*repeats*2/3 + 1})
				other := r.replica(orchestrator.Config{Concurrency: n*repeats*2/3 + 1})
				Define(other, all...)
				limitStart(r, Define(r, all...), "k", repeats, 0)
				r.StartWorker()
				other.StartWorker()
				limitAwait(r, repeats, limitDone+` AND parent_id IS NULL`)
				if bodies.Load() != int64(n*repeats) || continuations.Load() != int64(repeats) {
					t.Errorf("%d bodies and %d continuations", bodies.Load(), continuations.Load())
				}
			})
		}
	}
}

func TestBranchesKeepEachOthersWrites(t *testing.T) {
	t.Parallel()
	for _, finish := range [][]string{{"x", "y"}, {"y", "x"}} {
		r := newRig(t, orchestrator.Config{})
		turn := map[string]chan struct{}{"x": make(chan struct{}), "y": make(chan struct{})}
		write := func(name string) steps.Step[order] {
			return steps.Call(name, func(_ context.Context, o *order) error {
				o.Marks, o.Note = map[string]int{name: 1}, name
				<-turn[name]
				return nil
			})
		}
		p := Define(r, steps.Parallel("both", write("x"), write("y")))
		id := Must(p.Start(t.Context(), "k", order{})).ID
		r.StartWorker()
		for i, name := range finish {
			close(turn[name])
			pgtest.Eventually(t, name+" is stored", func() bool { return len(r.Entries(id, orchestrator.OutcomeOK)) > i })
		}
		if got := Reach(t, p, "k", orchestrator.StatusDone).Payload; len(got.Marks) != 2 || got.Note != finish[1] {
			t.Errorf("finishing %v gave %+v", finish, got)
		}
		for _, entry := range r.Entries(id, orchestrator.OutcomeOK) {
			if !slices.ContainsFunc(entry.Changes, func(c orchestrator.Change) bool { return c.Path == "/note" }) {
				t.Errorf("the log lacks the write of %s: %+v", entry.Step, entry.Changes)
			}
		}
	}
}

func TestLastStepDoesNotEraseACancelOrPause(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	began, proceed := make(chan struct{}), make(chan struct{})
	p := Define(r, steps.Call("last", func(context.Context, *order) error {
		began <- struct{}{}
		<-proceed
		return nil
	}).Undo(Nothing[order]))
	r.StartWorker()

	id := Must(p.Start(t.Context(), "cancelled", order{})).ID
	<-began
	Check(t, orchestrator.Open[order](r.replica(orchestrator.Config{}).Engine, "p").Cancel(t.Context(), "cancelled", "no"))
	proceed <- struct{}{}
	Reach(t, p, "cancelled", orchestrator.StatusCancelled)
	r.WantPath(id, "last OK, last COMPENSATED", orchestrator.OutcomeOK, orchestrator.OutcomeCompensated)

	id = Must(p.Start(t.Context(), "paused", order{})).ID
	<-began
	limitCommand(r.replica(orchestrator.Config{}), p, "paused", orchestrator.ActionPause)
	proceed <- struct{}{}
	pgtest.Eventually(t, "the result is stored", func() bool { return len(r.Entries(id, orchestrator.OutcomeOK)) == 1 })
	Reach(t, p, "paused", orchestrator.StatusPaused)
	limitCommand(r, p, "paused", orchestrator.ActionResume)
	Reach(t, p, "paused", orchestrator.StatusDone)
	r.WantPath(id, "PAUSED, last OK, RESUMED", "PAUSED", "RESUMED", orchestrator.OutcomeOK)
}

func TestRejectionWaitsForARunningSiblingAndUndoesIt(t *testing.T) {
	t.Parallel()
	began := make(chan struct{})
	_, p := branchKit(t, branchWork("before"), steps.Parallel("both",
		steps.Seq(steps.Call("slow", func(ctx context.Context, _ *order) error { close(began); <-ctx.Done(); return nil }).Undo(Nothing[order]), branchWork("never")),
		steps.Call("bad", func(context.Context, *order) error { <-began; return steps.Reject("no") })))
	p.Start("k", order{})
	p.WantStatus("k", orchestrator.StatusCompensated)
	p.WantPath("k", "before", "bad: REJECTED", "slow", "slow: COMPENSATED", "before: COMPENSATED")
}

func TestPathsThroughBranchesAndScopes(t *testing.T) {
	t.Parallel()
	type flow = []steps.Step[order]
	w, after, fail := branchWork, branchAfter, steps.Fail[order]
	count := steps.Call("count", func(_ context.Context, o *order) error { o.N++; return nil }).Undo(Nothing[order])
	wait := steps.Wait("race", steps.On(branchGo, nil, w("went")), steps.On(branchStop, nil, w("stopped")),
		steps.Until(func(o *order) time.Time { return o.At }, w("dated"))).Timeout(5*time.Hour, w("late"))
	for name, c := range map[string]struct {
		flow    flow
		date    time.Duration
		signals []steps.Signal[int]
		status  orchestrator.Status
		path    []string
	}{
		"branches wait, nest and loop, and are undone in reverse": {
			flow: flow{steps.Parallel("outer", after(2, w("b")), steps.Parallel("inner", after(1, w("a")),
				steps.Loop("again", after(3, count)).While(func(o *order) bool { return o.N < 2 }))), fail("no")},
			status: orchestrator.StatusCompensated,
			path: []string{"1h: timer", "a", "2h: timer", "b", "3h: timer", "count", "again: yes", "3h: timer", "count", "again: no", "no (fail): REJECTED",
				"count: COMPENSATED", "count: COMPENSATED", "b: COMPENSATED", "a: COMPENSATED"},
		},
		"the first wins and the loser is undone": {
			flow: flow{steps.Parallel("race", steps.Seq(w("a"), after(2, w("never"))), after(1, w("b"))).First(), w("after")},
			path: []string{"a", "1h: timer", "b", "2h: STOPPED", "a: COMPENSATED", "after"},
		},
		"two of three survive one rejection": {
			flow: flow{steps.Parallel("quorum", after(1, w("a"), fail("no")), after(2, w("b")), after(3, w("c"))).Need(2), w("after")},
			path: []string{"1h: timer", "a", "no (fail): REJECTED", "a: COMPENSATED", "2h: timer", "b", "3h: timer", "c", "after"},
		},
		"two of three do not survive two": {
			flow:   flow{steps.Parallel("quorum", after(1, w("a")), after(2, fail("x")), after(3, fail("y"))).Need(2)},
			status: orchestrator.StatusCompensated,
			path:   []string{"1h: timer", "a", "2h: timer", "x (fail): REJECTED", "3h: timer", "y (fail): REJECTED", "a: COMPENSATED"},
		},
		"a signal wins a race":  {flow: flow{wait}, date: time.Hour, signals: []steps.Signal[int]{branchStop}, path: []string{"race: stop", "stopped"}},
		"a date wins a race":    {flow: flow{wait}, date: time.Hour, path: []string{"race: date", "dated"}},
		"a timeout wins a race": {flow: flow{wait}, date: 6 * time.Hour, path: []string{"race: timeout", "late"}},
		"a scope's deadline undoes only the scope": {
			flow: flow{w("before"), steps.Scope("s", w("a"), after(2)).Deadline(time.Hour, w("plan b")), w("after")},
			path: []string{"before", "a", "s: deadline", "2h: STOPPED", "a: COMPENSATED", "plan b", "after"},
		},
		"a signal interrupts a scope": {
			flow:    flow{steps.Scope("s", w("a"), steps.Parallel("both", after(1), after(2))).Interrupt(steps.On(branchStop, nil, w("sorry")))},
			signals: []steps.Signal[int]{branchStop},
			path:    []string{"a", "1h: STOPPED", "2h: STOPPED", "a: COMPENSATED", "s: stop", "sorry"},
		},
		"a rejection goes to the scope with its code": {
			flow: flow{steps.Scope("outer", w("a"), steps.Scope("inner", w("b"), fail("x")).Catch("y", w("never"))).OnReject(w("any")).Catch("x", w("caught")), w("after")},
			path: []string{"a", "b", "x (fail): REJECTED", "b: COMPENSATED", "a: COMPENSATED", "caught", "after"},
		},
		"OnReject leaves earlier steps standing": {
			flow: flow{w("a"), steps.Call("b", func(context.Context, *order) error { return steps.Reject("no") }).Undo(Nothing[order]).OnReject(w("plan b")), w("after")},
			path: []string{"a", "b: REJECTED", "plan b", "after"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kit, p := branchKit(t, c.flow...)
			p.Start("k", order{At: kit.Now().Add(c.date)})
			for _, signal := range c.signals {
				p.Signal("k", signal.With("", 1))
			}
			if c.status == "" {
				c.status = orchestrator.StatusDone
			}
			p.Finish("k")
			p.WantStatus("k", c.status)
			p.WantPath("k", c.path...)
		})
	}
}

func TestProcessDeadlineOutlastsRetries(t *testing.T) {
	t.Parallel()
	kit := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	p := orchestratortest.Register(kit, steps.Define("p", branchWork("a"), branchWork("b")).Deadline(time.Hour))
	kit.Fail("b", steps.Forever, steps.NotYet(25*time.Minute))
	p.Start("k", order{})
	if ended := p.Finish("k"); ended.Reason != "deadline" || ended.FinishedAt.Sub(ended.CreatedAt) != time.Hour {
		t.Errorf("%+v", ended.Instance)
	}
	p.WantPath("k", "a", "(process): deadline", "b: STOPPED", "b: COMPENSATED", "a: COMPENSATED", "deadline (fail): REJECTED")
}
