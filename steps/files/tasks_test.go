package files_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// answer completes the one task in a person's inbox.
func (r *rig) answer(person tasks.Person, step, result string) error {
	r.T.Helper()
	desk := tasks.For(r.Engine, person)
	open := must(desk.List(r.T.Context(), tasks.Query{})).Tasks
	if len(open) != 1 || open[0].Step != step {
		r.T.Fatalf("%s has %+v, want one task at %q", person.ID, open, step)
	}
	return desk.Complete(r.T.Context(), open[0].ID, json.RawMessage(result))
}

func TestLoanFromJSON(t *testing.T) {
	r := newRig(t)
	source := readFile(t, loanFile)
	r.record(load(t, source).Handlers...)
	r.deploy(source)
	loans := orchestrator.Open[files.Vars](r.Engine, "loan")
	must(loans.Start(t.Context(), "k", files.Vars{"amount": 5000, "officer": "ann"}))
	r.AwaitIdle()
	if err := r.answer(tasks.Person{ID: "ann"}, "review", `{"approved": "no"}`); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("a result that does not fit the form gave %v", err)
	}
	Check(r.T, r.answer(tasks.Person{ID: "bo", Groups: []string{"credit"}}, "review", `{"approved": false}`))
	if got, err := loans.Await(t.Context(), "k"); !errors.Is(err, orchestrator.ErrRejected) || r.calls() != "reserve release" {
		t.Errorf("ran %q and is %s (%v)", r.calls(), got.Status, err)
	}
}

func TestEachPassGoesToItsOwnPersonAndIsUndoneByThem(t *testing.T) {
	r := newRig(t)
	Check(r.T, files.Handle(r.handlers, "org.managerOf", func(_ context.Context, in struct{ Arguments []string }) (string, error) {
		return "boss of " + in.Arguments[0], nil
	}))
	r.deploy(bpmn(`<userTask id="sign" c:assignee="${org.managerOf(team)}">` +
		each(`isSequential="true"`, extensions(`<z:loopCharacteristics inputCollection="=teams" inputElement="team" outputCollection="votes" outputElement="=vote"/>`)) +
		`</userTask>` + boundary("b", "sign", "", "<compensateEventDefinition/>") + `<association sourceRef="b" targetRef="unsign"/>
		<userTask id="unsign" isForCompensation="true" c:assignee="clerk of ${team}"/>` + compensated + `[[start sign back]]`))
	must(r.process().Start(t.Context(), "k", []byte(`{"teams": ["red", "blue"]}`)))
	for turn := range slices.Chunk([]string{
		"boss of red", "sign", `{"vote": 1}`, "boss of blue", "sign", `{"vote": 2}`, "clerk of blue", "unsign", `{}`, "clerk of red", "unsign", `{}`,
	}, 3) {
		r.AwaitIdle()
		Check(r.T, r.answer(tasks.Person{ID: turn[0]}, turn[1], turn[2]))
	}
	wantPayload(t, must(r.process().Await(t.Context(), "k")).Payload, `{"teams": ["red", "blue"], "votes": [1, 2]}`)
}

func TestATaskShowsItsOwnLocalVariables(t *testing.T) {
	r := newRig(t)
	r.deploy(bpmn(`<userTask id="u" c:assignee="${x}">` + extensions(mapped("in note=for ${x}")) + each(overList, "") + `</userTask>[[start u]]`))
	must(r.process().Start(t.Context(), "k", []byte(`{"xs": ["ann", "bo"]}`)))
	r.AwaitIdle()
	desk, task := tasks.For(r.Engine, tasks.Person{ID: "bo"}), r.openTasks()[1]
	const want = `{"xs": ["ann", "bo"], "x": "bo", "note": "for bo", "loopCounter": 1, "nrOfInstances": 2, "nrOfActiveInstances": 2}`
	wantPayload(t, must(desk.Get(t.Context(), task.ID)).Payload, want)
	Check(r.T, desk.Complete(t.Context(), task.ID, json.RawMessage(`{}`)))
	r.AwaitIdle()
	wantPayload(t, must(desk.Get(t.Context(), task.ID)).Payload, want)
}

func TestATaskGoesBackToOneWithListenersAndInputs(t *testing.T) {
	r := newRig(t)
	r.record("opened", "withdrawn")
	r.deploy(bpmn(`<userTask id="a" c:assignee="${who}">` + extensions(mapped("in who=ann")+listening("task", "create", "opened")) + `</userTask>
		<userTask id="b" c:assignee="bo">` + extensions(listening("task", "delete", "withdrawn")) + `</userTask>[[start a b]]`))
	must(r.process().Start(t.Context(), "k", []byte(`{}`)))
	r.AwaitIdle()
	r.take(action{complete: "a"})
	r.AwaitIdle()
	Check(r.T, tasks.For(r.Engine, tasks.Person{ID: "bo"}).Return(t.Context(), r.openTasks()[0].ID, "a", "once more"))
	r.AwaitIdle()
	if open := r.openTasks(); len(open) != 1 || open[0].Step != "a" || r.calls() != "opened withdrawn opened" {
		t.Errorf("ran %q, and the open tasks are %+v", r.calls(), open)
	}
}

func TestAHandlerInAConditionIsTriedAgain(t *testing.T) {
	r := newRig(t)
	r.record("a")
	var calls atomic.Int32
	Check(r.T, files.Handle(r.handlers, "stock.has", func(context.Context, files.Vars) (bool, error) {
		if calls.Add(1) == 1 {
			return false, errors.New("the warehouse is down")
		}
		return true, nil
	}))
	r.deploy(bpmn(`<exclusiveGateway id="g"/><work id="a"/>[[start g]][[g a|${stock.has('nails')}]]`))
	must(r.process().Start(t.Context(), "k", []byte(`{}`)))
	r.AwaitIdle()
	r.Advance(time.Minute)
	if got := r.rest("k"); got.Status != orchestrator.StatusDone || r.calls() != "a" {
		t.Errorf("ran %q and is %s (%s)", r.calls(), got.Status, got.LastError)
	}
}
