package orchestratortest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/steptable/steptable/inspect"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

func inQueue(key, queue string) orchestrator.Request[consignment] {
	return orchestrator.Request[consignment]{BusinessKey: key, Queue: queue}
}

func TestAQueueRunsOneAtATimeThroughRetriesAndParking(t *testing.T) {
	kit := labelKit(t)
	var ran []string
	p := orchestratortest.Register(kit, steps.Define("post", steps.Call("post", func(ctx context.Context, _ *consignment) error {
		ran = append(ran, steps.From(ctx).BusinessKey)
		return nil
	}).Retry(steps.Interval{Every: time.Minute, Attempts: 2})).Deadline(24*time.Hour))
	kit.Fail("post", 2, errors.New("down"))
	head := p.StartWith(inQueue("z", "acct"))
	enginetest.Must(p.Handle().StartMany(t.Context(), []orchestrator.Request[consignment]{
		inQueue("y", "acct"), inQueue("gone", "acct"), {BusinessKey: "x", Queue: "acct", Priority: 2}, inQueue("y", "acct")}))
	kit.Advance(time.Minute)
	p.WantStatus("z", orchestrator.StatusFailed)
	p.StartWith(inQueue("elsewhere", "other"))
	enginetest.Must(p.Handle().ForTenant("acme").StartWith(t.Context(), inQueue("theirs", "acct")))
	enginetest.Equal(t, "cancelled while waiting", p.Cancel("gone", "not needed").Status, orchestrator.StatusCancelled)

	report := enginetest.Must(inspect.New(kit.Engine()).Instance(t.Context(), p.WantStatus("x", orchestrator.StatusWaiting).ID))
	enginetest.Mentions(t, report.Explanation, "acct", "behind “y”", "“z” has the turn, and that one is parked")
	enginetest.Equal(t, "the head", report.Queue.Head.ID, head.ID)
	enginetest.Equal(t, "a sweep's findings", enginetest.Must(kit.Engine().Sweeper().Sweep(t.Context())).Counts[sweeper.LostWakeUp], 0)

	// The head's deadline ends it. Those of the others count from their turns.
	kit.Advance(48 * time.Hour)
	enginetest.Equal(t, "the order", ran, []string{"elsewhere", "theirs", "y", "x"})
	p.WantStatus("x", orchestrator.StatusDone)
}

func TestAQueueHoldsThroughHandOversRepairsAndReruns(t *testing.T) {
	kit := labelKit(t)
	next := steps.Define("next", steps.Wait("rest", steps.On[consignment](closing, nil)))
	var ran []string
	p := orchestratortest.Register(kit, steps.Define("first",
		steps.Call("one", enginetest.Nothing[consignment]),
		steps.Call("two", func(ctx context.Context, _ *consignment) error {
			ran = append(ran, steps.From(ctx).BusinessKey)
			return nil
		}),
		steps.HandOver("on", next, func(p *consignment) consignment { return *p })))
	successors, finish := orchestratortest.Open[consignment](kit, "next"), closing.With("", struct{}{})
	p.StartWith(inQueue("a", "q"))
	b, c := p.StartWith(inQueue("b", "q")), p.StartWith(inQueue("c", "q"))
	for _, r := range []orchestrator.Repair{{Action: orchestrator.ActionMove, To: "two"}, {Action: orchestrator.ActionSkip}} {
		enginetest.ErrorIs(t, repairOf(t, kit, b.ID, r), orchestrator.ErrRefused)
	}
	enginetest.Check(t, repairOf(t, kit, b.ID, orchestrator.Repair{Action: orchestrator.ActionPause}))
	enginetest.Must(p.Handle().StartAgain(t.Context(), "a", 1, consignment{}))
	successors.Signal("a", finish)
	enginetest.Equal(t, "behind a paused one", ran, []string{"a"})
	enginetest.Check(t, repairOf(t, kit, b.ID, orchestrator.Repair{Action: orchestrator.ActionResume}))
	enginetest.Check(t, repairOf(t, kit, c.ID, orchestrator.Repair{Action: orchestrator.ActionTerminate}))
	enginetest.Check(t, repairOf(t, kit, c.ID, orchestrator.Repair{Action: orchestrator.ActionRunAgain}))
	enginetest.Equal(t, "behind a successor", ran, []string{"a", "b"})
	successors.Signal("b", finish)
	successors.Signal("a", finish)
	enginetest.Equal(t, "the order", ran, []string{"a", "b", "a", "c"})
}
