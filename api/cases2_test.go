package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/decisions"
	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// The cases in this file are in the snapshots from the second on, and so never change either.
// Each is stored twice: in the clear with no tenant, and encrypted for a tenant.

const storedTenant = "acme"

var (
	storedKeys = encryption.Local{{Name: "stored", Secret: bytes.Repeat([]byte{7}, 32)}}
	noted      = steps.NewSignal[int]("noted")
	topUp      = steps.NewQuestion[int, int]("top up")
	receipt    = []byte("one desk")
)

// account is a tally with a label.
type account struct {
	N   int
	Ref string
}

var laterCases = []struct{ process, key, queue, ends string }{
	{"talk", "answered", "", "DONE 113"},
	{"talk", "question undelivered", "", "DONE 13"},
	{"talk", "handler running", "", "DONE 112"},
	{"talk", "first in queue", "postings", "DONE 11"},
	{"talk", "second in queue", "postings", "DONE 11"},
	{"final", "past no return", "", "CANCELLED 0"},
	{"decide", "decided", "", "DONE 1010"},
	{"typed", "typed variable", "", "DONE 6"},
	{"upload", "uploaded", "", "DONE 8"},
}

const storedDecision = `<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="d" name="d" namespace="d">
  <decision id="bonus" name="bonus"><decisionTable hitPolicy="FIRST">
    <input><inputExpression typeRef="number"><text>N</text></inputExpression></input><output name="bonus" typeRef="number"/>
    <rule><inputEntry><text>0</text></inputEntry><outputEntry><text>100</text></outputEntry></rule>
    <rule><inputEntry><text>-</text></inputEntry><outputEntry><text>900</text></outputEntry></rule>
  </decisionTable></decision>
</definitions>`

type proof struct{ Scan steps.File }

func (s *site) registerLaterProcesses() {
	add := func(a *account, n int) { a.N += n }
	by := func(n int) func(context.Context, *account) error {
		return func(_ context.Context, a *account) error { a.N += n; return nil }
	}
	post := steps.TxBatch("post", 10, func(_ context.Context, _ *sqlx.Tx, all []*account) error {
		for _, a := range all {
			a.N++
		}
		return nil
	}).LimitBy(steps.Limit{Name: "account", Rate: 5, Per: time.Hour}, func(a *account) string { return a.Ref })
	decide := func(ctx context.Context, a *account) error {
		bonus, err := decisions.Evaluate[int](ctx, "bonus", a)
		a.N += bonus
		return err
	}
	await := steps.Wait("await", steps.On(paid, add))
	for _, definition := range []steps.Definition[account]{
		steps.Define("talk", post, steps.Scope("open", await).Meanwhile(
			steps.Reply(topUp, func(_ context.Context, a *account, n int) (int, error) { a.N += n; return a.N, nil }),
			steps.On(noted, add, steps.Sleep[account]("think", time.Hour), steps.Call("thank", by(1))),
		)).Promise("paid", time.Hour).Label("ref", "Ref"),
		steps.Define("final", steps.Call("debit", by(1)).Undo(by(-1)),
			steps.Child("send", steps.Define("wire", steps.Call("wire", by(0)).PointOfNoReturn()), func(a *account) account { return *a }, nil), await),
		steps.Define("decide", steps.Call("before", decide), await, steps.Call("after", decide)),
		steps.Define("typed", steps.External[account]("weigh", "weigh"), steps.External[account]("price", "price")),
		steps.Define("upload", steps.Task("prove", func(a *account, answer steps.Answer[proof]) error {
			a.N += int(answer.Result.Scan.Size)
			return nil
		}).Users("clerk")),
	} {
		must(orchestrator.Register(s.t.Context(), s.engine, definition))(s.t)
	}
}

func (s *site) accounts(tenant, process string) *orchestrator.Process[account] {
	return orchestrator.Open[account](s.engine, process).ForTenant(tenant)
}

func (s *site) desk(tenant, user string) *tasks.Desk {
	return tasks.For(s.engine, tasks.Person{ID: user, Scope: orchestrator.Scope{Tenants: []string{tenant}}})
}

func (s *site) studio() *flows.Studio { return must(flows.New(s.engine, flows.Config{}))(s.t) }

// work completes one piece of a topic's work, and returns the type of N that it was given.
func (s *site) work(topic, variables string) string {
	var fetched []struct {
		ID        string
		Variables map[string]struct{ Type string }
	}
	check(s.t, json.Unmarshal(s.post("/external-task/fetchAndLock",
		`{"workerId": "w", "maxTasks": 1, "asyncResponseTimeout": 30000, "topics": [{"topicName": "`+topic+`", "lockDuration": 60000}]}`), &fetched))
	enginetest.Equal(s.t, "pieces of work", len(fetched), 1)
	s.post("/external-task/"+fetched[0].ID+"/complete", `{"workerId": "w", "variables": `+variables+`}`)
	return fetched[0].Variables["N"].Type
}

// storeLaterCases is storeCases for laterCases. last stores what no worker may see.
func (s *site) storeLaterCases(tenant string) (last func()) {
	t, ctx, talk := s.t, s.t.Context(), s.accounts(tenant, "talk")
	s.registerLaterProcesses()
	must(s.engine.Deploy(ctx, must(files.Load([]byte(storedDecision)))(t)))(t)
	must(s.engine.Subscribe(ctx, "archive"))(t)
	defer s.background(s.engine.Run)()
	for _, c := range laterCases {
		must(s.accounts(tenant, c.process).StartWith(ctx, orchestrator.Request[account]{BusinessKey: c.key, Queue: c.queue, Payload: account{Ref: c.key}}))(t)
	}
	must(talk.Start(ctx, "erased", account{Ref: "erased"}))(t)
	check(t, talk.Signal(ctx, "erased", paid.With("", 1)))
	s.settle()
	must(s.engine.Erase(ctx, orchestrator.Erasure{BusinessKey: "erased", Tenant: tenant, Actor: "dpo", Reason: "asked to"}))(t)
	must(orchestrator.Ask(ctx, talk, "answered", topUp.With("first", 2)))(t)
	must(talk.SignalLabelled(ctx, orchestrator.Label{Name: "ref", Value: "handler running"}, noted.With("first", 100)))(t)
	must(talk.SignalLabelled(ctx, orchestrator.Label{Name: "ref", Value: "not started", KeepFor: 48 * time.Hour}, paid.With("kept", 20)))(t)
	check(t, s.accounts(tenant, "final").Cancel(ctx, "past no return", "no"))
	s.work("weigh", `{"N": {"type": "Long", "value": 5}}`)
	clerk := s.desk(tenant, "clerk")
	task := must(clerk.List(ctx, tasks.Query{}))(t).Tasks[0].ID
	check(t, clerk.CompleteAt(ctx, task, proof{must(clerk.Upload(ctx, task, "receipt.txt", receipt))(t)}, storedAt.Add(time.Hour)))
	if tenant != "" {
		s.storeRequest()
	}
	s.settle()
	return func() { check(t, orchestrator.Submit(ctx, talk, "question undelivered", topUp.With("first", 2))) }
}

// storeRequest publishes a flow in the designer, and files a request on it.
func (s *site) storeRequest() {
	t, ctx := s.t, s.t.Context()
	shop := sealed.Open(s.studio()).For("olga", []string{"*"})
	id := must(shop.NewFlow(ctx, "purchase", "", "buy"))(t)
	draft, design := must(shop.Open(ctx, id))(t), new(flow.Flow)
	check(t, json.Unmarshal(draft.Document, design))
	design.Cards = []*flow.Card{{ID: "Boss", Name: "Boss", Kind: flow.Approval, People: []flow.Person{{Kind: flow.User, Value: "wei"}}}}
	must(shop.Publish(ctx, id, must(shop.Save(ctx, id, draft.Revision, must(json.Marshal(design))(t)))(t).Revision, "first"))(t)
	s.fileRequest("first")
}

func (s *site) fileRequest(token string) (instanceID string) {
	return must(s.studio().As(tasks.Person{ID: "tom"}).Submit(s.t.Context(), "buy", token, json.RawMessage(`{"item": "desk", "amount": 5}`)))(s.t)
}

// storeChangedSchedule leaves two slots due under settings that have been replaced.
func (s *site) storeChangedSchedule() {
	schedule := orchestrator.Schedule[tally]{Name: "changed", Cron: "@hourly", Missed: orchestrator.MissedAll, Overlap: orchestrator.OverlapWait}
	s.Freeze(storedAt.Add(-150 * time.Minute))
	check(s.t, orchestrator.Open[tally](s.engine, "plain").SetSchedule(s.t.Context(), schedule))
	s.Freeze(storedAt.Add(-time.Minute))
	schedule.Cron = "0 0 1 7 *"
	check(s.t, orchestrator.Open[tally](s.engine, "plain").SetSchedule(s.t.Context(), schedule))
}

// finishLaterCases does what they wait for, repeats what was done, and checks how they end.
func (s *site) finishLaterCases() {
	t, ctx := s.t, s.t.Context()
	for _, tenant := range []string{"", storedTenant} {
		talk := s.accounts(tenant, "talk")
		for _, key := range []string{"answered", "question undelivered"} {
			enginetest.Equal(t, "the answer for "+key, must(orchestrator.Ask(ctx, talk, key, topUp.With("first", 99)))(t), 3)
		}
		must(orchestrator.Ask(ctx, talk, "answered", topUp.With("second", 100)))(t)
		must(talk.SignalLabelled(ctx, orchestrator.Label{Name: "ref", Value: "handler running"}, noted.With("first", 99)))(t) // a duplicate
		enginetest.Equal(t, "an erased key starts again", must(talk.Start(ctx, "erased", account{}))(t).Created, false)
		must(talk.Start(ctx, "not started", account{Ref: "not started"}))(t)
		// One that was kept before there were keys is found by the workers' next look.
		pgtest.Eventually(t, "the kept signal", func() bool {
			s.Advance(time.Second)
			return must(talk.Get(ctx, "not started"))(t).Payload.N == 21
		})
		enginetest.Equal(t, "what ran out of turn", must(talk.Get(ctx, "second in queue"))(t).Payload.N, 0)
		for _, c := range laterCases {
			if c.process == "talk" {
				enginetest.Equal(t, "delivered to "+c.key, must(talk.SignalLabelled(ctx, orchestrator.Label{Name: "ref", Value: c.key}, paid.With("last", 10)))(t), true)
			}
		}
		check(t, s.accounts(tenant, "decide").Signal(ctx, "decided", paid.With("", 10)))
		check(t, s.accounts(tenant, "final").Retry(ctx, "past no return"))
		enginetest.Equal(t, "the remembered type", s.work("price", `{"N": {"type": "Long", "value": 6}}`), "Long")
	}
	enginetest.Equal(t, "a repeated request", s.fileRequest("first"), s.value(`SELECT instance_id FROM {s}.process_request`))
	draft := must(sealed.Open(s.studio()).For("olga", []string{"*"}).Open(ctx, studio.ID{Kind: studio.Flow, Key: "buy"}))(t)
	enginetest.Equal(t, "the draft differs from its release", draft.Unpublished, false)
	s.fileRequest("second")
	s.await(`SELECT count(*) = 2 FROM {s}.process_task WHERE process = 'buy' AND step = 'Boss'`)
	boss := s.desk("", "wei")
	for _, task := range must(boss.List(ctx, tasks.Query{}))(t).Tasks {
		check(t, boss.Complete(ctx, task.ID, struct{}{}))
	}

	s.await(`SELECT count(*) = 2 FROM {s}.process_instance WHERE business_key LIKE 'changed@%' AND status = 'DONE'`)
	s.await(`SELECT count(*) = 2 FROM {s}.process_instance WHERE process = 'buy' AND status = 'DONE'`)
	for _, tenant := range []string{"", storedTenant} {
		for _, c := range laterCases {
			s.await(fmt.Sprintf(`SELECT finished_at IS NOT NULL FROM {s}.process_instance WHERE split_part(business_key, chr(31), 1) = '%s' AND coalesce(tenant, '') = '%s'`, c.key, tenant))
			result := must(s.accounts(tenant, c.process).Get(ctx, c.key))(t)
			enginetest.Equal(t, tenant+" "+c.key, fmt.Sprint(result.Status, " ", result.Payload.N), c.ends)
			enginetest.Equal(t, "the first entry", s.Entries(result.ID)[0].Outcome, orchestrator.OutcomeStarted)
		}
		clerk, uploaded := s.desk(tenant, "clerk"), must(s.accounts(tenant, "upload").Get(ctx, "uploaded"))(t).ID
		file := s.value(`SELECT id FROM {s}.process_task_file WHERE instance_id = '` + uploaded + `'`)
		enginetest.Equal(t, "the file", must(clerk.File(ctx, tasks.ID(uploaded, 1), file))(t).Bytes, receipt)
	}
	enginetest.Equal(t, "the promises", s.value(`SELECT string_agg(status || ' ' || n, ', ' ORDER BY status) FROM (SELECT status, count(*) AS n FROM {s}.process_promise GROUP BY 1) p`), "KEPT 4, MISSED 8")
}
