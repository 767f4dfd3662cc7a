package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

const inboxSection = "My tasks"

func (c *console) addInbox() {
	c.nav = append(c.nav, navItem{inboxSection, "tasks", RoleParticipant})
	c.page("GET /tasks", RoleParticipant, inboxPage)
	c.page("GET /tasks/{id}", RoleParticipant, func(r *request) error { return taskPage(r, visit{done: r.URL.Query().Get("done")}) })
	c.page("POST /tasks/{id}", RoleParticipant, submitTask)
	answer(c, "GET /api/tasks", operation{id: "listTasks", summary: "A page of the actor's tasks", role: RoleParticipant, query: []parameter{
		{"box", "string", "inbox (the default), scheduled, answered, copied or, from the role viewer up, everyone"},
		{"station", "string", "List this station's tasks, which are otherwise left out"},
		{"after", "string", "The next of the page before"},
		{"limit", "integer", "The default is 50, and the most 500"},
	}}, listTasks)
	answer(c, "GET /api/tasks/{id}", operation{id: "getTask", summary: "A task with its form, payload, answers and comments", role: RoleParticipant},
		func(r *request) (tasks.Detail, error) { return r.task(r.reader(), r.PathValue("id")) })
	answer(c, "GET /api/tasks/{id}/progress", operation{id: "getTaskProgress", summary: "The automatic steps after a task that the actor has answered", role: RoleParticipant},
		func(r *request) (*taskProgress, error) {
			detail, err := r.task(r.reader(), r.PathValue("id"))
			if err != nil {
				return nil, err
			}
			return r.progressAfter(detail)
		})
	accept(c, "POST /api/tasks/{id}/actions", operation{id: "actOnTask", summary: "Act on a task. The action is one of: " + taskActionNames(), role: RoleParticipant}, actAndReport)
}

// desk is always on the primary: an inbox that lags offers work that is done.
func (r *request) desk(supervisorFrom Role) *tasks.Desk {
	return tasks.For(r.console.primary.engine, tasks.Person{ID: r.actor.Name, Groups: r.actor.Groups, Supervisor: r.actor.Role >= supervisorFrom})
}

// A viewer reads everyone's tasks, but it takes an operator to change them.
func (r *request) reader() *tasks.Desk { return r.desk(RoleViewer) }
func (r *request) writer() *tasks.Desk { return r.desk(RoleOperator) }

// now is the clock that tasks go by.
func (r *request) now() (time.Time, error) {
	return r.console.primary.inspector.Now(r.Context())
}

// task returns a task as the actor may see it.
func (r *request) task(desk *tasks.Desk, id string) (tasks.Detail, error) {
	detail, err := desk.Get(r.Context(), id)
	if err != nil {
		return detail, err
	}
	d := r.redactor(detail.Process)
	detail.Payload = d.document(detail.Payload)
	d.Task = detail.Step
	for i, a := range detail.Answers {
		detail.Answers[i].Result = d.document(a.Result)
	}
	return detail, nil
}

// openTasks returns those of an instance that the actor may read.
func (r *request) openTasks(instanceID string) ([]taskRow, error) {
	all, err := r.reader().OfInstance(r.Context(), instanceID)
	return r.rows(slices.DeleteFunc(all, func(t tasks.Task) bool { return t.Status != tasks.Open })), err
}

func listTasks(r *request) (tasks.Page, error) {
	query := r.URL.Query()
	limit, err := r.number("limit")
	if err != nil {
		return tasks.Page{}, err
	}
	return r.reader().List(r.Context(), tasks.Query{Box: tasks.Box(query.Get("box")), Station: query.Get("station"), After: query.Get("after"), Limit: limit})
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
	Rows        []taskRow
	After, Next string
	Now         time.Time
}

func inboxPage(r *request) error {
	page, err := listTasks(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	data := inboxData{Rows: r.rows(page.Tasks), After: query.Get("after"), Next: page.Next}
	for _, t := range tabs {
		if t.Box != tasks.Everyone || r.actor.Role >= RoleViewer {
			data.Tabs = append(data.Tabs, t)
		}
		if t.Box == cmp.Or(tasks.Box(query.Get("box")), tasks.Inbox) {
			data.Tab = t
		}
	}
	if data.Now, err = r.now(); err != nil {
		return err
	}
	return r.render(view{Template: "inbox", Title: inboxSection, Section: inboxSection, Refresh: 3, Notice: taskActionNamed(query.Get("done")).done, Data: data})
}

// A taskRow is a task with the words that describe it to one person.
type taskRow struct {
	tasks.Task
	State label
	// With is whom it waits for, and Signed how many have completed their part.
	With   string
	Signed int
	// Own is the part that the person has claimed or answered.
	Own tasks.Part
}

func (r *request) rows(list []tasks.Task) []taskRow {
	rows := make([]taskRow, len(list))
	for i, t := range list {
		rows[i] = r.row(t)
	}
	return rows
}

var closedLabels = map[tasks.Status]label{
	tasks.Done: {"Done", "good"}, tasks.Rejected: {"Rejected", "warn"}, tasks.Returned: {"Sent back", "human"}, tasks.Cancelled: {"No longer needed", "plain"},
}

func (r *request) row(t tasks.Task) taskRow {
	row := taskRow{Task: t, With: namesOf(t.WaitsFor)}
	for _, part := range t.Parts {
		if cmp.Or(part.AnsweredBy, part.ClaimedBy) == r.actor.Name {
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
		row.State = label{"Scheduled", "human"}
	case t.PastDue:
		row.State = label{"Overdue", "bad"}
	case !t.CanAnswer:
		row.State = label{"With others", "calm"}
	case row.Own.ClaimedBy != "":
		row.State = label{"Claimed by you", "human"}
	default:
		row.State = label{"To do", "busy"}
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
