package recipe

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/handler"
)

// TaskVariable is the variable through which a task listener reads and assigns its task.
const TaskVariable = "task"

// The fields of TaskVariable that say who may do the task.
const (
	Assignee        = "assignee"
	CandidateUsers  = "candidateUsers"
	CandidateGroups = "candidateGroups"
)

// eventNameVariable is what execution.eventName reads.
const eventNameVariable = "$execution.eventName"

// Listener marks Work as that of an execution or task listener.
type Listener struct {
	Event string `json:"event"`
	// Task shows it TaskVariable.
	Task bool `json:"task,omitempty"`
	// Sets is the field of TaskVariable that the value of Code is put in or, for a list, added to.
	Sets string `json:"sets,omitempty"`
}

func (a *attempt) task() formula.Object {
	task, _ := a.vars.frame(0)[taskKey].(formula.Object)
	return task
}

func (a *attempt) setTask(field string, value formula.Value) {
	put(a.vars.root, []string{a.vars.frameKey(0), taskKey, field}, value)
}

// noteCompleter makes whoever has done the task its assignee, for the listeners that follow.
func (a *attempt) noteCompleter(person string) {
	a.vars.setLocal(sameAssigneeKey, a.task()[Assignee] == person)
	a.setTask(Assignee, person)
}

// draft works out who the file gives a task to, for its listeners to read and change. The first of Users is the assignee.
func (a *attempt) draft() (handler.Output, error) {
	view := a.vars.view()
	for field, people := range map[string][]People{Assignee: a.Users[:1], CandidateUsers: a.Users[1:], CandidateGroups: a.Groups} {
		names, err := a.names(people, view)
		if err != nil {
			return handler.Output{}, err
		}
		list := make([]formula.Value, len(names))
		for i, name := range names {
			list[i] = name
		}
		switch {
		case field != Assignee:
			a.setTask(field, list)
		case len(names) > 0:
			a.setTask(field, strings.Join(names, ","))
		default:
			a.setTask(field, nil)
		}
	}
	for field, value := range a.Settings {
		a.setTask(field, value)
	}
	return a.changes()
}

// assignDraft gives the task to those whom its listeners have left in it.
func (a *attempt) assignDraft() (handler.Output, error) {
	task := a.task()
	assignee, errAssignee := Names(task[Assignee])
	users, errUsers := Names(task[CandidateUsers])
	groups, errGroups := Names(task[CandidateGroups])
	if err := cmp.Or(errAssignee, errUsers, errGroups); err != nil {
		return handler.Output{}, park("cannot assign the task as its listeners say: %w; edit the payload and retry", err)
	}
	value, err := json.Marshal(graph.Assignment{Users: append(assignee, users...), Groups: groups})
	return handler.Output{Value: value}, err
}

func (a *attempt) listen() (handler.Output, error) {
	l := a.Listener
	if l.Task && (a.task() == nil || l.Event == "assignment" && (a.task()[Assignee] == nil || a.vars.frame(0)[sameAssigneeKey] == true)) {
		return handler.Output{}, nil
	}
	view, _, err := a.withInputs()
	if err != nil {
		return handler.Output{}, err
	}
	if l.Sets != "" {
		value, err := a.eval("the listener's expression", a.Code, view)
		if list, isList := a.task()[l.Sets].([]formula.Value); isList {
			added, many := value.([]formula.Value)
			if !many {
				added = []formula.Value{value}
			}
			value = slices.Concat(list, added)
		}
		if err != nil {
			return handler.Output{}, err
		}
		a.setTask(l.Sets, value)
		return a.changes()
	}
	written, err := a.written(view)
	if err != nil {
		return handler.Output{}, err
	}
	if task, ok := written[TaskVariable].(formula.Object); ok && l.Task {
		for field, value := range task {
			a.setTask(field, value)
		}
		written = maps.Clone(written)
		delete(written, TaskVariable)
	}
	a.vars.setAll(written)
	return a.changes()
}

// showEvent adds to view what only a listener sees.
func (a *attempt) showEvent(view formula.Object) {
	if a.Listener == nil {
		return
	}
	if view[eventNameVariable] = a.Listener.Event; a.Listener.Task {
		task := formula.Object{"eventName": a.Listener.Event}
		maps.Copy(task, a.task())
		view[TaskVariable] = task
	}
}
