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
type taskAction struct{ name, takes, done string }

var taskActions = []taskAction{
	{"complete", "result", "Your answer is in."},
	{"schedule", "result, at", "Scheduled. You can cancel until it is sent."},
	{"cancel_send", "", "Cancelled. Your answer will not be sent."},
	{"reject", "text", "You have rejected it."},
	{"return", "step, text", "Sent back."},
	{"withdraw", "text", "Withdrawn. The task comes back to you."},
	{"claim", "", "Claimed. It is yours until you release it."},
	{"release", "", "Released."},
	{"reassign", "to, from", "Reassigned."},
	{"add_signer", "user", "Signer added."},
	{"copy_in", "user", "Copied in."},
	{"comment", "text", "Comment added."},
	{"nudge", "text", "Nudged."},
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
	in, err := typedRequest(r, before, typed)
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
	switch {
	case in.Action == "reassign" && r.Actor.Role < web.RoleViewer, in.Action == "withdraw" && before.Status != tasks.Open:
		return r.Redirect("tasks?done=" + in.Action)
	case in.Action == "cancel_send", in.Action == "withdraw":
		return taskPage(r, visit{done: in.Action, draft: ownResult(r, before)})
	case typed.Get("comment.text") != "", typed.Has(form.AnswerMark) && !slices.Contains([]string{"complete", "schedule", "reject", "return"}, in.Action):
		return taskPage(r, visit{done: in.Action, typed: typed}) // a redirect would lose what is half written
	}
	return r.Redirect("tasks/" + before.ID + "?done=" + in.Action)
}

func typedRequest(r *web.Request, task tasks.Detail, typed url.Values) (in taskRequest, err error) {
	in.Action = typed.Get("do")
	get := func(name string) string { return form.CleanText(typed.Get(in.Action + "." + name)) }
	in.Text, in.User, in.Step, in.From = get("text"), get("user"), typed.Get("return.step"), typed.Get("reassign.from")
	if in.To.Users = []string{in.User}; get("kind") == "group" {
		in.To = steps.Assignees{Groups: in.To.Users}
	}
	if in.Action != "complete" && in.Action != "schedule" {
		return in, nil
	}
	if in.Result, err = form.Of(task.Form).Read(typed); err != nil || in.Action == "complete" {
		// Enter in a field presses the first button, whatever the person meant.
		if err == nil && typed.Get("schedule.at") != "" {
			err = web.Invalid("you have set a time to send at; press Schedule, or clear the time to send now")
		}
		return in, err
	}
	if get("at") == "" {
		return in, web.Invalid("choose the time to send at")
	}
	if in.At, err = form.TypedTime(get("at"), typed.Get("zone")); err != nil {
		return in, web.Invalid("the time to send at %w", err)
	}
	now, err := clock(r)
	if err == nil && !in.At.After(now) {
		err = web.Invalid("the time to send at has passed; choose a later one")
	}
	return in, err
}

func ownResult(r *web.Request, task tasks.Detail) json.RawMessage {
	if at := slices.IndexFunc(task.Answers, func(a tasks.Answer) bool { return a.By == r.Actor.Name }); at >= 0 {
		return task.Answers[at].Result
	}
	return nil
}
