package bpmn

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

func (b *builder) userTask(e *element) check.Job {
	r := b.mappings(e)
	if len(e.all("zeebe:taskDefinition")) > 0 {
		b.Warn(e.Place, "has a job type, which a user task does not use; it goes to the task inbox")
		e.child("zeebe:taskDefinition").settle()
	}
	return b.approval(e, check.Job{Kind: graph.Task, Recipe: r, Offer: b.offer(e, r)})
}

// offer reads who does a task, by when, and on which form.
func (b *builder) offer(e *element, r recipe.Recipe) *graph.WorkSpec {
	form := e.child("zeebe:formDefinition")
	offer := &graph.WorkSpec{
		Station: e.attr("steptable:station"),
		FormKey: cmp.Or(e.attr("camunda:formKey", "camunda:formRef"), form.attr("formKey", "formId", "externalReference")),
		Due:     b.due(e, cmp.Or(e.attr("camunda:dueDate"), e.child("zeebe:taskSchedule").attr("dueDate"))),
		Form:    b.form(e),
	}
	b.fixed(e, "form key", offer.FormKey)
	users, groups := b.people(e)
	if users[0] != "" && len(e.find("humanPerformer")) < 2 && strings.Join(slices.Concat(users[1:], groups), "") != "" {
		b.Warn(e.Place, "has an assignee and candidates, and any of them may claim it; in Camunda 7 the assignee has it, so remove one or the other")
	}
	if !b.wrapped[e].drafts {
		b.Assign(e.Place, offer, r, users, groups)
		return offer
	}
	offer.Assign = recipe.Recipe{Do: recipe.AssignDraft}.Ref(graph.RoleAssign, e.id)
	if offer.OrAnyone = strings.Join(slices.Concat(users, groups), "") == ""; offer.OrAnyone && offer.Station == "" {
		b.Warn(e.Place, "is a task that anyone may do, unless a create listener assigns it")
	}
	return offer
}

// draft adds the step that shows a task to its listeners.
func (b *builder) draft(e *element, in scope) *graph.Node {
	users, groups := b.people(e)
	assignee := append(b.People(e.Place, users[:1]), recipe.People{Code: "nil"})[0]
	return b.step(e, in, "assignees", recipe.Recipe{
		Do: recipe.Draft, Users: append([]recipe.People{assignee}, b.People(e.Place, users[1:])...), Groups: b.People(e.Place, groups),
		Settings: map[string]string{"name": label(e), "taskDefinitionKey": e.id},
	})
}

// people lists the sources of those who may do a task. The first user is the assignee, or "".
func (b *builder) people(e *element) (users, groups []string) {
	zeebe := e.child("zeebe:assignmentDefinition")
	users = []string{cmp.Or(e.attr("camunda:assignee"), zeebe.attr("assignee")), e.attr("camunda:candidateUsers"), zeebe.attr("candidateUsers")}
	groups = []string{e.attr("camunda:candidateGroups"), zeebe.attr("candidateGroups")}
	if users[0] == "$INITIATOR" {
		users[0] = "${" + b.initiator + "}"
	}
	named := func(role *element) string {
		return role.child("resourceAssignmentExpression").child("formalExpression").text()
	}
	for _, performer := range e.all("humanPerformer") {
		if users[0] == "" {
			users[0] = named(performer)
		} else {
			users = append(users, named(performer))
		}
	}
	for _, owner := range e.all("potentialOwner") {
		for _, match := range ownerPattern.FindAllStringSubmatch(named(owner), -1) {
			if match[1] != "" {
				users = append(users, match[1])
			} else {
				groups = append(groups, match[2]+strings.TrimSpace(match[3]))
			}
		}
	}
	return users, groups
}

var (
	ownerPattern = regexp.MustCompile(`\s*(?:user\(([^,]*)\)|group\(([^,]*)\)|([^,]+))`)
	// fromNow matches the ways in which Camunda 7 and 8 files say "this long after the task opens".
	fromNow = regexp.MustCompile(`^[$#]\{\s*dateTime\(\)\.plus(Weeks|Days|Hours|Minutes)\((\d{1,4})\)\.toDate\(\)\s*}$|^=\s*now\(\)\s*\+\s*duration\("(\w+)"\)$`)
	isoUnit = map[string][2]string{"Weeks": {"P", "W"}, "Days": {"P", "D"}, "Hours": {"PT", "H"}, "Minutes": {"PT", "M"}}
)

func (b *builder) due(e *element, source string) time.Duration {
	if match := fromNow.FindStringSubmatch(source); match != nil {
		source = cmp.Or(match[3], isoUnit[match[1]][0]+match[2]+isoUnit[match[1]][1])
	}
	if source != "" && !strings.HasPrefix(source, "P") {
		b.Fault(e.Place, "has the due date %q, which is not supported; give the time from when the task opens, such as P3D, or attach a timer", text.Cut(source, 80))
		return 0
	}
	return b.Duration(e.Place, "due date", source)
}

// formField is the JSON Schema of one field of a form.
type formField struct {
	Type      string   `json:"type"`
	Title     string   `json:"title,omitempty"`
	Enum      []string `json:"enum,omitempty"`
	Minimum   *int64   `json:"minimum,omitempty"`
	Maximum   *int64   `json:"maximum,omitempty"`
	MinLength *int64   `json:"minLength,omitempty"`
	MaxLength *int64   `json:"maxLength,omitempty"`
}

var fieldTypes = map[string]string{"": "string", "string": "string", "date": "string", "enum": "string", "long": "integer", "double": "number", "boolean": "boolean"}

// form turns generated form fields into a JSON Schema, in their order.
func (b *builder) form(e *element) json.RawMessage {
	var properties []string
	required := []string{}
	for _, f := range append(e.child("camunda:formData").all("camunda:formField"), e.all("camunda:formProperty")...) {
		name := cmp.Or(f.attr("variable"), f.id)
		field := formField{Type: fieldTypes[f.attr("type")], Title: check.Label(f.attr("label", "name"))}
		if field.Type == "" || name == "" {
			b.Fault(f.Place, "has the form field %q of type %q; give it an id and use string, long, double, boolean, date or enum", name, f.attr("type"))
		}
		if f.attr("defaultValue", "default", "expression") != "" {
			b.Warn(f.Place, "has a default for the form field %q, which is not filled in; the person must enter the value", name)
		}
		f.attr("datePattern", "readable")
		for _, value := range f.all("camunda:value") {
			field.Enum = append(field.Enum, value.id)
			value.settle()
		}
		needed, shown := b.constrain(f, &field)
		if !shown {
			continue
		}
		if needed {
			required = append(required, name)
		}
		pair, _ := json.Marshal(map[string]formField{name: field}) // strings and numbers always encode
		properties = append(properties, string(pair[1:len(pair)-1]))
	}
	if len(properties) == 0 {
		return nil
	}
	names, _ := json.Marshal(required)
	return json.RawMessage(`{"type":"object","properties":{` + strings.Join(properties, ",") + `},"required":` + string(names) + `}`)
}

// constrain applies a field's constraints. A read-only field is no part of the result.
func (b *builder) constrain(f *element, field *formField) (required, writable bool) {
	required, writable = f.is("required", false), f.is("writable", true)
	bounds := map[string]**int64{"min": &field.Minimum, "max": &field.Maximum, "minlength": &field.MinLength, "maxlength": &field.MaxLength}
	for _, constraint := range f.child("camunda:validation").all("camunda:constraint") {
		name := constraint.attr("name")
		limit, err := strconv.ParseInt(constraint.attr("config"), 10, 64)
		switch {
		case name == "required":
			required = true
		case name == "readonly":
			writable = false
		case bounds[name] != nil && err == nil:
			*bounds[name] = &limit
		default:
			b.refuse(constraint, "the form constraint "+strconv.Quote(name), "use required, readonly, or min, max, minlength or maxlength with a whole number")
		}
	}
	return required, writable
}
