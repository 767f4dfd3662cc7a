package external_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steptable/steptable/external"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestWorkersAuthenticateAndKeepToTheirTopics(t *testing.T) {
	r := newRig(t, charge())
	if _, err := external.New(r.Engine, nil); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("with no authentication: %v", err)
	}
	r.start("k", `{}`)
	const fetch = `{"workerId":"w","maxTasks":1,"topics":[{"topicName":"charge","lockDuration":1000}]}`
	r.post("", "fetchAndLock", fetch, 401)
	r.post("mail", "fetchAndLock", fetch, 403)
	task := r.next("w", "charge")
	r.post("mail", task.ID+"/complete", `{"workerId":"w"}`, 403)
	r.post("other", task.ID+"/complete", `{"workerId":"w"}`, 400)
	r.post("other", task.ID+"/unlock", ``, 403)
	r.answer(task, "complete", 204)
	r.reach("k", "DONE", `{}`)
}

func TestOnlyTheLastWorkerToFetchMayAnswer(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{}`)
	first := r.next("slow", "charge")
	r.none("charge")
	r.post("shop", first.ID+"/complete", `{"workerId":"other"}`, 400)
	r.post("shop", first.ID+"/lock", `{"workerId":"other","lockDuration":1000}`, 400)
	r.answer(first, "extendLock", 204, `"newDuration":120000`)
	r.Advance(time.Minute)
	r.none("charge")
	r.Advance(time.Minute)
	r.answer(first, "extendLock", 400, `"newDuration":120000`)
	r.Advance(time.Second) // if the engine found the row locked by that request, it looks again

	second := r.next("fast", "charge")
	if key := second.ExtensionProperties["idempotencyKey"]; key == "" || key != first.ExtensionProperties["idempotencyKey"] {
		t.Errorf("keys: %v and %v", first.ExtensionProperties, second.ExtensionProperties)
	}
	r.answer(first, "complete", 400, `"variables":{"by":{"value":"slow"}}`)
	r.answer(second, "complete", 204, `"variables":{"by":{"value":"fast"}}`)
	r.answer(second, "complete", 404)
	r.reach("k", "DONE", `{"by":"fast"}`)
}

func TestLateAnswerStandsIfNobodyElseHasFetched(t *testing.T) {
	r := newRig(t, charge().UndoExternal("refund"), steps.Sleep[order]("rest", 24*time.Hour))
	r.start("k", `{}`)
	r.answer(r.next("slow", "charge"), "unlock", 204)
	lifted := r.next("slow", "charge")
	r.answer(lifted, "unlock", 204)
	r.answer(lifted, "complete", 400)

	failed := r.next("slow", "charge")
	r.Advance(2 * time.Minute)
	r.answer(failed, "failure", 204, `"retries":2`)
	r.logged("k", "RETRY", 1)
	r.reach("k", "WAITING", "")
	r.answer(failed, "failure", 400, `"retries":1`)

	task := r.next("slow", "charge")
	r.Advance(2 * time.Minute)
	r.logged("k", "LOST", 2)
	r.answer(task, "complete", 204, `"variables":{"by":{"value":"slow"}}`)
	r.logged("k", "OK", 1)
	r.none("charge")
	Check(r.T, r.process.Cancel(r.ctx, "k", "changed my mind"))
	if undo := r.next("w", "refund"); undo.ExtensionProperties["outcomeUnknown"] != "false" || string(undo.Variables["by"].Value) != `"slow"` {
		t.Errorf("undo: %+v", undo)
	}
}

func TestEachTaskGoesToOneWorker(t *testing.T) {
	r := newRig(t, charge())
	const total = 20
	for i := range total {
		r.start(fmt.Sprint(i), `{}`)
	}
	for i := range total {
		r.reach(fmt.Sprint(i), "WAITING", "")
	}
	keys := make(chan string, 4*total)
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() {
			for tasks := r.fetch(fmt.Sprint(i), "charge", 0); len(tasks) > 0; tasks = r.fetch(fmt.Sprint(i), "charge", 0) {
				for _, task := range tasks {
					keys <- task.BusinessKey
				}
			}
		})
	}
	all.Wait()
	if len(keys) != total {
		t.Errorf("%d tasks were handed out, want %d", len(keys), total)
	}
}

func TestFailuresBackOffParkAndAreRetried(t *testing.T) {
	r := newRig(t, charge().Retry(steps.Interval{Every: time.Hour}))
	r.start("k", `{}`)
	r.answer(r.next("w", "charge"), "failure", 204, `"errorMessage":"by the step's policy"`)
	r.logged("k", "RETRY", 1)
	r.Advance(59 * time.Minute)
	r.none("charge")
	r.Advance(time.Minute)
	r.answer(r.next("w", "charge"), "failure", 204, `"errorMessage":"last\u0000","retries":0`)
	if got := r.reach("k", "FAILED", ""); got.LastError != "last\uFFFD" || got.Attempts != 2 {
		t.Errorf("%q after %d attempts", got.LastError, got.Attempts)
	}
	r.none("charge")
	Check(r.T, r.process.Retry(r.ctx, "k"))
	r.answer(r.next("w", "charge"), "complete", 204)
	r.reach("k", "DONE", "")
}

func TestWorkThatKeepsLosingItsLockParks(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{}`)
	for range 5 {
		r.next("w", "charge")
		r.Advance(time.Minute)
	}
	if got := r.reach("k", "FAILED", ""); !strings.Contains(got.LastError, "5 locks in a row") {
		t.Errorf("error %q", got.LastError)
	}
}

func TestCancelWaitsForTheWorkerAndThenUndoes(t *testing.T) {
	r := newRig(t, charge().UndoExternal("refund"))
	for _, unknown := range []bool{false, true} {
		key := fmt.Sprint(unknown)
		r.start(key, `{}`)
		task := r.next("w", "charge")
		Check(r.T, r.process.Cancel(r.ctx, key, "changed my mind"))
		r.logged(key, "CANCEL", 1)
		r.none("refund")
		r.answer(task, "extendLock", 400, `"newDuration":120000`)
		if unknown {
			r.Advance(time.Minute)
		} else {
			r.answer(task, "complete", 204, `"variables":{"charge":{"value":"ch-1"}}`)
		}
		undo := r.next("w", "refund")
		if p := undo.ExtensionProperties; p["forwardKey"] != task.ExtensionProperties["idempotencyKey"] || p["idempotencyKey"] == p["forwardKey"] ||
			p["outcomeUnknown"] != key || unknown != (len(undo.Variables) == 0) {
			t.Errorf("undo: %+v", undo)
		}
		r.answer(undo, "bpmnError", 204, `"errorCode":"no"`)
		r.reach(key, "FAILED", "")
		Check(r.T, r.process.Retry(r.ctx, key))
		r.answer(r.next("w", "refund"), "complete", 204)
		r.reach(key, "CANCELLED", "")
	}

	r.start("unfetched", `{}`)
	r.reach("unfetched", "WAITING", "")
	Check(r.T, r.process.Cancel(r.ctx, "unfetched", "changed my mind"))
	r.reach("unfetched", "CANCELLED", "")
	r.none("charge")
}

func TestPauseAndTerminateHoldWorkBack(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{}`)
	r.reach("k", "WAITING", "")
	r.repair("k", orchestrator.ActionPause)
	r.none("charge")
	r.repair("k", orchestrator.ActionResume)
	task := r.next("w", "charge")
	r.repair("k", orchestrator.ActionTerminate)
	r.reach("k", "CANCELLED", "")
	r.answer(task, "complete", 404)
}

func TestFilters(t *testing.T) {
	r := newRig(t, charge())
	r.start("a", `{"tier":"gold"}`)
	r.start("b", `{"tier":"tin"}`)
	r.reach("a", "WAITING", "")
	r.reach("b", "WAITING", "")
	for _, filter := range []string{`"businessKey":"c"`, `"processDefinitionKeyIn":["x"]`, `"processDefinitionId":"shop:2"`, `"processVariables":{"tier":1}`} {
		r.none("charge", filter)
	}
	if got := r.next("w", "charge", `"processVariables":{"tier":"tin","absent":1}`, `"processDefinitionIdIn":["shop:1"]`); got.BusinessKey != "b" {
		t.Errorf("got %+v", got)
	}
	if got := r.next("w", "charge", `"processDefinitionKey":"shop"`, `"variables":[]`); got.BusinessKey != "a" || len(got.Variables) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestTypedVariables(t *testing.T) {
	r := newRig(t, charge())
	r.start("k", `{"String":"s","Boolean":true,"Null":null,"Integer":-1,"Long":9007199254740993,"Double":1.5,"Json":[1]}`)
	task := r.next("w", "charge")
	for name, v := range task.Variables {
		if v.Type != name || name == "Long" && string(v.Value) != "9007199254740993" || name == "Json" && string(v.Value) != `"[1]"` {
			t.Errorf("%s is %s %s", name, v.Type, v.Value)
		}
	}
	for _, bad := range []string{
		`"Short","value":70000`, `"Integer","value":1.5`, `"Boolean","value":"yes"`, `"Double","value":"NaN"`, `"Date","value":"today"`,
		`"Json","value":"{"`, `"Object","value":"rO0="`, `"File","value":""`, `"String","value":"\u0000"`, `"Json","value":"1e999999"`,
	} {
		r.answer(task, "complete", 400, `"variables":{"x":{"type":`+bad+`}}`)
	}
	r.answer(task, "complete", 413, `"variables":{"x":{"value":"`+strings.Repeat("x", 1<<20)+`"}}`)
	r.answer(task, "complete", 204, `"variables":{"Integer":{"type":"Integer","value":"7"},"gone":{"value":1,"valueInfo":{"transient":true}},
		"Json":{"type":"Object","value":"{\"a\":1}","valueInfo":{"serializationDataFormat":"application/json"}}}`)
	r.reach("k", "DONE", `{"Boolean":true,"Double":1.5,"Integer":7,"Json":{"a":1},"Long":9007199254740993,"Null":null,"String":"s"}`)
}

func TestBadRequests(t *testing.T) {
	r := newRig(t, charge())
	for _, body := range []string{
		`{`, `{"maxTasks":1}`, `{"workerId":"w","maxTasks":-1}`, `{"workerId":"w","asyncResponseTimeout":1800001}`,
		`{"workerId":"w","topics":[{"topicName":"charge"}]}`, `{"workerId":"w","topics":[{"topicName":"charge","lockDuration":1,"processDefinitionVersionTag":"t"}]}`,
	} {
		r.post("shop", "fetchAndLock", body, 400)
	}
	r.post("shop", "nothing/complete", `{"workerId":"w"}`, 404)
	r.post("shop", "count", ``, 404)
	r.handler.Close()
	if tasks := r.fetch("w", "charge", 30*time.Minute); len(tasks) > 0 {
		t.Errorf("got %v", tasks)
	}
}
