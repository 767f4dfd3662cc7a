package shards_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/steptable/steptable/ingress"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/shards"
	"github.com/steptable/steptable/steps/files"
)

func rate(percent int) *files.File {
	return Must(files.Load(fmt.Appendf(nil, `<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/"><decision id="rate"><decisionTable>
		<input><inputExpression><text>1</text></inputExpression></input><output name="percent"/>
		<rule><inputEntry><text>-</text></inputEntry><outputEntry><text>%d</text></outputEntry></rule>
	</decisionTable></decision></definitions>`, percent)))
}

func TestFilesDecisionsAndThrownSignalsSpanTheSchemas(t *testing.T) {
	inBoth(t, func(t *testing.T, layout shards.Layout) {
		ctx, r := t.Context(), newRig(t, layout, orchestrator.Config{})
		const closing = `<signalEventDefinition signalRef="closing"/>`
		file := Must(files.Load([]byte(filetest.BPMN(
			`<intermediateCatchEvent id="open">`+closing+`</intermediateCatchEvent>
			<businessRuleTask id="price" c:decisionRef="rate" c:resultVariable="rate" c:mapDecisionResult="singleEntry"/>[[start open price]]`,
			`<signal id="closing" name="closing"/>`,
			filetest.Called("close", `<intermediateThrowEvent id="throw">`+closing+`</intermediateThrowEvent>[[closestart throw]]`),
			`<process id="report"><startEvent id="closed">`+closing+`</startEvent></process>`,
			`<process id="yearly"><startEvent id="newyear">`+filetest.Timer("timeCycle", "0 0 0 1 1 ?")+`</startEvent></process>`))))
		Check(t, r.ServeFiles(Must(files.NewHandlers(files.Config{}))))
		Must(r.Deploy(ctx, file))
		Must(r.Deploy(ctx, file))
		Must(r.Deploy(ctx, rate(5)))
		Equal(t, "schedules", len(Must(r.Schedules(ctx))), 1)
		r.StartWorker()

		handler := Must(ingress.New(r.Engine, func(request *http.Request) (ingress.Client, error) {
			return ingress.Client{Name: "shop", Everywhere: ingress.All, Tenant: request.Header.Get("Tenant")}, nil
		}))
		start := func(process, tenant, key string) {
			request := httptest.NewRequest(http.MethodPost, "/processes/"+process+"/instances", strings.NewReader(fmt.Sprintf(`{"key": %q}`, key)))
			request.Header.Set("Tenant", tenant)
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, request)
			Equal(t, "status", response.Code, http.StatusCreated)
		}
		for i := range 12 {
			start("p", "stark", fmt.Sprint(i))
		}
		start("p", "acme", "another tenant's")
		awaitCount(ctx, r, 13, orchestrator.StatusWaiting)

		Equal(t, "the new rate's version", Must(r.Deploy(ctx, rate(7)))[0].Version, 2)
		start("close", "stark", "today")
		for i := range 12 {
			result := Must(orchestrator.Open[map[string]json.RawMessage](r.Engine, "p").ForTenant("stark").Await(ctx, fmt.Sprint(i)))
			Equal(t, "rate", string(result.Payload["rate"]), "7")
		}
		Equal(t, "reports", Must(r.Count(ctx, orchestrator.Filter{Process: "report"})).N, 1)
		Equal(t, "still waiting", Must(r.Count(ctx, orchestrator.Filter{Process: "p", Live: true})).N, 1)
	})
}
