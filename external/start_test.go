package external_test

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func TestStartByKey(t *testing.T) {
	r := newRig(t, charge())
	const path, body = "/process-definition/key/shop/start", `{"businessKey":"k","variables":{"n":{"type":"Long","value":1}}}`
	r.send("java", "POST", path, body, 403)
	r.send("shop", "POST", "/process-definition/key/nothing/start", body, 404)
	var first, again, unnamed camunda.Instance
	Check(r.T, json.Unmarshal(r.send("shop", "POST", path, body, 200), &first))
	Check(r.T, json.Unmarshal(r.send("shop", "POST", "/process-definition/shop:1/start", body, 200), &again))
	r.send("shop", "POST", path, `{"businessKey":"k"}`, 409)
	if task := r.next("w", "charge"); first.ID != task.ProcessInstanceID || again.ID != first.ID || task.Variables["n"].Type != "Long" {
		t.Errorf("started %+v, then %+v, and fetched %+v", first, again, task)
	}
	Check(r.T, json.Unmarshal(r.send("shop", "POST", path, "", 200), &unnamed))
	r.reach(unnamed.BusinessKey, "WAITING", `{}`)

	type typed struct{ N int }
	Must(orchestrator.Register(r.ctx, r.Engine, steps.Define("typed", steps.External[typed]("x", "x"))))
	r.send("shop", "POST", "/process-definition/key/typed/start", `{"variables":{"N":{"value":"one"}}}`, 400)
}

func TestMessages(t *testing.T) {
	r := newRig(t, charge())
	Check(r.T, r.ServeFiles(Must(files.NewHandlers(files.Config{}))))
	Must(r.Deploy(r.ctx, Must(files.Load([]byte(`
		<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">
			<message id="m1" name="ordered"/><message id="m2" name="paid"/>
			<process id="sale" isExecutable="true">
				<startEvent id="start"><messageEventDefinition messageRef="m1"/></startEvent>
				<sequenceFlow id="f" sourceRef="start" targetRef="wait"/>
				<receiveTask id="wait" messageRef="m2"/>
			</process>
		</definitions>`)))))
	r.process = orchestrator.Open[order](r.Engine, "sale")
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		r.send("shop", "POST", "/message", fmt.Sprintf(`{"messageName":"ordered","businessKey":%q,"processVariables":{"ref":{"value":%[1]q}}}`, key), 204)
	}
	r.send("shop", "POST", "/message", `{"messageName":"paid","businessKey":"a","processVariables":{"sum":{"value":9}}}`, 204)
	r.reach("a", "DONE", `{"ref":"a","sum":9}`)
	for _, key := range []string{"b", "c", "d", "e"} {
		r.reach(key, "WAITING", "")
	}
	r.send("java", "POST", "/message", `{"messageName":"paid","businessKey":"b"}`, 403)
	for _, mismatch := range []string{`"paid"`, `"paid","businessKey":"a"`, `"unknown","businessKey":"b"`, `"paid","correlationKeys":{"ref":{"value":"z"}}`} {
		r.send("shop", "POST", "/message", `{"messageName":`+mismatch+`}`, 400)
	}
	r.send("shop", "POST", "/message", `{"messageName":"paid","correlationKeys":{"ref":{"value":"b"}}}`, 204)
	r.reach("b", "DONE", "")
	r.send("shop", "POST", "/message", fmt.Sprintf(`{"messageName":"paid","processInstanceId":%q}`, r.reach("c", "WAITING", "").ID), 204)
	r.reach("c", "DONE", "")
	var results []camunda.Correlation
	Check(r.T, json.Unmarshal(r.send("shop", "POST", "/message", `{"messageName":"paid","all":true,"resultEnabled":true}`, 200), &results))
	if len(results) != 2 {
		t.Errorf("got %+v, want d and e", results)
	}
	r.reach("e", "DONE", "")
}
