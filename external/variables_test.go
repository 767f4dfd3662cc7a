package external_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestDeserializedValuesComeBackAsTheyWere(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{"items":[1,2],"who":{"a":1}}`)
	task := r.next("w", "charge", `"deserializeValues":true`)
	items, who := task.Variables["items"], task.Variables["who"]
	if string(items.Value) != `[1,2]` || string(who.Value) != `{"a":1}` {
		t.Fatalf("got %s and %s", items.Value, who.Value)
	}
	r.answer(task, "complete", 204, fmt.Sprintf(`"variables":{"items":{"value":%s},"who":%s}`, items.Value, Must(json.Marshal(who))))
	r.reach("k", "DONE", `{"items":[1,2],"who":{"a":1}}`)
}

func TestTypesAreRememberedInTheWholeFamily(t *testing.T) {
	child := steps.Define("part", steps.External[order]("pack", "pack"))
	r := newRig(t, charge(), steps.Child("part", child, func(o *order) order { return *o }, nil), steps.External[order]("ship", "ship"))
	r.start("k", `{}`)
	const sent = `{
		"date":{"type":"Date","value":"2030-01-31T09:00:00.250+0100","valueInfo":{}},
		"long":{"type":"Long","value":5,"valueInfo":{}},
		"short":{"type":"Short","value":5,"valueInfo":{}},
		"double":{"type":"Double","value":5.0,"valueInfo":{}},
		"bytes":{"type":"Bytes","value":"AAE=","valueInfo":{}},
		"xml":{"type":"Xml","value":"a","valueInfo":{}},
		"json":{"type":"Json","value":"5","valueInfo":{}},
		"none":{"type":"Date","value":null,"valueInfo":{}},
		"java":{"type":"Object","value":"rO0=","valueInfo":{"serializationDataFormat":"application/x-java-serialized-object","objectTypeName":"a.B"}},
		"object":{"type":"Object","value":"{\"a\":1}","valueInfo":{"serializationDataFormat":"application/json","objectTypeName":"a.B"}}}`
	var want camunda.Variables
	Check(r.T, json.Unmarshal([]byte(sent), &want))
	r.answer(r.next("w", "charge"), "complete", 204, `"variables":`+sent)
	task := r.next("w", "pack")
	if !reflect.DeepEqual(task.Variables, want) {
		t.Errorf("got  %s\nwant %s", Must(json.Marshal(task.Variables)), Must(json.Marshal(want)))
	}
	r.answer(task, "complete", 204)

	task = r.next("w", "ship")
	path := "/process-instance/" + task.ProcessInstanceID + "/variables"
	r.send("shop", "PUT", path+"/long", `{"type":"Integer","value":5}`, 204)
	Must(r.Repair(r.ctx, task.ProcessInstanceID, orchestrator.Repair{
		Action: orchestrator.ActionEdit, Actor: "op", Reason: "test", Revision: orchestrator.AnyRevision, Patch: json.RawMessage(`{"date":"soon"}`),
	}))
	var got camunda.Variables
	Check(r.T, json.Unmarshal(r.send("shop", "GET", path, "", 200), &got))
	if got["long"].Type != "Integer" || got["date"].Type != "String" || got["short"].Type != "Short" || string(got["object"].Value) != `{"a":1}` {
		t.Errorf("after new values: %s", Must(json.Marshal(got)))
	}
}

func TestAWorkerSetsVariablesWhileItHasTheWork(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{"progress":0,"gone":true,"others":1}`)
	path := "/process-instance/" + r.reach("k", "WAITING", "").ID + "/variables"
	r.send("java", "POST", path, `{"modifications":{"progress":{"value":1}}}`, 403)
	r.send("java", "GET", path, "", 403)
	var tasks []camunda.Task
	Check(r.T, json.Unmarshal(r.post("java", "fetchAndLock", `{"workerId":"w","maxTasks":1,"topics":[{"topicName":"charge","lockDuration":1000}]}`, 200), &tasks))
	r.send("java", "POST", path, `{"modifications":{"progress":{"type":"Integer","value":50},
		"file":{"type":"File","value":"aGk=","valueInfo":{"filename":"a.txt"}}},"deletions":["gone"]}`, 204)
	r.send("shop", "PUT", path+"/others", `{"value":2}`, 204)
	if data := r.send("java", "GET", "/process-instance/"+tasks[0].ExecutionID+"/variables/file/data", "", 200); string(data) != "hi" {
		t.Errorf("the file holds %q", data)
	}
	r.send("java", "DELETE", path+"/file", "", 204)
	r.send("java", "GET", path+"/file", "", 404)
	r.post("java", tasks[0].ID+"/complete", `{"workerId":"w","variables":{"progress":{"value":100},"others":{"value":1}}}`, 204)
	r.reach("k", "DONE", `{"others":2,"progress":100}`)
	r.send("shop", "POST", path, `{"modifications":{"late":{"value":1}}}`, 404)
	r.send("shop", "GET", strings.TrimSuffix(path, "/variables"), "", 404)
}
