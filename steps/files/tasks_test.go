package files_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
	"github.com/steptable/steptable/tasks"
)

// answer completes the one task in a person's inbox.
func (r *rig) answer(person tasks.Person, step, result string) error {
	r.t.Helper()
	desk := tasks.For(r.Engine, person)
	open := must(desk.List(r.t.Context(), tasks.Query{})).Tasks
	if len(open) != 1 || open[0].Step != step {
		r.t.Fatalf("%s has %+v, want one task at %q", person.ID, open, step)
	}
	return desk.Complete(r.t.Context(), open[0].ID, json.RawMessage(result))
}

func TestLoanFromJSON(t *testing.T) {
	r := newRig(t)
	source := readFile(t, loanFile)
	r.record(load(t, source).Handlers...)
	r.deploy(source)
	loans := orchestrator.Open[files.Vars](r.Engine, "loan")
	must(loans.Start(t.Context(), "k", files.Vars{"amount": 5000, "officer": "ann"}))
	r.idle()
	if err := r.answer(tasks.Person{ID: "ann"}, "review", `{"approved": "no"}`); !errors.Is(err, orchestrator.ErrInvalid) {
		t.Errorf("a result that does not fit the form gave %v", err)
	}
	r.check(r.answer(tasks.Person{ID: "bo", Groups: []string{"credit"}}, "review", `{"approved": false}`))
	if got, err := loans.Await(t.Context(), "k"); !errors.Is(err, orchestrator.ErrRejected) || r.calls() != "reserve release" {
		t.Errorf("ran %q and is %s (%v)", r.calls(), got.Status, err)
	}
}

func TestEachPassGoesToItsOwnPersonAndIsUndoneByThem(t *testing.T) {
	r := newRig(t)
	r.check(files.Handle(r.handlers, "org.managerOf", func(_ context.Context, in struct{ Arguments []string }) (string, error) {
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
		r.idle()
		r.check(r.answer(tasks.Person{ID: turn[0]}, turn[1], turn[2]))
	}
	wantPayload(t, must(r.process().Await(t.Context(), "k")).Payload, `{"teams": ["red", "blue"], "votes": [1, 2]}`)
}
