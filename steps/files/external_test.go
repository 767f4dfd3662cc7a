package files_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/steptable/steptable/external"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

type fetched struct {
	ID        string
	Variables map[string]struct{ Value json.RawMessage }
}

// work does one piece of work as an outside worker would, and returns it, or nil if there is none.
func (r *rig) work(topic, variables string) *fetched {
	r.T.Helper()
	r.AwaitIdle()
	api := must(external.New(r.Engine, func(*http.Request) (external.Account, error) {
		return external.Account{Name: "worker", Topics: []string{topic}}, nil
	}))
	defer api.Close()
	post := func(path, body string) []byte {
		request, reply := httptest.NewRequest(http.MethodPost, "/external-task/"+path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		if api.ServeHTTP(reply, request); reply.Code/100 != 2 {
			r.T.Fatalf("%s: %d %s", path, reply.Code, reply.Body)
		}
		return reply.Body.Bytes()
	}
	var all []fetched
	Check(r.T, json.Unmarshal(post("fetchAndLock", `{"workerId": "w", "maxTasks": 1, "topics": [{"topicName": "`+topic+`", "lockDuration": 60000}]}`), &all))
	if len(all) == 0 {
		return nil
	}
	post(all[0].ID+"/complete", `{"workerId": "w", "variables": `+variables+`}`)
	return &all[0]
}

func TestOutsideWorkersSeeInputsAndTheirOwnPass(t *testing.T) {
	r := newRig(t)
	r.deploy(bpmn(`<serviceTask id="a" c:type="external" c:topic="book">` +
		extensions(`<c:inputOutput><c:inputParameter name="seat">row ${x}</c:inputParameter><c:outputParameter name="last">${ticket}</c:outputParameter></c:inputOutput>`) +
		each(`isSequential="true" c:collection="xs" c:elementVariable="x"`, "") + `</serviceTask>` +
		boundary("b", "a", "", "<compensateEventDefinition/>") + `<association sourceRef="b" targetRef="una"/>
		<serviceTask id="una" isForCompensation="true" c:type="external" c:topic="cancel"/>` + compensated + `[[start a back]]`))
	must(r.process().Start(t.Context(), "k", []byte(`{"xs": [1, 2]}`)))
	for _, c := range []struct{ topic, reply, name, want string }{
		{"book", `{"ticket": {"value": "A", "type": "String"}}`, "seat", `"row 1"`},
		{"book", `{"ticket": {"value": "B", "type": "String"}}`, "seat", `"row 2"`},
		{"cancel", `{}`, "x", `2`},
		{"cancel", `{}`, "last", `"A"`},
	} {
		if got := r.work(c.topic, c.reply); got == nil || string(got.Variables[c.name].Value) != c.want {
			t.Fatalf("%s: got %s, want %s = %s", c.topic, must(json.Marshal(got)), c.name, c.want)
		}
	}
	if got := r.rest("k"); got.Status != orchestrator.StatusDone {
		t.Errorf("it is %s at %q: %s", got.Status, got.CurrentStep, got.LastError)
	}
}
