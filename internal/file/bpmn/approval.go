package bpmn

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/task/formschema"
	"github.com/steptable/steptable/internal/text"
)

// approval reads steptable's own settings of a user task, for which BPMN has no words.
func (b *builder) approval(e *element, job check.Job) check.Job {
	w := job.Offer
	switch need := e.attr("steptable:need"); need {
	case "":
	case "all":
		w.Need = -1
	default:
		if w.Need, _ = strconv.Atoi(need); w.Need < 1 {
			b.Fault(e.Place, "needs %q people; give a number from 1, or all", text.Cut(need, 40))
		}
	}
	if w.InTurn = e.is("steptable:inTurn", false); w.InTurn && w.Need == 0 {
		w.Need = -1
	}
	w.Rework, w.Copy = e.is("steptable:rework", false), e.is("steptable:copy", false)
	if w.Copy && (w.Need != 0 || w.Rework) {
		b.Fault(e.Place, "is a copy, which nobody answers; remove its need, inTurn and rework")
	}
	if w.Remind = b.Duration(e.Place, "reminder", e.attr("steptable:remind")); w.Remind != 0 && w.Remind < time.Minute {
		b.Fault(e.Place, "has reminders less than a minute apart")
	}
	w.NotIn, w.NotBy = listed(e.attr("steptable:notIn")), listed(e.attr("steptable:notBy"))
	w.Show, w.Summary = listed(e.attr("steptable:show")), listed(e.attr("steptable:summary"))
	for _, to := range e.all("steptable:escalation") {
		after := b.Duration(e.Place, "escalation", to.attr("after"))
		w.Escalations = append(w.Escalations, graph.Escalation{After: after, To: graph.Assignment{Users: listed(to.attr("users")), Groups: listed(to.attr("groups"))}})
	}
	if form := e.child("steptable:form"); form != nil {
		b.schemaForm(e, form.text(), &job)
	}
	for _, name := range listed(e.attr("steptable:clears")) {
		job.Recipe.Outputs = append(job.Recipe.Outputs, recipe.Mapping{To: []string{name}, Code: b.Read(e.Place, "cleared variable", "null", formula.FEEL)})
	}
	return job
}

func listed(names string) (list []string) {
	for name := range strings.SplitSeq(names, ",") {
		if name = strings.TrimSpace(name); name != "" {
			list = append(list, name)
		}
	}
	return list
}

// answerVariable shows a task's whole answer to the mappings that store its fields.
const answerVariable = "submitted_answer"

func (b *builder) schemaForm(e *element, schema string, job *check.Job) {
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(schema))
	if err == nil {
		_, err = formschema.Compile(jsonschema.NewCompiler(), compact.Bytes())
	}
	if err != nil {
		b.Fault(e.Place, "has a form that is not a JSON Schema: %v", text.Cut(err.Error(), 300))
		return
	}
	if job.Offer.Form != nil {
		b.Fault(e.Place, "has both form fields and a steptable:form; keep one")
	}
	job.Offer.Form = compact.Bytes()
	r := &job.Recipe
	if job.Offer.Need != 0 || len(r.Outputs) > 0 || gjson.Get(schema, "additionalProperties").Type != gjson.False {
		return
	}
	// A field that is left empty in a second round must not keep the first round's value.
	gjson.Get(schema, "properties").ForEach(func(key, _ gjson.Result) bool {
		code := b.Read(e.Place, "form field", "get value("+answerVariable+", "+strconv.Quote(key.Str)+")", formula.FEEL)
		r.Result, r.Private, r.Outputs = answerVariable, true, append(r.Outputs, recipe.Mapping{To: []string{key.Str}, Code: code})
		return true
	})
}

// onlyOnReturn leads the way forward round a rework task, whose form has been filled in to start the instance.
func (b *builder) onlyOnReturn(e *element, in scope, task unit) unit {
	filed, after := b.helper(e, in, graph.Choice, "filed"), b.helper(e, in, graph.Pass, "sent")
	never := recipe.Recipe{Do: recipe.Test, Code: b.Read(e.Place, "condition", "false", formula.FEEL)}
	filed.Next = []graph.Edge{{To: task.entry.ID, When: never.Ref(graph.RoleCondition, "returned for rework")}, {To: after.ID, Default: true, Label: "filed"}}
	lead(task.exit, after)
	return unit{entry: filed, exit: after}
}
