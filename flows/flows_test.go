package flows_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/external"
	"github.com/steptable/steptable/external/client"
	"github.com/steptable/steptable/flows"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/flow"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/internal/studio"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

func TestEveryTemplateIsReadyToPublish(t *testing.T) {
	o := open(t)
	for i, shop := range []*studio.Workshop{o.shop, sealed.Open(Must(flows.New(o.Engine, flows.Config{}))).For("olga", []string{"*"})} {
		for _, template := range studio.Templates() {
			id := Must(shop.NewFlow(o.ctx, template.Key, "Заявка", ""))
			Equal(t, "the key", id.Key, template.Key+[]string{"", "-2"}[i])
			Equal(t, "the warnings", Must(shop.Preview(o.ctx, id)).Warnings, nil)
			Equal(t, "the version", Must(shop.Publish(o.ctx, id, 1, "")), 1)
			file := Must(shop.File(o.ctx, id, 1))
			Equal(t, "what check says", files.Check(file).Warnings, nil)
			Must(shop.Import(o.ctx, file, true))
			again := Must(shop.Open(o.ctx, id))
			Equal(t, "changed or foreign after reading it back", again.Unpublished || again.Imported, false)
		}
	}
}

func TestReworkUndoesStopsBranchesAndClearsFields(t *testing.T) {
	o := open(t)
	o.build("buy",
		&flow.Card{ID: "Order", Kind: flow.Automatic, Action: flow.Action{Handler: "order"}, Undo: flow.Action{Handler: "cancel"}},
		&flow.Card{ID: "Tell", Name: "Tell", Kind: flow.Copy, People: []flow.Person{{Kind: flow.Group, Value: "hr"}}},
		&flow.Card{ID: "Both", Kind: flow.Parallel, Branches: []*flow.Branch{
			{ID: "A", Cards: []*flow.Card{approval("Boss", flow.Person{Kind: flow.Manager, Level: 3})}},
			{ID: "B", Cards: []*flow.Card{approval("Money", flow.Person{Kind: flow.Group, Value: "finance"})}},
		}})
	o.StartWorker()
	id := o.file("ivan", "buy", 5)
	o.await("dana", id, "Boss")
	money, desk := o.await("farah", id, "Money"), tasks.For(o.Engine, person("farah"))
	Equal(t, "the requester's own tasks", len(o.inbox("ivan", tasks.Inbox)), 0)
	Equal(t, "the copies", len(o.inbox("li", tasks.Copied)), 1)
	Equal(t, "the ways back", Must(desk.Get(o.ctx, money.ID)).ReturnTo, []tasks.Earlier{{Step: "Request", Title: "Request"}})

	Check(t, desk.Return(o.ctx, money.ID, "Request", "too cheap"))
	Equal(t, "the reason", o.await("ivan", id, "Request").Returned.Text, "too cheap")
	Equal(t, "the other branch's tasks", len(o.inbox("dana", tasks.Inbox)), 0)
	o.answer("ivan", id, "Request", `{"item": "chair", "amount": 12345678901234567.89}`)
	o.answer("dana", id, "Boss", `{}`)
	o.answer("farah", id, "Money", `{}`)
	var payload map[string]json.RawMessage
	Check(t, json.Unmarshal(o.reach(id, orchestrator.StatusDone).Payload, &payload))
	Equal(t, "the payload", string(Must(json.Marshal(payload))), `{"amount":12345678901234567.89,"item":"chair","quote":null,"reason":null,"requester":"ivan"}`)
	Equal(t, "the calls", o.calls.All(), []string{"order", "cancel", "order"})
}

func TestReworkForgetsTheBranchThatWasTaken(t *testing.T) {
	o := open(t)
	onlyIf := func(id string, rule flow.Rule, card *flow.Card) *flow.Card {
		return &flow.Card{ID: id, Kind: flow.Condition, Branches: []*flow.Branch{{ID: id + "Yes", Rules: []flow.Rule{rule}, Cards: []*flow.Card{card}}, {ID: id + "No", Otherwise: true}}}
	}
	review := approval("Review", users("li")...)
	review.Fields = []flow.Field{{Key: "waived", Label: "Waived", Type: flow.YesNo}}
	o.build("buy", onlyIf("Small", flow.Rule{Field: "amount", Op: "<", Value: "10", As: flow.Number}, review),
		onlyIf("Strict", flow.Rule{Field: "waived", Op: "!=", Value: "true", As: flow.YesNo}, approval("Audit", users("dana")...)), approval("Last", users("wei")...))
	o.StartWorker()
	id := o.file("tom", "buy", 5)
	o.answer("li", id, "Review", `{"waived": true}`)
	Check(t, tasks.For(o.Engine, person("wei")).Return(o.ctx, o.await("wei", id, "Last").ID, "Request", "is that all?"))
	o.answer("tom", id, "Request", `{"item": "desk", "amount": 5000}`)
	o.await("dana", id, "Audit")
}

func TestTurnsRemindersEscalationAndDeadline(t *testing.T) {
	o := open(t)
	turns, some := approval("Turns", flow.Person{Kind: flow.Manager, Level: 1}, users("ivan")[0]), approval("Some", users("ivan", "farah", "li")...)
	turns.Mode, some.Mode, some.Need = flow.InTurn, flow.Some, 2
	slow := approval("Slow", users("li")...)
	slow.Remind, slow.EscalateAfter, slow.EscalateTo, slow.Deadline = "P1D", "P4D", users("dana"), "P9D"
	o.build("buy", turns, some, slow)
	o.Freeze(time.Now())
	o.StartWorker()
	id := o.file("tom", "buy", 5)
	o.await("wei", id, "Turns")
	Equal(t, "tasks out of turn", len(o.inbox("ivan", tasks.Inbox)), 0)
	for _, answer := range [][2]string{{"wei", "Turns"}, {"ivan", "Turns"}, {"farah", "Some"}, {"ivan", "Some"}} {
		o.answer(answer[0], id, answer[1], `{}`)
	}
	o.await("li", id, "Slow")
	o.Advance(25 * time.Hour)
	pgtest.Eventually(t, "a reminder", func() bool { return len(o.Entries(id, "NUDGED")) == 1 })
	Equal(t, "reminded in the inbox", o.await("li", id, "Slow").Nudged != nil, true)
	o.Advance(3 * 24 * time.Hour)
	o.await("dana", id, "Slow")
	o.Advance(5 * 24 * time.Hour)
	Mentions(t, o.reach(id, orchestrator.StatusCompensated).Reason, "deadline missed")
}

func TestConditionsAgreeInTrialsAndForReal(t *testing.T) {
	o := open(t)
	rules := []flow.Rule{
		{Field: "reason", Op: "contains", Value: "СРОЧНО", As: flow.Text}, {Field: "amount", Op: ">=", Value: "1 000,5", As: flow.Number},
		{Field: "reason", Op: "empty"}, {Field: "item", Op: "!=", Value: `a "b"`, As: flow.Text},
	}
	ways := &flow.Card{ID: "Ways", Kind: flow.Condition}
	for i := range len(rules) + 1 {
		ways.Branches = append(ways.Branches, &flow.Branch{ID: fmt.Sprint("Way", i), Rules: rules[i:min(i+1, len(rules))], Otherwise: i == len(rules), Cards: []*flow.Card{approval(fmt.Sprint("At", i), users("li")...)}})
	}
	o.build("inner", &flow.Card{ID: "Pause", Kind: flow.Wait, For: "PT0.01S"})
	id := o.build("buy", &flow.Card{ID: "Pause", Kind: flow.Wait, For: "PT0.01S"}, &flow.Card{ID: "Sub", Kind: flow.Call, Process: "inner"}, ways)
	o.StartWorker()
	for want, answers := range []string{`"x", "amount": 5000, "reason": "очень срочно"`, `"x", "amount": 1000.5`, `"x", "amount": 1000.49`, `"x", "amount": 0, "reason": "r"`, `"a \"b\"", "amount": 0, "reason": "r"`} {
		trial := Must(o.shop.Try(o.ctx, id, json.RawMessage(`{"requester": "tom", "item": `+answers+`}`)))
		Equal(t, "the trial", fmt.Sprint(trial.Path, trial.Stuck), fmt.Sprintf("[Request Pause Sub Ways Way%[1]d At%[1]d]", want))
		o.await("li", Must(o.studio.As(person("tom")).Submit(o.ctx, "buy", fmt.Sprint(want), json.RawMessage(`{"item": `+answers+`}`))), fmt.Sprint("At", want))
	}
	Mentions(t, Must(o.shop.Try(o.ctx, id, json.RawMessage(`{"requester": "li", "item": "x", "amount": 1}`))).Stuck, "At “At2” it would get stuck", "excludes li")

	edit(o, studio.ID{Kind: studio.Flow, Key: "inner"}, func(f *flow.Flow) { f.Cards[0] = &flow.Card{ID: "Back", Kind: flow.Call, Process: "buy"} })
	ErrorIs(t, ErrOf(o.publish(studio.ID{Kind: studio.Flow, Key: "inner"})), orchestrator.ErrInvalidDefinition, "not on offer")
}

func TestApproversFromATableWhoseColumnsAreInUse(t *testing.T) {
	o := open(t)
	id := Must(o.shop.NewFlow(o.ctx, "purchase", "", "buy"))
	table := Must(o.shop.NewTable(o.ctx, "Who", "buy"))
	edit(o, table, func(g *flow.Grid) {
		g.Rows = []flow.GridRow{{Cells: []string{"< 10", "li, nobody"}}, {Cells: []string{"", "dana"}}}
	})
	edit(o, id, func(f *flow.Flow) {
		f.Cards = []*flow.Card{{ID: "Look", Kind: flow.Table, Table: table.Key, Result: "who"}, approval("Them", flow.Person{Kind: flow.UserIn, Value: "who.approver"})}
		f.Cards[1].Mode = flow.All
	})
	ErrorIs(t, ErrOf(o.publish(id)), orchestrator.ErrInvalidDefinition, "The table “Who”: Row 1: The directory has no user “nobody”")
	edit(o, table, func(g *flow.Grid) { g.Rows[0].Cells[1] = "li, ivan" })
	Must(o.publish(id))
	o.StartWorker()
	request := o.file("tom", "buy", 5)
	o.answer("li", request, "Them", `{}`)
	o.await("ivan", request, "Them")

	edit(o, table, func(g *flow.Grid) { g.Outputs[0].Key = "boss" })
	ErrorIs(t, ErrOf(o.publish(table)), orchestrator.ErrInvalidDefinition, "would break the published flow")
}

func TestCardsCallAHostAndATopic(t *testing.T) {
	t.Parallel()
	o := &office{Rig: NewRig(t, orchestrator.Config{}), ctx: t.Context()}
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.calls.Add(r.Method + " " + r.URL.RequestURI() + " " + string(Must(io.ReadAll(r.Body))))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{}`)
	}))
	defer erp.Close()
	handlers := Must(files.NewHandlers(files.Config{HTTPHosts: []string{erp.URL}}))
	o.studio = Must(flows.New(o.Engine, flows.Config{Handlers: handlers, Directory: directory, HTTPHosts: []string{erp.URL}, Steps: []flows.Step{
		{Title: "Book", Topic: "book", Sets: []flows.Variable{{Key: "budget", Type: "text"}}}, {Title: "Unbook", Topic: "unbook"},
	}}))
	o.shop = sealed.Open(o.studio).For("olga", []string{"*"})
	Check(t, o.ServeFiles(handlers))
	o.build("buy",
		&flow.Card{ID: "Order", Kind: flow.Automatic,
			Action: flow.Action{Method: "POST", URL: erp.URL + "/orders?for=${item}", Body: `{"item": "${item}", "amount": ${amount}}`},
			Undo:   flow.Action{Method: "DELETE", URL: erp.URL + "/orders/${requester}"}},
		&flow.Card{ID: "Book", Kind: flow.Automatic, Action: flow.Action{Topic: "book"}, Undo: flow.Action{Topic: "unbook"}},
		&flow.Card{ID: "Over", Kind: flow.Condition, Branches: []*flow.Branch{
			{ID: "Yes", Rules: []flow.Rule{{Field: "budget", Op: "=", Value: "spent", As: flow.Text}}, Cards: []*flow.Card{approval("Extra", users("li")...)}}, {ID: "No", Otherwise: true},
		}})

	endpoint := Must(external.New(o.Engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "erp", AllTopics: true}, nil
	}))
	server := httptest.NewServer(endpoint)
	t.Cleanup(func() { endpoint.Close(); server.Close() })
	type booking struct {
		Item   string `json:"item"`
		Budget string `json:"budget"`
	}
	for _, topic := range []string{"book", "unbook"} {
		Background(t, func(ctx context.Context) error {
			return client.Run(ctx, client.Config{URL: server.URL}, topic, func(_ context.Context, _ client.Task, b *booking) error {
				o.calls.Add(topic + " " + b.Item)
				b.Budget = "spent"
				return nil
			})
		})
	}
	o.StartWorker()
	id := Must(o.studio.As(person("tom")).Submit(o.ctx, "buy", "once", json.RawMessage(`{"item": "27\" & co", "amount": 5.5}`)))
	Check(t, tasks.For(o.Engine, person("li")).Reject(o.ctx, o.await("li", id, "Extra").ID, "no"))
	o.reach(id, orchestrator.StatusCompensated)
	Equal(t, "the calls", o.calls.All(), []string{
		`POST /orders?for=27%22%20%26%20co {"item": "27\" \u0026 co", "amount": 5.5}`, `book 27" & co`, `unbook 27" & co`, "DELETE /orders/tom ",
	})
}

func TestVersionsRightsAndConflicts(t *testing.T) {
	o := open(t)
	id := o.build("buy", approval("First", users("li")...))
	o.StartWorker()
	early := o.file("tom", "buy", 5)
	stale := Must(o.shop.Open(o.ctx, id))
	fresh := edit(o, id, func(f *flow.Flow) { f.Cards[0].People = users("dana") })
	ErrorIs(t, ErrOf(o.shop.Save(o.ctx, id, stale.Revision, stale.Document)), orchestrator.ErrChanged, "olga")
	ErrorIs(t, ErrOf(o.shop.Publish(o.ctx, id, stale.Revision, "")), orchestrator.ErrChanged)
	Equal(t, "the revision after a repeated save", Must(o.shop.Save(o.ctx, id, stale.Revision, fresh.Document)).Revision, fresh.Revision)

	other, confined := sealed.Open(o.studio).For("li", []string{"leave*", "bu"}), orchestrator.Confine(o.ctx, orchestrator.Scope{Tenants: []string{"acme"}})
	for _, err := range []error{
		ErrOf(other.Open(o.ctx, id)), ErrOf(other.Save(o.ctx, id, fresh.Revision, stale.Document)), ErrOf(other.Publish(o.ctx, id, fresh.Revision, "")),
		ErrOf(other.RollBack(o.ctx, id, 1, "")), ErrOf(other.NewFlow(o.ctx, "blank", "", "payroll")), ErrOf(other.Import(o.ctx, Must(o.shop.File(o.ctx, id, 1)), true)),
		ErrOf(other.Open(o.ctx, studio.ID{Kind: studio.Table, Key: "buy-limits"})), ErrOf(o.shop.Publish(confined, id, fresh.Revision, "")),
	} {
		ErrorIs(t, err, tasks.ErrNotAllowed)
	}
	Equal(t, "a key within their rights", Must(other.NewFlow(o.ctx, "blank", "Sick", "")).Key, "leavesick")

	Equal(t, "the versions", []int{Must(o.publish(id)), Must(o.publish(id))}, []int{2, 2})
	o.await("li", early, "First")
	o.await("dana", o.file("tom", "buy", 5), "First")
	Equal(t, "the version after a rollback", Must(o.shop.RollBack(o.ctx, id, 1, "")), 1)
	o.await("li", o.file("tom", "buy", 5), "First")
	design, releases, err := o.shop.Releases(o.ctx, id)
	Check(t, err)
	Equal(t, "the history", fmt.Sprint(len(releases), releases[0].Rollback, releases[0].Changes, design.Unpublished), "3 true [{“First” who dana li}] true")
	Equal(t, "the audit trail", Value[int](o, `SELECT count(*) FROM {s}.process_deployment WHERE actor = 'olga' AND process = 'buy'`), 3)
	ErrorIs(t, o.shop.Delete(o.ctx, id, design.Revision), orchestrator.ErrRefused)
}

func TestAnImportedFileIsHeldToTheOffer(t *testing.T) {
	o := open(t)
	source := string(Must(os.ReadFile("../internal/flow/bpmn/testdata/blocks.bpmn")))
	id := Must(o.shop.Import(o.ctx, []byte(strings.NewReplacer("${book}", "${order}", "${clerk}", "${secret.who()}").Replace(source)), false))
	ErrorIs(t, ErrOf(o.publish(id)), orchestrator.ErrInvalidDefinition, "needs the handler “secret.who”")
	table := Must(o.shop.NewTable(o.ctx, "Secret", ""))
	Equal(t, "the key of a table that is named as a handler", table.Key, "secret-2")
	edit(o, table, func(g *flow.Grid) { g.Rows[0].Cells[1] = "li" })
	renamed := Must(o.shop.Import(o.ctx, []byte(strings.ReplaceAll(string(Must(o.shop.File(o.ctx, table, 0))), "secret-2", "secret")), false))
	ErrorIs(t, ErrOf(o.publish(renamed)), orchestrator.ErrInvalidDefinition, "would run in this table’s place")

	file := []byte(strings.ReplaceAll(source, "${book}", "${order}"))
	ErrorIs(t, ErrOf(o.shop.Import(o.ctx, file, false)), orchestrator.ErrRefused)
	Must(o.shop.Import(o.ctx, file, true))
	Equal(t, "the trial", Must(o.shop.Try(o.ctx, id, json.RawMessage(`{"requester": "tom", "other variables": "{\"clerk\": \"li\", \"total\": 900}"}`))).Path, []string{"Request", "review", "size", "large", "book"})
	Must(o.publish(id))
	Equal(t, "the deployed file", string(Must(o.shop.File(o.ctx, id, 1))), string(file))
	Equal(t, "the forms and the calls", len(Must(o.studio.As(person("tom")).Forms(o.ctx)))+len(o.calls.All()), 0)
}

func TestAnImportedTableKeepsItsMeaningAndItsIDs(t *testing.T) {
	o := open(t)
	id := Must(o.shop.Import(o.ctx, []byte(`<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="d" name="d" namespace="n">
		<decision id="fee" name="Fee"><decisionTable hitPolicy="FIRST">
			<input label="Weight"><inputExpression typeRef="double"><text>weight</text></inputExpression></input>
			<output name="fee" typeRef="double"/>
			<rule id="light"><inputEntry><text>&lt; 1.250</text></inputEntry><outputEntry><text>5</text></outputEntry></rule>
			<rule id="heavy"><inputEntry><text>-</text></inputEntry><outputEntry><text>2 * 10</text></outputEntry></rule>
		</decisionTable></decision></definitions>`), false))
	edit(o, id, func(g *flow.Grid) { g.Rows[0].Cells[1] = "6,5" })
	for weight, want := range map[string]string{"1.2": "6.5", "2": "20"} {
		Equal(t, "the fee for "+weight, Must(o.shop.Try(o.ctx, id, json.RawMessage(`{"column0": `+weight+`}`))).Stops[0].Detail, want)
	}
	Must(o.publish(id))
	Mentions(t, string(Must(o.DecisionSource(o.ctx, "fee", 0))), `id="heavy"`, `typeRef="double"`, "6.5")
}

func TestRequests(t *testing.T) {
	o := open(t)
	id := o.build("buy", approval("First", users("li")...),
		&flow.Card{ID: "Order", Kind: flow.Automatic, Action: flow.Action{Handler: "order"}, Final: true}, approval("Last", users("li")...))
	o.StartWorker()
	tom, ivan := o.studio.As(person("tom")), o.studio.As(person("ivan"))
	ids := make([]string, 6)
	var clicks sync.WaitGroup
	for i := range ids {
		clicks.Go(func() {
			ids[i] = Must(tom.Submit(o.ctx, "buy", "one form", json.RawMessage(`{"item": "desk", "amount": 5}`)))
		})
	}
	clicks.Wait()
	Equal(t, "the requests of one form", len(slices.Compact(ids))+o.CountInstances("true"), 2)
	first, second := ids[0], o.file("tom", "buy", 5)
	Equal(t, "the second number", o.Stored(second).BusinessKey, "PUR-1002")

	foreign := Must(tasks.For(o.Engine, person("ivan")).UploadAhead(o.ctx, "a.pdf", []byte("x")))
	for answers, field := range map[string]string{`"amount": -5`: "amount", `"amount": 0.001`: "amount", `"amount": 5, "requester": "dana"`: "requester", `"amount": 5, "quote": ` + string(Must(json.Marshal(foreign))): "quote"} {
		if misfit, ok := errors.AsType[*tasks.FormError](ErrOf(tom.Submit(o.ctx, "buy", "bad", json.RawMessage(`{"item": "desk", `+answers+`}`)))); !ok || misfit.Fields[field] == "" {
			t.Errorf("%s gave %v", answers, misfit)
		}
	}
	ErrorIs(t, ErrOf(ivan.Request(o.ctx, first)), orchestrator.ErrNotFound)
	ErrorIs(t, ivan.Withdraw(o.ctx, first, ""), orchestrator.ErrNotFound)
	Check(t, tom.Withdraw(o.ctx, first, "not needed"))
	o.reach(first, orchestrator.StatusCancelled)
	o.answer("li", second, "First", `{}`)
	Equal(t, "the ways back past a point of no return", Must(tasks.For(o.Engine, person("li")).Get(o.ctx, o.await("li", second, "Last").ID)).ReturnTo, nil)
	ErrorIs(t, tom.Withdraw(o.ctx, second, ""), orchestrator.ErrRefused, "cannot be undone")
	list := func(ctx context.Context, after string) ([]flows.Request, string) {
		requests, next, err := tom.Requests(ctx, after)
		Check(t, err)
		return requests, next
	}
	listed, _ := list(o.ctx, "")
	Equal(t, "the list", fmt.Sprintln(len(listed), listed[0].BusinessKey, listed[1].WithdrawnBy), "2 PUR-1002 tom\n")

	acme := orchestrator.Confine(o.ctx, orchestrator.Scope{Tenants: []string{"acme"}})
	own := Must(tom.Request(acme, Must(tom.Submit(acme, "buy", "acme's", json.RawMessage(`{"item": "desk", "amount": 5}`)))))
	listed, _ = list(acme, "")
	Equal(t, "a tenant's request", fmt.Sprintln(own.Tenant, own.BusinessKey, len(listed)), "acme PUR-1001 1\n")

	for range 17 {
		o.file("tom", "buy", 5)
	}
	listed, next := list(o.ctx, "")
	Equal(t, "a page that is just full", fmt.Sprint(len(listed), next), "20")
	o.file("tom", "buy", 5)
	_, next = list(o.ctx, "")
	listed, next = list(o.ctx, next)
	Equal(t, "the second page", fmt.Sprint(len(listed), listed[0].ID, next), "1"+first)

	edit(o, id, func(f *flow.Flow) { f.Starters = []flow.Person{{Kind: flow.Group, Value: "finance"}} })
	Must(o.publish(id))
	ErrorIs(t, ErrOf(tom.Submit(o.ctx, "buy", "late", json.RawMessage(`{"item": "desk", "amount": 5}`))), tasks.ErrNotAllowed)
	Equal(t, "the forms on offer", []int{len(Must(tom.Forms(o.ctx))), len(Must(ivan.Forms(o.ctx)))}, []int{0, 1})
}

// BenchmarkSave stores and checks a flow of 100 cards, as the editor does after each change.
func BenchmarkSave(b *testing.B) {
	shop := sealed.Open(Must(flows.New(NewRig(b, orchestrator.Config{}).Engine, flows.Config{Directory: directory}))).For("olga", []string{"*"})
	draft := Must(shop.Open(b.Context(), Must(shop.NewFlow(b.Context(), "purchase", "", ""))))
	f := Must(flow.Decode(draft.Document))
	for f.Cards = nil; len(f.Cards) < 50; {
		id := fmt.Sprint("If", len(f.Cards))
		f.Cards = append(f.Cards, &flow.Card{ID: id, Kind: flow.Condition, Branches: []*flow.Branch{
			{ID: id + "Yes", Rules: []flow.Rule{{Field: "reason", Op: "filled"}}, Cards: []*flow.Card{approval(id+"Ask", flow.Person{Kind: flow.Manager, Level: 1})}}, {ID: id + "No", Otherwise: true},
		}})
	}
	for b.Loop() {
		f.Name = fmt.Sprint(draft.Revision)
		draft = Must(shop.Save(b.Context(), draft.ID, draft.Revision, Must(json.Marshal(f))))
	}
	Mentions(b, string(draft.Review), `"findings":[]`)
}
