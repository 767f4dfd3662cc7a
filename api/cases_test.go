package api

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/steptable/steptable/internal/handler"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

var snapshotNumber = flag.Int("snapshot", 0, "write testdata/stored-`N`.json")

var (
	storedAt = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	paid     = steps.NewSignal[int]("paid")
)

// tally goes up by one for each step, down by one for each undo, and up by what is sent to it.
type tally struct{ N int }

// storedCases is an instance in every status and every kind of wait. The cases
// and their processes match the snapshots, so they never change.
var storedCases = []struct {
	process, key string
	// needs is what somebody must do for it, and ends its final status and tally.
	needs orchestrator.Action
	ends  string
}{
	{"plain", "done", "", "DONE 2"},
	{"plain", "retrying", "", "DONE 2"},
	{"plain", "polling", "", "DONE 2"},
	{"plain", "parked", "retry", "DONE 2"},
	{"plain", "crashed", "", "DONE 2"},
	{"plain", "compensated", "", "COMPENSATED 0"},
	{"plain", "compensating", "", "COMPENSATED 0"},
	{"plain", "undo parked", "retry", "COMPENSATED 0"},
	{"plain", "later", "", "DONE 2"},
	{"plain", "not begun", "", "DONE 2"},
	{"timers", "sleep and date", "", "DONE 2"},
	{"timers", "paused", "resume", "DONE 2"},
	{"signal", "signal", "signal", "DONE 11"},
	{"signal", "cancelled", "", "CANCELLED 0"},
	{"signal", "cancel undelivered", "", "CANCELLED 0"},
	{"signal", "signal undelivered", "", "DONE 11"},
	{"early", "signal unconsumed", "", "DONE 10"},
	{"race", "race", "signal", "DONE 10"},
	{"scope", "deadline", "", "DONE 1"},
	{"family", "children", "", "DONE 6"},
	{"family", "finished children", "cancel", "CANCELLED 0"},
	{"renewal", "handed over", "", "DONE 2"},
	{"limited", "first in", "", "DONE 1"},
	{"limited", "held back", "", "DONE 1"},
	{"task", "half signed", "", "DONE 11"},
	{"hybrid", "declined", "", "DONE 10"},
	{"hybrid", "delayed send", "", "DONE 5"},
	{"station", "station", "", "DONE 0"},
	{"outside", "outside 1", "", "DONE 10"},
	{"outside", "outside 2", "", "DONE 10"},
	{"file", "from a file", "signal", "DONE 1"},
}

const storedFile = `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="http://camunda.org/schema/1.0/bpmn">
  <message id="m" name="paid"/>
  <process id="file">
    <startEvent id="start"/><parallelGateway id="fork"/><parallelGateway id="join"/><exclusiveGateway id="check" default="no"/>
    <receiveTask id="await" messageRef="m"/><serviceTask id="count" c:delegateExpression="${count}"/><endEvent id="end"/>
    <sequenceFlow id="a" sourceRef="start" targetRef="fork"/>
    <sequenceFlow id="b" sourceRef="fork" targetRef="await"/><sequenceFlow id="c" sourceRef="fork" targetRef="join"/>
    <sequenceFlow id="d" sourceRef="await" targetRef="join"/><sequenceFlow id="e" sourceRef="join" targetRef="check"/>
    <sequenceFlow id="yes" sourceRef="check" targetRef="count"><conditionExpression>${N == 0}</conditionExpression></sequenceFlow>
    <sequenceFlow id="no" sourceRef="check" targetRef="end"/><sequenceFlow id="f" sourceRef="count" targetRef="end"/>
  </process>
</definitions>`

// registerProcesses registers every process. While broken, handlers fail by business key.
func (s *site) registerProcesses(broken bool) {
	down := errors.New("down")
	counting := func(by int, faults map[string]error) func(context.Context, *tally) error {
		return func(ctx context.Context, t *tally) error {
			if t.N += by; broken {
				return faults[steps.From(ctx).BusinessKey]
			}
			return nil
		}
	}
	count := func(name string) steps.Action[tally] {
		return steps.Call(name, counting(1, nil)).Undo(counting(-1, nil))
	}
	await := steps.Wait("await", steps.On(paid, func(t *tally, n int) { t.N += n }))
	answer := func(t *tally, a steps.Answer[tally]) error { t.N += a.Result.N; return nil }
	nap, no := steps.Sleep[tally]("nap", time.Hour), steps.Reject("no")
	child := steps.Define("child", count("one"), steps.If("is slow", func(t *tally) bool { return t.N > 1 },
		steps.Wait("until", steps.Until(func(*tally) time.Time { return storedAt.Add(time.Hour) }))))

	for _, definition := range []steps.Definition[tally]{
		steps.Define("plain",
			steps.Call("one", counting(1, nil)).Undo(counting(-1, map[string]error{"compensating": down, "undo parked": steps.Park(down)})),
			steps.Call("two", counting(1, map[string]error{
				"retrying": down, "polling": steps.NotYet(time.Hour), "parked": steps.Park(down), "crashed": handler.ErrCrash,
				"compensated": no, "compensating": no, "undo parked": no,
			}))),
		steps.Define("timers", steps.Parallel("both", steps.Seq(nap, count("one")),
			steps.Wait("until", steps.Until(func(*tally) time.Time { return storedAt.Add(time.Hour) }))), count("two")),
		steps.Define("signal", count("one"), await.Remind(time.Hour, steps.Call("remind", counting(0, nil))).Timeout(1000*time.Hour)),
		steps.Define("early", nap, await),
		steps.Define("race", steps.Parallel("first", await, steps.Seq(steps.Call("hold", counting(0, nil)).Undo(counting(0, nil)), steps.Sleep[tally]("long", 1000*time.Hour))).First()),
		steps.Define("scope", steps.Scope("hurry", count("one"), await).Deadline(time.Hour, count("instead"))),
		steps.Define("family", steps.Each("each", child, 1, func(t *tally) []tally { return []tally{{0}, {1}, {2}} },
			func(t *tally, ended steps.Ended[tally]) { t.N += ended.Payload.N })),
		steps.Define("renewal", count("one"), steps.If("is first", func(t *tally) bool { return t.N == 1 },
			steps.HandOver("renew", steps.Named[tally]("renewal"), func(t *tally) tally { return *t })), nap),
		steps.Define("limited", count("one").Limit(steps.Limit{Name: "bank", Rate: 1, Per: time.Hour})),
		steps.Define("task", steps.Task("sign", answer).Groups("credit").Need(2).Due(time.Hour)),
		steps.Define("hybrid", steps.Task("decide", answer).Groups("credit").TryFirst(func(context.Context, *tally) error { return steps.Decline("unsure") })),
		steps.Define("station", steps.Confirm[tally]("scan").AtStation("dock").Groups("credit")),
		steps.Define("outside", steps.External[tally]("ship", "ship")),
	} {
		must(orchestrator.Register(s.t.Context(), s.engine, definition))(s.t)
	}
	handlers := must(files.NewHandlers(files.Config{}))(s.t)
	check(s.t, files.Handle(handlers, "count", func(_ context.Context, t tally) (tally, error) { return tally{t.N + 1}, nil }))
	check(s.t, s.engine.ServeFiles(handlers))
	s.handlers = handlers
	if broken {
		must(s.engine.Deploy(s.t.Context(), must(files.Load([]byte(storedFile)))(s.t)))(s.t)
	}
}

// settle waits until a running engine has done all that it can at storedAt.
func (s *site) settle() {
	s.await(`SELECT NOT EXISTS (SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL) AND NOT EXISTS (SELECT FROM {s}.process_instance
		WHERE next_attempt_at <= '` + storedAt.Format(time.RFC3339) + `' OR lease_token IS NOT NULL AND business_key <> 'crashed')`)
}

// storeCases brings each case to the state that its key names.
func (s *site) storeCases() {
	t, ctx := s.t, s.t.Context()
	open := func(process string) *orchestrator.Process[tally] { return orchestrator.Open[tally](s.engine, process) }
	must(s.engine.Subscribe(ctx, "archive"))(t)
	check(t, open("plain").SetSchedule(ctx, orchestrator.Schedule[tally]{Name: "nightly", Cron: "0 2 * * *"}))
	stop := s.background(s.engine.Run)
	ids := map[string]string{}
	for _, c := range storedCases {
		request := orchestrator.Request[tally]{BusinessKey: c.key}
		if c.key == "later" {
			request.At = storedAt.Add(time.Hour)
		}
		if c.key != "not begun" {
			ids[c.key] = must(open(c.process).StartWith(ctx, request))(t).ID
			s.settle()
		}
	}
	check(t, open("early").Signal(ctx, "signal unconsumed", paid.With("first", 10)))
	check(t, open("signal").Cancel(ctx, "cancelled", "no"))
	for _, key := range []string{"paused", "finished children"} {
		must(s.engine.Repair(ctx, ids[key], orchestrator.Repair{Action: orchestrator.ActionPause, Actor: "ops", Reason: "to look", Revision: orchestrator.AnyRevision}))(t)
	}
	desk := tasks.For(s.engine, tasks.Person{ID: "first", Groups: []string{"credit"}})
	check(t, desk.Complete(ctx, tasks.ID(ids["half signed"], 1), tally{N: 1}))
	check(t, desk.CompleteAt(ctx, tasks.ID(ids["delayed send"], 1), tally{N: 5}, storedAt.Add(time.Hour)))
	s.fetchOutsideWork("0")
	s.settle()
	stop()

	must(open("plain").Start(ctx, "not begun", tally{}))(t)
	check(t, open("signal").Signal(ctx, "signal undelivered", paid.With("first", 10)))
	check(t, open("signal").Cancel(ctx, "cancel undelivered", "no"))
}
