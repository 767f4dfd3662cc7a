package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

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
	taskRow
	Detail tasks.Detail
	Now    time.Time
	// Form is nil unless there is an answer to give, or one that could not be given.
	Form  *formField
	Typed url.Values
	Tried string
	// Kept says that a reload would lose what the fields hold, and Earlier that they hold the last pass's answer.
	Kept, Earlier bool
	Facts         []fact
	People        []signer
	Progress      *taskProgress
	// Next are the instance's other tasks that wait for this person.
	Next []taskRow

	CanComment, CanCopy, CanPassOn, CanRelease, CanWithdraw bool
	// Holders are whose part a supervisor can reassign.
	Holders []string
}

// A signer is a part of a task, with its answer.
type signer struct {
	tasks.Part
	Name, Objection string
	State           label
	Facts           []fact
}

func taskPage(r *request, v visit) error {
	id := r.PathValue("id")
	detail, err := r.task(r.writer(), id)
	onlooker := errors.Is(err, tasks.ErrNotAllowed)
	if onlooker {
		detail, err = r.task(r.reader(), id)
	}
	if err != nil {
		return err
	}
	form := formOf(detail.Form)
	data := taskData{taskRow: r.row(detail.Task), Detail: detail, Typed: v.typed, Facts: factsOf(detail.Payload, nil), People: signersOf(detail, form)}
	if data.Now, err = r.now(); err != nil {
		return err
	}
	page := view{Template: "task", Title: capital(detail.Title) + " · " + detail.BusinessKey, Section: inboxSection, Notice: taskActionNamed(v.done).done, Data: &data}
	if detail.Status == tasks.Open {
		page.Refresh = 3
		if !onlooker {
			data.permit(r.actor)
		}
	} else if r.mayFollow(detail) {
		if page.Refresh, err = r.follow(&data); err != nil {
			return err
		}
	}

	data.Kept = v.typed != nil || v.draft != nil
	if detail.CanAnswer || v.failure != nil && v.typed.Has(answerMark) {
		data.Form = form
	}
	if detail.CanAnswer && !v.typed.Has(answerMark) {
		if v.draft == nil {
			if v.draft, err = r.earlierResult(detail); err != nil {
				return err
			}
			data.Earlier = v.draft != nil
		}
		form.prefill(gjson.ParseBytes(v.draft))
	} else {
		form.fill(v.typed)
	}
	if v.failure != nil {
		data.Tried, page.Problem = v.typed.Get("do"), r.formProblem(form, v.failure)
	}
	return r.render(page)
}

func (d *taskData) permit(actor Actor) {
	supervises, answered := actor.Role >= RoleOperator, d.Own.AnsweredBy != ""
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
func (r *request) follow(d *taskData) (refresh int, err error) {
	if d.Progress, err = r.progressAfter(d.Detail); err != nil {
		return 0, err
	}
	open, err := r.openTasks(d.InstanceID)
	d.Next = slices.DeleteFunc(open, func(t taskRow) bool { return !t.CanAnswer })
	d.CanWithdraw = d.Status == tasks.Done && d.ClosedBy == r.actor.Name
	return progressStates[d.Progress.State].refresh, err
}

// earlierResult is what the person answered when the instance last came by this step, so that rework starts from it.
func (r *request) earlierResult(task tasks.Detail) (json.RawMessage, error) {
	all, err := r.reader().OfInstance(r.Context(), task.InstanceID)
	for _, t := range slices.Backward(all) {
		if t.Step == task.Step && t.Run < task.Run && r.row(t).Own.AnsweredBy != "" {
			earlier, err := r.task(r.reader(), t.ID)
			return r.ownResult(earlier), err
		}
	}
	return nil, err
}

var taskPrefix = regexp.MustCompile(`^task [0-9a-f-]+: `)

// formProblem puts what it can of a failure beside the form's fields, and returns the rest.
func (r *request) formProblem(form *formField, failure error) *problem {
	p := *r.problemOf(failure)
	p.Message = taskPrefix.ReplaceAllString(p.Message, "")
	if misfit, ok := errors.AsType[*tasks.FormError](failure); ok {
		p.Message = strings.Join(append([]string{"Nothing was sent: the answer needs correcting."}, form.blame(misfit)...), " ")
	}
	return &p
}

func signersOf(task tasks.Detail, form *formField) []signer {
	signers := make([]signer, len(task.Parts))
	for i, part := range task.Parts {
		s := signer{Part: part, Name: cmp.Or(part.AnsweredBy, part.ClaimedBy, namesOf(part.Assignees), "anyone")}
		switch {
		case part.Scheduled:
			s.State = label{"Scheduled", "human"}
		case part.Rejected:
			s.State = label{"Rejected", "warn"}
		case part.AnsweredBy != "":
			s.State = label{"Completed", "good"}
		case task.Status != tasks.Open:
			s.State = label{"No answer", "plain"}
		case part.ClaimedBy != "":
			s.State = label{"Claimed", "human"}
		default:
			s.State = label{"Waiting", "calm"}
		}
		for _, a := range task.Answers {
			if a.By == part.AnsweredBy {
				s.Objection, s.Facts = a.Objection, factsOf(a.Result, form)
			}
		}
		signers[i] = s
	}
	return signers
}

// A fact is a field of a payload or an answer, for people who do not read JSON.
type fact struct {
	Label, Text string
	Time        time.Time
	Hidden      bool
	// JSON is a value that is too deep or too long to spell out.
	JSON json.RawMessage
}

const maxFacts, maxFactDepth = 100, 3

// factsOf lists a document's fields, with the titles and in the order of its form if it has one.
func factsOf(document json.RawMessage, form *formField) []fact {
	if len(document) == 0 {
		return nil
	}
	facts := addFacts(nil, nil, gjson.ParseBytes(document), form)
	if len(facts) > maxFacts {
		return []fact{{Label: "All", JSON: document}}
	}
	return facts
}

func addFacts(facts []fact, path []string, value gjson.Result, form *formField) []fact {
	f := fact{Label: cmp.Or(strings.Join(path, " · "), "All"), Text: value.String(), Hidden: value.Str == placeholder}
	switch nested := value.Type == gjson.JSON; {
	case nested && len(path) < maxFactDepth:
		var members [][2]gjson.Result
		value.ForEach(func(key, member gjson.Result) bool {
			members = append(members, [2]gjson.Result{key, member})
			return true
		})
		slices.SortStableFunc(members, func(a, b [2]gjson.Result) int { return form.place(a[0].Str) - form.place(b[0].Str) })
		for i := 0; i < len(members) && len(facts) <= maxFacts; i++ {
			name, inner := labelOf(members[i][0].Str), (*formField)(nil)
			if at := form.place(members[i][0].Str); value.IsArray() {
				name = strconv.Itoa(i + 1)
			} else if at >= 0 {
				inner = form.Fields[at]
				name = inner.Label
			}
			facts = addFacts(facts, append(slices.Clip(path), name), members[i][1], inner)
		}
		return facts
	case nested:
		f.JSON = json.RawMessage(value.Raw)
	case f.Text == "":
		return facts
	case value.IsBool():
		f.Text = map[bool]string{true: "Yes", false: "No"}[value.Bool()]
	case value.Type == gjson.Number:
		f.Text = value.Raw
	default:
		f.Time, _ = time.Parse(time.RFC3339, f.Text) // most strings are no time
	}
	return append(facts, f)
}
