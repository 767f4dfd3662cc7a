package external_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/external"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order = json.RawMessage

// rig is an engine with a frozen clock and one process, and its workers' endpoint on loopback.
type rig struct {
	*Rig
	ctx     context.Context
	process *orchestrator.Process[order]
	handler *external.Handler
	url     string
}

// authenticate lets any name in with the password "secret". The account "mail" has one topic, and only "shop" may use processes.
func authenticate(r *http.Request) (external.Account, error) {
	name, password, _ := r.BasicAuth()
	if password != "secret" {
		return external.Account{}, errors.New("wrong password")
	}
	if process, confined := strings.CutPrefix(name, "process "); confined {
		return external.Account{Name: name, AllTopics: true, Scope: orchestrator.Scope{Processes: []string{process}}}, nil
	}
	if tenant, confined := strings.CutPrefix(name, "tenant "); confined {
		return external.Account{Name: name, AllTopics: true, AllProcesses: true, Scope: orchestrator.Scope{Tenants: []string{tenant}}}, nil
	}
	return external.Account{Name: name, Topics: []string{"mail"}, AllTopics: name != "mail", AllProcesses: name == "shop"}, nil
}

func newRig(t *testing.T, all ...steps.Step[order]) *rig {
	t.Parallel()
	r := &rig{Rig: NewRig(t, orchestrator.Config{DisableSweeper: true, PollInterval: 20 * time.Millisecond, Lease: 1000 * time.Hour}), ctx: t.Context()}
	r.Freeze(time.Date(2031, 3, 4, 12, 0, 0, 0, time.UTC))
	r.process = Register(r, steps.Define("shop", all...))
	r.handler = Must(external.New(r.Engine, authenticate))
	server := httptest.NewServer(r.handler)
	r.url = server.URL + "/engine-rest"
	r.StartWorker()
	t.Cleanup(func() { r.handler.Close(); server.Close() })
	return r
}

func (r *rig) start(key, payload string) { Must(r.process.Start(r.ctx, key, order(payload))) }

// post sends a request as an account, and checks its status.
func (r *rig) post(account, path, body string, status int) []byte {
	r.T.Helper()
	return r.send(account, http.MethodPost, "/external-task/"+path, body, status)
}

func (r *rig) send(account, method, path, body string, status int) []byte {
	r.T.Helper()
	request := Must(http.NewRequestWithContext(r.ctx, method, r.url+path, strings.NewReader(body)))
	if account != "" {
		request.SetBasicAuth(account, "secret")
	}
	response, err := http.DefaultClient.Do(request)
	Check(r.T, err)
	defer response.Body.Close()
	answer := Must(io.ReadAll(response.Body))
	var failure camunda.Error
	if response.StatusCode != status || status >= 400 && (json.Unmarshal(answer, &failure) != nil || failure.Type == "" || failure.Message == "") {
		r.T.Fatalf("%s %.200s: got %s %s, want %d", path, body, response.Status, answer, status)
	}
	return answer
}

// fetch locks, for a minute, what there is of a topic within the wait. filters are more JSON members.
func (r *rig) fetch(worker, topic string, wait time.Duration, filters ...string) (tasks []camunda.Task) {
	r.T.Helper()
	members := append(filters, fmt.Sprintf(`"topicName":%q,"lockDuration":60000`, topic))
	body := fmt.Sprintf(`{"workerId":%q,"maxTasks":5,"asyncResponseTimeout":%d,"topics":[{%s}]}`, worker, wait.Milliseconds(), strings.Join(members, ","))
	Check(r.T, json.Unmarshal(r.post("shop", "fetchAndLock", body, http.StatusOK), &tasks))
	return tasks
}

func (r *rig) next(worker, topic string, filters ...string) camunda.Task {
	r.T.Helper()
	tasks := r.fetch(worker, topic, 20*time.Second, filters...)
	if len(tasks) != 1 {
		r.T.Fatalf("%d tasks of %s, want one", len(tasks), topic)
	}
	return tasks[0]
}

func (r *rig) none(topic string, filters ...string) {
	r.T.Helper()
	if tasks := r.fetch("w", topic, 0, filters...); tasks == nil || len(tasks) > 0 {
		r.T.Fatalf("got %v, want an empty list", tasks)
	}
}

// answer sends a report as the task's own worker. members are the rest of its JSON.
func (r *rig) answer(task camunda.Task, verb string, status int, members ...string) {
	r.T.Helper()
	r.post("shop", task.ID+"/"+verb, "{"+strings.Join(append(members, fmt.Sprintf(`"workerId":%q`, task.WorkerID)), ",")+"}", status)
}

// reach waits for a status and, unless payload is empty, compares that.
func (r *rig) reach(key string, status orchestrator.Status, payload string) (got orchestrator.Result[order]) {
	r.T.Helper()
	pgtest.Eventually(r.T, key+" is "+string(status), func() bool {
		got = Must(r.process.Get(r.ctx, key))
		return got.Status == status || got.Status.Final()
	})
	var fields camunda.Fields
	Check(r.T, json.Unmarshal(got.Payload, &fields))
	if sorted := string(Must(json.Marshal(fields))); got.Status != status || payload != "" && sorted != payload {
		r.T.Fatalf("%s is %s (%s) with %s, want %s with %s", key, got.Status, got.Reason, sorted, status, payload)
	}
	return got
}

// logged waits until the history has n entries with this outcome.
func (r *rig) logged(key string, outcome orchestrator.Outcome, n int) {
	r.T.Helper()
	id := Must(r.process.Get(r.ctx, key)).ID
	pgtest.Eventually(r.T, fmt.Sprint(n, " of ", outcome), func() bool {
		count := 0
		for entry, err := range r.History(r.ctx, id) {
			if Check(r.T, err); entry.Outcome == outcome {
				count++
			}
		}
		return count == n
	})
}

func (r *rig) repair(key string, action orchestrator.Action) {
	id := Must(r.process.Get(r.ctx, key)).ID
	Must(r.Repair(r.ctx, id, orchestrator.Repair{Action: action, Actor: "op", Reason: "test", Revision: orchestrator.AnyRevision}))
}

func charge() steps.ExternalStep[order] { return steps.External[order]("charge card", "charge") }
