package bpmn

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/steptable/steptable/internal/file/check"
	"github.com/steptable/steptable/internal/file/recipe"
	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/text"
)

// listener is an execution or task listener. Each becomes a step.
type listener struct {
	*element
	event  string
	recipe recipe.Recipe
}

// zeebeTaskEvents gives Camunda 7's names for Camunda 8's task events.
var zeebeTaskEvents = map[string]string{"creating": "create", "assigning": "assignment", "completing": "complete", "canceling": "delete", "updating": "update"}

func (b *builder) executionListeners(e *element) []listener {
	allowed := []string{"start", "end"}
	if e.name == "sequenceFlow" {
		allowed = []string{"take"}
	}
	return b.readListeners(e, "execution", allowed)
}

func (b *builder) taskListeners(e *element) []listener {
	listeners := b.readListeners(e, "task", []string{"create", "assignment", "complete", "delete", "timeout"})
	for _, l := range listeners {
		if l.event == "assignment" {
			b.Warn(l.Place, "has an assignment listener, which runs when the task opens with an assignee, and before it completes if somebody else has done it; "+
				"to act at each claim, subscribe to task events")
		}
	}
	return listeners
}

// readListeners reads the listeners of one kind, "execution" or "task", once for each element.
func (b *builder) readListeners(e *element, kind string, allowed []string) []listener {
	key := listenersOf{e, kind}
	if known, ok := b.listeners[key]; ok {
		return known
	}
	var listeners []listener
	count := map[string]int{}
	for _, how := range slices.Concat(e.all("camunda:"+kind+"Listener"), e.child("zeebe:"+kind+"Listeners").all("zeebe:"+kind+"Listener")) {
		event := how.attr("event", "eventType")
		if event = cmp.Or(zeebeTaskEvents[event], event); e.name == "sequenceFlow" {
			event = "take" // whatever it says, as in Camunda 7
		}
		if !slices.Contains(allowed, event) {
			what := map[string]string{"task": "a task listener", "execution": "an execution listener"}[kind]
			b.refuse(how, fmt.Sprintf("the event %q of %s", text.Cut(event, 40), what), "use "+strings.Join(allowed, ", "))
			continue
		}
		name := e.Element + "." + event
		if count[event]++; count[event] > 1 {
			name += strconv.Itoa(count[event])
		}
		r := recipe.Recipe{Do: recipe.Listen, Listener: &recipe.Listener{Event: event, Task: kind == "task"}}
		r.Settings = map[string]string{"eventName": event, "activityId": e.id}
		b.fields(nil, how, &r)
		b.listenerCode(how, name, &r)
		listeners = append(listeners, listener{how, event, r})
	}
	b.listeners[key] = listeners
	return listeners
}

type listenersOf struct {
	*element
	kind string
}

var (
	assignsTask = regexp.MustCompile(`(?s)^[$#]\{\s*task\.(setAssignee|addCandidate(?:User|Group)s?)\((.*)\)\s*}$`)
	taskFields  = map[string]string{"setAssignee": recipe.Assignee, "addCandidateUser": recipe.CandidateUsers, "addCandidateGroup": recipe.CandidateGroups}
)

// listenerCode sets what a listener runs. name is that of the handler for a script.
func (b *builder) listenerCode(how *element, name string, r *recipe.Recipe) {
	script := how.child("camunda:script")
	expression := how.attr("expression")
	if strings.EqualFold(script.attr("scriptFormat"), "juel") {
		expression = script.text()
	}
	switch match := assignsTask.FindStringSubmatch(trimSemicolon(expression)); {
	case match != nil && r.Listener.Task:
		r.Listener.Sets, r.Code = taskFields[strings.TrimSuffix(match[1], "s")], b.Read(how.Place, "expression", "${"+match[2]+"}", check.Template)
		if r.Listener.Event != "create" {
			b.Fault(how.Place, "assigns the task in its %s listener; do that in a create listener", r.Listener.Event)
		}
	case expression != "":
		b.invoke(how, expression, r)
	case script != nil:
		r.Handler = b.scriptHandler(script, name)
	case how.attr("delegateExpression") != "":
		r.Handler = b.delegate(how, how.attr("delegateExpression"))
	default:
		if r.Handler = how.attr("class", "type"); r.Handler == "" {
			b.Fault(how.Place, "has a listener with no class, expression or script; give it one, or remove it")
		}
	}
	how.attr("retries")
	b.fixed(how, "handler name", r.Handler)
}

// listen adds a step for each listener of the event. They are not connected yet.
func (b *builder) listen(e *element, in scope, listeners []listener, event string) (steps []*graph.Node) {
	for _, l := range listeners {
		// A gateway's listeners are repeated on each of its flows, so a small file could grow without bound.
		if len(b.graph.Nodes) > graph.MaxNodes {
			break
		}
		if l.event == event {
			steps = append(steps, b.step(e, in, event+" listener", l.recipe))
		}
	}
	return steps
}

// timeouts attaches a task's timeout listeners as timers that leave it open.
func (b *builder) timeouts(e *element, in scope, listeners []listener, task *graph.Node) {
	for _, l := range listeners {
		if l.event != "timeout" {
			continue
		}
		n, trigger := b.step(e, in, "timeout listener", l.recipe), b.timer(l.element, l.child("timerEventDefinition"), true, nil)
		trigger.Name, trigger.Next, trigger.NonInterrupting = n.ID, n.ID, true
		task.Triggers = append(task.Triggers, trigger)
	}
}

// surround adds the listeners of an event or a gateway, which need no scope, as steps before and after it.
func (c *container) surround(e *element, u unit) unit {
	if u.entry == nil {
		return u
	}
	listeners := c.executionListeners(e)
	var before, after []*graph.Node
	if kind := u.entry.Kind; kind != graph.Join && kind != graph.Merge {
		before = c.listen(e, c.in, listeners, "start")
	}
	if !choosesOneFlow(e) {
		after = c.listen(e, c.in, listeners, "end")
	}
	switch {
	// What leads to these names them, so their own node comes first.
	case e.name == "startEvent" || e.name == "boundaryEvent" || c.eventGateway(e) != nil:
		before, after = nil, append(before, after...)
	case u.exit == nil || e.name == "endEvent" && u.exit.Kind != graph.Call:
		before, after = append(before, after...), nil
	}
	u.entry = chain(before, u.entry)
	if len(after) > 0 {
		lead(u.exit, chain(after, nil))
		u.exit = after[len(after)-1]
	}
	return u
}

func choosesOneFlow(e *element) bool {
	return e.name == "exclusiveGateway" || e.name == "eventBasedGateway"
}

// along returns the first node on a flow. The listeners that depend on which flow is taken come before its target.
func (c *container) along(source, flow *element) *graph.Node {
	target := c.byID[flow.ref("targetRef")]
	entry := c.units[target.id].entry
	var steps []*graph.Node
	if choosesOneFlow(source) {
		steps = c.listen(source, c.in, c.executionListeners(source), "end")
	}
	named := flow
	if flow.id == "" {
		named = source
	}
	steps = append(steps, c.listen(named, c.in, c.executionListeners(flow), "take")...)
	if entry.Kind == graph.Join || entry.Kind == graph.Merge {
		steps = append(steps, c.listen(target, c.in, c.executionListeners(target), "start")...)
	}
	return chain(steps, entry)
}
