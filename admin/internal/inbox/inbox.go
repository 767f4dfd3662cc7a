package inbox

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

const inboxSection = "My tasks"

func addInbox(c *web.Console) {
	c.AddSection(inboxSection, "tasks", web.RoleParticipant)
	c.Page("GET /tasks", web.RoleParticipant, inboxPage)
	c.Page("GET /tasks/{id}", web.RoleParticipant, func(r *web.Request) error { return taskPage(r, visit{done: r.URL.Query().Get("done")}) })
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
	return tasks.For(r.Primary().Engine, tasks.Person{ID: r.Actor.Name, Groups: r.Actor.Groups, Supervisor: r.Actor.Role >= supervisorFrom})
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
	return reader(r).List(r.Context(), tasks.Query{Box: tasks.Box(query.Get("box")), Station: query.Get("station"), After: query.Get("after"), Limit: limit})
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
	Tabs        []tab
	Tab         tab
	Rows        []Row
	After, Next string
	Now         time.Time
}

func inboxPage(r *web.Request) error {
	page, err := listTasks(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	data := inboxData{Rows: rowsOf(r, page.Tasks), After: query.Get("after"), Next: page.Next}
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
	return r.Render(web.View{Template: "inbox", Title: inboxSection, Section: inboxSection, Refresh: 3, Notice: taskActionNamed(query.Get("done")).done, Data: data})
}

// A Row is a task with the words that describe it to one person.
type Row struct {
	tasks.Task
	State web.Label
	// With is whom it waits for, and Signed how many have completed their part.
	With   string
	Signed int
	// Own is the part that the person has claimed or answered.
	Own tasks.Part
}

func rowsOf(r *web.Request, list []tasks.Task) []Row {
	rows := make([]Row, len(list))
	for i, t := range list {
		rows[i] = rowOf(r, t)
	}
	return rows
}

var closedLabels = map[tasks.Status]web.Label{
	tasks.Done: {Text: "Done", Tone: "good"}, tasks.Rejected: {Text: "Rejected", Tone: "warn"}, tasks.Returned: {Text: "Sent back", Tone: "human"}, tasks.Cancelled: {Text: "No longer needed", Tone: "plain"},
}

func rowOf(r *web.Request, t tasks.Task) Row {
	row := Row{Task: t, With: namesOf(t.WaitsFor)}
	for _, part := range t.Parts {
		if cmp.Or(part.AnsweredBy, part.ClaimedBy) == r.Actor.Name {
			row.Own = part
		}
		if part.AnsweredBy != "" && !part.Scheduled && !part.Rejected {
			row.Signed++
		}
	}
	switch {
	case t.Status != tasks.Open:
		row.State = closedLabels[t.Status]
	case row.Own.Scheduled:
		row.State = web.Label{Text: "Scheduled", Tone: "human"}
	case t.PastDue:
		row.State = web.Label{Text: "Overdue", Tone: "bad"}
	case !t.CanAnswer:
		row.State = web.Label{Text: "With others", Tone: "calm"}
	case row.Own.ClaimedBy != "":
		row.State = web.Label{Text: "Claimed by you", Tone: "human"}
	default:
		row.State = web.Label{Text: "To do", Tone: "busy"}
	}
	return row
}

func namesOf(a steps.Assignees) string {
	names := slices.Clone(a.Users)
	for _, group := range a.Groups {
		names = append(names, "group "+group)
	}
	return strings.Join(names, ", ")
}
