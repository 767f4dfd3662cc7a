package bpmn

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/flow"
)

// readCard reads the settings of an activity or an event.
func readCard(e *element) *flow.Card {
	c := &flow.Card{ID: e.id(), Name: e.get("name"), Note: e.child("documentation").text()}
	timer := e.child("timerEventDefinition")
	until := untilPattern.FindStringSubmatch(timer.child("timeDate").text())
	switch {
	case e.name == "userTask":
		readTask(e, c)
	case e.name == "intermediateCatchEvent" && until != nil:
		c.Kind, c.Until = flow.Wait, until[1]
	case e.name == "intermediateCatchEvent" && strings.HasPrefix(timer.child("timeDuration").text(), "P"):
		c.Kind, c.For = flow.Wait, timer.child("timeDuration").text()
	case e.name == "businessRuleTask" && e.get("camunda:decisionRef") != "" && e.get("camunda:mapDecisionResult") == "singleResult":
		c.Kind, c.Table, c.Result = flow.Table, e.get("camunda:decisionRef"), e.get("camunda:resultVariable")
	case e.name == "callActivity" && e.get("calledElement") != "":
		c.Kind, c.Process = flow.Call, e.get("calledElement")
	case (e.name == "serviceTask" || e.name == "sendTask") && readAction(e) != flow.Action{}:
		c.Kind, c.Action, c.Final = flow.Automatic, readAction(e), e.get("steptable:pointOfNoReturn") == "true"
		if m := retryPattern.FindStringSubmatch(e.child("camunda:failedJobRetryTimeCycle").text()); m != nil {
			c.Attempts, _ = strconv.Atoi(m[1])
		}
		if answer := answerOf(e); answer != nil {
			c.Result = answer.get("name")
		}
	default:
		c.Kind, c.Element = flow.Other, e.name
	}
	return c
}

var (
	untilPattern    = regexp.MustCompile(`^\$\{([\w.]+)}T00:00:00Z$`)
	retryPattern    = regexp.MustCompile(`^R(\d{1,3})/(\w+)$`)
	variablePattern = regexp.MustCompile(`^\$\{([\w.]+)}$`)
	managerPattern  = regexp.MustCompile(`^\$\{directory\.manager\(requester, (\d)(?:, '((?:[^'\\]|\\.)*)')?\)}$`)
	ownerPattern    = regexp.MustCompile(`\s*(?:user\(([^,]*)\)|group\(([^,]*)\)|([^,]+))`)
	quote           = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	unquote         = strings.NewReplacer(`\\`, `\`, `\'`, `'`)
)

func readTask(e *element, c *flow.Card) {
	fields, approval, _ := flow.FieldsOf([]byte(e.child("steptable:form").text()))
	c.Kind, c.Fields, c.Remind = flow.Task, fields, e.get("steptable:remind")
	if e.get("steptable:copy") == "true" {
		c.Kind = flow.Copy
	} else if approval {
		c.Kind, c.Self = flow.Approval, e.get("steptable:notIn") != flow.Requester
	}
	if due := e.get("camunda:dueDate"); strings.HasPrefix(due, "P") {
		c.Due = due
	}
	zeebe := e.child("zeebe:assignmentDefinition")
	c.People = readPeople(flow.User, e.get("camunda:assignee"), zeebe.get("assignee"), e.get("camunda:candidateUsers"), zeebe.get("candidateUsers"))
	for _, role := range e.all("humanPerformer") {
		c.People = append(c.People, readPeople(flow.User, roleText(role))...)
	}
	groups := readPeople(flow.Group, e.get("camunda:candidateGroups"), zeebe.get("candidateGroups"))
	for _, role := range e.all("potentialOwner") {
		for _, m := range ownerPattern.FindAllStringSubmatch(roleText(role), -1) {
			c.People, groups = append(c.People, readPeople(flow.User, m[1])...), append(groups, readPeople(flow.Group, m[2]+m[3])...)
		}
	}
	c.People = append(c.People, groups...)
	switch need := e.get("steptable:need"); {
	case e.get("steptable:inTurn") == "true":
		c.Mode = flow.InTurn
	case need == "all":
		c.Mode = flow.All
	case need != "":
		c.Mode = flow.Some
		c.Need, _ = strconv.Atoi(need)
	}
	escalation := e.child("steptable:escalation")
	c.EscalateAfter, c.EscalateTo = escalation.get("after"), readNames(escalation)
}

func roleText(role *element) string {
	return role.child("resourceAssignmentExpression").child("formalExpression").text()
}

func readNames(e *element) []flow.Person {
	return append(readPeople(flow.User, e.get("users")), readPeople(flow.Group, e.get("groups"))...)
}

// readPeople reads lists of users, or of groups.
func readPeople(kind flow.PersonKind, sources ...string) (people []flow.Person) {
	for _, source := range sources {
		source = strings.TrimSpace(source)
		manager, variable := managerPattern.FindStringSubmatch(source), variablePattern.FindStringSubmatch(source)
		switch {
		case manager != nil && kind == flow.User:
			people = append(people, flow.Person{Kind: flow.Manager, Level: int(manager[1][0] - '0'), Value: unquote.Replace(manager[2])})
		case variable != nil:
			people = append(people, flow.Person{Kind: kind + "In", Value: variable[1]})
		case strings.HasPrefix(source, "=") || strings.Contains(source, "{"):
			people = append(people, flow.Person{Kind: kind + "By", Value: source})
		default:
			for name := range strings.SplitSeq(source, ",") {
				if name = strings.TrimSpace(name); name != "" {
					people = append(people, flow.Person{Kind: kind, Value: name})
				}
			}
		}
	}
	return people
}

func readAction(e *element) flow.Action {
	if topic := e.get("camunda:topic"); topic != "" && e.get("camunda:type") == "external" {
		return flow.Action{Topic: topic}
	}
	if connector := e.child("camunda:connector"); connector.child("camunda:connectorId").text() == "http-connector" {
		return flow.Action{Method: parameter(connector, "method").text(), URL: parameter(connector, "url").text(), Body: parameter(connector, "payload").text()}
	}
	handler := cmp.Or(e.get("steptable:handler"), e.get("camunda:class"), e.child("zeebe:taskDefinition").get("type"))
	if m := variablePattern.FindStringSubmatch(e.get("camunda:delegateExpression")); m != nil {
		handler = cmp.Or(handler, m[1])
	}
	if execution := e.get("steptable:execution"); handler != "" && execution != "external" && execution != "hybrid" {
		return flow.Action{Handler: handler, InTx: execution == "transaction"}
	}
	return flow.Action{}
}

func parameter(connector *element, name string) *element {
	for _, p := range connector.child("camunda:inputOutput").all("camunda:inputParameter") {
		if p.get("name") == name {
			return p
		}
	}
	return nil
}

// answerOf returns the output that keeps an HTTP call's whole answer.
func answerOf(e *element) *element {
	for _, p := range e.child("camunda:connector").child("camunda:inputOutput").all("camunda:outputParameter") {
		if p.text() == "${response}" {
			return p
		}
	}
	return nil
}

// apply writes the settings in which c differs from old, which is what e says now.
// So whatever was not edited stays as the file spelt it.
func (d *document) apply(e *element, old, c *flow.Card) {
	change := func(name, before, after string) {
		if before != after {
			d.set(e, name, after)
		}
	}
	change("name", old.Name, c.Name)
	d.describe(e, old.Note, c.Note)
	switch c.Kind {
	case flow.Approval, flow.Task, flow.Copy:
		d.applyTask(e, old, c)
		change("camunda:dueDate", old.Due, c.Due)
		change("steptable:remind", old.Remind, c.Remind)
	case flow.Wait:
		if old.For != c.For || old.Until != c.Until {
			e.remove("timerEventDefinition")
			d.timer(e, c.For, c.Until)
		}
	case flow.Table:
		change("camunda:decisionRef", old.Table, c.Table)
		change("camunda:resultVariable", old.Result, c.Result)
		d.set(e, "camunda:mapDecisionResult", "singleResult")
	case flow.Call:
		if change("calledElement", old.Process, c.Process); old.Kind == "" {
			d.extend(e, "camunda:in", "variables", "all")
		}
	case flow.Automatic:
		d.applyAutomatic(e, old, c)
		change("steptable:pointOfNoReturn", flag(old.Final), flag(c.Final))
	}
}

func flag(on bool) string {
	if on {
		return "true"
	}
	return ""
}

func (d *document) describe(e *element, old, note string) {
	if old == note {
		return
	}
	if first := e.child("documentation"); first != nil {
		first.setText(note)
	} else {
		e.add(d.make("documentation").setText(note))
	}
}

func (d *document) timer(e *element, duration, until string) {
	definition := e.add(d.make("timerEventDefinition"))
	if until != "" {
		definition.add(d.expression("timeDate", "${"+until+"}T00:00:00Z"))
	} else {
		definition.add(d.expression("timeDuration", duration))
	}
}

func sameFields(a, b []flow.Field) bool { return len(a)+len(b) == 0 || reflect.DeepEqual(a, b) }

func (d *document) setForm(e *element, fields []flow.Field, approval bool) {
	e.remove("steptable:form")
	d.extend(e, "steptable:form").setText(string(flow.Schema(fields, approval)))
}

func (d *document) applyTask(e *element, old, c *flow.Card) {
	if !slices.Equal(old.People, c.People) {
		d.setPeople(e, c.People)
	}
	if c.Kind == flow.Copy {
		d.set(e, "steptable:copy", "true")
		return
	}
	if old.Kind != c.Kind || !sameFields(old.Fields, c.Fields) {
		d.setForm(e, c.Fields, c.Kind == flow.Approval)
	}
	if c.Kind == flow.Approval && (old.Kind != c.Kind || old.Self != c.Self) {
		d.set(e, "steptable:notIn", map[bool]string{false: flow.Requester}[c.Self])
	}
	if old.Mode != c.Mode || old.Need != c.Need {
		need := map[flow.Mode]string{flow.All: "all", flow.InTurn: "all", flow.Some: strconv.Itoa(c.Need)}[c.Mode]
		d.set(e, "steptable:need", need, "steptable:inTurn", flag(c.Mode == flow.InTurn))
	}
	if old.EscalateAfter != c.EscalateAfter || !slices.Equal(old.EscalateTo, c.EscalateTo) {
		if e.remove("steptable:escalation"); c.EscalateAfter != "" {
			d.setNames(d.extend(e, "steptable:escalation", "after", c.EscalateAfter), c.EscalateTo)
		}
	}
}

func (d *document) setNames(e *element, people []flow.Person) {
	users, groups := sourcesOf(people)
	d.set(e, "users", strings.Join(users, ","), "groups", strings.Join(groups, ","))
}

func sourcesOf(people []flow.Person) (users, groups []string) {
	for _, p := range people {
		source := p.Value
		switch {
		case p.Kind == flow.Manager && p.Value != "":
			source = fmt.Sprintf("${directory.manager(requester, %d, '%s')}", p.Level, quote.Replace(p.Value))
		case p.Kind == flow.Manager:
			source = fmt.Sprintf("${directory.manager(requester, %d)}", p.Level)
		case p.Kind == flow.UserIn || p.Kind == flow.GroupIn:
			source = "${" + p.Value + "}"
		}
		if p.IsGroup() {
			groups = append(groups, source)
		} else {
			users = append(users, source)
		}
	}
	return users, groups
}

// setPeople uses Camunda's attributes where one of them can hold the whole list, and otherwise a role for each entry.
func (d *document) setPeople(e *element, people []flow.Person) {
	e.remove("humanPerformer", "potentialOwner", "zeebe:assignmentDefinition")
	d.set(e, "camunda:assignee", "")
	list := func(attribute, role string, sources []string) {
		joined := strings.Join(sources, ",")
		if len(sources) < 2 || !strings.ContainsAny(joined, "{=") {
			d.set(e, attribute, joined)
			return
		}
		d.set(e, attribute, "")
		for _, source := range sources {
			if role == "potentialOwner" && !strings.ContainsAny(source, "{=") {
				source = "group(" + source + ")"
			}
			e.add(d.make(role)).add(d.make("resourceAssignmentExpression")).add(d.make("formalExpression").setText(source))
		}
	}
	users, groups := sourcesOf(people)
	list("camunda:candidateUsers", "humanPerformer", users)
	list("camunda:candidateGroups", "potentialOwner", groups)
}

func (d *document) applyAutomatic(e *element, old, c *flow.Card) {
	if old.Action != c.Action {
		d.setAction(e, c.Action)
	}
	if parameters := e.child("camunda:connector").child("camunda:inputOutput"); parameters != nil {
		if answer := answerOf(e); answer.get("name") != c.Result {
			if parameters.children = slices.DeleteFunc(parameters.children, func(p *element) bool { return p == answer }); c.Result != "" {
				parameters.add(d.make("camunda:outputParameter", "name", c.Result).setText("${response}"))
			}
		}
	}
	if old.Attempts != c.Attempts {
		pause := "PT1M"
		if m := retryPattern.FindStringSubmatch(e.child("camunda:failedJobRetryTimeCycle").text()); m != nil {
			pause = m[2]
		}
		if e.remove("camunda:failedJobRetryTimeCycle"); c.Attempts > 0 {
			d.extend(e, "camunda:failedJobRetryTimeCycle").setText(fmt.Sprintf("R%d/%s", c.Attempts, pause))
		}
	}
}

func (d *document) setAction(e *element, a flow.Action) {
	d.set(e, "camunda:class", "", "camunda:delegateExpression", "", "camunda:expression", "", "steptable:handler", a.Handler, "camunda:topic", a.Topic,
		"camunda:type", map[bool]string{true: "external"}[a.Topic != ""], "steptable:execution", map[bool]string{true: "transaction"}[a.InTx])
	if zeebe := e.child("zeebe:taskDefinition"); zeebe != nil && a.Handler != "" {
		d.set(zeebe, "type", a.Handler)
	} else {
		e.remove("zeebe:taskDefinition")
	}
	if a.Method == "" {
		e.remove("camunda:connector")
		return
	}
	connector := e.child("camunda:connector")
	if connector.child("camunda:inputOutput") == nil {
		e.remove("camunda:connector")
		connector = d.extend(e, "camunda:connector")
		connector.add(d.make("camunda:inputOutput"))
		connector.add(d.make("camunda:connectorId").setText("http-connector"))
	}
	parameters := connector.child("camunda:inputOutput")
	for _, p := range [][2]string{{"payload", a.Body}, {"url", a.URL}, {"method", a.Method}} {
		old := parameter(connector, p[0])
		if old.text() == p[1] {
			continue
		}
		if parameters.children = slices.DeleteFunc(parameters.children, func(child *element) bool { return child == old }); p[1] != "" {
			parameters.children = slices.Insert(parameters.children, 0, d.make("camunda:inputParameter", "name", p[0]).setText(p[1]))
		}
	}
}
