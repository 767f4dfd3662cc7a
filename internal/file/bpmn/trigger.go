package bpmn

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// placeholder stands in for a refused event, so that what follows it is still checked.
func placeholder(e *element) graph.Trigger {
	return graph.Trigger{Name: e.id, On: graph.OnSignal, Signal: e.id}
}

// catch makes the trigger of a receive task or of any catching event. It has no Next yet.
// interrupts is false if it may fire again, and inputs are those of the activity that it is attached to.
func (b *builder) catch(e *element, interrupts bool, inputs []recipe.Mapping) graph.Trigger {
	kind, definition := b.definition(e)
	if e.name == "receiveTask" {
		kind, definition = "message", e
	}
	trigger := placeholder(e)
	switch watches := e.name == "boundaryEvent" || e.name == "startEvent"; {
	case kind == "message":
		trigger.Signal, trigger.Apply = b.messageName(e, definition), check.Accept(b.mappings(e), e.id)
	case kind == "signal":
		trigger.Signal, trigger.Apply = b.fixedSignal(e, definition), check.Accept(recipe.Recipe{}, e.id)
		trigger.Fresh, trigger.Broadcast = true, true
	case kind == "timer":
		trigger = b.timer(e, definition, !interrupts, inputs)
	case kind == "conditional":
		trigger = b.conditional(e, definition)
	case kind == "error" && watches:
		trigger = graph.Trigger{On: graph.OnRejection, Code: b.fixedCode(e, b.errorCode(e, definition))}
		trigger.Apply = storeCause(e, definition.attr("camunda:errorCodeVariable", "camunda:errorVariableName"), definition.attr("camunda:errorMessageVariable"))
	case kind == "escalation" && watches:
		trigger = graph.Trigger{On: graph.OnEscalation, Code: b.fixedCode(e, b.escalationCode(e, definition))}
		trigger.Apply = storeCause(e, definition.attr("camunda:escalationCodeVariable"), "")
	case kind == "cancel" && e.name == "boundaryEvent" && b.byID[e.ref("attachedToRef")].name == "transaction":
		trigger = graph.Trigger{On: graph.OnRejection, Code: graph.CodeCancel, Undo: true}
	default:
		b.refuseEvent(e, kind)
	}
	trigger.Name, trigger.NonInterrupting = e.id, !interrupts && trigger.On != graph.OnRejection
	return trigger
}

// landing makes the node that a trigger leads to. It has the event's mappings, unless a message's body is written with them.
func (b *builder) landing(e *element, in scope) *graph.Node {
	if kind, _ := b.definition(e); kind == "message" || e.name == "receiveTask" {
		return b.add(e, in, graph.Pass)
	}
	return b.passage(e, in)
}

func storeCause(e *element, code, message string) graph.Ref {
	if code+message == "" {
		return graph.Ref{}
	}
	return recipe.Recipe{Do: recipe.Catch, Result: code, Reason: message}.Ref(graph.RoleApply, e.id)
}

func (b *builder) conditional(e, definition *element) graph.Trigger {
	condition := definition.child("condition")
	if condition.text()+condition.attr("camunda:resource") == "" {
		b.Fault(e.Place, "is a conditional event with no condition; give it one")
		return placeholder(e)
	}
	await := recipe.Recipe{Do: recipe.Await, Code: b.expression(condition, "condition")}
	trigger := graph.Trigger{On: graph.OnCondition, When: await.Ref(graph.RoleCondition, conditionName(condition))}
	filter := definition.child("zeebe:conditionalFilter")
	for name := range strings.SplitSeq(cmp.Or(definition.attr("camunda:variableName"), filter.attr("variableNames")), ",") {
		if name = strings.TrimSpace(name); name != "" {
			trigger.Watch = append(trigger.Watch, name)
		}
	}
	if events := cmp.Or(definition.attr("camunda:variableEvents"), filter.attr("variableEvents")); events != "" {
		b.Warn(e.Place, "listens for the variable events %q, but its condition is asked whenever a variable is created, changed or deleted", text.Cut(events, 40))
	}
	return trigger
}

// messageName falls back on the element's id, which is how a receive task without a message is resumed.
func (b *builder) messageName(e, definition *element) string {
	id := definition.ref("messageRef")
	message := b.byID[id]
	if id != "" && (message == nil || message.name != "message") {
		b.Fault(e.Place, "refers to the message %q, which the file does not declare", id)
		return e.id
	}
	if key := message.child("zeebe:subscription").attr("correlationKey"); key != "" {
		b.Warn(e.Place, "correlates by %q, but a message is sent to a business key; start each instance with that value as its key", key)
	}
	name := cmp.Or(message.attr("name"), id, e.id)
	if check.IsComputed(name) {
		b.refuse(e, "a computed message name", "give the message a fixed name; the business key selects the instance")
	}
	return b.awaited(e, "message", name)
}

// awaited warns of a message and a signal with one name, since both arrive as a signal of that name.
func (b *builder) awaited(e *element, kind, name string) string {
	if b.kinds[name] = cmp.Or(b.kinds[name], kind); b.kinds[name] != kind {
		b.Warn(e.Place, "waits for the %s %q, and another event for a %s of that name; either fires both, so rename one", kind, name, b.kinds[name])
	}
	return name
}

func (b *builder) signalName(e, definition *element) string {
	id := definition.ref("signalRef")
	signal := b.byID[id]
	if signal == nil || signal.name != "signal" || signal.attr("name") == "" {
		b.Fault(e.Place, "refers to the signal %q, which the file does not declare with a name", id)
		return e.id
	}
	if signal.attr("camunda:scope") == "processInstance" {
		b.refuse(e, "a signal for one process instance", "use an escalation or a conditional event")
	}
	return signal.attr("name")
}

func (b *builder) fixedSignal(e, definition *element) string {
	name := b.signalName(e, definition)
	if check.IsComputed(name) {
		b.refuse(e, "waiting for a computed signal name", "give the signal a fixed name, or send a message to the business key")
	}
	return b.awaited(e, "signal", name)
}

// errorCode returns "" for an error event that names no code, and so catches all.
func (b *builder) errorCode(e, definition *element) string {
	id := definition.ref("errorRef")
	declared := b.byID[id]
	if id != "" && (declared == nil || declared.name != "error") {
		b.Warn(e.Place, "refers to the error %q, which the file does not declare, so that is taken as the code", id)
		return id
	}
	code := declared.attr("errorCode")
	if javaClass.MatchString(code) {
		b.Warn(e.Place, "has the Java class %q as its code; only steps.Reject with that code is caught, and any other error is retried", code)
	}
	return code
}

var javaClass = regexp.MustCompile(`^java\.|^(\w+\.)+\w*Exception$`)

// escalationCode returns "" for an event that names no code, and so catches all.
func (b *builder) escalationCode(e, definition *element) string {
	id := definition.ref("escalationRef")
	declared := b.byID[id]
	if id != "" && (declared == nil || declared.name != "escalation") {
		b.Fault(e.Place, "refers to the escalation %q, which the file does not declare", id)
		return id
	}
	return declared.attr("escalationCode")
}

func (b *builder) fixedCode(e *element, code string) string {
	if check.IsComputed(code) {
		b.refuse(e, "a computed code", "use one event for each code")
	}
	return code
}

// attach gives host a trigger. Two that catch the same thing cannot both be meant.
func (b *builder) attach(e *element, host *graph.Node, trigger graph.Trigger) {
	thrown := trigger.On == graph.OnRejection || trigger.On == graph.OnEscalation
	if at := slices.IndexFunc(host.Triggers, func(t graph.Trigger) bool {
		return thrown && t.On == trigger.On && t.Code == trigger.Code && t.Inside == trigger.Inside
	}); at >= 0 {
		b.Warn(e.Place, "catches the same as %q, and only one of them fires; remove one", host.Triggers[at].Name)
	}
	host.Triggers = append(host.Triggers, trigger)
}

func (c *container) boundary(e *element) unit {
	id := e.ref("attachedToRef")
	host := c.units[id].entry
	if host == nil || !isActivity(c.byID[id]) {
		c.Fault(e.Place, "is attached to %q, which must be an activity on the forward path of the same process or sub-process", id)
		e.settle()
		return unit{}
	}
	if kind, _ := c.definition(e); kind == "compensate" {
		return unit{} // its activity has taken the handler
	}
	var inputs []recipe.Mapping
	if len(c.byID[id].find("multiInstanceLoopCharacteristics")) == 0 {
		inputs = c.readMappings(c.byID[id]).inputs
	}
	n, trigger := c.landing(e, c.in), c.catch(e, e.is("cancelActivity", true), inputs)
	trigger.Next = n.ID
	c.attach(e, host, trigger)
	return single(n)
}

// eventSubProcess builds a handler inside the scope that c is.
func (c *container) eventSubProcess(e *element) {
	starts := e.find("startEvent")
	if len(starts) != 1 {
		c.Fault(e.Place, "is an event sub-process with %d start events; give it one", len(starts))
		e.settle()
		return
	}
	in := c.in
	in.handles = c.in.node
	trigger := c.catch(starts[0], starts[0].is("isInterrupting", true), nil)
	trigger.Inside, trigger.Next = true, c.once(activity{element: e}, in).entry.ID
	c.attach(starts[0], c.in.host, trigger)
}

// interrupts reports whether an event stops what it watches.
func (b *builder) interrupts(e *element) bool {
	kind, _ := b.definition(e)
	return kind == "error" || kind != "compensate" && e.is("cancelActivity", true) && e.is("isInterrupting", true)
}

// stopsItself reports whether something directly inside e can stop the rest of it.
func (b *builder) stopsItself(e *element) bool {
	return slices.ContainsFunc(e.children, func(child *element) bool {
		if isEventSubProcess(child) {
			return slices.ContainsFunc(child.find("startEvent"), b.interrupts)
		}
		return e.name != "process" && child.name == "endEvent" && len(child.find("terminate"+definitionSuffix)) > 0
	})
}
