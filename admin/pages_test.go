package admin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"mime/multipart"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func revision(i orchestrator.Instance) string { return fmt.Sprint(i.Revision) }

var linkPattern = regexp.MustCompile(`(?:href|src)="([^"]*)"`)

// crawl follows every link from the first page, and returns all the replies.
func (d *desk) crawl() []reply {
	var replies []reply
	seen := map[string]bool{"/": true}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		r := d.get(queue[0]).is(200)
		if replies = append(replies, r); !strings.HasPrefix(r.header.Get("Content-Type"), "text/html") {
			continue
		}
		for _, match := range linkPattern.FindAllStringSubmatch(r.body, -1) {
			next := r.resolve(html.UnescapeString(match[1]))
			kind := next
			if _, action, bulk := strings.Cut(next, "&action="); bulk { // one filter is enough for each action
				kind = action
			}
			if !seen[kind] {
				seen[kind], queue = true, append(queue, next)
			}
		}
	}
	return replies
}

func TestEveryLinkWorksAndUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<b x="'>/?&#%</textarea>`
	d := newDesk(t, admin.Config{Title: markup})
	signal := steps.NewSignal[string](markup)
	p := Must(orchestrator.Register(t.Context(), d.Engine, steps.Define(markup, steps.Parallel[vars]("both",
		steps.Call(markup, func(context.Context, *vars) error { return steps.Park(errors.New(markup)) }),
		steps.Wait("wait "+markup, steps.On(signal, func(*vars, string) {})).Timeout(time.Hour, steps.End[vars]("late")),
	))))
	id := d.place(p, markup, `{}`).ID
	Must(0, p.SetSchedule(t.Context(), orchestrator.Schedule[vars]{Name: markup, Cron: "@yearly"}))
	Must(d.Repair(t.Context(), id, orchestrator.Repair{
		Action: "edit", Actor: markup, Reason: markup, Revision: orchestrator.AnyRevision, Patch: fmt.Appendf(nil, "{%q: %[1]q}", markup),
	}))
	Must(0, p.Signal(t.Context(), markup, steps.NewSignal[string]("other "+markup).With(markup, markup)))
	Must(d.Engine.Sweeper().Sweep(t.Context()))
	replies := append(d.crawl(), d.get("/instances?process=x&q="+url.QueryEscape(markup)).is(200), d.submit("/instances/"+id+"/edit", "reason", markup, "payload", markup).is(400))
	for _, r := range replies {
		if kind := r.header.Get("Content-Type"); !strings.HasPrefix(kind, "text/plain") && !strings.HasPrefix(kind, "text/csv") {
			r.lacks("<b x", "ZgotmplZ", "<no value>", " style=")
		}
	}
	if len(replies) < 40 {
		t.Errorf("only %d pages were reached", len(replies))
	}
}

func TestSearch(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	short, long := d.place(p, "Order-1", `{"town": "York"}`).ID, d.place(p, "order-10", `{"funds": 1}`).ID
	for typed, want := range map[string]string{" ORDER-1\u00a0": short, "order-10": long, " " + short: short} {
		if got := d.get("/instances?process=&zone=UTC&q=" + url.QueryEscape(typed)).redirected(); got != "/instances/"+want {
			t.Errorf("%q opens %s", typed, got)
		}
	}
	d.get("/instances?q=ord").is(200, short, long)
	d.get("/instances?q=nothing").is(200, "Nothing matches")
	d.get("/instances?status=FAILED").is(200, short).lacks(long)
	d.get("/instances?step=await+pickup&process=checkout&version=1").is(200, long).lacks(short)
	d.get("/instances?field=town&value=York").is(200, short).lacks(long)
	d.get("/instances?until=2020-01-01T00:00&zone=Asia/Tokyo").is(200).lacks(short)

	first := d.get("/instances?status=LIVE&limit=1").is(200, long).lacks(short)
	next := regexp.MustCompile(`rel="next" href="([^"]*)"`).FindStringSubmatch(first.body)[1]
	d.get(first.resolve(html.UnescapeString(next))).is(200, short).lacks(long)

	Must(d.Repair(t.Context(), long, orchestrator.Repair{Action: "terminate", Actor: "ana", Reason: "r", Revision: orchestrator.AnyRevision}))
	again := d.submit("/instances/"+long+"/run-again", "reason", "r", "revision", revision(d.Stored(long))).redirected()
	if got := d.get("/instances?q=order-10").redirected(); got+"?done=run-again" != again || strings.Contains(got, long) {
		t.Errorf("the key opens %s, and its new run is %s", got, again)
	}
}

func TestEachRepairFormReachesTheHistory(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	for action, c := range map[string]struct {
		payload, outcome string
		fields           []string
	}{
		"retry":      {`{}`, "RETRIED", nil},
		"edit":       {`{}`, "EDITED", []string{"payload", "{\r\n \"funds\": 1}"}},
		"skip":       {`{}`, "SKIPPED", []string{"step", "charge"}},
		"move":       {`{}`, "MOVED", []string{"step", "charge", "to", "reserve"}},
		"pause":      {`{}`, "PAUSED", nil},
		"cancel":     {`{}`, "CANCEL", nil},
		"terminate":  {`{}`, "TERMINATE", nil},
		"signal":     {`{"funds": 1}`, "SIGNALLED", []string{"signal", "picked up", "body", " "}},
		"fire-timer": {`{"funds": 1}`, "FIRED", nil},
	} {
		i := d.place(p, action, c.payload)
		path := "/instances/" + i.ID + "/" + action
		form := d.get(path).is(200, `name="revision" value="`+revision(i)+`"`)
		if action == "fire-timer" {
			c.fields = []string{"timer", html.UnescapeString(regexp.MustCompile(`<option value="([^"]*)"`).FindStringSubmatch(form.body)[1])}
		}
		d.submit(path, append(c.fields, "revision", revision(i), "reason", " ")...).is(400, "The reason is empty")
		d.get(d.submit(path, append(c.fields, "revision", revision(i), "reason", "ticket 7")...).redirected()).is(200, "ticket 7")
		d.get("/api/instances/"+i.ID+"/history").is(200, `"outcome":"`+c.outcome+`"`, `"actor":"ana"`)
	}
}

func TestAnEditOfAStalePayloadIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	seen := d.place(d.checkout(), "order-1", `{"note": "first"}`)
	path := "/instances/" + seen.ID + "/edit"
	d.submit(path, "revision", revision(seen), "reason", "my reason", "payload", "{\n\"note\": mine}").is(400, "on line 2", "mine}", "my reason")
	d.submit(path, "revision", revision(seen), "reason", "r", "payload", `{"note": "theirs"}`).redirected()
	// Confirming again must not overwrite the other edit unseen.
	d.submit(path, "revision", revision(seen), "reason", "my reason", "payload", `{"note": "mine"}`).
		is(409, "has changed since you looked", "my reason", "<del>&#34;theirs&#34;</del> → <ins>&#34;mine&#34;</ins>")
	d.get(d.submit("/instances/"+seen.ID+"/pause", "revision", revision(d.Stored(seen.ID)), "reason", "r").redirected()).is(200, "Parked → Paused").lacks("[FAILED")
	d.get("/instances/"+seen.ID+"?after=1").is(200, "after entry 1", `<span class="j-string">&#34;first&#34;`)
}

func TestBulkRepairAndMigrationForms(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	p := d.checkout()
	parked, waiting := d.place(p, "parked", `{}`).ID, d.place(p, "waiting", `{"funds": 1}`).ID
	listed := d.get("/bulk?process=checkout").is(200, "2 instances").hidden()
	d.submit("/bulk?process=checkout", append(listed, "reason", "r")...).is(200, "1 changed, 1 left", waiting)

	Must(orchestrator.Register(t.Context(), d.engineOn(d.DB), steps.Define("checkout", steps.Call("reserve", succeed).Undo(succeed), steps.Call("take payment", succeed))))
	const path = "/processes/checkout/migrate?from=1"
	d.get("/processes/checkout").is(200, "migrate?from=1")
	d.get(path).is(200, `name="step:charge"`)
	d.submit(path, "dry", "1").is(200, "0 can move, and 2 cannot")
	d.submit(path, "dry", "1", "step:charge", "take payment").is(200, "1 can move, and 1 cannot")
	d.submit(path, "migrate", "1", "step:charge", "take payment", "reason", "r").is(200, "1 moved to v2", waiting)
	if i := d.Stored(parked); i.ProcessVersion != 2 || i.CurrentStep != "take payment" {
		t.Errorf("after the migration: %+v", i)
	}
}

const (
	goodFile = `{"id": "greet", "start": "a", "nodes": [{"id": "a", "type": "StartEvent"},
		{"id": "b", "type": "ServiceTask", "handler_ref": "say hello", "outgoing_edges": [{"target": "c"}]}, {"id": "c", "type": "EndEvent"}]}`
	faultyFile = `{"id": "greet", "start": "nowhere", "nodes": [{"id": "c", "type": "EndEvent"}]}`
)

func TestDeployForm(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{})
	upload := func(button, content string) reply {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		Must(Must(form.CreateFormFile("file", "greet.json")).Write([]byte(content)))
		Must(0, errors.Join(form.WriteField(button, "1"), form.Close()))
		return d.send("POST", "/deploy", &body, "Content-Type", form.FormDataContentType())
	}
	upload("deploy", faultyFile).is(422, "nothing was deployed", "nowhere")
	upload("check", goodFile).is(200, "no faults", "say hello")
	d.get("/processes/greet").is(404)
	upload("deploy", "\ufeff"+goodFile).is(200, "greet v1", "cannot run it")
	d.get("/processes/greet").is(200, "No live worker serves it")

	// The service's own deployments are recorded when they change the version, as a rollback does.
	for _, content := range []string{goodFile, strings.Replace(goodFile, "hello", "bye", 1), goodFile, goodFile} {
		Must(d.Deploy(t.Context(), Must(files.Load([]byte(content)))))
	}
	d.holdToContract()
	listed := regexp.MustCompile(`"version":\d|"actor":"\w+"`).FindAllString(d.get("/api/audit/deployments").is(200).body, -1)
	if got := strings.Join(listed, " "); got != `"version":1 "version":2 "version":1 "actor":"ana"` {
		t.Errorf("the deployments are %s", got)
	}
	d.get("/audit").is(200, "greet</bdi> v2", "by the service")
	d.get("/audit/deployments?actor=ANA").is(200, "greet</bdi> v1").lacks("v2", "the service")
}
