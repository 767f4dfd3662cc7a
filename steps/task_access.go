package steps

import (
	"encoding/json"
	"slices"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// Except names people who cannot do the task, such as the one who asked for it,
// when the task opens. Not even a supervisor can give it to them. If too few of
// its users are left, the step parks.
func (t TaskStep[P]) Except(people func(p *P) []string) TaskStep[P] {
	again := t.except != nil
	t.except = &work{present: people != nil, run: ask(func(p *P) (handler.Output, error) {
		value, err := json.Marshal(graph.Computed{Except: people(p)})
		return handler.Output{Value: value}, err
	})}
	return t.faultIf(again, "is given Except twice; return all the people from one function")
}

// NotBy is [TaskStep.Except] for everybody who has answered these tasks of the same instance, in any round.
func (t TaskStep[P]) NotBy(tasks ...string) TaskStep[P] {
	t.spec.NotBy = slices.Concat(t.spec.NotBy, tasks)
	return t.faultIf(len(tasks) == 0, "is given NotBy with no task; name at least one")
}

// FreeReassign lets an assignee hand a group's part in the task to somebody
// outside the group, as a supervisor always can.
func (t TaskStep[P]) FreeReassign() TaskStep[P] {
	t.spec.FreeReassign = true
	return t
}

// Show names the only fields of the payload, and of other tasks' answers, that
// the task's people see. A field is its JSON names with dots between them and no
// places in lists: "customer.name", "items.price".
func (t TaskStep[P]) Show(fields ...string) TaskStep[P] {
	t.spec.Show = slices.Concat(t.spec.Show, fields)
	return t.faultIf(len(fields) == 0, "is given Show with no field, which would show them all; name at least one")
}

// Summary names the fields that lists show beside the task, written as for
// [TaskStep.Show]. Without it they show the first few that the task's people see.
func (t TaskStep[P]) Summary(fields ...string) TaskStep[P] {
	t.spec.Summary = slices.Concat(t.spec.Summary, fields)
	return t
}

// User is a field of a task's result that is picked from the console's directory, if it has one.
type User string

// Group is [User] for a group.
type Group string

// File is a field of a task's result that the person uploads. Only this
// description goes into the payload; tasks.ReadFile returns the content. The tag
// max is its limit in bytes, and accept lists its endings, such as ".pdf,.png".
type File struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int64  `json:"size"`
}
