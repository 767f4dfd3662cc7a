package orchestrator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
)

// childTrail records work and its undo. The kit runs one instance at a time.
type childTrail []string

func (trail *childTrail) step(name string) steps.Action[order] {
	note := func(sign string) func(context.Context, *order) error {
		return func(_ context.Context, o *order) error {
			*trail = append(*trail, fmt.Sprint(sign, name, o.N))
			return nil
		}
	}
	return steps.Call(name, note("+")).Undo(note("-"))
}

func (trail *childTrail) want(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(*trail, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func childItems(o *order) []order {
	items := make([]order, len(o.Items))
	for i, n := range o.Items {
		items[i].N = n
	}
	return items
}

func childSame(o *order) order { return *o }

func childKeys(kit *orchestratortest.Kit, t *testing.T, status orchestrator.Status) []string {
	r := onSchema(t, pgtest.Open(t), kit.Schema())
	return strings.Fields(Value[string](r, `SELECT coalesce(string_agg(business_key, ' ' ORDER BY id), '') FROM {s}.process_instance WHERE parent_id IS NOT NULL AND status = $1`, string(status)))
}

func childIs(n int) func(*order) bool { return func(o *order) bool { return o.N == n } }

func TestChildInALoopGivesResultsUnderFreshKeys(t *testing.T) {
	t.Parallel()
	double := steps.Define("double", steps.Call("times two", func(_ context.Context, o *order) error { o.N *= 2; return nil }))
	kit, p := branchKit(t, steps.Loop("again", steps.Child("call", double, childSame, func(o *order, result order) { o.N = result.N })).
		While(func(o *order) bool { return o.N < 8 }))
	kit.CrashAfter("times two")
	ended := p.Start("k", order{N: 1})
	if keys := childKeys(kit, t, orchestrator.StatusDone); ended.Payload.N != 8 || len(slices.Compact(keys)) != 3 || !strings.HasPrefix(keys[0], "k~") {
		t.Errorf("%+v with children %q", ended.Payload, keys)
	}
}

func TestEachKeepsItsBoundAndCollectsInOrder(t *testing.T) {
	t.Parallel()
	child := steps.Define("child", steps.Wait("work", steps.Until(func(o *order) time.Time { return time.Date(2030, 1, 1, o.N, 0, 0, 0, time.UTC) })),
		steps.If("is bad", childIs(2), steps.Fail[order]("bad")))
	kit, p := branchKit(t, steps.Each("all", child, 2, childItems, func(o *order, c steps.Ended[order]) {
		o.Note += fmt.Sprintf("%d:%d%s ", c.Index, c.Payload.N, c.Reason)
	}).TolerateFailures())
	p.Start("k", order{Items: []int{4, 1, 2, 3}})
	for hour, want := range []int{2, 2, 2, 1, 0} {
		if waiting := childKeys(kit, t, orchestrator.StatusWaiting); len(waiting) != want {
			t.Errorf("hour %d: %q are live", hour, waiting)
		}
		kit.Advance(time.Hour)
	}
	if got := p.WantStatus("k", orchestrator.StatusDone).Payload.Note; got != "0:4 1:1 2:2bad 3:3 " {
		t.Errorf("collected %q", got)
	}
	if empty := p.Start("empty", order{}); empty.Status != orchestrator.StatusDone {
		t.Errorf("with no items: %s", empty.Status)
	}
}

func TestParkedChildHoldsNoSlot(t *testing.T) {
	t.Parallel()
	var trail childTrail
	kit, p := branchKit(t, steps.Each("all", steps.Define("child", trail.step("c")), 1, childItems, nil))
	kit.Fail("c", 1, steps.Park(errors.New("look at this")))
	p.Start("k", order{Items: []int{1, 2, 3}})
	p.WantStatus("k", orchestrator.StatusWaiting)
	orchestratortest.Open[order](kit, "child").Retry(childKeys(kit, t, orchestrator.StatusFailed)[0])
	p.WantStatus("k", orchestrator.StatusDone)
	trail.want(t, "+c2 +c3 +c1")
}

func TestFailedChildStopsAndUndoesItsSiblings(t *testing.T) {
	t.Parallel()
	var trail childTrail
	child := steps.Define("child", trail.step("c"), steps.If("is slow", childIs(2), branchAfter(1)), steps.If("is bad", childIs(3), steps.Fail[order]("bad")))
	_, p := branchKit(t, trail.step("before"), steps.Scope("s", steps.Each("all", child, 2, childItems, nil)).Catch("bad", trail.step("caught")))
	p.Start("k", order{Items: []int{1, 2, 3, 4}})
	p.WantStatus("k", orchestrator.StatusDone)
	trail.want(t, "+before0 +c1 +c2 +c3 -c3 -c2 -c1 +caught0")
}

func TestUndoReachesFinishedAndNestedChildren(t *testing.T) {
	t.Parallel()
	var trail childTrail
	child := steps.Define("child", trail.step("c"), steps.Child("nested", steps.Define("grandchild", trail.step("g")), childSame, nil))
	kit, p := branchKit(t, trail.step("a"), steps.Each("all", child, 1, childItems, nil), trail.step("z"), branchAfter(1))
	p.Start("k", order{Items: []int{1, 2}})
	kit.Fail("g (undo)", 1, steps.Park(errors.New("look at this")))
	p.Cancel("k", "no")
	p.WantStatus("k", orchestrator.StatusCompensating)
	orchestratortest.Open[order](kit, "grandchild").Retry(childKeys(kit, t, orchestrator.StatusFailed)[0])
	p.WantStatus("k", orchestrator.StatusCancelled)
	trail.want(t, "+a0 +c1 +g1 +c2 +g2 +z0 -z0 -g2 -c2 -g1 -c1 -a0")
}

func TestCancelReachesParkedChildrenAndCancelledChildRejects(t *testing.T) {
	t.Parallel()
	var trail childTrail
	kit, p := branchKit(t, trail.step("a"), steps.Each("all", steps.Define("child", trail.step("c"), branchWork("stuck")), 2, childItems, nil))
	kit.Fail("stuck", 2, steps.Park(errors.New("look at this")))
	p.Start("k", order{Items: []int{1, 2}})
	orchestratortest.Open[order](kit, "child").Cancel(childKeys(kit, t, orchestrator.StatusFailed)[0], "by hand")
	if reason := p.WantStatus("k", orchestrator.StatusCompensated).Reason; !strings.Contains(reason, "by hand") {
		t.Errorf("reason: %s", reason)
	}
	trail.want(t, "+a0 +c1 +c2 -c1 -c2 -a0")
}

func TestHandOverCarriesUnconsumedSignals(t *testing.T) {
	t.Parallel()
	add := steps.On(branchGo, func(o *order, n int) { o.Items = append(o.Items, n) })
	kit, p := branchKit(t, branchAfter(1), steps.Wait("one", add), steps.HandOver("again", steps.Named[order]("p"), childSame))
	p.Start("k", order{})
	for _, n := range []int{1, 2, 3} {
		p.Signal("k", branchGo.With(fmt.Sprint(n), n))
	}
	kit.Advance(2 * time.Hour)
	p.Signal("k", branchGo.With("1", 1))
	if got := p.Finish("k"); got.Generation != 4 || !slices.Equal(got.Payload.Items, []int{1, 2, 3}) {
		t.Errorf("generation %d with %v", got.Generation, got.Payload.Items)
	}
}

func TestChildThatHandsOverAnswersThroughItsSuccessor(t *testing.T) {
	t.Parallel()
	var trail childTrail
	second := steps.Define("second", branchAfter(1), trail.step("s"))
	first := steps.Define("first", trail.step("f"), steps.HandOver("on", second, func(o *order) order { return order{N: o.N + 1} }))
	kit, p := branchKit(t, steps.Child("call", first, childSame, func(o *order, result order) { o.N = 10 * result.N }), trail.step("p"), branchAfter(5))
	p.Start("k", order{N: 1})
	kit.Advance(time.Hour)
	p.Cancel("k", "no")
	trail.want(t, "+f1 +s2 +p20 -p20 -s2")

	p.Start("early", order{N: 5})
	p.Cancel("early", "no")
	p.WantStatus("early", orchestrator.StatusCancelled)
	if live := childKeys(kit, t, orchestrator.StatusWaiting); len(live) > 0 {
		t.Errorf("%q outlived their parent", live)
	}
}

func TestHandOverToATakenKeyParks(t *testing.T) {
	t.Parallel()
	kit, p := branchKit(t, steps.HandOver("on", steps.Define("next", branchAfter(1)), childSame))
	next := orchestratortest.Open[order](kit, "next")
	next.Start("k", order{})
	if parked := p.Start("k", order{N: 7}); parked.Status != orchestrator.StatusFailed || !strings.Contains(parked.LastError, "already has a live instance") {
		t.Fatalf("%+v", parked.Instance)
	}
	next.Finish("k")
	if ended, successor := p.Retry("k"), next.Get("k"); ended.SuccessorID != successor.ID || successor.Payload.N != 7 {
		t.Errorf("%+v\n%+v", ended, successor)
	}
}

func TestRecursionParksAtItsLimit(t *testing.T) {
	t.Parallel()
	kit, p := branchKit(t, steps.Child("deeper", steps.Named[order]("p"), func(o *order) order { return order{N: o.N + 1} }, nil))
	p.Start("k", order{})
	if deepest := p.Get(childKeys(kit, t, orchestrator.StatusFailed)[0]); deepest.Payload.N != machine.MaxDepth || !strings.Contains(deepest.LastError, "runaway recursion") {
		t.Errorf("%+v", deepest)
	}
	p.Cancel("k", "enough")
	p.WantStatus("k", orchestrator.StatusCancelled)
}

func TestRunawayParksAtItsLimit(t *testing.T) {
	t.Parallel()
	pass := steps.Call("pass", Nothing[order])
	for name, runaway := range map[string]steps.Step[order]{
		"loop":      steps.Loop("for ever", pass),
		"hand-over": steps.Seq(pass, steps.HandOver("again", steps.Named[order]("p"), childSame)),
	} {
		kit, p := branchKit(t, runaway)
		Must(p.Handle().Start(t.Context(), "k", order{}))
		r := onSchema(t, pgtest.Open(t), kit.Schema())
		r.Exec(`UPDATE {s}.process_instance SET state = jsonb_set(state::jsonb, '{runs}', to_jsonb($1::int))`, machine.MaxRunsWithoutRest-20)
		kit.Settle()
		if parked := p.WantStatus("k", orchestrator.StatusFailed); !strings.Contains(parked.LastError, "runaway loop") {
			t.Errorf("%s: %s", name, parked.LastError)
		}
	}
}

// BenchmarkLoopPass compares the hundred passes from pass 10 with those up to pass 10,000.
func BenchmarkLoopPass(b *testing.B) {
	for b.Loop() {
		r := newRig(b, orchestrator.Config{})
		var passes []time.Time
		p := Define(r, steps.Loop("again", steps.Call("pass", func(_ context.Context, o *order) error {
			passes, o.N = append(passes, time.Now()), o.N+1
			return nil
		})).While(func(o *order) bool { return o.N < 10_000 }))
		Must(p.Start(b.Context(), "k", order{}))
		Must(p.Drive(b.Context(), "k"))
		for name, from := range map[string]int{"µs/pass-10": 9, "µs/pass-10000": 9899} {
			took := make([]time.Duration, 100)
			for i := range took {
				took[i] = passes[from+i+1].Sub(passes[from+i])
			}
			slices.Sort(took)
			b.ReportMetric(float64(took[50].Microseconds()), name)
		}
	}
}

func BenchmarkEach(b *testing.B) {
	for _, n := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r := newRig(b, orchestrator.Config{})
			p := Define(r, steps.Each("all", steps.Define("child", steps.Call("work", Nothing[order])), 500, childItems,
				func(o *order, child steps.Ended[order]) { o.N += child.Payload.N }))
			r.StartWorker()
			for i := 0; b.Loop(); i++ {
				Must(p.Start(b.Context(), fmt.Sprint(i), order{Items: slices.Repeat([]int{1}, n)}))
				if sum := Must(p.Await(b.Context(), fmt.Sprint(i))).Payload.N; sum != n {
					b.Fatalf("collected %d", sum)
				}
			}
		})
	}
}
