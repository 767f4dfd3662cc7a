package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

func TestWhatCameInTimeBeatsADeadlineAfterAnOutage(t *testing.T) {
	t.Parallel()
	type (
		kit     = *orchestratortest.Kit
		process = *orchestratortest.Process[order]
	)
	signal := func(_ kit, p process) error { return p.Handle().Signal(t.Context(), "k", goSignal.With("", 1)) }
	firstTask := func(k kit) (*tasks.Desk, string) {
		desk := tasks.For(k.Engine(), tasks.Person{ID: "ana"})
		return desk, Must(desk.List(t.Context(), tasks.Query{})).Tasks[0].ID
	}
	same := func(o *order) order { return *o }
	for name, c := range map[string]struct {
		step steps.Step[order]
		act  func(kit, process) error
	}{
		"a signal":        {waitForGo("wait"), signal},
		"a timer":         {steps.Sleep[order]("wait", 2*time.Hour), func(kit, process) error { return nil }},
		"a race's winner": {steps.Parallel("race", waitForGo("wait"), steps.Seq(steps.Sleep[order]("give up", 5*time.Hour), steps.Fail[order]("late"))).First(), signal},
		"a person":        {steps.Confirm[order]("approve"), func(k kit, _ process) error { desk, id := firstTask(k); return desk.Complete(t.Context(), id, nil) }},
		"a delayed answer": {steps.Confirm[order]("approve"), func(k kit, _ process) error {
			desk, id := firstTask(k)
			return desk.CompleteAt(t.Context(), id, nil, k.Now().Add(time.Hour))
		}},
		"a grandchild's signal": {
			steps.Child("child", steps.Define("c", steps.Child("grandchild", steps.Define("g", waitForGo("wait"), branchWork("tell")), same, nil)), same, nil),
			func(k kit, _ process) error {
				key := Must(k.Engine().List(t.Context(), orchestrator.Filter{Process: "g"}, "", 0)).Instances[0].BusinessKey
				return orchestrator.Open[order](k.Engine(), "g").Signal(t.Context(), key, goSignal.With("", 1))
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, steps.Scope("fulfil", branchWork("charge"), c.step, branchWork("send receipt")).Deadline(10*time.Hour))
			k.CrashAfter("send receipt")
			p.Start("k", order{})
			k.Outage(time.Hour)
			Check(t, c.act(k, p))
			k.Outage(100 * time.Hour)
			k.Settle()
			p.WantStatus("k", orchestrator.StatusDone)
		})
	}
}

func TestAChildDoesNotActOnWhatCameAfterItsParentsDeadline(t *testing.T) {
	t.Parallel()
	child := steps.Define("c", branchAfter(2, steps.Call("ship", func(context.Context, *order) error { t.Error("it shipped"); return nil })))
	k, p := branchKit(t, branchAfter(1, steps.Parallel("both",
		steps.Child("child", child, func(o *order) order { return *o }, nil),
		steps.Seq(steps.Sleep[order]("patience", time.Hour), steps.If("give up", func(*order) bool { return true }, steps.Fail[order]("late"))))))
	p.Start("k", order{})
	k.Outage(100 * time.Hour)
	k.Settle()
	p.WantStatus("k", orchestrator.StatusCompensated)
}

func TestATimerCountsFromWhenTheStepBeforeItReallyRan(t *testing.T) {
	t.Parallel()
	answer := waitForGo("answer").Timeout(3*time.Hour, steps.Fail[order]("no answer"))
	for name, step := range map[string]steps.Step[order]{
		"in a row":       steps.Seq(branchWork("ask"), answer),
		"after a join":   steps.Seq(steps.Parallel("both", branchWork("ask"), steps.Sleep[order]("nap", time.Hour)), answer),
		"after a child":  steps.Seq(steps.Child("ask", steps.Define("c", branchWork("ask")), func(o *order) order { return *o }, nil), answer),
		"around a step":  steps.Scope("s", branchWork("ask"), waitForGo("answer")).Deadline(3 * time.Hour),
		"on a late task": steps.Confirm[order]("approve").Timeout(3*time.Hour, steps.Fail[order]("no answer")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, branchAfter(1, step))
			p.Start("k", order{})
			k.Outage(100 * time.Hour)
			k.Advance(3*time.Hour - time.Second)
			p.WantStatus("k", orchestrator.StatusWaiting)
			k.Advance(time.Second)
			p.WantStatus("k", orchestrator.StatusCompensated)
		})
	}
}

func TestAFirstWaitCountsFromTheStart(t *testing.T) {
	t.Parallel()
	k, p := branchKit(t, waitForGo("wait").Timeout(time.Hour, steps.Fail[order]("late")))
	Must(p.Handle().Start(t.Context(), "k", order{}))
	k.Outage(2 * time.Hour)
	p.Signal("k", goSignal.With("", 1))
	p.WantStatus("k", orchestrator.StatusCompensated)
}

func TestADeadlineDoesNotWaitForAChildThatNobodyServes(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	Register(r.replica(orchestrator.Config{}), steps.Define("elsewhere", branchWork("work")))
	p := Define(r, steps.Scope("s", steps.Child("child", steps.Named[order]("elsewhere"), func(o *order) order { return *o }, nil)).Deadline(50*time.Millisecond))
	r.StartWorker()
	Must(p.Start(t.Context(), "k", order{}))
	Reach(t, p, "k", orchestrator.StatusCompensated)
}

func TestManyQueuedSignalsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const n = 80
	more := func(o *order) bool { return len(o.Items) < n-20 }
	for name, all := range map[string][]steps.Step[order]{
		"in a loop":         {steps.Loop("each", waitForGo("wait")).While(more)},
		"across hand-overs": {waitForGo("wait"), steps.If("more", more, steps.HandOver("again", steps.Named[order]("p"), func(o *order) order { return *o }))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			p := Define(r, all...)
			Must(p.Start(t.Context(), "k", order{}))
			var want []int
			for i := range n {
				Check(t, p.Signal(t.Context(), "k", goSignal.With(fmt.Sprint(i), i)))
				want = append(want, i)
			}
			r.StartWorker()
			var last orchestrator.Result[order]
			pgtest.Eventually(t, "the last instance ends", func() bool {
				last = Must(p.Get(t.Context(), "k"))
				return last.Status.Final() && last.SuccessorID == ""
			})
			Equal(t, "signals used", last.Payload.Items, want[:n-20])
			Equal(t, "left with the last instance", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE consumed_at IS NULL AND instance_id = $1`, last.ID), 20)
			Equal(t, "out of retention's reach", Value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE instance_id NOT IN (SELECT id FROM {s}.process_instance)`), 0)
		})
	}
}

func TestASignalThatCommitsAfterAHandOverIsNotOvertaken(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	next := Register(r, steps.Define("next", waitForGo("first"), waitForGo("second")))
	p := Define(r, steps.HandOver("go on", steps.Named[order]("next"), func(o *order) order { return *o }))
	Must(p.Start(t.Context(), "k", order{}))
	tx := r.Begin()
	Check(t, p.WithTx(tx).Signal(t.Context(), "k", goSignal.With("", 1)))
	Must(p.Drive(t.Context(), "k"))
	Must(next.Drive(t.Context(), "k"))
	Check(t, tx.Commit())
	Check(t, next.Signal(t.Context(), "k", goSignal.With("", 2)))
	Equal(t, "order", driveTo(t, next, "k", "DONE").Payload.Items, []int{1, 2})
}

func TestReorderedDatesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	k := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{})
	cases := []steps.Case[order]{
		steps.Until(func(o *order) time.Time { return o.At.Add(5 * time.Hour) }, branchWork("remind")),
		steps.Until(func(o *order) time.Time { return o.At.Add(9 * time.Hour) }, branchWork("cancel")),
	}
	definition := func() steps.Definition[order] { return steps.Define("p", branchAfter(1, steps.Wait("wait", cases...))) }
	p := orchestratortest.Register(k, definition())
	p.Start("migrated", order{At: k.Now()})
	k.Advance(2 * time.Hour)
	p.Start("not yet waiting", order{At: k.Now()})

	k.Deploy()
	slices.Reverse(cases)
	p = orchestratortest.Register(k, definition())
	Must(k.Engine().Migrate(t.Context(), orchestrator.Migration{Filter: orchestrator.Filter{Process: "p", Key: "migrated"}, Actor: "ana", Reason: "test"}, nil))
	k.Advance(20 * time.Hour)
	p.WantPath("not yet waiting", "1h: timer", "wait: date", "remind")
	p.WantPath("migrated", "1h: timer", "wait: date 2", "remind")
}

func TestALateRetryDoesNotOvertakeWhatWouldHaveStoppedIt(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	giveUp := branchAfter(1, branchWork("tell"), steps.If("give up", func(*order) bool { return true }, steps.Fail[order]("late")))
	for name, both := range map[string]func(retried steps.Step[order]) []steps.Step[order]{
		"a branch": func(retried steps.Step[order]) []steps.Step[order] { return []steps.Step[order]{retried, giveUp} },
		"a child": func(retried steps.Step[order]) []steps.Step[order] {
			return []steps.Step[order]{retried, steps.Child("child", steps.Define("c", giveUp), same, nil)}
		},
		"its parent": func(retried steps.Step[order]) []steps.Step[order] {
			return []steps.Step[order]{steps.Child("child", steps.Define("c", retried), same, nil), giveUp}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			calls := 0
			charge := steps.Call("charge", func(context.Context, *order) error { calls++; return errors.New("no reply") })
			k, p := branchKit(t, steps.Parallel("both", both(charge.Retry(steps.Interval{Every: 2 * time.Hour}))...))
			p.Start("k", order{})
			k.Outage(100 * time.Hour)
			k.Settle()
			p.WantStatus("k", orchestrator.StatusCompensated)
			Equal(t, "calls", calls, 1)
		})
	}
}

func TestALaterTimerWaitsForChildrenToStopOrBeUndone(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	for name, inside := range map[string]steps.Step[order]{
		"stop": steps.Child("child", steps.Define("c", branchWork("pack"), waitForGo("wait")), same, nil),
		"undo": steps.Seq(steps.Child("child", steps.Define("c", branchWork("pack")), same, nil), waitForGo("wait")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, steps.Parallel("race",
				steps.Scope("try", inside).Deadline(time.Hour, branchWork("plan B")),
				steps.Seq(steps.Sleep[order]("patience", 2*time.Hour), steps.End[order]("gave up"))).First())
			p.Start("k", order{})
			k.Outage(100 * time.Hour)
			k.Settle()
			if path := p.Path("k"); !slices.Contains(path, "plan B") || p.Get("k").Reason != "" {
				t.Errorf("the path is %q", path)
			}
		})
	}
}
