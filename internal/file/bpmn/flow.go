package bpmn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/formula"
	"github.com/steptable/steptable/internal/graph"
)

// scope is where a node lies.
type scope struct {
	// host is the scope's node and node its id. At the top they are nil and "".
	host *graph.Node
	node string
	// hasLocals says that some scope around it has variables of its own.
	hasLocals bool
	// stoppable says that an event can stop what is here while the instance goes on.
	stoppable bool
	// cancellable says that the nearest activity has a cancel boundary.
	cancellable bool
	// handles is the scope whose events the nearest event sub-process handles.
	handles string
	// outer is the nearest process or sub-process.
	outer *container
}

func (s scope) inside(n *graph.Node) scope {
	s.host, s.node, s.hasLocals = n, n.ID, s.hasLocals || n.Locals
	return s
}

// unit is the nodes of one element, as seen from outside.
type unit struct {
	// entry takes the incoming flows and the boundary events, exit the outgoing flows.
	entry, exit *graph.Node
}

func single(n *graph.Node) unit { return unit{entry: n, exit: n} }

func lead(from, to *graph.Node) { from.Next = append(from.Next, graph.Edge{To: to.ID}) }

func isFlowNode(e *element) bool {
	if strings.Contains(e.name, ":") {
		return false
	}
	return isActivity(e) || strings.HasSuffix(e.name, "Event") || strings.HasSuffix(e.name, "Gateway")
}

func isActivity(e *element) bool {
	return strings.HasSuffix(e.name, "Task") || slices.Contains([]string{"task", "subProcess", "callActivity", "transaction", "adHocSubProcess"}, e.name)
}

func isSubProcess(e *element) bool { return e.name == "subProcess" || e.name == "transaction" }

func isEventSubProcess(e *element) bool {
	return e.name == "subProcess" && e.is("triggeredByEvent", false)
}

// container is the inside of a process or a sub-process while it is built.
type container struct {
	*builder
	element *element
	outer   *container
	in      scope
	// handlers are the event sub-processes, and nodes all the rest.
	nodes, handlers    []*element
	incoming, outgoing map[string][]*element
	boundaries         map[string][]*element
	units              map[string]unit
}

// contents builds what is in e, and returns the nodes that begin it.
func (b *builder) contents(e *element, in scope) (entries []string) {
	c := b.survey(e, in)
	for _, node := range c.nodes {
		if node.name != "boundaryEvent" {
			c.units[node.id] = c.node(node)
		}
	}
	for _, node := range c.nodes {
		if node.name == "boundaryEvent" {
			c.units[node.id] = c.surround(node, c.boundary(node))
		}
	}
	for _, handler := range c.handlers {
		c.eventSubProcess(handler)
	}
	var unfed []string
	for _, node := range c.nodes {
		c.connect(node)
		entry := c.units[node.id].entry
		switch {
		case entry == nil:
		case node.name == "startEvent":
			entries = append(entries, entry.ID)
		case len(c.incoming[node.id]) == 0 && (isActivity(node) || strings.HasSuffix(node.name, "Gateway")):
			unfed = append(unfed, entry.ID)
		}
	}
	if len(entries) == 0 {
		return unfed
	}
	return entries
}

func (b *builder) survey(e *element, in scope) *container {
	c := &container{
		builder: b, element: e, outer: in.outer, in: in, units: map[string]unit{},
		incoming: map[string][]*element{}, outgoing: map[string][]*element{}, boundaries: map[string][]*element{},
	}
	c.in.outer, c.in.stoppable = c, in.stoppable || b.stopsItself(e)
	inside := map[string]bool{}
	for _, child := range e.children {
		if !isFlowNode(child) || child.is("isForCompensation", false) {
			continue
		}
		if child.used = true; isEventSubProcess(child) {
			c.handlers = append(c.handlers, child)
			continue
		}
		c.nodes, inside[child.id] = append(c.nodes, child), true
		if host := child.ref("attachedToRef"); child.name == "boundaryEvent" {
			c.boundaries[host] = append(c.boundaries[host], child)
		}
	}
	for _, flow := range e.all("sequenceFlow") {
		source, target := flow.ref("sourceRef"), flow.ref("targetRef")
		switch {
		case !inside[source] || !inside[target]:
			b.Fault(flow.Place, "leads from %q to %q, but both must be on the forward path of the same process or sub-process", source, target)
		case b.byID[source].name == "endEvent" || b.byID[target].name == "startEvent" || b.byID[target].name == "boundaryEvent":
			b.Fault(flow.Place, "leads out of an end event, or into a start or boundary event; remove it")
		default:
			c.outgoing[source], c.incoming[target] = append(c.outgoing[source], flow), append(c.incoming[target], flow)
			continue
		}
		flow.settle()
	}
	return c
}

func (c *container) node(e *element) unit {
	switch kind, _ := c.definition(e); {
	case c.eventGateway(e) != nil:
		return c.surround(e, single(c.landing(e, c.in))) // the gateway does the waiting
	case isActivity(e):
		return c.activity(e)
	case e.name == "intermediateCatchEvent" && kind != "link":
		a := activity{element: e}
		return c.wrap(a, c.in, func(in scope) unit { return c.wait(a, in) })
	case strings.HasSuffix(e.name, "Event"):
		return c.surround(e, c.event(e))
	}
	return c.surround(e, c.gateway(e))
}

func (c *container) gateway(e *element) unit {
	switch joins := len(c.incoming[e.id]) > 1; {
	case e.name == "exclusiveGateway":
		return single(c.add(e, c.in, graph.Choice))
	case e.name == "parallelGateway" && joins:
		return single(c.add(e, c.in, graph.Join))
	case e.name == "inclusiveGateway" && joins:
		return single(c.add(e, c.in, graph.Merge))
	case e.name == "eventBasedGateway":
		return single(c.add(e, c.in, graph.Wait))
	case e.name != "parallelGateway" && e.name != "inclusiveGateway":
		c.refuse(e, e.spelled, "use an inclusive or an event-based gateway")
	}
	return single(c.add(e, c.in, graph.Split))
}

// eventGateway returns the event-based gateway that waits for e, if there is one.
func (c *container) eventGateway(e *element) *element {
	for _, flow := range c.incoming[e.id] {
		if source := c.byID[flow.ref("sourceRef")]; source.name == "eventBasedGateway" {
			return source
		}
	}
	return nil
}

func (c *container) connect(e *element) {
	from, flows := c.units[e.id].exit, c.outgoing[e.id]
	kind, definition := c.definition(e)
	if e.name == "intermediateThrowEvent" && kind == "link" {
		c.link(e, definition)
	}
	switch {
	case from == nil:
		if len(flows) > 0 {
			c.Fault(e.Place, "has an outgoing flow, which a compensation boundary or a link throw cannot have; remove it")
		}
		return
	case c.own[e.id] != nil && c.own[e.id].Kind == graph.Compensate:
		c.aim(e, definition)
	case e.name == "eventBasedGateway":
		c.race(e, from, flows)
		return
	case e.name == "exclusiveGateway" && len(flows) == 0:
		c.Fault(e.Place, "is a gateway that leads nowhere; connect it to a step or an end event")
	}
	edges := c.edges(e, flows)
	if !from.IsGateway() && slices.ContainsFunc(edges, func(edge graph.Edge) bool { return edge.Default || !edge.When.IsZero() }) {
		if len(c.readMappings(e).inputs)+len(c.readMappings(e).outputs) > 0 {
			c.Warn(e.Place, "has mappings, and conditions on its own flows; those see its outputs and not its inputs, where Camunda 7 has it the other way round")
		}
		split := c.helper(e, c.in, graph.Split, "ways out")
		lead(from, split)
		from = split
	}
	from.Next = edges
}

func (c *container) edges(e *element, flows []*element) []graph.Edge {
	var edges []graph.Edge
	var plain []int
	fallback := e.ref("default")
	for _, flow := range flows {
		edge := graph.Edge{To: c.along(e, flow).ID, Label: label(flow), Default: fallback != "" && flow.id == fallback}
		switch condition := flow.child("conditionExpression"); {
		case condition.text() == "" && condition.attr("camunda:resource") == "":
			if !edge.Default {
				plain = append(plain, len(edges))
			}
		case edge.Default:
			c.Warn(flow.Place, "is the default flow, so its condition is never asked")
		case e.name == "parallelGateway":
			c.Fault(flow.Place, "has a condition, but a parallel gateway takes every flow; use an inclusive gateway")
		default:
			edge.When = check.Condition(conditionName(condition), c.expression(condition, "condition"))
		}
		edges = append(edges, edge)
	}
	if fallback != "" && !slices.ContainsFunc(edges, func(edge graph.Edge) bool { return edge.Default }) {
		c.Fault(e.Place, "has the default flow %q, which is not one of its outgoing flows", fallback)
	}
	switch {
	case e.name != "exclusiveGateway" || len(plain) == 0 || len(edges) == 1:
	case len(plain) > 1 || fallback != "":
		c.Fault(e.Place, "cannot choose: more than one of its flows has no condition; give each a condition, and mark at most one as the default")
	case plain[0] < len(edges)-1:
		c.Warn(flows[plain[0]].Place, "has no condition, so the gateway's flows that come after it in the file are never taken, as in Camunda 7; mark it as the default flow")
	default:
		edges[plain[0]].Default = true
		c.Warn(flows[plain[0]].Place, "has no condition, so it is taken when no other is; mark it as the default flow")
	}
	return edges
}

// conditionName is what messages call a condition.
func conditionName(e *element) string { return cmp.Or(e.text(), e.attr("camunda:resource")) }

// expression reads an element whose text is an expression, or a script that a handler named after its owner replaces.
func (b *builder) expression(e *element, what string) string {
	source, read := e.text(), formula.Expression
	switch language := strings.ToLower(e.attr("language")); {
	case strings.Contains(language, "feel"):
		source, read = strings.TrimPrefix(source, "="), formula.FEEL
	case strings.Contains(source, "getDataObject(") || strings.Contains(language, "xpath") && !check.IsComputed(source):
		b.refuse(e, "a "+what+" in XPath", "write it as ${…} or in FEEL, such as ${approved}")
		return "nil"
	case language != "" && language != "juel" && language != "expr" && !isOneExpression(source), e.attr("camunda:resource") != "":
		return formula.Call(b.scriptHandler(e, e.Element+"."+strings.ReplaceAll(what, " ", "_")))
	}
	return b.Read(e.Place, what, trimSemicolon(source), read)
}

// isOneExpression tells JUEL and FEEL, whatever language the file claims, from a script that has ${…} in a string.
func isOneExpression(source string) bool {
	return slices.ContainsFunc([]string{"${", "#{", "="}, func(opening string) bool { return strings.HasPrefix(source, opening) })
}

// race gives an event-based gateway the triggers of the events that follow it.
func (c *container) race(source *element, gateway *graph.Node, flows []*element) {
	for _, flow := range flows {
		e := c.byID[flow.ref("targetRef")]
		trigger := placeholder(e)
		if e.name != "intermediateCatchEvent" && e.name != "receiveTask" || len(c.incoming[e.id]) > 1 || len(c.boundaries[e.id]) > 0 {
			c.Fault(e.Place, "follows an event-based gateway, so it must be a catch event or a receive task, with no other way in and no boundary event")
			e.settle()
		} else {
			trigger = c.catch(e, true, nil)
		}
		trigger.Next = c.along(source, flow).ID
		gateway.Triggers = append(gateway.Triggers, trigger)
	}
}
