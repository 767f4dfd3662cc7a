package inbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/tasks"
)

// A visit is what led to a task's page.
type visit struct {
	// done is the action that has just succeeded, and failure why one has not.
	done    string
	failure error
	typed   url.Values
	// draft is an answer that was taken back, to start from.
	draft json.RawMessage
}

type taskData struct {
	Row
	Detail tasks.Detail
	Now    time.Time
	// Form is nil unless there is an answer to give, or one that could not be given.
	Form  *form.Field
	Typed url.Values
	Tried string
	// Kept says that a reload would lose what the fields hold, and Earlier that they hold the last pass's answer.
	Kept, Earlier bool
	Facts         []form.Fact
	People        []signer
	Progress      *taskProgress
	// Next are the instance's other tasks that wait for this person.
	Next []Row

	CanComment, CanCopy, CanPassOn, CanRelease, CanWithdraw bool
	// Holders are whose part a supervisor can reassign.
	Holders []string
}

// A signer is a part of a task, with its answer.
type signer struct {
	tasks.Part
	Name, Objection string
	State           web.Label
	Facts           []form.Fact
}

func taskPage(r *web.Request, v visit) error {
	id := r.PathValue("id")
	detail, err := readTask(r, writer(r), id)
	onlooker := errors.Is(err, tasks.ErrNotAllowed)
	if onlooker {
		detail, err = readTask(r, reader(r), id)
	}
	if err != nil {
		return err
	}
	fields := form.Of(detail.Form)
	data := taskData{Row: rowOf(r, detail.Task), Detail: detail, Typed: v.typed, Facts: form.FactsOf(detail.Payload, nil), People: signersOf(detail, fields)}
	if data.Now, err = clock(r); err != nil {
		return err
	}
	page := web.View{Template: "task", Title: web.Capital(detail.Title) + " · " + detail.BusinessKey, Section: inboxSection, Notice: taskActionNamed(v.done).done, Data: &data}
	if detail.Status == tasks.Open {
		page.Refresh = 3
		if !onlooker {
			data.permit(r.Actor)
		}
	} else if mayFollow(r, detail) {
		if page.Refresh, err = follow(r, &data); err != nil {
			return err
		}
	}

	data.Kept = v.typed != nil || v.draft != nil
	if detail.CanAnswer || v.failure != nil && v.typed.Has(form.AnswerMark) {
		data.Form = fields
	}
	if detail.CanAnswer && !v.typed.Has(form.AnswerMark) {
		if v.draft == nil {
			if v.draft, err = earlierResult(r, detail); err != nil {
				return err
			}
			data.Earlier = v.draft != nil
		}
		fields.Prefill(gjson.ParseBytes(v.draft))
	} else {
		fields.Fill(v.typed)
	}
	if v.failure != nil {
		data.Tried, page.Problem = v.typed.Get("do"), formProblem(r, fields, v.failure)
	}
	return r.Render(page)
}

func (d *taskData) permit(actor web.Actor) {
	supervises, answered := actor.Role >= web.RoleOperator, d.Own.AnsweredBy != ""
	d.CanComment, d.CanPassOn, d.CanCopy = true, d.CanAnswer || supervises, d.CanAnswer || supervises || answered
	d.CanWithdraw = answered && !d.Own.Scheduled
	for _, part := range d.Parts {
		if part.AnsweredBy != "" {
			continue
		}
		d.CanRelease = d.CanRelease || part.ClaimedBy == actor.Name || supervises && part.ClaimedBy != ""
		if supervises && len(d.Parts) > 1 {
			d.Holders = slices.Concat(d.Holders, part.Assignees.Users, part.Assignees.Groups)
		}
	}
	slices.Sort(d.Holders)
	d.Holders = slices.Compact(d.Holders)
}

// follow adds what came of a closed task, and says how soon that may change.
func follow(r *web.Request, d *taskData) (refresh int, err error) {
	if d.Progress, err = progressAfter(r, d.Detail); err != nil {
		return 0, err
	}
	open, err := OpenTasks(r, d.InstanceID)
	d.Next = slices.DeleteFunc(open, func(t Row) bool { return !t.CanAnswer })
	d.CanWithdraw = d.Status == tasks.Done && d.ClosedBy == r.Actor.Name
	return progressStates[d.Progress.State].refresh, err
}

// earlierResult is what the person answered when the instance last came by this step, so that rework starts from it.
func earlierResult(r *web.Request, task tasks.Detail) (json.RawMessage, error) {
	all, err := reader(r).OfInstance(r.Context(), task.InstanceID)
	for _, t := range slices.Backward(all) {
		if t.Step == task.Step && t.Run < task.Run && rowOf(r, t).Own.AnsweredBy != "" {
			earlier, err := readTask(r, reader(r), t.ID)
			return ownResult(r, earlier), err
		}
	}
	return nil, err
}

var taskPrefix = regexp.MustCompile(`^task [0-9a-f-]+: `)

// formProblem puts what it can of a failure beside the form's fields, and returns the rest.
func formProblem(r *web.Request, fields *form.Field, failure error) *web.Problem {
	p := *r.ProblemOf(failure)
	p.Message = taskPrefix.ReplaceAllString(p.Message, "")
	if misfit, ok := errors.AsType[*tasks.FormError](failure); ok {
		p.Message = strings.Join(append([]string{"Nothing was sent: the answer needs correcting."}, fields.Blame(misfit)...), " ")
	}
	return &p
}

func signersOf(task tasks.Detail, fields *form.Field) []signer {
	signers := make([]signer, len(task.Parts))
	for i, part := range task.Parts {
		s := signer{Part: part, Name: cmp.Or(part.AnsweredBy, part.ClaimedBy, namesOf(part.Assignees), "anyone")}
		switch {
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
		for _, a := range task.Answers {
			if a.By == part.AnsweredBy {
				s.Objection, s.Facts = a.Objection, form.FactsOf(a.Result, fields)
			}
		}
		signers[i] = s
	}
	return signers
}
