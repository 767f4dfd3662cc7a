package external_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestAConfinedAccountReachesOnlyItsTenant(t *testing.T) {
	r := newRig(t, charge(), steps.Wait("wait", steps.On[order](steps.NewSignal[order]("paid"), nil)))
	const start = `{"businessKey": "1001"}`
	var mine, theirs camunda.Instance
	Check(r.T, json.Unmarshal(r.send("shop", "POST", "/process-definition/key/shop/tenant-id/globex/start", start, http.StatusOK), &theirs))
	Check(r.T, json.Unmarshal(r.send("tenant acme", "POST", "/process-definition/key/shop/start", start, http.StatusOK), &mine))
	Equal(t, "the instances", []string{mine.BusinessKey, *mine.TenantID, *theirs.TenantID}, []string{"1001", "acme", "globex"})
	r.send("tenant acme", "POST", "/process-definition/key/shop/tenant-id/globex/start", start, http.StatusForbidden)
	r.AwaitSQL(`(SELECT count(*) = 2 FROM {s}.process_external_task)`)

	r.none("charge", `"withoutTenantId":true`)
	Equal(t, "fetched for another process", string(r.post("process payroll", "fetchAndLock", fetchOne, http.StatusOK)), "[]\n")
	fetched := string(r.post("tenant acme", "fetchAndLock", strings.Replace(fetchOne, `"maxTasks":1`, `"maxTasks":5`, 1), http.StatusOK))
	Equal(t, "whose work it fetched", []bool{strings.Contains(fetched, mine.ID), strings.Contains(fetched, theirs.ID)}, []bool{true, false})
	work := r.next("w", "charge", `"tenantIdIn":["globex"]`)

	before := r.Traces(theirs.ID)
	for _, verb := range []string{"complete", "failure", "bpmnError", "extendLock", "lock", "unlock"} {
		r.post("tenant acme", work.ID+"/"+verb, `{"workerId":"w"}`, http.StatusNotFound)
	}
	for _, route := range []string{"GET ", "GET /variables", "POST /variables", "GET /variables/a", "PUT /variables/a", "DELETE /variables/a", "GET /variables/a/data"} {
		method, path, _ := strings.Cut(route, " ")
		r.send("tenant acme", method, "/process-instance/"+theirs.ID+path, `{"value": 1}`, http.StatusNotFound)
	}
	for _, to := range []string{`"processInstanceId":"` + theirs.ID + `"`, `"businessKey":"1001","tenantId":"globex"`} {
		r.send("tenant acme", "POST", "/message", `{"messageName":"paid",`+to+`}`, http.StatusBadRequest)
	}
	r.send("shop", "POST", "/message", `{"messageName":"paid","businessKey":"1001"}`, http.StatusBadRequest)
	Mentions(t, string(r.send("tenant acme", "POST", "/message", `{"messageName":"paid","businessKey":"1001","resultEnabled":true}`, http.StatusOK)), mine.ID)
	r.AwaitIdle()
	Equal(t, "signals for the other tenant", len(r.Traces(`1001\u001fglobex`)), 1)
	Equal(t, "the other tenant's work", slices.Contains(r.Traces(theirs.ID), before[0]), true)
}

const fetchOne = `{"workerId":"w","maxTasks":1,"topics":[{"topicName":"charge","lockDuration":60000}]}`

func TestOneTenantsWorkDoesNotWaitBehindAnothersBacklog(t *testing.T) {
	r := newRig(t, charge())
	backlog := make([]orchestrator.Request[order], 60)
	for i := range backlog {
		backlog[i] = orchestrator.Request[order]{BusinessKey: fmt.Sprint(i), Tenant: "big", Priority: 2, Payload: order(`{}`)}
	}
	Must(r.process.StartMany(r.ctx, backlog))
	r.AwaitSQL(`(SELECT count(*) = 60 FROM {s}.process_external_task)`)
	r.Advance(time.Second)
	Must(r.process.ForTenant("small").Start(r.ctx, "1", order(`{}`)))
	r.AwaitSQL(`(SELECT count(*) = 61 FROM {s}.process_external_task)`)
	for range 50 { // each fetch has an even chance
		if strings.Contains(string(r.post("shop", "fetchAndLock", fetchOne, http.StatusOK)), `"tenantId":"small"`) {
			return
		}
	}
	t.Error("50 of the backlog were handed out first")
}
