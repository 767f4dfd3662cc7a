package bpmn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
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
	"conditional": "start the instance from your service when the condition comes true",
	"compensate":  "attach a compensation boundary to the sub-process, or to the steps in it",
	"cancel":      "it belongs at the end of a transaction, or on a transaction's boundary",
	"multiple":    "use one event for each trigger, after an event-based gateway if they compete",
}

func (b *builder) refuseEvent(e *element, kind string) {
	advice := cmp.Or(eventAdvice[kind], "docs/files.md lists the events that may stand here")
	b.refuse(e, "the "+cmp.Or(kind, "plain")+" "+e.spelled, advice)
}

// passage makes an element that only maps variables, if even that.
func (b *builder) passage(e *element, in scope) *graph.Node {
	n := b.add(e, in, graph.Pass)
	if r := b.mappings(e); len(r.Inputs)+len(r.Outputs) > 0 {
		check.Job{Kind: graph.Call, Recipe: r}.Fill(n)
	}
	return n
}

func (c *container) event(e *element) unit {
	kind, definition := c.definition(e)
	if e.name == "startEvent" {
		return c.start(e, kind)
	}
	switch e.name + " " + kind {
	case "endEvent ", "intermediateThrowEvent ":
		return single(c.passage(e, c.in))
	case "endEvent message", "intermediateThrowEvent message":
		n := c.add(e, c.in, graph.Call)
		c.fill(n, c.service(e, definition, n), nil, c.in)
		return single(n)
	case "endEvent signal", "intermediateThrowEvent signal":
		return single(c.broadcast(e, definition))
	case "endEvent escalation", "intermediateThrowEvent escalation":
		n := c.add(e, c.in, graph.Escalate)
		n.Code = cmp.Or(c.fixedCode(e, c.escalationCode(e, definition)), definition.ref("escalationRef"))
		return single(n)
	case "endEvent error":
		return c.throw(e, definition)
	case "endEvent cancel":
		if c.element.name != "transaction" || !c.in.cancellable {
			c.Fault(e.Place, "cancels a transaction, so it must lie directly in one that has a cancel boundary event")
		}
		n := c.add(e, c.in, graph.Throw)
		n.Code = graph.CodeCancel
		c.warnOfOrder(e, c.element)
		return single(n)
	case "endEvent terminate":
		if c.element.name != "process" {
			return single(c.add(e, c.in, graph.Exit))
		}
		n := c.add(e, c.in, graph.Finish)
		n.Code = n.Title()
		return single(n)
	case "endEvent compensate", "intermediateThrowEvent compensate":
		return single(c.add(e, c.in, graph.Compensate))
	case "intermediateThrowEvent link":
		definition.settle()
		return unit{entry: c.add(e, c.in, graph.Pass)} // link gives it its way out
	case "intermediateCatchEvent link":
		definition.settle()
		return single(c.add(e, c.in, graph.Pass))
	}
	c.refuseEvent(e, kind)
	return c.refused(e, c.in)
}

func (c *container) start(e *element, kind string) unit {
	switch {
	case isEventSubProcess(c.element):
		return single(c.landing(e, c.in))
	case c.element.name != "process" && kind != "":
		c.Fault(e.Place, "starts a sub-process, so it must be a plain start event")
		e.settle()
	case c.element.name == "process" && c.in.host != nil:
		// An instance begins outside every scope, so the event's own node stands before the process's.
		outside, inside := c.passage(e, scope{}), c.helper(e, c.in, graph.Pass, "begun")
		lead(outside, c.in.host)
		return single(inside)
	}
	return single(c.passage(e, c.in))
}

func (c *container) broadcast(e, definition *element) *graph.Node {
	n, r := c.add(e, c.in, graph.Call), c.mappings(e)
	r.Do, r.Code = recipe.Broadcast, c.Read(e.Place, "signal name", c.signalName(e, definition), check.Computed)
	r.Transfer = c.transfer(definition, "camunda:in", false)
	// Camunda 8 sends the inputs.
	for _, input := range r.Inputs {
		if len(input.To) > 1 || len(e.find("zeebe:ioMapping")) == 0 {
			c.refuse(e, "this input mapping on a signal", "send each variable with camunda:in, or with a Camunda 8 input that has a plain target")
		}
	}
	r.Transfer.Mappings, r.Inputs = append(r.Transfer.Mappings, r.Inputs...), nil
	n.Handler = r.Ref(graph.RoleCall, e.id)
	return n
}

// throw makes an error end event. A code or a message that must be evaluated takes a step.
func (c *container) throw(e, definition *element) unit {
	code := cmp.Or(c.errorCode(e, definition), definition.ref("errorRef"))
	message := cmp.Or(definition.attr("camunda:errorMessage"), c.byID[definition.ref("errorRef")].attr("camunda:errorMessage"))
	if !check.IsComputed(code) && !c.catches[code] && !c.catches[""] {
		c.Warn(e.Place, "throws an error that nothing in the file catches; unless a calling process does, the whole instance is stopped and undone, where Camunda 7 would only end this branch")
	}
	n := c.add(e, c.in, graph.Throw)
	if n.Code = code; code == "" || message == "" && !check.IsComputed(code) {
		return single(n)
	}
	r := recipe.Recipe{Do: recipe.Throw, Code: c.Read(e.Place, "error code", code, check.Computed)}
	if message != "" {
		r.Message = c.Read(e.Place, "error message", message, check.Template)
	}
	// Only an operator's skip gets past the step, and the error is then thrown as the file spells it.
	thrown := c.helper(e, c.in, graph.Throw, "thrown")
	thrown.Code, n.Code, n.Kind, n.Handler = code, "", graph.Call, r.Ref(graph.RoleCall, e.id)
	lead(n, thrown)
	return unit{entry: n, exit: thrown}
}

// link leads a link throw to its catch.
func (c *container) link(e, definition *element) {
	n, name := c.own[e.id], cmp.Or(definition.attr("name"), e.attr("name"))
	for _, other := range c.nodes {
		if kind, its := c.definition(other); other.name == "intermediateCatchEvent" && kind == "link" && cmp.Or(its.attr("name"), other.attr("name")) == name {
			lead(n, c.units[other.id].entry)
		}
	}
	if len(n.Next) != 1 {
		c.Fault(e.Place, "throws the link %q, which %d events catch; there must be one, in the same process or sub-process", name, len(n.Next))
	}
}

// aim says what a compensation throw takes back. From an event sub-process it reaches the work of the scope around that.
func (c *container) aim(e, definition *element) {
	throw, id, reach := c.own[e.id], definition.ref("activityRef"), c.element
	target := c.units[id].entry
	if isEventSubProcess(c.element) {
		throw.Outer, reach, target = c.in.handles, c.outer.element, cmp.Or(target, c.outer.units[id].entry)
	}
	if !definition.is("waitForCompletion", true) {
		c.Warn(e.Place, "has waitForCompletion=\"false\", but waits for the compensation handlers, as Camunda 7 does")
	}
	switch {
	case target != nil:
		throw.Target, reach = target.ID, c.byID[id]
	case id != "":
		c.Fault(e.Place, "compensates %q, which must be an activity in the same process or sub-process", id)
	}
	c.warnOfOrder(e, reach)
}

// warnOfOrder reports how compensation differs from Camunda 7's, if what lies in reach can show it.
func (c *container) warnOfOrder(e, reach *element) {
	if c.undoable(reach) > 1 {
		c.Warn(e.Place, "compensates one activity at a time, latest first, including interrupted ones and the steps of called processes; Camunda 7 starts all handlers at once")
	}
}

// undoable counts what may have to be compensated in e. Anything that repeats or calls counts as several.
func (l *loader) undoable(e *element) (count int) {
	if known, ok := l.undoables[e]; ok {
		return known
	}
	if e.name == "callActivity" {
		return 2
	}
	if e.name == "boundaryEvent" && len(e.find("compensate"+definitionSuffix)) > 0 {
		count = 1 + len(l.byID[e.ref("attachedToRef")].find("multiInstanceLoopCharacteristics"))
	}
	for _, child := range e.children {
		count += l.undoable(child)
	}
	count = min(count*(1+len(e.find("multiInstanceLoopCharacteristics"))), 2)
	l.undoables[e] = count
	return count
}

// wait builds a receive task or an intermediate catch event.
func (b *builder) wait(a activity, in scope) unit {
	e := a.element
	n, after := b.add(e, in, graph.Wait), b.helper(e, in, graph.Pass, "over")
	trigger := b.catch(e, true, nil)
	if r := b.mappings(e); (trigger.On != graph.OnSignal || trigger.Broadcast) && len(r.Outputs) > 0 {
		check.Job{Kind: graph.Call, Recipe: r}.Fill(after)
	}
	trigger.Next = after.ID
	n.Triggers = append(n.Triggers, trigger)
	return unit{entry: n, exit: after}
}

// starters makes the plain start event, or else the first, the way that Start begins.
func (b *builder) starters(starts []*element) {
	g := b.graph
	for _, e := range starts {
		starter := graph.Starter{Node: e.id}
		switch kind, definition := b.definition(e); {
		case kind == "message":
			starter.Signal = b.messageName(e, definition)
		case kind == "signal":
			starter.Signal, starter.Broadcast = b.fixedSignal(e, definition), true
		case kind == "timer":
			starter.Cron = b.schedule(e, definition)
		case kind == "" && g.Start == "":
			g.Start = e.id
			continue
		case kind == "":
			b.Fault(e.Place, "is a second plain start event; keep one, and follow it with a parallel gateway")
		default:
			b.refuseEvent(e, kind)
		}
		if starter.Signal != "" && slices.ContainsFunc(g.Starters, func(s graph.Starter) bool { return s.Signal == starter.Signal }) {
			b.Fault(e.Place, "starts on %q, as another start event does; keep one", starter.Signal)
		}
		g.Starters = append(g.Starters, starter)
	}
	g.Start = cmp.Or(g.Start, starts[0].id)
}
