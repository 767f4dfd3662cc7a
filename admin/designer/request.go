package designer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/flows"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

const newSection, mySection = "New request", "My requests"

func (p pages) addRequests(c *web.Console) {
	c.AddSection(mySection, "requests", web.RoleParticipant)
	c.AddSection(newSection, "new", web.RoleParticipant)
	c.Page("GET /new", web.RoleParticipant, p.formsPage)
	c.Page("GET /new/{process}", web.RoleParticipant, p.formPage)
	c.Page("POST /new/{process}", web.RoleParticipant, p.formPage)
	c.Page("GET /requests", web.RoleParticipant, p.requestsPage)
	c.Page("GET /requests/{id}", web.RoleParticipant, func(r *web.Request) error { return p.requestPage(r, nil) })
	c.Page("POST /requests/{id}", web.RoleParticipant, p.withdraw)
	c.Page("GET /requests/{id}/files/{file}", web.RoleParticipant, func(r *web.Request) error {
		file, err := p.requester(r).File(r.Context(), r.PathValue("id"), r.PathValue("file"))
		if err != nil {
			return err
		}
		return form.SendFile(r, file)
	})
}

func personOf(r *web.Request) tasks.Person {
	return tasks.Person{ID: r.Actor.Name, Groups: r.Actor.Groups}
}

func (p pages) requester(r *web.Request) *flows.Requester { return p.studio.As(personOf(r)) }

func (p pages) formsPage(r *web.Request) error {
	forms, err := p.requester(r).Forms(r.Context())
	if err != nil {
		return err
	}
	return r.Render(web.View{Template: "forms", Title: newSection, Section: newSection, Data: forms})
}

type formData struct {
	flows.Form
	Fields *form.Field
	Token  string
}

// formPage shows a request's form, and takes it.
func (p pages) formPage(r *web.Request) error {
	offered, err := p.requester(r).Form(r.Context(), r.PathValue("process"))
	if err != nil {
		return err
	}
	data := formData{offered, form.Of(offered.Schema), rand.Text()}
	page := web.View{Template: "new-request", Title: offered.Name, Section: newSection, Data: &data}
	if r.Method != "POST" {
		return r.Render(page)
	}
	if err := r.ReadForm(); err != nil {
		return err
	}
	data.Token = r.PostForm.Get("token")
	id, err := p.submit(r, data)
	if err == nil {
		return r.Redirect("requests/" + id + "?done=submit")
	}
	page.Problem = r.ProblemOf(err)
	if misfit, ok := errors.AsType[*tasks.FormError](err); ok {
		page.Problem.Message = strings.Join(append([]string{"Nothing was sent: the request needs correcting."}, data.Fields.Blame(misfit)...), " ")
	}
	return r.Render(page)
}

func (p pages) submit(r *web.Request, data formData) (string, error) {
	desk := tasks.For(r.Primary().Engine, personOf(r))
	if err := data.Fields.Accept(r, func(name string, content []byte) (steps.File, error) {
		return desk.UploadAhead(r.Context(), name, content)
	}); err != nil {
		return "", err
	}
	answers, err := data.Fields.Read(r.PostForm)
	if err != nil {
		return "", err
	}
	return p.requester(r).Submit(r.Context(), data.Process, data.Token, answers)
}

// A request is one with the words that describe it to its requester.
type request struct {
	flows.Request
	State web.Label
	Facts []form.Fact
	// With is whom it waits for, and Own the task that waits for the requester.
	With string
	Own  *tasks.Task
}

// Brief is the first few short answers.
func (q request) Brief() []form.Fact {
	short := slices.DeleteFunc(slices.Clone(q.Facts), func(f form.Fact) bool { return f.Table != nil || f.JSON != nil || len(f.Text) > 120 })
	return short[:min(3, len(short))]
}

var states = map[orchestrator.Status]web.Label{
	orchestrator.StatusDone: {Text: "Approved", Tone: "good"}, orchestrator.StatusCompensated: {Text: "Rejected", Tone: "bad"},
	orchestrator.StatusCancelled: {Text: "Cancelled", Tone: "plain"}, orchestrator.StatusFailed: {Text: "Held up", Tone: "warn"},
	orchestrator.StatusPaused: {Text: "Held up", Tone: "warn"}, orchestrator.StatusCompensating: {Text: "Being taken back", Tone: "warn"},
}

func describe(r *web.Request, all ...flows.Request) ([]request, form.Names) {
	var people steps.Assignees
	requests := make([]request, len(all))
	for i, q := range all {
		facts := form.FactsOf(r.Redactor(q.Process).Document(q.Payload), form.Of(q.Schema))
		requests[i], people = request{Request: q, Facts: form.LinkFiles(facts, q.ID+"/files/")}, form.PeopleIn(people, facts)
		for _, t := range q.Tasks {
			for _, part := range t.Parts {
				people.Users = append(append(people.Users, part.Assignees.Users...), part.AnsweredBy, part.ClaimedBy, t.ClosedBy)
				people.Groups = append(people.Groups, part.Assignees.Groups...)
			}
		}
	}
	names := form.LookUpNames(r, people)
	for i := range requests {
		requests[i].settle(r.Actor.Name, names)
	}
	return requests, names
}

func (q *request) settle(requester string, names form.Names) {
	var waitsFor []string
	for _, t := range q.Tasks {
		if t.Status == tasks.Open && t.CanAnswer {
			q.Own = &t
		} else if t.Status == tasks.Open {
			waitsFor = append(waitsFor, names.Of(t.WaitsFor))
		}
	}
	q.With, q.Facts = strings.Join(waitsFor, "; "), names.Name(q.Facts)
	switch q.State = cmp.Or(states[q.Status], web.Label{Text: "In progress", Tone: "busy"}); {
	case q.WithdrawnBy == requester:
		q.State.Text = "Withdrawn"
	case q.Own != nil && q.Own.Returned != nil:
		q.State = web.Label{Text: "Sent back to you", Tone: "human"}
	case q.Own != nil:
		q.State = web.Label{Text: "Waiting for you", Tone: "human"}
	}
}

type requestsData struct {
	Requests []request
	// Next is the id that older requests come before.
	Next  string
	Later bool
}

func (p pages) requestsPage(r *web.Request) error {
	before := r.URL.Query().Get("before")
	all, next, err := p.requester(r).Requests(r.Context(), before)
	if err != nil {
		return err
	}
	data := requestsData{Next: next, Later: before != ""}
	data.Requests, _ = describe(r, all...)
	return r.Render(web.View{Template: "requests", Title: mySection, Section: mySection, Data: data})
}

// A stage is a task of a request, as its requester sees it.
type stage struct {
	Title, People string
	State         web.Label
	At            time.Time
	Reasons       []tasks.Event
}

type requestData struct {
	request
	Stages []stage
	Names  form.Names
	Typed  string
}

var stageStates = map[tasks.Status]web.Label{
	tasks.Open: {Text: "waiting", Tone: "busy"}, tasks.Done: {Text: "done", Tone: "good"}, tasks.Rejected: {Text: "rejected", Tone: "bad"},
	tasks.Returned: {Text: "sent back", Tone: "human"}, tasks.Cancelled: {Text: "no longer needed", Tone: "plain"},
}

func stageOf(t tasks.Task, reasons []tasks.Event, names form.Names) stage {
	s := stage{Title: t.Title, State: stageStates[t.Status], At: cmp.Or(t.ClosedAt, t.OpenedAt), People: names.Of(t.WaitsFor)}
	var answered steps.Assignees
	for _, part := range t.Parts {
		if part.AnsweredBy != "" && !part.Scheduled {
			answered.Users = append(answered.Users, part.AnsweredBy)
		}
	}
	if t.IsCopy {
		s.State.Text, s.People = "told", names.Of(t.Parts[0].Assignees)
	} else if t.Status != tasks.Open {
		s.People = cmp.Or(names.Of(answered), names.User(t.ClosedBy))
	}
	for _, e := range reasons {
		if e.Step == t.Step && !e.At.Before(t.OpenedAt) && (t.Status == tasks.Open || !e.At.After(t.ClosedAt)) {
			s.Reasons = append(s.Reasons, e)
		}
	}
	return s
}

func (p pages) requestPage(r *web.Request, problem *web.Problem) error {
	q, err := p.requester(r).Request(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	reasons, err := p.requester(r).Reasons(r.Context(), q.ID)
	if err != nil {
		return err
	}
	described, names := describe(r, q)
	data := requestData{request: described[0], Names: names, Typed: r.PostForm.Get("reason")}
	for _, t := range q.Tasks {
		data.Stages = append(data.Stages, stageOf(t, reasons, names))
	}
	page := web.View{Template: "request", Title: q.BusinessKey + " · " + q.Name, Section: mySection, Problem: problem, Data: data}
	if !q.Status.Final() {
		if page.Refresh = 3; r.URL.Query().Get("done") == "submit" {
			page.Notice = "Your request is in, as " + q.BusinessKey + "."
		}
	}
	return r.Render(page)
}

func (p pages) withdraw(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	if err := p.requester(r).Withdraw(r.Context(), r.PathValue("id"), r.PostForm.Get("reason")); err != nil {
		return p.requestPage(r, r.ProblemOf(err))
	}
	return r.Redirect("requests/" + r.PathValue("id") + "?done=withdraw")
}
