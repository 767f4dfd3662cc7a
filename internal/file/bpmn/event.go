package bpmn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
)

const definitionSuffix = "EventDefinition"

// definition returns an event's kind, such as "timer", and the element that says so.
func (l *loader) definition(e *element) (kind string, definition *element) {
	for _, child := range e.children {
		target := child
		if child.name == "eventDefinitionRef" && l.byID[child.text()] != nil {
			target = l.byID[child.text()]
		}
		if own, ok := strings.CutSuffix(target.name, definitionSuffix); ok && !strings.Contains(own, ":") {
			if child.used = true; definition != nil {
				return "multiple", definition
			}
			kind, definition = own, target
		}
	}
	return kind, definition
}

var eventAdvice = map[string]string{
	"signal":      "use a message, which goes to one instance",
	"conditional": "send a message when the condition comes true, or test it with a gateway",
	"escalation":  "use an error end event with an error boundary, or a parallel branch",
	"cancel":      "use an error event, followed by a compensation throw",
	"multiple":    "use one event for each trigger, after an event-based gateway if they compete",
}

func (b *builder) refuseEvent(e *element, kind string) {
	advice := cmp.Or(eventAdvice[kind], "docs/files.md lists the events that may stand here")
	b.refuse(e, "the "+cmp.Or(kind, "plain")+" "+e.spelled, advice)
}

// placeholder stands in for a refused event, so that what follows it is still checked.
func placeholder(e *element) graph.Trigger {
	return graph.Trigger{Name: e.id, On: graph.OnSignal, Signal: e.id}
}

// passage makes an element that only maps variables, if even that.
func (b *builder) passage(e *element, in scope) *graph.Node {
	n := b.add(e, in, graph.Pass)
	if r := b.mappings(e, in); len(r.Inputs)+len(r.Outputs) > 0 {
		check.Job{Kind: graph.Call, Recipe: r}.Fill(n)
	}
	return n
}

func (c *container) event(e *element) unit {
	kind, definition := c.definition(e)
	switch e.name + " " + kind {
	case "startEvent message", "startEvent timer":
		if c.in.node != "" {
			c.Fault(e.Place, "starts a sub-process, so it must be a plain start event")
			e.settle()
		}
		return single(c.passage(e, c.in))
	case "startEvent ", "endEvent ", "intermediateThrowEvent ":
		return single(c.passage(e, c.in))
	case "endEvent message", "intermediateThrowEvent message":
		n := c.add(e, c.in, graph.Call)
		c.service(e, definition, c.in, n).Fill(n)
		return single(n)
	case "endEvent error":
		n := c.add(e, c.in, graph.Throw)
		if n.Code = c.errorCode(e, definition); n.Code == "" {
			n.Code = definition.ref("errorRef")
		}
		return single(n)
	case "endEvent terminate":
		if c.in.node != "" {
			return single(c.add(e, c.in, graph.Exit))
		}
		n := c.add(e, c.in, graph.Finish)
		n.Code = n.Title()
		return single(n)
	case "endEvent compensate", "intermediateThrowEvent compensate":
		return single(c.add(e, c.in, graph.Compensate))
	case "intermediateThrowEvent link":
		return c.link(e, definition)
	case "intermediateCatchEvent link":
		definition.settle()
		return single(c.add(e, c.in, graph.Pass))
	case "intermediateCatchEvent message", "intermediateCatchEvent timer":
		return c.wait(e, c.in)
	}
	c.refuseEvent(e, kind)
	return c.refused(e, c.in)
}

// link makes a link throw, whose way out leads to its catch. It has no exit of its own.
func (c *container) link(e, definition *element) unit {
	n, name := c.add(e, c.in, graph.Pass), cmp.Or(definition.attr("name"), e.attr("name"))
	definition.settle()
	for _, other := range c.nodes {
		if kind, its := c.definition(other); other.name == "intermediateCatchEvent" && kind == "link" && cmp.Or(its.attr("name"), other.attr("name")) == name {
			n.Next = append(n.Next, graph.Edge{To: other.id})
		}
	}
	if len(n.Next) != 1 {
		c.Fault(e.Place, "throws the link %q, which %d events catch; there must be one, in the same process or sub-process", name, len(n.Next))
	}
	return unit{entry: n}
}

// aim points a compensation throw at the activity that it names.
func (c *container) aim(e *element, throw *graph.Node) {
	_, definition := c.definition(e)
	if id := definition.ref("activityRef"); c.units[id].entry != nil {
		throw.Target = c.units[id].entry.ID
	} else if id != "" {
		c.Fault(e.Place, "compensates %q, which must be an activity in the same process or sub-process", id)
	}
}

func (b *builder) wait(e *element, in scope) unit {
	n, after := b.add(e, in, graph.Wait), b.helper(e, in, graph.Pass, "over")
	trigger := b.catch(e, in)
	trigger.Next = after.ID
	n.Triggers = append(n.Triggers, trigger)
	return unit{entry: n, exit: after}
}

// catch makes the trigger of a receive task, or of a timer or message event.
func (b *builder) catch(e *element, in scope) graph.Trigger {
	kind, definition := b.definition(e)
	if e.name == "receiveTask" {
		kind, definition = "message", e
	}
	trigger := placeholder(e)
	switch kind {
	case "message":
		trigger.Signal, trigger.Apply = b.messageName(e, definition), check.Accept(b.mappings(e, in), e.id)
	case "timer":
		trigger = b.timer(e, definition, in)
		trigger.Name = e.id
	default:
		b.refuseEvent(e, kind)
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
	return name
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
	if check.IsComputed(code) {
		b.refuse(e, "a computed error code", "use one error event for each code")
	} else if strings.HasPrefix(code, "java.") {
		b.Warn(e.Place, "has the Java class %q as its code; only steps.Reject with that code is caught, and any other error is retried", code)
	}
	return code
}

func (c *container) boundary(e *element) unit {
	kind, definition := c.definition(e)
	id := e.ref("attachedToRef")
	host := c.units[id].entry
	if host == nil || !isActivity(c.byID[id]) {
		c.Fault(e.Place, "is attached to %q, which must be an activity on the forward path of the same process or sub-process", id)
		e.settle()
		return unit{}
	}
	var n *graph.Node
	var trigger graph.Trigger
	switch kind {
	case "compensate":
		return unit{} // its activity has taken the handler
	case "error":
		trigger = graph.Trigger{Name: e.id, On: graph.OnRejection, Code: c.errorCode(e, definition)}
		n = c.caught(e, definition, trigger.Code)
	case "timer":
		trigger, n = c.catch(e, c.in), c.passage(e, c.in)
	default:
		trigger, n = c.catch(e, c.in), c.add(e, c.in, graph.Pass)
	}
	trigger.Next, trigger.NonInterrupting = n.ID, !e.is("cancelActivity", true)
	if !trigger.NonInterrupting {
		trigger.Repeat = 0
	}
	// A rejection takes the first trigger that matches, so one that catches all goes last.
	at := slices.IndexFunc(host.Triggers, func(t graph.Trigger) bool { return t.On == graph.OnRejection && t.Code == "" })
	if at < 0 {
		at = len(host.Triggers)
	}
	host.Triggers = slices.Insert(host.Triggers, at, trigger)
	return single(n)
}

// caught makes the node of an error boundary, which may store the code.
func (c *container) caught(e, definition *element, code string) *graph.Node {
	n := c.passage(e, c.in)
	if code == "" {
		return n
	}
	if name := definition.attr("camunda:errorCodeVariable", "camunda:errorVariableName"); name != "" {
		r := c.mappings(e, c.in)
		r.Outputs = slices.Insert(r.Outputs, 0, recipe.Mapping{To: []string{name}, Code: formula.Quote(code)})
		check.Job{Kind: graph.Call, Recipe: r}.Fill(n)
	}
	return n
}

// starters makes the plain start event, or else the first, the way that Start begins.
func (b *builder) starters(starts []*element) {
	g := b.graph
	for _, e := range starts {
		starter := graph.Starter{Node: e.id}
		switch kind, definition := b.definition(e); {
		case kind == "message":
			starter.Signal = b.messageName(e, definition)
			if slices.ContainsFunc(g.Starters, func(s graph.Starter) bool { return s.Signal == starter.Signal }) {
				b.Fault(e.Place, "starts on the message %q, as another start event does; keep one", starter.Signal)
			}
		case kind == "timer":
			starter.Cron = b.schedule(e, definition)
		case kind == "" && g.Start == "":
			g.Start = e.id
			continue
		case kind == "":
			b.Fault(e.Place, "is a second plain start event; keep one, and follow it with a parallel gateway")
		}
		g.Starters = append(g.Starters, starter)
	}
	g.Start = cmp.Or(g.Start, starts[0].id)
}
