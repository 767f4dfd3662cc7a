package decisions_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/steptable/steptable/decisions"
	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/orchestrator/orchestratortest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct {
	Amount int    `json:"amount"`
	Group  string `json:"group"`
}

func approverSource(low, high string) []byte {
	return enginetest.Must(dmn.SetGrid(nil, dmn.Grid{
		Key: "approver", Inputs: []dmn.Column{{Label: "Amount", Expression: "amount"}}, Outputs: []dmn.Column{{Expression: "group"}},
		Rules: []dmn.Row{{When: []string{low}, Then: []string{`"managers"`}}, {When: []string{high}, Then: []string{`"directors"`}}},
	}))
}

func approver(low, high string) *files.File {
	return enginetest.Must(files.Load(approverSource(low, high)))
}

func choose(ctx context.Context, o *order) (err error) {
	o.Group, err = decisions.Evaluate[string](ctx, "approver", o)
	return err
}

func newKit(t *testing.T) (*orchestratortest.Kit, *files.Handlers) {
	kit, handlers := orchestratortest.New(t, pgtest.Open(t), orchestratortest.Config{}), enginetest.Must(files.NewHandlers(files.Config{}))
	enginetest.Check(t, kit.Engine().ServeFiles(handlers))
	return kit, handlers
}

// trail writes what the history holds of each decision.
func trail(all []orchestrator.Decided) (s string) {
	for _, d := range all {
		s += fmt.Sprintf("v%d %s=%s %v %s; ", d.Version, d.Inputs[0].Label, d.Inputs[0].Value, d.Rules, d.Output)
	}
	return s
}

func TestRunningInstanceUsesTheNewRules(t *testing.T) {
	kit, _ := newKit(t)
	orders := orchestratortest.Register(kit, steps.Define("order", steps.Call("before", choose), steps.Sleep[order]("rest", time.Hour),
		steps.Tx("after", func(ctx context.Context, _ *sqlx.Tx, o *order) error { return choose(ctx, o) })))
	kit.DeployFile(approver("<= 100", "> 100"))
	enginetest.Equal(t, "the first group", orders.Start("k", order{Amount: 150}).Payload.Group, "directors")
	kit.DeployFile(approver("<= 200", "> 200"))
	enginetest.Equal(t, "the second group", orders.Finish("k").Payload.Group, "managers")
	enginetest.Equal(t, "the history", trail(orders.Decisions("k")), `v1 Amount=150 [2] "directors"; v2 Amount=150 [1] "managers"; `)

	engine := kit.Engine()
	enginetest.Equal(t, "the old file again", enginetest.Must(engine.Deploy(t.Context(), approver("<= 100", "> 100"))), []orchestrator.Deployment{{Decision: "approver", Version: 1}})
	versions := enginetest.Must(engine.DecisionVersions(t.Context(), "approver"))
	if len(versions) != 2 || versions[0].Current || !slices.Equal(enginetest.Must(engine.Decisions(t.Context())), versions[1:]) {
		t.Errorf("got the versions %+v", versions)
	}
	enginetest.Equal(t, "the source", enginetest.Must(engine.DecisionSource(t.Context(), "approver", 2)), approverSource("<= 200", "> 200"))
	enginetest.ErrorIs(t, enginetest.ErrOf(engine.DecisionSource(t.Context(), "approver", 1<<40)), orchestrator.ErrNotFound)
}

func TestBadRulesParkUntilTheyAreCorrected(t *testing.T) {
	kit, _ := newKit(t)
	orders := orchestratortest.Register(kit, steps.Define("order", steps.Call("choose", choose)))
	enginetest.Mentions(t, orders.Start("k", order{Amount: 100}).LastError, `the decision "approver" is not deployed`)
	kit.DeployFile(approver("< 100", "> 100"))
	kit.Advance(time.Minute)
	enginetest.Mentions(t, orders.WantStatus("k", orchestrator.StatusFailed).LastError, `"approver", version 1: no rule matches its inputs (Amount)`)
	kit.DeployFile(approver("<= 100", ">= 100"))
	enginetest.Mentions(t, orders.Retry("k").LastError, "version 2: rules 1 and 2 match, and the hit policy UNIQUE allows one")
	kit.DeployFile(approver("<= 100", "> 100"))
	enginetest.Equal(t, "the status", orders.Retry("k").Status, orchestrator.StatusDone)
	enginetest.Equal(t, "the history", trail(orders.Decisions("k")), `v1 Amount=100 [] null; v2 Amount=100 [1 2] ; v3 Amount=100 [1] "managers"; `)
}

func TestHistoryIsEncrypted(t *testing.T) {
	db := pgtest.Open(t)
	kit := orchestratortest.New(t, db, orchestratortest.Config{Engine: orchestrator.Config{Keys: encryption.Local{encryption.NewKey("k1")}}})
	kit.DeployFile(approver("<= 100", "> 100"))
	orders := orchestratortest.Register(kit, steps.Define("order", steps.Call("choose", choose)))
	orders.Start("k", order{Amount: 150})
	enginetest.Equal(t, "the history", trail(orders.Decisions("k")), `v1 Amount=150 [2] "directors"; `)
	var stored string
	enginetest.Check(t, db.QueryRowContext(t.Context(), `SELECT decision::text FROM `+kit.Schema()+`.process_step_log WHERE outcome = 'DECIDED'`).Scan(&stored))
	if strings.Contains(stored, "directors") {
		t.Errorf("stored %s", stored)
	}
}

func TestDecidingStepsSurviveFaults(t *testing.T) {
	kit, _ := newKit(t)
	kit.DeployFile(approver("<= 100", "> 100"))
	var undone string
	orders := orchestratortest.Register(kit, steps.Define("order",
		steps.Call("choose", choose).Undo(func(ctx context.Context, o *order) error {
			err := choose(ctx, o)
			undone = o.Group
			return err
		}),
		steps.Sleep[order]("rest", time.Hour)))
	kit.CrashAfter("choose")
	orders.Start("k", order{Amount: 150})
	kit.Advance(10 * time.Minute)
	kit.DeployFile(approver("<= 200", "> 200"))
	orders.Cancel("k", "changed my mind")
	// The attempt that crashed left no entry.
	enginetest.Equal(t, "the history", trail(orders.Decisions("k")), `v1 Amount=150 [2] "directors"; v2 Amount=150 [1] "managers"; `)
	enginetest.Equal(t, "the undo's group", undone, "managers")
}

func TestHistoryOfOneAttemptIsBounded(t *testing.T) {
	kit, _ := newKit(t)
	kit.DeployFile(approver("<= 100", "> 100"))
	orders := orchestratortest.Register(kit, steps.Define("order", steps.Call("many", func(ctx context.Context, _ *order) error {
		var all sync.WaitGroup
		for n := range 120 {
			all.Go(func() { enginetest.Check(t, choose(ctx, &order{Amount: n})) })
		}
		all.Wait()
		return nil
	})))
	orders.Start("k", order{})
	enginetest.Equal(t, "the entries", len(orders.Decisions("k")), 100)
}

const process = `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="http://camunda.org/schema/1.0/bpmn" xmlns:z="http://camunda.org/schema/zeebe/1.0">
<process id="p" isExecutable="true"><startEvent id="start"/>
	<businessRuleTask id="a" c:decisionRef="approver" c:resultVariable="entry" c:mapDecisionResult="singleEntry"/>
	<businessRuleTask id="b" c:decisionRef="${which}" c:resultVariable="pinned" c:decisionRefBinding="version" c:decisionRefVersion="1"/>
	<businessRuleTask id="c"><extensionElements><z:calledDecision decisionId="approver" resultVariable="zeebe"/></extensionElements></businessRuleTask>
	<exclusiveGateway id="g"/><endEvent id="end"/><userTask id="sign" c:candidateGroups="${decide('approver')}"/>
	<sequenceFlow id="f1" sourceRef="start" targetRef="a"/><sequenceFlow id="f2" sourceRef="a" targetRef="b"/>
	<sequenceFlow id="f3" sourceRef="b" targetRef="c"/><sequenceFlow id="f4" sourceRef="c" targetRef="g"/>
	<sequenceFlow id="f5" sourceRef="g" targetRef="end"><conditionExpression>= decide("approver") = "managers"</conditionExpression></sequenceFlow>
	<sequenceFlow id="f6" sourceRef="g" targetRef="sign"><conditionExpression>${decide('approver') != 'managers'}</conditionExpression></sequenceFlow>
</process></definitions>`

func TestFileUsesDecisionsEverywhere(t *testing.T) {
	kit, _ := newKit(t)
	file := enginetest.Must(files.Load([]byte(process)))
	enginetest.Equal(t, "the needs", slices.Concat(file.Decides, file.RequiredHandlers()), []string{"approver"})
	kit.DeployFile(file)
	kit.DeployFile(approver("<= 200", "> 200"))
	kit.DeployFile(approver("<= 100", "> 100"))
	p := orchestratortest.Open[map[string]json.RawMessage](kit, "p")
	got := p.Start("k", map[string]json.RawMessage{"amount": []byte("150"), "which": []byte(`"approver"`)})
	enginetest.Equal(t, "the variables", string(enginetest.Must(json.Marshal(got.Payload))),
		`{"amount":150,"entry":"directors","pinned":[{"group":"managers"}],"which":"approver","zeebe":"directors"}`)
	// The gateway's two flows make one entry.
	const current = `v2 Amount=150 [2] "directors"; `
	enginetest.Equal(t, "the history", trail(p.Decisions("k")), current+`v1 Amount=150 [1] "managers"; `+strings.Repeat(current, 3))
	enginetest.Equal(t, "the status", got.Status, orchestrator.StatusWaiting)
}

func TestOutputMappingReadsDecisionResult(t *testing.T) {
	kit, _ := newKit(t)
	kit.DeployFile(approver("<= 100", "> 100"))
	kit.DeployFile(enginetest.Must(files.Load([]byte(strings.Replace(process, `c:resultVariable="entry" c:mapDecisionResult="singleEntry"/>`,
		`><extensionElements><c:inputOutput><c:outputParameter name="group">${decisionResult.getSingleResult().group}/${decisionResult.collectEntries('group')[0]}</c:outputParameter>
		</c:inputOutput></extensionElements></businessRuleTask>`, 1)))))
	enginetest.Equal(t, "the group", orchestratortest.Open[order](kit, "p").Start("k", order{Amount: 1}).Payload.Group, "managers/managers")
}

func TestRuleTaskWithPassesAndAListener(t *testing.T) {
	kit, _ := newKit(t)
	kit.DeployFile(approver("<= 100", "> 100"))
	kit.DeployFile(enginetest.Must(files.Load([]byte(process[:strings.Index(process, "<businessRuleTask")] + `
		<businessRuleTask id="a"><extensionElements><z:calledDecision decisionId="approver" resultVariable="one"/></extensionElements>
			<multiInstanceLoopCharacteristics><extensionElements>
				<z:loopCharacteristics inputCollection="= amounts" inputElement="amount" outputCollection="groups" outputElement="= one"/>
			</extensionElements></multiInstanceLoopCharacteristics></businessRuleTask>
		<businessRuleTask id="b" c:decisionRef="approver"><extensionElements>
			<c:executionListener event="end" expression="${execution.setVariable('heard', true)}"/>
			<c:inputOutput><c:inputParameter name="amount">${amounts[1]}</c:inputParameter>
			<c:outputParameter name="last">${decisionResult.singleEntry}</c:outputParameter></c:inputOutput></extensionElements></businessRuleTask>
		<sequenceFlow id="f1" sourceRef="start" targetRef="a"/><sequenceFlow id="f2" sourceRef="a" targetRef="b"/></process></definitions>`))))
	got := orchestratortest.Open[files.Vars](kit, "p").Start("k", files.Vars{"amounts": []int{1, 500}})
	enginetest.Equal(t, "the variables", string(enginetest.Must(json.Marshal(got.Payload)))+got.LastError,
		`{"amounts":[1,500],"groups":["managers","directors"],"heard":true,"last":"directors"}`)
}

func TestHandlerWinsAndMayAskTheTable(t *testing.T) {
	kit, handlers := newKit(t)
	enginetest.Check(t, files.Handle(handlers, "approver", func(ctx context.Context, o order) (string, error) {
		err := choose(ctx, &o)
		return "deputy " + o.Group, err
	}))
	kit.DeployFile(approver("<= 100", "> 100"))
	kit.DeployFile(enginetest.Must(files.Load([]byte(process))))
	orders := orchestratortest.Register(kit, steps.Define("order", steps.Call("choose", choose)))
	enginetest.Equal(t, "the Go step's group", orders.Start("k", order{Amount: 1}).Payload.Group, "deputy managers")
	got := orchestratortest.Open[files.Vars](kit, "p").Start("k", files.Vars{"amount": 1, "which": "approver"})
	if got.Payload["entry"] != "deputy managers" || got.Status != orchestrator.StatusWaiting {
		t.Errorf("got %+v", got)
	}
}
