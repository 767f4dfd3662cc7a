package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// An office is a desk with one running process, whose requests are made as whoever was last named.
type office struct {
	*desk
	actor   admin.Actor
	process *orchestrator.Process[vars]
}

func newOffice(t *testing.T, all ...steps.Step[vars]) *office {
	o := &office{desk: newDesk(t, admin.Config{}), actor: admin.Actor{Name: "root", Role: admin.RoleAdmin}}
	o.mount(admin.Config{
		Authorize: func(*http.Request) (admin.Actor, error) { return o.actor, nil },
		Redact:    func(f admin.Field) bool { return f.Name == "salary" || f.Task == "ask" && f.Path == "pin" },
	})
	o.holdToContract()
	o.process = Must(orchestrator.Register(t.Context(), o.Engine, steps.Define("expenses", all...)))
	o.StartWorker()
	return o
}

func (o *office) as(name string) *office { return o.asRole(name, admin.RoleParticipant) }

func (o *office) asRole(name string, role admin.Role) *office {
	o.actor = admin.Actor{Name: name, Role: role, Groups: []string{"staff"}}
	return o
}

func (o *office) start(key string) string {
	return Must(o.process.Start(o.T.Context(), key, vars{"salary": "secret-salary", "team": "<b x>"})).ID
}

// task waits for the step to open, and returns the path of its page.
func (o *office) task(instance, step string) (path string) {
	o.T.Helper()
	pgtest.Eventually(o.T, step+" to open", func() bool {
		for _, t := range Must(tasks.For(o.Engine, tasks.Person{ID: "root", Supervisor: true}).OfInstance(o.T.Context(), instance)) {
			if t.Step == step && t.Status == tasks.Open {
				path = "/tasks/" + t.ID
			}
		}
		return path != ""
	})
	return path
}

func (o *office) await(path, text string) reply {
	o.T.Helper()
	pgtest.Eventually(o.T, text+" in "+path, func() bool { return strings.Contains(o.get(path).body, text) })
	return o.get(path)
}

// do submits a form, and returns the page that follows.
func (o *office) do(path, action string, fields ...string) reply {
	o.T.Helper()
	r := o.submit(path, append(fields, "do", action)...)
	if r.status == http.StatusSeeOther {
		return o.get(r.redirected())
	}
	return r
}

type expense struct {
	Sum     int         `json:"sum" min:"1"`
	PIN     string      `json:"pin,omitempty"`
	Receipt *steps.File `json:"receipt"`
}

func asking[R any](name string) steps.TaskStep[vars] {
	return steps.Task(name, func(*vars, steps.Answer[R]) error { return nil })
}

func TestEveryTaskOperationOnScreen(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[expense]("ask").Groups("staff").Due(time.Hour), steps.Confirm[vars]("sign").Users("bo", "cy").NeedAll())
	id := o.start("<b x>")
	ask := o.task(id, "ask")
	o.as("ana").get("/tasks").is(200, ask[1:], "due in").lacks("<b x", "Everyone")
	o.do(ask, "claim", "answering", "1", "f/sum", "half <b x").is(200, "Claimed by you", `value="half &lt;b x"`).lacks("<b x", "secret-salary", "instances/")
	o.as("bo").get("/tasks").is(200, "all caught up")
	o.do(ask, "complete", "answering", "1", "f/sum", "77").is(403, "not sent", `value="77"`)
	o.as("ana").do(ask, "release").is(200, "Released.")

	o.do(ask, "schedule", "f/sum", "12", "schedule.at", "2001-01-01T09:00").is(400, "has passed")
	o.do(ask, "complete", "f/sum", "12", "schedule.at", "2099-01-01T09:00").is(400, "press Schedule")
	o.do(ask, "schedule", "f/sum", "12", "f/pin", "secret-pin", "schedule.at", "2099-01-01T09:00", "zone", "Asia/Tokyo").is(200, "2099-01-01T00:00:00Z", "<dt>Sum</dt><dd><bdi>12").lacks("secret-pin")
	o.get("/tasks?box=scheduled").is(200, "sends in")
	o.do(ask, "cancel_send").is(200, `value="12"`).lacks("secret-pin", `value="[redacted]"`)
	o.do(ask, "complete", "f/sum", "12").is(200, "Your answer is in")
	o.task(id, "sign")
	o.get(ask).is(200, "waits for a person at “sign”")
	o.do(ask, "withdraw", "withdraw.text", "too little").is(200, "Withdrawn.")

	ask = o.task(id, "ask")
	o.get(ask).is(200, "Withdrawn by <bdi>ana</bdi></b><br><bdi>too little", `value="12"`, "last time")
	o.do(ask, "complete", "f/sum", "20").is(200)
	o.as("bo").do(o.task(id, "sign"), "return", "return.step", "ask", "return.text", "no receipt").is(200, "Sent back.")
	o.as("ana").do(o.task(id, "ask"), "complete", "f/sum", "21").is(200)

	sign := o.task(id, "sign")
	o.do(sign, "nudge").is(200, "Nudged.", "Waiting for <bdi>bo, cy")
	o.as("bo").do(sign, "copy_in", "copy_in.user", " di ").is(200, "Copied in: <bdi>di")
	o.do(sign, "add_signer", "add_signer.user", "cy").is(409, "already has a part", `value="cy"`)
	o.do(sign, "add_signer", "add_signer.user", "ed").is(200, "0 of 3 signed")
	o.do(sign, "complete").is(200, "1 of 3 signed")
	o.do(sign, "withdraw", "withdraw.text", "too soon").is(200, "0 of 3 signed")
	o.as("di").get("/tasks?box=copied").is(200, sign[1:])
	o.do(sign, "comment", "comment.text", "<b x> looks fine").is(200, "looks fine").lacks("<b x", `value="complete"`)
	o.as("cy").do(sign, "reassign", "reassign.kind", "user", "reassign.user", "flo").is(200, "Reassigned.")
	o.get(sign).is(403).lacks("looks fine")
	o.as("flo").do(sign, "reject", "reject.text", "over budget").is(200, "over budget")
	o.await(sign, "ended as rejected")
}

func TestRolesAndTasks(t *testing.T) {
	t.Parallel()
	o := newOffice(t, steps.Confirm[vars]("sign").Users("bo", "cy").NeedAll())
	id := o.start("trip-1")
	sign := o.task(id, "sign")
	for _, path := range []string{sign, "/api" + sign, "/api" + sign + "/progress", "/tasks?box=everyone", "/instances/" + id} {
		o.as("stranger").get(path).is(403).lacks("trip-1")
	}
	o.do(sign, "comment", "comment.text", "x").is(403).lacks("trip-1")
	o.get(o.get("/").redirected()).is(200, "all caught up")
	o.as("bo").get("/api" + sign + "/progress").is(403)

	move := []string{"reassign.from", "cy", "reassign.user", "di"}
	o.asRole("vi", admin.RoleViewer).get("/tasks?box=everyone").is(200, "trip-1")
	o.get("/instances/"+id).is(200, "Open tasks", sign[1:])
	o.get(sign).is(200, "instances/"+id).lacks(`name="do"`, "secret-salary")
	o.do(sign, "reassign", move...).is(403)
	o.asRole("op", admin.RoleOperator).do(sign, "complete").is(403)
	o.do(sign, "reassign", move...).is(200, "Waiting for <bdi>bo, di")
}

func TestTaskResponsesFitTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[expense]("ask").Users("ana"), steps.Confirm[vars]("file").AtStation("a/b").Users("ana"))
	o.as("ana").get("/api/tasks").is(200, `"tasks":[]`)
	o.get("/api/stations").is(200, `"stations":[]`)
	id := o.start("trip-1")
	ask := "/api" + o.task(id, "ask")
	o.get("/api/tasks?limit=1").is(200, "trip-1")
	o.get(ask).is(200, `"salary":"[redacted]"`)
	act := func(body vars) reply { return o.post(ask+"/actions", body) }
	act(vars{"action": "approve"}).is(400, "add_signer (user)")
	act(vars{"action": "complete", "result": vars{"sum": 0}}).is(400, `"fields":{"sum":"must be at least 1"}`)
	act(vars{"action": "complete", "result": vars{"sum": 1}, "at": "2099-01-01T00:00:00Z"}).is(400, "schedule")
	act(vars{"action": "schedule", "result": vars{"sum": 1}, "at": "2099-01-01T00:00:00Z"}).is(200, `"scheduled":true`)
	o.get(ask+"/progress").is(200, `"state":"open"`)
	act(vars{"action": "cancel_send"}).is(200).lacks("answers")
	act(vars{"action": "reassign", "to": vars{"users": []string{"bo"}}}).is(200, "{}")
	o.as("bo").get(ask+"/thread").is(200, `"kind":"REASSIGNED"`)
	o.get("/api/directory?q=a").is(200, `"entries":[]`)
	var receipt steps.File
	Must(0, json.Unmarshal([]byte(o.send("POST", ask+"/files?name=r.txt", strings.NewReader("12 euros")).is(200).body), &receipt))
	o.get(ask+"/files/"+receipt.ID).is(200, "12 euros")
	act(vars{"action": "complete", "result": vars{"sum": 1, "pin": "secret-pin"}}).is(200, `"status":"DONE"`).lacks("secret")
	act(vars{"action": "claim"}).is(409, `"code":"closed"`)
	o.task(id, "file")
	o.get(ask+"/progress").is(200, `"state":"with_person"`)

	const station = "/api/stations/a%2Fb"
	o.post(station+"/scans", vars{"key": "trip-1"}).is(403)
	o.as("ana").get("/api/stations").is(200, `"open":1`)
	o.post(station+"/scans", vars{"key": "trip-2"}).is(404)
	o.post(station+"/scans", vars{"key": " TRIP-1"}).is(200, `"repeat":false`)
	done := o.post(station+"/scans", vars{"key": "trip-1"}).is(200, `"repeat":true`)
	var scanned tasks.Scanned
	Must(0, json.Unmarshal([]byte(done.body), &scanned))
	o.get(station+"/tally?day="+scanned.Task.ClosedAt.UTC().Format(time.DateOnly)).is(200, `"total":1`)
	o.get(station+"/tally?day=2001-01-01&zone=Asia/Tokyo").is(200, `"day":"2001-01-01T00:00:00+09:00","total":0`)
	o.get(station + "/tally?zone=Mars").is(400)
	for _, route := range admin.Routes(o.console) {
		if route.Role == admin.RoleParticipant && o.contract.unused[route.Method+" "+prefix+route.Path] {
			t.Errorf("%s %s was not checked against the document", route.Method, route.Path)
		}
	}
}

func TestProgressTellsOfSlownessAndKeepsErrorsBack(t *testing.T) {
	t.Parallel()
	answer := make(chan error, 1)
	o := newOffice(t, steps.Confirm[vars]("ask"), steps.Call("book", succeed), steps.Call("pay", func(ctx context.Context, _ *vars) error {
		select {
		case err := <-answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	ask := o.task(o.start("trip-1"), "ask")
	progress := "/api" + ask + "/progress"
	o.as("ana").do(ask, "complete").is(200)
	o.await(progress, "An outside system is slow to answer at “pay”").is(200, `{"title":"book","state":"done"`)
	answer <- steps.Park(errors.New("secret-error"))
	o.await(ask, "parked at “pay”").lacks("secret-error")
	o.get(progress).is(200, `"state":"held"`).lacks("secret-error")
	answer <- nil
	Must(0, o.process.Retry(t.Context(), "trip-1"))
	o.await(ask, "All done.").lacks("data-refresh")
}
