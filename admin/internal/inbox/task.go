package inbox

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// A visit is what led to a task's page.
type visit struct {
	// done is the action that is said to have just succeeded, and failure why one has not.
	done    string
	failure error
	typed   url.Values
}

type taskData struct {
	Row
	Detail tasks.Detail
	Now    time.Time
	// Form is nil unless there is an answer to give, or one that could not be given.
	Form  *form.Field
	Typed web.Typed
	Tried string
	// Kept says that a reload would lose what the fields hold, and Source where else they were filled in from.
	Kept   bool
	Source string
	Facts  []form.Fact
	People []signer
	Posts  []post
	// Scheduled is the person's own answer while it waits to be sent.
	Scheduled []form.Fact
	Copied    string
	Progress  *taskProgress
	// Next are the instance's other tasks that wait for this person.
	Next []Row

	CanComment, CanCopy, CanPassOn, CanRelease bool
	// Claiming says what a claim would do, and is empty if it would do nothing.
	Claiming string
	// Holders are whose part a supervisor can reassign.
	Holders []string
}

// A signer is a part of a task.
type signer struct {
	tasks.Part
	Name  string
	State web.Label
}

func taskPage(r *web.Request, v visit) error {
	id := r.PathValue("id")
	detail, err := readTask(r, reader(r), id)
	if err != nil {
		return err
	}
	thread, err := readThread(r, detail)
	if err != nil {
		return err
	}
	data := newTaskData(r, detail, thread)
	if data.Now, err = clock(r); err != nil {
		return err
	}
	page := web.View{Template: "task", Title: web.Capital(detail.Title) + " · " + detail.BusinessKey, Section: inboxSection, Data: data}
	if detail.Status == tasks.Open {
		page.Refresh, err = 3, data.permit(r)
	} else if mayFollow(r, detail) {
		page.Refresh, err = follow(r, data)
	}
	if err != nil {
		return err
	}
	page.Notice = taskActionNamed(v.done).notice(r, data, thread)

	fields := form.Of(detail.Form)
	for _, a := range detail.Answers {
		if a.By == r.Actor.Name && data.Own.Scheduled {
			data.Scheduled = form.FactsOf(a.Result, fields)
		}
	}
	data.Typed, data.Kept = web.Typed{Values: v.typed}, v.typed != nil
	if detail.CanAnswer || v.failure != nil && v.typed.Has(form.AnswerMark) {
		data.Form = fields
	}
	if detail.CanAnswer && !v.typed.Has(form.AnswerMark) {
		data.prefill(thread)
	} else {
		fields.Fill(v.typed)
	}
	if v.failure != nil {
		data.Tried, page.Problem = v.typed.Get("do"), formProblem(r, fields, &data.Typed, v.failure)
	}
	return r.Render(page)
}

func newTaskData(r *web.Request, detail tasks.Detail, thread tasks.Thread) *taskData {
	ids := peopleOf(steps.Assignees{Users: slices.Clone(detail.Copied)}, detail.Task)
	for _, e := range thread.Events {
		if ids.Users = append(ids.Users, e.By); e.Kind != tasks.EventReturned && e.Kind != tasks.EventWithdrawn {
			ids.Users = append(ids.Users, e.To)
		}
	}
	facts := form.FactsOf(detail.Payload, form.Of(detail.PayloadForm))
	names, fileLinks := form.LookUpNames(r, form.PeopleIn(ids, facts)), "../api/tasks/"+detail.ID+"/files/"
	return &taskData{
		Row: rowOf(r, detail.Task, names), Detail: detail, Facts: form.LinkFiles(names.Name(facts), fileLinks),
		People: signersOf(detail, names), Posts: postsOf(thread, names, fileLinks), Copied: names.Of(steps.Assignees{Users: detail.Copied}),
	}
}

// permit works out what the actor can do to an open task.
func (d *taskData) permit(r *web.Request) error {
	own := d.Detail
	if r.Actor.Role == web.RoleViewer { // who reads every task, but changes only their own
		var err error
		if own, err = writer(r).Get(r.Context(), d.ID); errors.Is(err, tasks.ErrNotAllowed) {
			return nil
		} else if err != nil {
			return err
		}
	}
	supervises := r.Actor.Role >= web.RoleOperator
	d.CanComment, d.CanPassOn, d.CanCopy, d.CanRelease = true, d.CanAnswer || supervises, d.CanAnswer || supervises || d.Own.AnsweredBy != "", own.CanRelease
	open := 0
	for _, part := range d.Parts {
		if part.AnsweredBy == "" && part.ClaimedBy == "" {
			open++
		}
		if part.AnsweredBy == "" && supervises && len(d.Parts) > 1 {
			d.Holders = slices.Concat(d.Holders, part.Assignees.Users, part.Assignees.Groups)
		}
	}
	slices.Sort(d.Holders)
	d.Holders = slices.Compact(d.Holders)
	switch {
	case !own.Shared || d.Own.ClaimedBy != "":
	case open > 1:
		d.Claiming = "Keep one signature for yourself. The others still get the rest."
	default:
		d.Claiming = "Keep it out of the others’ lists."
	}
	return nil
}

// follow adds what came of a closed task, and says how soon that may change.
func follow(r *web.Request, d *taskData) (refresh int, err error) {
	if d.Progress, err = progressAfter(r, d.Detail); err != nil {
		return 0, err
	}
	open, err := OpenTasks(r, d.InstanceID)
	d.Next = slices.DeleteFunc(open, func(t Row) bool { return !t.CanAnswer })
	return progressStates[d.Progress.State].refresh, err
}

// prefill starts the form from an answer that the person took back, or from their answer in the round before.
func (d *taskData) prefill(thread tasks.Thread) {
	if d.Detail.Draft != nil {
		d.Form.Prefill(gjson.ParseBytes(d.Detail.Draft))
		d.Source = "as it was when you took it back"
		return
	}
	if d.Detail.IsRework {
		d.Form.Prefill(gjson.ParseBytes(d.Detail.Payload))
		d.Form.Button, d.Source, d.Facts = "Send again", "as you filed it", nil
		return
	}
	first := slices.IndexFunc(thread.Events, func(e tasks.Event) bool { return e.Kind == tasks.EventAnswered })
	if thread.Own == nil || first < 0 {
		return
	}
	// A request is corrected, but a decision about it is made anew, with its texts kept only if it was itself sent back.
	decision := thread.Events[first].Step != d.Step || d.Declined() != ""
	if decision && d.Returned == nil {
		return
	}
	d.Form.Prefill(gjson.ParseBytes(thread.Own))
	if d.Source = "filled in as you answered last time"; decision {
		d.Form.ClearChoices()
		d.Source += ", but for the choices"
	}
}

// formProblem puts what it can of a failure beside the controls, and returns the rest.
func formProblem(r *web.Request, fields *form.Field, typed *web.Typed, failure error) *web.Problem {
	p := *typed.Explain(r, failure)
	if misfit, ok := errors.AsType[*tasks.FormError](failure); ok {
		p.Message = strings.Join(append([]string{"Nothing was sent: the answer needs correcting."}, fields.Blame(misfit)...), " ")
	}
	if name := typed.Get("do") + ".user"; typed.Has(name) && typed.Problems == nil && p.Status < http.StatusInternalServerError && p.Code != "closed" {
		typed.Problems = web.FieldErrors{name: web.Capital(p.Message) + "."}
		p.Message = "Nothing was done. Correct what is marked, and try again."
	}
	return &p
}

func signersOf(task tasks.Detail, names form.Names) []signer {
	signers := make([]signer, len(task.Parts))
	for i, part := range task.Parts {
		s := signer{Part: part, Name: cmp.Or(names.User(cmp.Or(part.AnsweredBy, part.ClaimedBy)), names.Of(part.Assignees), "anyone")}
		switch {
		case task.IsCopy:
			s.State = web.Label{Text: "Copied in", Tone: "calm"}
		case part.Scheduled:
			s.State = web.Label{Text: "Scheduled", Tone: "human"}
		case part.Rejected:
			s.State = web.Label{Text: "Rejected", Tone: "warn"}
		case part.AnsweredBy != "":
			s.State = web.Label{Text: "Completed", Tone: "good"}
		case task.Status != tasks.Open:
			s.State = web.Label{Text: "No answer", Tone: "plain"}
		case part.ClaimedBy != "":
			s.State = web.Label{Text: "Claimed", Tone: "human"}
		default:
			s.State = web.Label{Text: "Waiting", Tone: "calm"}
		}
		signers[i] = s
	}
	return signers
}
