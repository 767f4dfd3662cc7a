package admin_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

var company = tasks.Entries{
	{ID: "ana", Name: "Ana Silva", Groups: []string{"staff"}}, {ID: "bo", Name: "Bo Berg", Detail: "Finance", Groups: []string{"staff"}},
	{ID: "bo2", Name: "Bo Berg", Detail: "Legal"}, {ID: "cy", Name: "Сергей Цой", Groups: []string{"staff"}}, {ID: "staff", Name: "Staff", Group: true},
}

// browseAs returns a browser and a function that gives the address of a page for one person.
func (o *office) browseAs(config admin.Config) (*browsertest.Browser, func(name, path string) string) {
	mux := http.NewServeMux()
	for _, name := range []string{"ana", "bo", "cy"} {
		config.Authorize = func(*http.Request) (admin.Actor, error) {
			return admin.Actor{Name: name, Role: admin.RoleParticipant, Groups: []string{"staff"}}, nil
		}
		mux.Handle(prefix+"/"+name+"/", http.StripPrefix(prefix+"/"+name, Must(admin.New(o.Engine, config))))
	}
	b, console := (&desk{Rig: OnSchema(o.T, nil, ""), mounted: mux}).browse()
	return b, func(name, path string) string { return console + name + path }
}

type claim struct {
	Sum      int        `json:"sum"`
	Receipt  steps.File `json:"receipt" max:"1000" accept:".html,.pdf"`
	Approver steps.User `json:"approver"`
}

type verdict struct {
	Decision string `json:"decision" enum:"approve,refuse"`
	Note     string `json:"note,omitempty"`
}

func TestFilesAndPeopleInAForm(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[claim]("ask").Users("ana"), asking[verdict]("check").Users("bo"))
	id := o.start("trip-1")
	b, as := o.browseAs(admin.Config{Directory: company})
	file := func(name string, size int) string {
		path := filepath.Join(t.TempDir(), name)
		Must(0, os.WriteFile(path, make([]byte, size), 0o600))
		return path
	}
	b.Use(browsertest.Screen{Width: 375, Height: 667})
	b.Visit(as("ana", o.task(id, "ask")))
	b.Upload("#f-receipt", file("large.pdf", 1001))
	b.Await(".problem", "“large.pdf” has")
	b.Upload("#f-receipt", file("чек.html", 10))
	b.Click("#f-approver")
	b.Press("цой")
	b.Await("datalist option[value=cy]", "Сергей Цой")
	b.Fill("#f-approver", "Bo Berg")
	b.Click("[value=complete]")
	b.Await("#f-approver-problem", "bo (Bo Berg, Finance) or bo2 (Bo Berg, Legal)")
	b.Await(".kept", "чек.html")
	b.InSight("#problem", "#f-sum-problem")
	b.FitsFingers()
	b.Screenshot("file-and-person")
	b.Fill("#f-sum", "12")
	b.Fill("#f-approver", "сергей цой")
	b.Click("[value=complete]")
	b.Await("#thread", "Ana Silva")

	check := o.task(id, "check")
	b.Visit(as("bo", check))
	b.Await("#thread dd", "cy")
	link := browsertest.Eval[string](b, `document.querySelector("#thread a[download]").getAttribute("href")`)[2:]
	got := o.as("bo").get(link).is(200)
	if h := got.header; len(got.body) != 10 || h.Get("Content-Type") != "application/octet-stream" || h.Get("X-Content-Type-Options") != "nosniff" ||
		h.Get("Content-Disposition") != "attachment; filename*=utf-8''%D1%87%D0%B5%D0%BA.html" {
		t.Errorf("the file has %d bytes and the headers %v", len(got.body), h)
	}
	o.as("stranger").get(link).is(403)
	o.mount(admin.Config{Authorize: func(*http.Request) (admin.Actor, error) { return o.actor, nil }, Redact: func(f admin.Field) bool { return f.Name == "receipt" }})
	o.as("bo").get(link).is(403, "hidden")
}

func TestAReturnedRequestKeepsItsConversation(t *testing.T) {
	t.Parallel()
	decline := func(context.Context, *vars) error { return steps.Decline("above the limit") }
	o := newOffice(t, asking[expense]("ask").Users("ana"), asking[verdict]("check").Users("bo").TryFirst(decline), steps.Confirm[vars]("sign").Users("cy"))
	id := o.start("trip-1")
	ask := o.task(id, "ask")
	b, as := o.browseAs(admin.Config{Directory: company, Redact: func(f admin.Field) bool { return f.Name == "salary" }})
	o.as("ana").do(ask, "complete", "f/sum", "12").is(200)
	check := o.task(id, "check")
	b.Visit(as("ana", ask))
	b.Await("#progress", "waits for a person at “check”")
	b.Await("#withdraw:not([hidden])", "")
	o.do(check, "nudge", "nudge.text", "today, please").is(200)
	o.as("bo").get("/tasks").is(200, "Nudged by", "today, please", "Team</span> <bdi>&lt;b x").lacks("secret-salary", "Salary")
	o.get(check).is(200).lacks(`value="claim"`) // nobody else could take it
	o.do(check, "comment", "comment.text", "is this the hotel?").is(200)
	o.do(check, "complete", "f/decision", `"approve"`, "f/note", "fine").is(200)
	b.Await("#withdraw[hidden]", "")
	o.as("cy").do(o.task(id, "sign"), "return", "return.step", "check", "return.text", "look again").is(200)

	check = o.task(id, "check")
	b.Use(browsertest.Screen{Width: 1366, Height: 650})
	b.Visit(as("bo", "/tasks"))
	b.Await(".task .returned", "Sent back by Сергей Цой: look again")
	b.Screenshot("inbox-returned")
	b.Click(".task")
	b.Await("#returned", "look again")
	b.Await("#reason", "Above the limit")
	b.Await("#thread", "is this the hotel?")
	b.Holds("#f-note", "fine")
	if browsertest.Eval[bool](b, `Boolean(document.querySelector("#answer :checked"))`) {
		t.Error("the decision is already made")
	}
	b.Screenshot("task-returned")
	o.as("bo").do(check, "complete", "f/decision", `"approve"`, "f/note", "checked twice").is(200)
	sign := o.task(id, "sign")
	o.as("cy").get(sign).is(200, "<del><bdi>fine</bdi></del> → <bdi>checked twice", "<dt>Sum</dt><dd><bdi>12")
	o.do(sign, "reject", "reject.text", "over budget").is(200)
	o.as("ana").await(ask, "It has ended as rejected").lacks("over budget", "Withdraw my")
	o.get("/tasks").is(200, "Not gone through", "Request rejected")
	o.get(ask + "?done=claim").is(200).lacks("banner good")
}

func TestTypingOutlivesAReassignmentAndAReload(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[verdict]("check").Users("bo"), steps.Confirm[vars]("sign").Groups("staff").Need(2))
	id := o.start("trip-1")
	check := o.task(id, "check")
	b, as := o.browseAs(admin.Config{Directory: company})
	b.Visit(as("bo", check))
	b.Click(`[value='"approve"']`)
	b.Fill("#f-note", "a long note")
	b.Click("#schedule summary")
	b.Fill("[name='schedule.at']", "2099-01-31T09:00")
	b.Click("[value=schedule]")
	b.Click("[value=cancel_send]")
	b.Await("#answer", "when you took it back")
	b.Reload()
	b.Holds("#f-note", "a long note")

	o.asRole("op", admin.RoleOperator).do(check, "reassign", "reassign.user", "cy").is(200)
	b.Await("#offline:not([hidden])", "has none any more")
	b.Click("[value=complete]")
	b.Await("#unsent", "a long note")

	o.as("cy").do(check, "complete", "f/decision", `"approve"`).is(200)
	sign := o.task(id, "sign")
	b.Visit(as("ana", sign))
	b.Await("#people + form", "The others still get the rest")
	b.Click("#reassign summary")
	b.Click("[name='reassign.user']")
	b.Press("bo2\r")
	b.Await("#reassign .problem", "bo2 is not a member")
	b.Fill("[name='reassign.user']", "bo")
	b.Press("\r")
	b.Await("#notice", "Reassigned")
	o.as("ana").do(sign, "complete", "answering", "1").is(403)
}

func TestAScanIsNeverSavedAsAnAnswer(t *testing.T) {
	t.Parallel()
	o := newOffice(t, asking[expense]("weigh").AtStation("scales"))
	first, second := o.task(o.start("1001"), "weigh"), o.task(o.start("1002"), "weigh")
	b, as := o.browseAs(admin.Config{})
	b.Visit(as("ana", "/stations/scale"))
	b.Await("#problem", "There is no station “scale”")
	b.Click(".sheet a")
	b.Await("#key:focus", "")
	b.Press("1001\r")
	b.Await("#f-sum:focus[aria-invalid]", "")
	b.Press("1002\r")
	b.Await("#f-sum-problem", "“1002” looks like a scan")
	b.Screenshot("stray-scan")
	b.Press("71002\r") // a scan after half an answer
	b.Await("#f-sum-problem", "“71002” looks like a scan")
	o.get("/api"+first).is(200, `"status":"OPEN"`)
	b.Click("[name=meant]")
	b.Press("\r")
	b.Await("#scans li.good", "1001")
	o.get("/api"+first).is(200, `"sum":71002`)
	b.Fill("#f-sum", "5")
	b.Press("999\r")
	b.Await("#scans li.bad", "has no task for")
	b.Holds("#f-sum", "") // or it would go with the next item
	o.get("/api"+second).is(200, `"status":"OPEN"`)
}
