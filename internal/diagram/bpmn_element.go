package diagram

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

const (
	sequenceFlow = "sequenceFlow"
	messageFlow  = "messageFlow"
	association  = "association"
	dataObject   = "dataObjectReference"
	dataStore    = "dataStoreReference"
)

var flowElements = []string{
	startEvent, endEvent, catchEvent, throwEvent, boundaryEvent,
	exclusiveGateway, parallelGateway, inclusiveGateway, complexGateway, eventGateway,
	"task", serviceTask, userTask, receiveTask, "sendTask", "scriptTask", "businessRuleTask", "manualTask",
	callActivity, subProcess, "transaction", dataObject, dataStore,
}

// elementName is the XML element for a shape. A drawing's word is not trusted to be one.
func elementName(s *shape) string {
	switch {
	case s.Element == boundaryEvent && s.host == nil:
		return catchEvent
	case slices.Contains(flowElements, s.Element) || s.isBand() || s.Element == group:
		return s.Element
	case s.isActivity():
		return "task"
	}
	return annotation
}

func (s *shape) isArtifact() bool { return s.Element == group || elementName(s) == annotation }

func (e *exporter) artifact(s *shape) {
	if s.Element == group {
		e.printf(`<group id="%s"/>`, e.shapeIDs[s])
		return
	}
	e.printf(`<textAnnotation id="%s"><text>%s</text></textAnnotation>`, e.shapeIDs[s], escape(s.Label))
}

func (e *exporter) element(s *shape) {
	name := elementName(s)
	e.open(`<%s id="%s"%s%s>`, name, e.shapeIDs[s], attr("name", s.Label), e.attributes(s))
	if notes := remarks(s.node); notes != nil {
		e.printf("<documentation>%s</documentation>", escape(strings.Join(notes, "; ")))
	}
	for _, l := range e.waysIn[s] {
		e.printf("<incoming>%s</incoming>", e.linkIDs[l])
	}
	for _, l := range e.waysOut[s] {
		e.printf("<outgoing>%s</outgoing>", e.linkIDs[l])
	}
	switch {
	case s.isEvent():
		e.eventDefinition(s)
	case s.isScope():
		e.content(s)
	case s.Element == complexGateway && s.parent != nil && s.parent.node != nil:
		e.printf(`<activationCondition xsi:type="tFormalExpression">activationCount &gt;= %d</activationCondition>`, s.parent.node.Need)
	case s.isActivity() && s.node != nil && s.node.Children != nil && s.node.Children.Limit > 1:
		e.printf("<multiInstanceLoopCharacteristics/>")
	}
	e.close(name)
}

func (e *exporter) attributes(s *shape) string {
	var list string
	if s.host != nil {
		list += attr("attachedToRef", e.shapeIDs[s.host])
		if s.isBeside() {
			list += attr("cancelActivity", "false")
		}
	}
	if s.Element == exclusiveGateway || s.Element == inclusiveGateway || s.isActivity() {
		if i := slices.IndexFunc(e.waysOut[s], func(l *link) bool { return l.edge.Default }); i >= 0 {
			list += attr("default", e.linkIDs[e.waysOut[s][i]])
		}
	}
	if s.Element == startEvent && s.isBeside() {
		list += attr("isInterrupting", "false")
	}
	if s.isScope() && slices.ContainsFunc(e.f.shapes, func(inner *shape) bool {
		return inner.parent == s && inner.Element == startEvent && inner.trigger != nil && inner.trigger.Inside
	}) {
		list += attr("triggeredByEvent", "true")
	}
	if s.Element == receiveTask {
		list += e.messageRef(s)
	}
	if n := s.node; n != nil && s.isActivity() {
		if n.UndoOf != "" {
			list += attr("isForCompensation", "true")
		}
		if n.Children != nil && s.Element == callActivity {
			list += attr("calledElement", n.Children.Process)
		}
	}
	return list
}

func (e *exporter) eventDefinition(s *shape) {
	switch s.Marker {
	case "message":
		e.printf("<messageEventDefinition%s/>", e.messageRef(s))
	case "timer":
		e.printf("<timerEventDefinition>%s</timerEventDefinition>", e.schedule(s))
	case "signal":
		name := s.starter.Signal
		if s.trigger != nil {
			name = s.trigger.Signal
		}
		e.printf("<signalEventDefinition%s/>", attr("signalRef", e.root("signal", attr("name", name))))
	case "conditional":
		if s.trigger != nil {
			e.printf(`<conditionalEventDefinition><condition xsi:type="tFormalExpression">%s</condition></conditionalEventDefinition>`, escape(s.trigger.When.Name))
		}
	case "cancel":
		e.printf("<cancelEventDefinition/>")
	case "error", "escalation":
		code := ""
		if s.trigger != nil {
			code = s.trigger.Code
		} else if s.node != nil {
			code = s.node.Code
		}
		e.printf("<%sEventDefinition%s/>", s.Marker, attr(s.Marker+"Ref", e.root(s.Marker, attr("name", code)+attr(s.Marker+"Code", code))))
	case "compensate":
		target := ""
		if s.node != nil && s.node.Target != "" {
			if i := slices.IndexFunc(e.f.shapes, func(other *shape) bool { return other.ID == s.node.Target }); i >= 0 {
				target = e.shapeIDs[e.f.shapes[i]]
			}
		}
		e.printf("<compensateEventDefinition%s/>", attr("activityRef", target))
	case "terminate":
		e.printf("<terminateEventDefinition/>")
	case "link":
		e.printf(`<linkEventDefinition name="%s"/>`, escape(s.Label))
	}
}

// root returns the ID of the message or error with these attributes, or "" if there are none.
func (e *exporter) root(element, attributes string) string {
	key := element + attributes
	if attributes != "" && e.rootIDs[key] == "" {
		e.rootIDs[key] = e.newID(element)
		e.roots = append(e.roots, fmt.Sprintf(`<%s id="%s"%s/>`, element, e.rootIDs[key], attributes))
	}
	return e.rootIDs[key]
}

func (e *exporter) messageRef(s *shape) string {
	signal := s.starter.Signal
	if s.trigger != nil {
		signal = s.trigger.Signal
	}
	return attr("messageRef", e.root("message", attr("name", signal)))
}

func (e *exporter) schedule(s *shape) string {
	expression := func(element, value string) string {
		return fmt.Sprintf(`<%s xsi:type="tFormalExpression">%s</%[1]s>`, element, escape(value))
	}
	switch t := s.trigger; {
	case s.starter.Cron != "":
		return expression("timeCycle", s.starter.Cron)
	case t == nil:
		return ""
	case t.On == graph.OnDate && t.Repeat != 0:
		return expression("timeCycle", t.Date.Name)
	case t.On == graph.OnDate:
		return expression("timeDate", t.Date.Name)
	case t.Repeat < 0:
		return expression("timeCycle", "R/"+isoDuration(t.After))
	case t.Repeat > 0:
		return expression("timeCycle", fmt.Sprintf("R%d/%s", t.Repeat+1, isoDuration(t.After)))
	default:
		return expression("timeDuration", isoDuration(t.After))
	}
}

func isoDuration(d time.Duration) string {
	switch {
	case d%time.Hour == 0:
		return fmt.Sprintf("PT%dH", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("PT%dM", d/time.Minute)
	}
	return "PT" + strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "S"
}

func (l *link) elementName() string {
	switch {
	case !l.association:
		return sequenceFlow
	case l.crossesPools() && l.from.exchangesMessages() && l.to.exchangesMessages():
		return messageFlow
	}
	return association
}

func (s *shape) exchangesMessages() bool {
	return s.Element == participant || s.isActivity() || s.isEvent()
}

// links writes those of the links that are the given element.
func (e *exporter) links(links []*link, element string) {
	for _, l := range links {
		if l.elementName() != element {
			continue
		}
		head := fmt.Sprintf(`<%s id="%s" sourceRef="%s" targetRef="%s"`, element, e.linkIDs[l], e.shapeIDs[l.source()], e.shapeIDs[l.to])
		switch {
		case element == association && (l.from.isArtifact() || l.to.isArtifact()):
			e.printf("%s/>", head)
		case element == association:
			e.printf(`%s associationDirection="One"/>`, head)
		case l.edge.When.IsZero():
			e.printf("%s%s/>", head, attr("name", l.Label))
		default:
			e.open("%s%s>", head, attr("name", l.Label))
			e.printf(`<conditionExpression xsi:type="tFormalExpression">%s</conditionExpression>`, escape(cmp.Or(l.edge.When.Name, l.Label)))
			e.close(element)
		}
	}
}
