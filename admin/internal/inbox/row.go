package inbox

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/admin/internal/form"
	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

// A Row is a task with the words that describe it to one person.
type Row struct {
	tasks.Task
	State web.Label
	Names form.Names
	// With is whom it waits for, and Signed how many have completed their part.
	With   string
	Signed int
	// Own is the part that the person has claimed or answered.
	Own   tasks.Part
	Brief []form.Fact
}

// maxBrief is how many values of its summary a row shows.
const maxBrief = 4

func briefOf(fact tasks.Fact) []form.Fact {
	return form.Described(strings.ReplaceAll(fact.Path, ".", " "), fact.Value, fact.Schema)
}

// peopleOf adds everybody whom a task names.
func peopleOf(ids steps.Assignees, t tasks.Task) steps.Assignees {
	for _, part := range t.Parts {
		ids.Users, ids.Groups = append(append(ids.Users, part.Assignees.Users...), part.AnsweredBy, part.ClaimedBy), append(ids.Groups, part.Assignees.Groups...)
	}
	for _, fact := range t.Summary {
		ids = form.PeopleIn(ids, briefOf(fact))
	}
	for _, e := range []*tasks.Event{t.Returned, t.Nudged} {
		if e != nil {
			ids.Users = append(ids.Users, e.By)
		}
	}
	return ids
}

func rowsOf(r *web.Request, list []tasks.Task) []Row {
	var ids steps.Assignees
	for _, t := range list {
		ids = peopleOf(ids, t)
	}
	rows, names := make([]Row, len(list)), form.LookUpNames(r, ids)
	for i, t := range list {
		rows[i] = rowOf(r, t, names)
	}
	return rows
}

var closedLabels = map[tasks.Status]web.Label{
	tasks.Done: {Text: "Done", Tone: "good"}, tasks.Rejected: {Text: "Rejected", Tone: "warn"}, tasks.Returned: {Text: "Sent back", Tone: "human"}, tasks.Cancelled: {Text: "No longer needed", Tone: "plain"},
}

// endings replace "Done" on a task whose request came to nothing.
var endings = map[orchestrator.Status]web.Label{
	orchestrator.StatusCompensated: {Text: "Request rejected", Tone: "warn"}, orchestrator.StatusCancelled: {Text: "Request cancelled", Tone: "plain"},
}

func ownPart(r *web.Request, t tasks.Task) tasks.Part {
	if at := slices.IndexFunc(t.Parts, func(p tasks.Part) bool { return cmp.Or(p.AnsweredBy, p.ClaimedBy) == r.Actor.Name }); at >= 0 {
		return t.Parts[at]
	}
	return tasks.Part{}
}

func rowOf(r *web.Request, t tasks.Task, names form.Names) Row {
	row := Row{Task: t, Names: names, With: names.Of(t.WaitsFor), Own: ownPart(r, t)}
	for _, part := range t.Parts {
		if part.AnsweredBy != "" && !part.Scheduled && !part.Rejected {
			row.Signed++
		}
	}
	for _, fact := range t.Summary[:min(len(t.Summary), maxBrief)] {
		row.Brief = append(row.Brief, names.Name(briefOf(fact))...)
	}
	switch {
	case t.IsCopy:
		row.State = cmp.Or(endings[t.InstanceStatus], web.Label{Text: "For your information", Tone: "calm"})
	case t.Status == tasks.Done:
		row.State = cmp.Or(endings[t.InstanceStatus], closedLabels[t.Status])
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

// Declined is the reason that the step's handler gave, which Reason is unless it only repeats Returned.
func (row Row) Declined() string {
	if e := row.Returned; e != nil && (row.Reason == e.Text || strings.Contains(row.Reason, " by "+e.By+": ")) {
		return ""
	}
	return row.Reason
}
