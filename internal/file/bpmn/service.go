package bpmn

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// task reads what a task does, and sets n's policies. The kind is Pass if it does nothing.
func (b *builder) task(e *element, n *graph.Node) check.Job {
	switch e.name {
	case "userTask":
		return b.userTask(e)
	case "serviceTask", "sendTask", "scriptTask", "businessRuleTask":
		return b.service(e, e, n)
	case "task":
		b.Warn(e.Place, "is a plain task, which does nothing and is passed at once; make it a service or user task")
	case "manualTask":
		b.Warn(e.Place, "is a manual task, which is passed at once; make it a user task if the process must wait for it")
	default:
		b.refuse(e, e.spelled, "use a service or user task")
	}
	return check.Job{Kind: graph.Pass, Recipe: b.mappings(e)}
}

// service reads automatic work. Camunda 7 puts a message event's settings on
// its definition, which is how; for a task, how is e.
func (b *builder) service(e, how *element, n *graph.Node) check.Job {
	job := check.Job{Kind: graph.Call, Recipe: b.mappings(e)}
	r := &job.Recipe
	r.Result = how.attr("camunda:resultVariable", "camunda:resultVariableName")
	n.Retry, n.Timeout = b.retries(e), b.Duration(e.Place, "timeout", e.attr("steptable:timeout"))
	n.NoReturn = e.is("steptable:pointOfNoReturn", false)
	b.fields(e, how, r)

	zeebeType := e.child("zeebe:taskDefinition").attr("type")
	execution, engineType := e.attr("steptable:execution"), how.attr("camunda:type")
	switch {
	case engineType == "external" || engineType == "external-worker" || execution == "external":
		job.Kind, job.Offer = graph.External, &graph.WorkSpec{Topic: b.fixed(e, "topic", cmp.Or(how.attr("camunda:topic"), e.attr("steptable:topic"), zeebeType))}
		for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
			r.Inputs = append(r.Inputs, recipe.Mapping{To: []string{name}, Code: formula.Quote(r.Settings[name])})
		}
		return job
	case execution == "transaction":
		job.Kind = graph.Tx
	case execution == "hybrid":
		job.Kind, job.Offer = graph.Call, b.offer(e, *r)
	case execution != "" && execution != "machine":
		b.Fault(e.Place, "has the execution %q; use machine, transaction, hybrid or external", execution)
	}
	if engineType != "" {
		r.Handler = engineType
		b.Warn(e.Place, "has the type %q, which is not built in; the handler of that name runs in its place, with the task's fields", engineType)
	} else if !b.implementation(e, how, r) {
		if r.Handler = cmp.Or(zeebeType, e.id); zeebeType == "" && e.name != "scriptTask" {
			b.Warn(e.Place, "names no implementation, so it runs the handler named after its id")
		}
	}
	if own := e.attr("steptable:handler"); own != "" {
		r.Handler, r.Code, r.HTTP = own, "", nil
	}
	if e.name == "scriptTask" && check.IsComputed(r.Handler) {
		r.Handler = e.id
	}
	if r.Handler != "" {
		b.fixed(e, "handler name", r.Handler)
	}
	if e.name == "scriptTask" && r.Handler != "" {
		b.Warn(e.Place, "is a script, which is not run; the handler %q runs in its place", r.Handler)
	}
	return job
}

// fixed refuses a name that is computed or cannot be stored.
func (b *builder) fixed(e *element, what, name string) string {
	if check.IsComputed(name) {
		b.Fault(e.Place, "has a computed %s, which is not supported; give a fixed one, or choose between tasks with a gateway", what)
	} else if fault := text.NameFault(name); fault != "" && name != "" {
		b.Fault(e.Place, "has a %s that %s", what, fault)
	}
	return name
}

// implementation sets what r runs, and reports whether the file says.
func (b *builder) implementation(e, how *element, r *recipe.Recipe) bool {
	if b.decision(e, r) {
		return true
	}
	source := e.child("script").text()
	if connector := how.child("camunda:connector"); connector != nil {
		b.connector(connector, r)
	} else if script := e.child("zeebe:script"); script != nil {
		r.Code, r.Result = b.Read(e.Place, "script", script.attr("expression"), formula.Expression), script.attr("resultVariable")
	} else if delegate := how.attr("camunda:delegateExpression"); delegate != "" {
		r.Handler = b.delegate(e, delegate)
	} else if expression := how.attr("camunda:expression"); expression != "" {
		b.invoke(e, expression, r)
	} else if strings.EqualFold(e.attr("scriptFormat"), "juel") && source != "" {
		b.invoke(e, source, r)
	} else {
		r.Handler = how.attr("camunda:class", "camunda:resource")
		return r.Handler != "" || e.attr("steptable:handler") != ""
	}
	return true
}

// delegate returns the handler that a delegate expression names.
func (b *builder) delegate(e *element, source string) string {
	call, ok := formula.ReadMethodCall(trimSemicolon(source))
	if !ok || len(call.Arguments) > 0 {
		b.Fault(e.Place, "has the delegate expression %q; name one handler, as in ${chargeCard}", text.Cut(source, 80))
	}
	return call.Name
}

// trimSemicolon drops the one that a Java programmer puts after an expression.
func trimSemicolon(source string) string {
	if trimmed := strings.TrimRight(source, "; \t\r\n"); strings.HasSuffix(trimmed, "}") {
		return trimmed
	}
	return source
}

var setVariable = regexp.MustCompile(`(?s)^[$#]\{\s*(?:execution|task|task\.execution)\.setVariable\(\s*["']([^"'\\]+)["']\s*,(.*)\)\s*}$`)

// invoke reads a task's expression: a value, an assignment, or a method call, which names a handler.
func (b *builder) invoke(e *element, source string, r *recipe.Recipe) {
	if r.Result == "" {
		source = trimSemicolon(source) // in a value it is part of the text
	}
	if match := setVariable.FindStringSubmatch(source); match != nil && r.Result == "" {
		r.Result, source = match[1], "${"+match[2]+"}"
	}
	call, ok := formula.ReadMethodCall(source)
	// A call whose value nobody wants is made for its effect, whatever its method is named.
	if !ok || !call.Called || call.Builtin && (r.Result != "" || !strings.Contains(call.Name, ".")) || strings.HasPrefix(call.Name, "execution.") {
		r.Code = b.Read(e.Place, "expression", source, check.Template)
		return
	}
	if r.Handler = call.Name; len(call.Arguments) > 0 {
		r.Inputs = append(r.Inputs, recipe.Mapping{To: []string{recipe.Arguments}, Code: check.Arguments(call)})
	}
}

// fields reads the constants that configure a handler. A field that is an expression is an input.
func (b *builder) fields(e, how *element, r *recipe.Recipe) {
	set := func(name, value string) {
		if r.Settings == nil {
			r.Settings = map[string]string{}
		}
		r.Settings[name] = value
	}
	for _, header := range e.child("zeebe:taskHeaders").all("zeebe:header") {
		set(header.attr("key"), header.attr("value"))
	}
	for _, field := range how.all("camunda:field") {
		name := field.attr("name")
		if expression := cmp.Or(field.attr("expression"), field.child("camunda:expression").text()); expression != "" {
			r.Inputs = append(r.Inputs, recipe.Mapping{To: []string{name}, Code: b.Read(field.Place, "field", expression, check.Template)})
		} else {
			set(name, cmp.Or(field.attr("stringValue"), field.child("camunda:string").text()))
		}
	}
}

func (b *builder) retries(e *element) graph.Retry {
	var retry graph.Retry
	var err error
	if count := e.child("zeebe:taskDefinition").attr("retries"); count != "" {
		if retry.Attempts, err = strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(count, "="))); err != nil || retry.Attempts < 1 {
			b.Fault(e.Place, "has the retries %q; give a fixed number of attempts, 1 or more", text.Cut(count, 40))
		}
	}
	cycle := e.child("camunda:failedJobRetryTimeCycle").text()
	switch {
	case cycle == "":
	case strings.HasPrefix(cycle, "R0/"):
		retry.Attempts = 1
	case strings.HasPrefix(cycle, "R"):
		if retry.Attempts, retry.Initial, err = parseCycle(cycle); err != nil {
			b.Fault(e.Place, "cannot use the retry cycle %q: %v", text.Cut(cycle, 80), err)
		}
		retry.Attempts, retry.Fixed = cmp.Or(retry.Attempts, -1), true
	default:
		pauses := strings.Split(cycle, ",")
		retry.Attempts, retry.Initial = len(pauses)+1, b.Duration(e.Place, "retry pause", pauses[0])
		for _, pause := range pauses {
			retry.Max = max(retry.Max, b.Duration(e.Place, "retry pause", pause))
		}
		if retry.Fixed = retry.Max == retry.Initial; !retry.Fixed {
			b.Warn(e.Place, "lists its retry pauses; they will double from %v up to %v instead", retry.Initial, retry.Max)
		}
	}
	return retry
}

// connector reads Camunda 7's HTTP connector. Any other connector names a handler.
func (b *builder) connector(e *element, r *recipe.Recipe) {
	parameters := e.child("camunda:inputOutput")
	outputs := b.parameters(parameters, "camunda:outputParameter")
	r.Outputs, r.Private = append(outputs, r.Outputs...), true
	if id := e.child("camunda:connectorId").text(); id != "http-connector" {
		r.Handler, r.Inputs = cmp.Or(id, e.Element), append(r.Inputs, b.parameters(parameters, "camunda:inputParameter")...)
		return
	}
	given := map[string]*element{}
	for _, parameter := range parameters.all("camunda:inputParameter") {
		name := parameter.attr("name")
		if given[name] = parameter; name != "url" && name != "method" && name != "payload" && name != "headers" {
			b.refuse(parameter, "the HTTP parameter "+strconv.Quote(name), "use url, method, headers and payload")
		}
	}
	r.HTTP = b.Request(e.Place, given["method"].text(), given["url"].text(), given["payload"].text())
	if payload := given["payload"]; payload != nil && len(payload.children) > 0 {
		r.HTTP.Body = b.value(payload, e.Element+".payload")
	}
	if headers := given["headers"]; headers != nil {
		r.HTTP.Headers = b.value(headers, e.Element+".headers")
	}
	for _, output := range r.Outputs {
		r.HTTP.ReadsStatus = r.HTTP.ReadsStatus || strings.Contains(output.Code, "statusCode")
	}
}
