package orchestratortest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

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

func TestAWaitingMemberKeepsItsMailAndItsPlace(t *testing.T) {
	kit := labelKit(t)
	count := steps.NewQuestion[struct{}, int]("count")
	book := steps.Tx("book", func(_ context.Context, _ *sqlx.Tx, c *consignment) error { c.Tracking = []string{"T"}; return nil })
	definition := labelled(steps.Define("p", steps.Wait("open", steps.OnNew[consignment](closing, nil)), book).Meanwhile(
		steps.On(scanned, func(c *consignment, place string) { c.Scans = append(c.Scans, place) }),
		steps.Reply(count, func(_ context.Context, c *consignment, _ struct{}) (int, error) { return len(c.Scans), nil })))
	p := orchestratortest.Register(kit, definition.Promise("soon", time.Hour))
	p.StartWith(inQueue("a", "q"))
	b := p.StartWith(orchestrator.Request[consignment]{BusinessKey: "b", Queue: "q", Payload: consignment{Email: "b@x"}})
	p.StartWith(inQueue("c", "q"))
	c, _ := p.TryCancel("c", "not needed")
	enginetest.Equal(t, "cancelled in time", c.Status, orchestrator.StatusCancelled)
	p.Signal("b", closing.With("too early", struct{}{}))
	p.SignalLabelled(orchestrator.Label{Name: "email", Value: "b@x"}, scanned.With("", "depot"))
	enginetest.ErrorIs(t, enginetest.ErrOf(orchestratortest.Ask(p, "b", count.With("1", struct{}{}))), orchestratortest.ErrPending)
	kit.Advance(2 * time.Hour)

	kit.CrashAfter("book")
	p.Signal("a", closing.With("", struct{}{}))
	wantFound(t, kit, byLabel("T"), "a")
	enginetest.Equal(t, "the answer", enginetest.Must(orchestratortest.Ask(p, "b", count.With("1", struct{}{}))), 1)
	p.WantStatus("b", orchestrator.StatusWaiting)
	p.Signal("b", closing.With("", struct{}{}))
	promises := enginetest.Must(inspect.New(kit.Engine()).Instance(t.Context(), b.ID)).Promises
	enginetest.Equal(t, "the promise", fmt.Sprint(promises[0].Status), "KEPT")
}
