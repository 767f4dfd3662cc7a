package inbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// A taskRequest is one operation of a tasks.Desk.
type taskRequest struct {
	Action string          `json:"action"`
	Result json.RawMessage `json:"result,omitempty"`
	At     time.Time       `json:"at,omitzero"`
	// Text is the reason or the remark.
	Text string          `json:"text,omitempty"`
	User string          `json:"user,omitempty"`
	Step string          `json:"step,omitempty"`
	From string          `json:"from,omitempty"`
	To   steps.Assignees `json:"to,omitzero"`
}

// A taskAction has the request's fields that it takes, and the notice that follows it.
type taskAction struct {
	name, takes, done string
	// event is what it adds to the thread, if anything.
	event tasks.EventKind
}

var taskActions = []taskAction{
	{"complete", "result", "Your answer is in.", tasks.EventAnswered},
	{"schedule", "result, at", "Scheduled. You can cancel until it is sent.", ""},
	{"cancel_send", "", "Cancelled. Your answer will not be sent.", ""},
	{"reject", "text", "You have rejected it.", tasks.EventRejected},
	{"return", "step, text", "Sent back.", tasks.EventReturned},
	{"withdraw", "text", "Withdrawn. The task comes back to you.", tasks.EventWithdrawn},
	{"claim", "", "Claimed. It is yours until you release it.", ""},
	{"release", "", "Released.", ""},
	{"reassign", "to, from", "Reassigned.", tasks.EventReassigned},
	{"add_signer", "user", "Signer added.", tasks.EventSignerAdded},
	{"copy_in", "user", "Copied in.", tasks.EventCopied},
	{"comment", "text", "Comment added.", tasks.EventCommented},
	{"nudge", "text", "Nudged.", tasks.EventNudged},
}

// notice returns the action's words for as long as the task bears them out.
func (a taskAction) notice(r *web.Request, d *taskData, thread tasks.Thread) string {
	holds := map[string]bool{
		"schedule": d.Own.Scheduled, "cancel_send": d.CanAnswer && d.Detail.Draft != nil, "claim": d.CanAnswer && d.Own.ClaimedBy != "",
		"release": d.Status == tasks.Open && !d.Detail.CanRelease && d.Now.Sub(d.TouchedAt) < time.Minute,
	}[a.name]
	for _, e := range thread.Events {
		if e.By == r.Actor.Name && a.event != "" {
			holds = e.Kind == a.event && d.Now.Sub(e.At) < time.Minute
		}
	}
	if !holds {
		return ""
	}
	return a.done
}

func taskActionNamed(name string) taskAction {
	if at := slices.IndexFunc(taskActions, func(a taskAction) bool { return a.name == name }); at >= 0 {
		return taskActions[at]
	}
	return taskAction{}
}

func taskActionNames() string {
	names := make([]string, len(taskActions))
	for i, a := range taskActions {
		if names[i] = a.name; a.takes != "" {
			names[i] += " (" + a.takes + ")"
		}
	}
	return strings.Join(names, ", ")
}

func (in taskRequest) apply(ctx context.Context, desk *tasks.Desk, id string) error {
	switch in.Action {
	case "complete":
		return desk.Complete(ctx, id, in.Result)
	case "schedule":
		return desk.CompleteAt(ctx, id, in.Result, in.At)
	case "cancel_send":
		return desk.CancelSend(ctx, id)
	case "reject":
		return desk.Reject(ctx, id, in.Text)
	case "return":
		return desk.Return(ctx, id, in.Step, in.Text)
	case "withdraw":
		return desk.Withdraw(ctx, id, in.Text)
	case "claim":
		return desk.Claim(ctx, id)
	case "release":
		return desk.Release(ctx, id)
	case "reassign":
		return desk.Reassign(ctx, id, in.From, in.To)
	case "add_signer":
		return desk.AddSigner(ctx, id, in.User)
	case "copy_in":
		return desk.CopyIn(ctx, id, in.User)
	case "comment":
		return desk.Comment(ctx, id, in.Text)
	case "nudge":
		return desk.Nudge(ctx, id, in.Text)
	}
	return web.Invalid("there is no action %q; use one of: %s", web.Clip(64, in.Action), taskActionNames())
}

type taskOutcome struct {
	// Task is left out if the actor has passed it on, and can read it no more.
	Task *tasks.Detail `json:"task,omitempty"`
}

func actAndReport(r *web.Request, in taskRequest) (taskOutcome, error) {
	// To ignore it would do at once what was meant for later.
	if !in.At.IsZero() && in.Action != "schedule" {
		return taskOutcome{}, web.Invalid(`only the action "schedule" takes "at"`)
	}
	id := r.PathValue("id")
	if err := in.apply(r.Context(), writer(r), id); err != nil {
		return taskOutcome{}, err
	}
	detail, err := readTask(r, reader(r), id)
	if errors.Is(err, tasks.ErrNotAllowed) {
		return taskOutcome{}, nil
	}
	return taskOutcome{&detail}, err
}

// submitTask takes all the forms of a task's page. Each field of the smaller ones is named after its action.
func submitTask(r *web.Request) error {
	if err := r.ReadForm(); err != nil {
		return err
	}
	id, typed := r.PathValue("id"), r.PostForm
	before, err := readTask(r, reader(r), id)
	if err != nil {
		return err
	}
	fields := form.Of(before.Form)
	var in taskRequest
	// Files are stored whichever button was pressed, as the page that follows could not bring them back.
	if err = fields.Accept(r, uploadTo(r, id)); err == nil {
		in, err = typedRequest(r, fields, typed)
	}
	if err == nil {
		err = in.apply(r.Context(), writer(r), id)
	}
	if err != nil {
		return taskPage(r, visit{typed: typed, failure: err})
	}
	for name := range typed {
		if strings.HasPrefix(name, in.Action+".") {
			typed.Del(name)
		}
	}
	if in.Action == "reassign" {
		if _, err := reader(r).Get(r.Context(), id); errors.Is(err, tasks.ErrNotAllowed) {
			return r.Render(web.View{Template: "reassigned", Title: "Reassigned", Section: inboxSection, Notice: "Reassigned.", Data: before.Task})
		}
	}
	if typed.Get("comment.text") != "" || typed.Has(form.AnswerMark) && !slices.Contains([]string{"complete", "schedule", "reject", "return", "reassign"}, in.Action) {
		return taskPage(r, visit{done: in.Action, typed: typed}) // a redirect would lose what is half written
	}
	return r.Redirect("tasks/" + before.ID + "?done=" + in.Action)
}

// typedWords reads the text and the person that an action takes.
func typedWords(r *web.Request, in *taskRequest, typed url.Values) error {
	get := func(name string) string { return form.CleanText(typed.Get(in.Action + "." + name)) }
	in.Text, in.User, in.Step, in.From = get("text"), get("user"), typed.Get("return.step"), typed.Get("reassign.from")
	problems, takes := web.FieldErrors{}, taskActionNamed(in.Action).takes
	if strings.Contains(takes, "text") && (in.Action != "nudge" || in.Text != "") {
		problems.Add(in.Action+".text", web.CheckText("this", in.Text, tasks.MaxRemark))
	}
	if takes != "user" && in.Action != "reassign" {
		return problems.Err()
	}
	kind := "user"
	if get("kind") == "group" {
		kind = "group"
	}
	if in.User == "" {
		return web.FieldErrors{in.Action + ".user": "Name somebody."}
	}
	id, problem, err := form.Resolve(r, in.User, kind)
	if problem != "" {
		return web.FieldErrors{in.Action + ".user": "This " + problem + "."}
	}
	if in.User, in.To.Users = id, []string{id}; kind == "group" {
		in.To = steps.Assignees{Groups: in.To.Users}
	}
	return err
}

func typedRequest(r *web.Request, fields *form.Field, typed url.Values) (in taskRequest, err error) {
	in.Action = typed.Get("do")
	if in.Action != "complete" && in.Action != "schedule" {
		err = typedWords(r, &in, typed)
		return in, err
	}
	if in.Result, err = fields.Read(typed); err != nil {
		return in, err
	}
	at := form.CleanText(typed.Get("schedule.at"))
	wrong := func(problem string) error { return web.FieldErrors{"schedule.at": problem} }
	switch {
	case in.Action == "complete" && at != "": // Enter in a field presses the first button, whatever the person meant
		return in, wrong("You have set a time to send at; press Schedule, or clear the time to send now.")
	case in.Action == "complete":
		return in, nil
	case at == "":
		return in, wrong("Choose the time to send at.")
	}
	if in.At, err = form.TypedTime(at, typed.Get("zone")); err != nil {
		return in, wrong("This " + err.Error() + ".")
	}
	now, err := clock(r)
	if err == nil && !in.At.After(now) {
		err = wrong("This time has passed; choose a later one.")
	}
	return in, err
}
