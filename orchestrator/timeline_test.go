package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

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
	signal := func(_ kit, p process) error { return p.Handle().Signal(t.Context(), "k", faultGo.With("", 1)) }
	firstTask := func(k kit) (*tasks.Desk, string) {
		desk := tasks.For(k.Engine(), tasks.Person{ID: "ana"})
		return desk, must(desk.List(t.Context(), tasks.Query{})).Tasks[0].ID
	}
	same := func(o *order) order { return *o }
	for name, c := range map[string]struct {
		step steps.Step[order]
		act  func(kit, process) error
	}{
		"a signal":        {faultWait("wait"), signal},
		"a timer":         {steps.Sleep[order]("wait", 2*time.Hour), func(kit, process) error { return nil }},
		"a race's winner": {steps.Parallel("race", faultWait("wait"), steps.Seq(steps.Sleep[order]("give up", 5*time.Hour), steps.Fail[order]("late"))).First(), signal},
		"a person":        {steps.Confirm[order]("approve"), func(k kit, _ process) error { desk, id := firstTask(k); return desk.Complete(t.Context(), id, nil) }},
		"a delayed answer": {steps.Confirm[order]("approve"), func(k kit, _ process) error {
			desk, id := firstTask(k)
			return desk.CompleteAt(t.Context(), id, nil, k.Now().Add(time.Hour))
		}},
		"a grandchild's signal": {
			steps.Child("child", steps.Define("c", steps.Child("grandchild", steps.Define("g", faultWait("wait"), branchWork("tell")), same, nil)), same, nil),
			func(k kit, _ process) error {
				key := must(k.Engine().List(t.Context(), orchestrator.Filter{Process: "g"}, "", 0)).Instances[0].BusinessKey
				return orchestrator.Open[order](k.Engine(), "g").Signal(t.Context(), key, faultGo.With("", 1))
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k, p := branchKit(t, steps.Scope("fulfil", branchWork("charge"), c.step, branchWork("send receipt")).Deadline(10*time.Hour))
			k.CrashAfter("send receipt")
			p.Start("k", order{})
			k.Outage(time.Hour)
			check(t, c.act(k, p))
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
	answer := faultWait("answer").Timeout(3*time.Hour, steps.Fail[order]("no answer"))
	for name, step := range map[string]steps.Step[order]{
		"in a row":       steps.Seq(branchWork("ask"), answer),
		"after a join":   steps.Seq(steps.Parallel("both", branchWork("ask"), steps.Sleep[order]("nap", time.Hour)), answer),
		"after a child":  steps.Seq(steps.Child("ask", steps.Define("c", branchWork("ask")), func(o *order) order { return *o }, nil), answer),
		"around a step":  steps.Scope("s", branchWork("ask"), faultWait("answer")).Deadline(3 * time.Hour),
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
	k, p := branchKit(t, faultWait("wait").Timeout(time.Hour, steps.Fail[order]("late")))
	must(p.Handle().Start(t.Context(), "k", order{}))
	k.Outage(2 * time.Hour)
	p.Signal("k", faultGo.With("", 1))
	p.WantStatus("k", orchestrator.StatusCompensated)
}

func TestADeadlineDoesNotWaitForAChildThatNobodyServes(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	register(r.replica(orchestrator.Config{}), steps.Define("elsewhere", branchWork("work")))
	p := define(r, steps.Scope("s", steps.Child("child", steps.Named[order]("elsewhere"), func(o *order) order { return *o }, nil)).Deadline(50*time.Millisecond))
	r.run()
	must(p.Start(t.Context(), "k", order{}))
	reach(t, p, "k", orchestrator.StatusCompensated)
}

func TestManyQueuedSignalsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const n = 80
	more := func(o *order) bool { return len(o.Items) < n-20 }
	for name, all := range map[string][]steps.Step[order]{
		"in a loop":         {steps.Loop("each", faultWait("wait")).While(more)},
		"across hand-overs": {faultWait("wait"), steps.If("more", more, steps.HandOver("again", steps.Named[order]("p"), func(o *order) order { return *o }))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, orchestrator.Config{})
			p := define(r, all...)
			must(p.Start(t.Context(), "k", order{}))
			var want []int
			for i := range n {
				check(t, p.Signal(t.Context(), "k", faultGo.With(fmt.Sprint(i), i)))
				want = append(want, i)
			}
			r.run()
			var last orchestrator.Result[order]
			pgtest.Eventually(t, "the last instance ends", func() bool {
				last = must(p.Get(t.Context(), "k"))
				return last.Status.Final() && last.SuccessorID == ""
			})
			faultEqual(t, "signals used", last.Payload.Items, want[:n-20])
			faultEqual(t, "left with the last instance", value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE consumed_at IS NULL AND instance_id = $1`, last.ID), 20)
			faultEqual(t, "out of retention's reach", value[int](r, `SELECT count(*) FROM {s}.process_inbox WHERE instance_id NOT IN (SELECT id FROM {s}.process_instance)`), 0)
		})
	}
}

func TestASignalThatCommitsAfterAHandOverIsNotOvertaken(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	next := register(r, steps.Define("next", faultWait("first"), faultWait("second")))
	p := define(r, steps.HandOver("go on", steps.Named[order]("next"), func(o *order) order { return *o }))
	must(p.Start(t.Context(), "k", order{}))
	tx := r.begin()
	check(t, p.WithTx(tx).Signal(t.Context(), "k", faultGo.With("", 1)))
	must(p.Drive(t.Context(), "k"))
	must(next.Drive(t.Context(), "k"))
	check(t, tx.Commit())
	check(t, next.Signal(t.Context(), "k", faultGo.With("", 2)))
	faultEqual(t, "order", repairDrive(t, next, "k", "DONE").Payload.Items, []int{1, 2})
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
	must(k.Engine().Migrate(t.Context(), orchestrator.Migration{Filter: orchestrator.Filter{Process: "p", Key: "migrated"}, Actor: "ana", Reason: "test"}, nil))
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
			faultEqual(t, "calls", calls, 1)
		})
	}
}

func TestALaterTimerWaitsForChildrenToStopOrBeUndone(t *testing.T) {
	t.Parallel()
	same := func(o *order) order { return *o }
	for name, inside := range map[string]steps.Step[order]{
		"stop": steps.Child("child", steps.Define("c", branchWork("pack"), faultWait("wait")), same, nil),
		"undo": steps.Seq(steps.Child("child", steps.Define("c", branchWork("pack")), same, nil), faultWait("wait")),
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
