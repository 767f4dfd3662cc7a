package inbox

import (
	"bytes"
	"cmp"
	"net/url"
	"slices"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/tasks"
)

const inboxSection = "My tasks"

func addInbox(c *web.Console) {
	c.AddSection(inboxSection, "tasks", web.RoleParticipant)
	c.Page("GET /tasks", web.RoleParticipant, inboxPage)
	c.Page("GET /tasks/{id}", web.RoleParticipant, func(r *web.Request) error { return taskPage(r, visit{done: r.URL.Query().Get("done")}) })
	addFiles(c)
	web.Answer(c, "GET /api/tasks/{id}/thread", web.Operation{ID: "getTaskThread", Summary: "What people have said and answered about the task's request", Role: web.RoleParticipant},
		func(r *web.Request) (tasks.Thread, error) {
			detail, err := reader(r).Get(r.Context(), r.PathValue("id"))
			if err != nil {
				return tasks.Thread{}, err
			}
			return readThread(r, detail)
		})
	c.Page("POST /tasks/{id}", web.RoleParticipant, submitTask)
	web.Answer(c, "GET /api/tasks", web.Operation{ID: "listTasks", Summary: "A page of the actor's tasks", Role: web.RoleParticipant, Query: []web.Parameter{
		web.Param("box", "string", "inbox (the default), scheduled, answered, copied or, from the role viewer up, everyone"),
		web.Param("station", "string", "List this station's tasks, which are otherwise left out"),
		web.Param("after", "string", "The next of the page before"),
		web.Param("limit", "integer", "The default is 50, and the most 500"),
	}}, listTasks)
	web.Answer(c, "GET /api/tasks/{id}", web.Operation{ID: "getTask", Summary: "A task with its form, payload, answers and comments", Role: web.RoleParticipant},
		func(r *web.Request) (tasks.Detail, error) { return readTask(r, reader(r), r.PathValue("id")) })
	web.Answer(c, "GET /api/tasks/{id}/progress", web.Operation{ID: "getTaskProgress", Summary: "The automatic steps after a task that the actor has answered", Role: web.RoleParticipant},
		func(r *web.Request) (*taskProgress, error) {
			detail, err := readTask(r, reader(r), r.PathValue("id"))
			if err != nil {
				return nil, err
			}
			return progressAfter(r, detail)
		})
	web.Accept(c, "POST /api/tasks/{id}/actions", web.Operation{ID: "actOnTask", Summary: "Act on a task. The action is one of: " + taskActionNames(), Role: web.RoleParticipant}, actAndReport)
}

// deskOf is always on the primary: an inbox that lags offers work that is done.
func deskOf(r *web.Request, supervisorFrom web.Role) *tasks.Desk {
	return tasks.For(r.Primary().Engine, tasks.Person{ID: r.Actor.Name, Groups: r.Actor.Groups, Supervisor: r.Actor.Role >= supervisorFrom}).
		WithDirectory(r.Config().Directory)
}

// A viewer reads everyone's tasks, but it takes an operator to change them.
func reader(r *web.Request) *tasks.Desk { return deskOf(r, web.RoleViewer) }
func writer(r *web.Request) *tasks.Desk { return deskOf(r, web.RoleOperator) }

// clock is the clock that tasks go by.
func clock(r *web.Request) (time.Time, error) {
	return r.Primary().Inspector.Now(r.Context())
}

// readTask returns a task as the actor may see it.
func readTask(r *web.Request, desk *tasks.Desk, id string) (tasks.Detail, error) {
	detail, err := desk.Get(r.Context(), id)
	if err != nil {
		return detail, err
	}
	d := r.Redactor(detail.Process)
	detail.Payload = d.Document(detail.Payload)
	d.Task = detail.Step
	detail.Draft = d.Document(detail.Draft)
	for i, a := range detail.Answers {
		detail.Answers[i].Result = d.Document(a.Result)
	}
	return detail, nil
}

// OpenTasks returns those of an instance that the actor may read.
func OpenTasks(r *web.Request, instanceID string) ([]Row, error) {
	all, err := reader(r).OfInstance(r.Context(), instanceID)
	return rowsOf(r, slices.DeleteFunc(all, func(t tasks.Task) bool { return t.Status != tasks.Open })), err
}

func listTasks(r *web.Request) (tasks.Page, error) {
	query := r.URL.Query()
	limit, err := r.Number("limit")
	if err != nil {
		return tasks.Page{}, err
	}
	return list(r, tasks.Query{Box: tasks.Box(query.Get("box")), Station: query.Get("station"), After: query.Get("after"), Limit: limit})
}

// list leaves out of each summary what is hidden from the actor.
func list(r *web.Request, query tasks.Query) (tasks.Page, error) {
	page, err := reader(r).List(r.Context(), query)
	for i, t := range page.Tasks {
		page.Tasks[i].Summary = slices.DeleteFunc(t.Summary, func(f tasks.Fact) bool {
			return bytes.Contains(r.Redactor(t.Process).At(f.Path).Document(f.Value), []byte(web.Placeholder))
		})
	}
	return page, err
}

// A tab is a box, with what it says when it is empty.
type tab struct {
	Box                tasks.Box
	Label, Empty, Hint string
}

var tabs = []tab{
	{tasks.Inbox, "To do", "You are all caught up", "New tasks appear here by themselves."},
	{tasks.Scheduled, "Scheduled", "Nothing is scheduled", "Answers that you send later wait here, and can be cancelled until then."},
	{tasks.Answered, "Answered", "Nothing answered yet", "What you complete or reject is kept here."},
	{tasks.Copied, "Copied in", "Nothing to follow", "Tasks that others copy you in on appear here."},
	{tasks.Everyone, "Everyone’s", "No task is open", "This list has everyone’s open tasks, but for those at stations."},
}

type inboxData struct {
	Tabs []tab
	Tab  tab
	Rows []Row
	// Refused are requests that the actor answered, and that have lately ended badly.
	Refused []Row
	Paging  web.Paging
	Now     time.Time
}

func inboxPage(r *web.Request) error {
	page, err := listTasks(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	data := inboxData{Rows: rowsOf(r, page.Tasks), Paging: r.Paging("tasks", url.Values{"box": {query.Get("box")}}, "after", page.Next)}
	for _, t := range tabs {
		if t.Box != tasks.Everyone || r.Actor.Role >= web.RoleViewer {
			data.Tabs = append(data.Tabs, t)
		}
		if t.Box == cmp.Or(tasks.Box(query.Get("box")), tasks.Inbox) {
			data.Tab = t
		}
	}
	if data.Now, err = clock(r); err != nil {
		return err
	}
	if data.Tab.Box == tasks.Inbox && query.Get("after") == "" {
		if data.Refused, err = lateRefusals(r, data.Now); err != nil {
			return err
		}
	}
	return r.Render(web.View{Template: "inbox", Title: inboxSection, Section: inboxSection, Refresh: 3, Data: data})
}

// The inbox tells of up to maxRefusals requests among the actor's last answers of the past refusalsFor.
const maxRefusals, refusalsFor = 5, 14 * 24 * time.Hour

func lateRefusals(r *web.Request, now time.Time) ([]Row, error) {
	page, err := list(r, tasks.Query{Box: tasks.Answered})
	seen := map[string]bool{}
	refused := slices.DeleteFunc(page.Tasks, func(t tasks.Task) bool {
		latest := !seen[t.InstanceID]
		seen[t.InstanceID] = true
		return !latest || t.Status != tasks.Done || endings[t.InstanceStatus] == (web.Label{}) || now.Sub(t.ClosedAt) > refusalsFor
	})
	return rowsOf(r, refused[:min(len(refused), maxRefusals)]), err
}
