package tasks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/tasks"
)

type terms struct {
	Verdict string     `json:"verdict" title:"Verdict" enum:"grant, refuse"`
	Months  int8       `json:"months" min:"6"`
	From    *time.Time `json:"from"`
	Note    string     `json:"note,omitempty" max:"5" help:"Optional"`
	Tags    []string   `json:"tags"`
}

func TestFormComesFromTheResultType(t *testing.T) {
	t.Parallel()
	r := newRig(t, steps.Task("terms", func(l *loan, a steps.Answer[terms]) error {
		l.Trail = []string{fmt.Sprintf("%s/%d", a.Result.Verdict, a.Result.Months)}
		return nil
	}))
	id, ana := r.start("k", "terms"), r.desk("ana")
	const form = `{"type":"object","properties":{"verdict":{"type":"string","title":"Verdict","enum":["grant","refuse"],"minLength":1},` +
		`"months":{"type":"integer","format":"int8","minimum":6},"from":{"type":"string","format":"date-time"},` +
		`"note":{"type":"string","description":"Optional","maxLength":5},"tags":{"type":"array","items":{"type":"string"}}},` +
		`"required":["verdict","months"],"additionalProperties":false}`
	if got := string(Must(ana.Get(r.ctx, id)).Form); got != form {
		t.Errorf("form:\n got %s\nwant %s", got, form)
	}
	for result, want := range map[string]map[string]string{
		`{}`: {"verdict": "is required", "months": "is required"},
		`{"verdict":"maybe","months":5,"amount":1}`: {"verdict": `must be one of ["grant","refuse"]`, "months": "must be at least 6", "amount": "is not a field of this form"},
		`{"verdict":"grant","months":300,"from":"today","note":"too long","tags":[1]}`: {
			"months": "is too large or too small, or not written in plain digits", "from": "must be a time such as 2030-01-31T09:00:00Z",
			"note": "must have at most 5 characters", "tags/0": "must be of type string",
		},
	} {
		err := ana.Complete(r.ctx, id, json.RawMessage(result))
		if got, ok := errors.AsType[*tasks.FormError](err); !ok || !maps.Equal(got.Fields, want) {
			t.Errorf("%s: %v", result, err)
		}
	}
	for _, bad := range []string{`[]`, `{`, `{"note":"\u0000"}`} {
		ErrorIs(r.T, ana.Complete(r.ctx, id, json.RawMessage(bad)), orchestrator.ErrInvalid)
	}
	ErrorIs(r.T, ana.Complete(r.ctx, id, json.RawMessage(`{"months":1e999999999}`)), orchestrator.ErrTooLarge)
	ErrorIs(r.T, ana.Complete(r.ctx, id, terms{Note: strings.Repeat("x", 2<<20)}), orchestrator.ErrTooLarge)
	Check(r.T, ana.Complete(r.ctx, id, json.RawMessage(`{"verdict":"grant","months":12.0,"from":null}`)))
	r.reach("k", "DONE", "grant/12")
}

func TestFaultyTasksAreRefusedAtRegistration(t *testing.T) {
	t.Parallel()
	type chain struct{ Next *chain }
	r := newRig(t, approval("fine"))
	for want, step := range map[string]steps.Step[loan]{
		"needs 3 different people": approval("t").Users("ana", "bo", "bo").Need(3),
		"names nobody":             approval("t").NeedAll(),
		"empty list of groups":     approval("t").Groups(),
		"each longer than":         approval("t").Escalate(0, steps.Assignees{Users: []string{"ana"}}),
		"is not a struct":          steps.Task("t", func(*loan, steps.Answer[bool]) error { return nil }),
		"contains itself":          steps.Task("t", func(*loan, steps.Answer[chain]) error { return nil }),
		"has no topic":             steps.External[loan]("t", ""),
	} {
		if _, err := orchestrator.Register(r.ctx, r.Engine, steps.Define("bad", step)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
