package privacy_test

import (
	"encoding/json"
	"testing"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

const greetingTable = `<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="d" name="d" namespace="n">
  <decision id="greeting"><decisionTable hitPolicy="FIRST">
    <input id="i"><inputExpression typeRef="string"><text>email</text></inputExpression></input><output id="o" name="text" typeRef="string"/>
    <rule id="r"><inputEntry><text>-</text></inputEntry><outputEntry><text>"dear " + email</text></outputEntry></rule>
  </decisionTable></decision>
</definitions>`

const letterProcess = `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:camunda="http://camunda.org/schema/1.0/bpmn" targetNamespace="n">
  <process id="letter" isExecutable="true">
    <startEvent id="start"/><sequenceFlow id="f1" sourceRef="start" targetRef="greet"/>
    <businessRuleTask id="greet" camunda:decisionRef="greeting" camunda:resultVariable="greeting" camunda:mapDecisionResult="singleEntry"/>
    <sequenceFlow id="f2" sourceRef="greet" targetRef="post"/>
    <serviceTask id="post" camunda:type="external" camunda:topic="post">
      <extensionElements><camunda:inputOutput><camunda:inputParameter name="to">${greeting}</camunda:inputParameter></camunda:inputOutput></extensionElements>
    </serviceTask>
    <sequenceFlow id="f3" sourceRef="post" targetRef="end"/><endEvent id="end"/>
  </process>
</definitions>`

func TestAFilesDecisionsAndLocalVariablesAreEncryptedAndErased(t *testing.T) {
	t.Parallel()
	r, ctx := enginetest.NewRig(t, configWith()), t.Context()
	keyed := r.Replica(configWith(encryption.NewKey("k1")))
	for _, source := range []string{greetingTable, letterProcess} {
		must(r.Deploy(ctx, must(files.Load([]byte(source)))))
	}
	run := func(on *enginetest.Rig, key string) orchestrator.Instance {
		check(t, on.ServeFiles(must(files.NewHandlers(files.Config{}))))
		letters := orchestrator.Open[map[string]string](on.Engine, "letter")
		must(letters.Start(ctx, key, map[string]string{"email": email}))
		return must(orchestrator.Open[json.RawMessage](on.Engine, "letter").Drive(ctx, key)).Instance
	}

	encrypted := run(keyed, "encrypted")
	r.WantNoTrace(email)
	enginetest.Mentions(t, string(must(json.Marshal(keyed.Entries(encrypted.ID, "DECIDED")))), "dear "+email)

	plain := run(r, "plain")
	enginetest.Equal(t, "stored in the clear", enginetest.Value[int](r, `
		SELECT (SELECT count(*) FROM {s}.process_step_log WHERE decision::text LIKE '%zelda%') + (SELECT count(*) FROM {s}.process_external_task WHERE input::text LIKE '%zelda%')`), 2)
	must(r.Repair(ctx, plain.ID, orchestrator.Repair{Action: orchestrator.ActionTerminate, Actor: "ana", Reason: "r", Revision: orchestrator.AnyRevision}))
	must(r.Erase(ctx, erasure("", "plain")))
	r.WantNoTrace(email)
}

func TestARequestIsEncryptedAndErased(t *testing.T) {
	t.Parallel()
	r, ctx := enginetest.NewRig(t, configWith(encryption.NewKey("k1"))), t.Context()
	check(t, r.ServeFiles(must(files.NewHandlers(files.Config{}))))
	studio := must(flows.New(r.Engine, flows.Config{}))
	shop, tom := sealed.Open(studio).For("olga", []string{"*"}), studio.As(tasks.Person{ID: "tom the requester"})
	must(shop.Publish(ctx, must(shop.NewFlow(ctx, "purchase", "Buy", "buy")), 1, ""))
	id := must(tom.Submit(ctx, "buy", "once", must(json.Marshal(map[string]any{"item": email, "amount": 5}))))
	request := must(tom.Request(ctx, id))
	must(orchestrator.Open[json.RawMessage](r.Engine, "buy").Drive(ctx, request.BusinessKey))
	enginetest.Mentions(t, string(request.Payload), email)
	r.WantNoTrace(email)

	r.StartWorker()
	check(t, tom.Withdraw(ctx, id, email))
	r.AwaitInstances(1, "status = 'CANCELLED'")
	r.WantNoTrace(email)
	must(r.Erase(ctx, erasure("", request.BusinessKey)))
	r.WantNoTrace("tom the requester")
	left, _, err := tom.Requests(ctx, "")
	check(t, err)
	enginetest.Equal(t, "the person's requests", len(left), 0)
}
