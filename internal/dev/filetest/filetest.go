// Package filetest writes small definition files for tests.
package filetest

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/file/check"
)

var (
	flowShorthand = regexp.MustCompile(`\[\[([\w ]+)(?:\|(.*?))?]]`)
	workShorthand = regexp.MustCompile(`<work id="(\w+)"`)
)

// BPMN makes a file whose process "p" has the start event "start" and begins on
// line 1. [[a b c]] stands for the flows a_b and b_c, [[a b|x]] for one with the
// condition x, and <work id="a"/> for a service task whose handler is "a".
func BPMN(body string, roots ...string) string {
	return `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="http://camunda.org/schema/1.0/bpmn"` +
		` xmlns:z="http://camunda.org/schema/zeebe/1.0" xmlns:s="https://github.com/steptable/steptable/bpmn">` +
		`<process id="p"><startEvent id="start"/>` + expand(body) + `</process>` + strings.Join(roots, "") + `</definitions>`
}

// Called makes a further process for BPMN, whose start event is named id+"start".
func Called(id, body string) string {
	return `<process id="` + id + `"><startEvent id="` + id + `start"/>` + expand(body) + `</process>`
}

func expand(body string) string {
	body = flowShorthand.ReplaceAllStringFunc(body, func(shorthand string) string {
		match := flowShorthand.FindStringSubmatch(shorthand)
		ids, flows := strings.Fields(match[1]), ""
		for i := range ids[1:] {
			flows += fmt.Sprintf(`<sequenceFlow id="%s_%s" sourceRef="%[1]s" targetRef="%[2]s">`, ids[i], ids[i+1])
			if match[2] != "" {
				flows += "<conditionExpression>" + html.EscapeString(match[2]) + "</conditionExpression>"
			}
			flows += "</sequenceFlow>"
		}
		return flows
	})
	return strings.ReplaceAll(workShorthand.ReplaceAllString(body, `<serviceTask id="$1" c:class="$1"`), "</work>", "</serviceTask>")
}

// Extensions wraps elements in extensionElements.
func Extensions(elements string) string {
	return "<extensionElements>" + elements + "</extensionElements>"
}

// Timer makes a timer definition whose part is timeDuration, timeDate or timeCycle.
func Timer(part, value string) string {
	return fmt.Sprintf("<timerEventDefinition><%s>%s</%[1]s></timerEventDefinition>", part, value)
}

// UndoneBy makes the task "un"+id the compensation handler of id.
func UndoneBy(id string) string {
	return strings.ReplaceAll(`<boundaryEvent id="ID_undo" attachedToRef="ID"><compensateEventDefinition/></boundaryEvent>
		<work id="unID" isForCompensation="true"/><association sourceRef="ID_undo" targetRef="unID"/>`, "ID", id)
}

// JSON makes a file whose process "p" starts at the first of nodes, on line 1, and has the end "end".
func JSON(nodes string) string {
	return `{"id": "p", "start": "start", "nodes": [{"id": "start", "type": "StartEvent"}, ` + nodes + `, {"id": "end", "type": "EndEvent"}]}`
}

// ToEnd is the edge from a JSON node to "end".
const ToEnd = `"outgoing_edges": [{"target": "end"}]`

// Matches checks that there is one finding for each wanted beginning, and no other.
func Matches(t testing.TB, findings []check.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range slices.SortedStableFunc(slices.Values(findings), func(a, b check.Finding) int { return cmp.Compare(a.Line, b.Line) }) {
		got = append(got, fmt.Sprintf("line %d: %q: %s", f.Line, f.Element, f.Message))
		if f.Element == "" {
			got[len(got)-1] = fmt.Sprintf("line %d: %s", f.Line, f.Message)
		}
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
