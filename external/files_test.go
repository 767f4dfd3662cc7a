package external_test

import (
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
)

func TestOutputMappingsSeeLocalVariables(t *testing.T) {
	r := newRig(t, charge())
	Check(r.T, r.ServeFiles(Must(files.NewHandlers(files.Config{}))))
	Must(r.Deploy(r.ctx, Must(files.Load([]byte(`
		<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:camunda="http://camunda.org/schema/1.0/bpmn">
			<process id="quote" isExecutable="true">
				<startEvent id="start"/>
				<sequenceFlow id="f" sourceRef="start" targetRef="price"/>
				<serviceTask id="price" camunda:type="external" camunda:topic="price">
					<extensionElements><camunda:inputOutput>
						<camunda:inputParameter name="double">${count * 2}</camunda:inputParameter>
						<camunda:outputParameter name="price">${answer}</camunda:outputParameter>
					</camunda:inputOutput></extensionElements>
				</serviceTask>
			</process>
		</definitions>`)))))
	r.process = orchestrator.Open[order](r.Engine, "quote")
	r.start("k", `{"count":2}`)
	task := r.next("w", "price")
	if got := string(task.Variables["double"].Value); got != "4" {
		t.Errorf("the input is %q", got)
	}
	r.answer(task, "complete", 204, `"localVariables":{"answer":{"value":9}}`)
	r.reach("k", "DONE", `{"count":2,"price":9}`)
}

func TestAPassIsFetchedAsItsOrder(t *testing.T) {
	for _, children := range []string{"false", "true"} {
		t.Run("children="+children, func(t *testing.T) {
			r := newRig(t, charge())
			Check(r.T, r.ServeFiles(Must(files.NewHandlers(files.Config{}))))
			Must(r.Deploy(r.ctx, Must(files.Load([]byte(filetest.BPMN(`[[start pack]]
				<serviceTask id="pack" c:type="external" c:topic="pack" s:children="`+children+`">
					<multiInstanceLoopCharacteristics c:collection="${items}" c:elementVariable="item"/>
				</serviceTask>`))))))
			r.process = orchestrator.Open[order](r.Engine, "p")
			r.start("order-1", `{"items":["a"]}`)
			task := r.next("w", "pack", `"businessKey":"order-1"`, `"processDefinitionKey":"p"`, `"processDefinitionId":"p:1"`)
			if task.BusinessKey != "order-1" || task.ProcessDefinitionKey != "p" || string(task.Variables["item"].Value) != `"a"` {
				t.Errorf("got %+v", task)
			}
			r.answer(task, "complete", 204)
			r.reach("order-1", "DONE", "")
		})
	}
}
