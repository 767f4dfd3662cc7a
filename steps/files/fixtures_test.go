package files_test

import (
	"fmt"
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/steptable/steptable/steps/files"
)

const (
	expenseFile = "../../examples/bpmn/expense.bpmn"
	loanFile    = "testdata/loan.json"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func load(t testing.TB, source string) *files.File {
	t.Helper()
	file, err := files.Load([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

var (
	flowShorthand = regexp.MustCompile(`\[\[([\w ]+)(?:\|(.*?))?]]`)
	workShorthand = regexp.MustCompile(`<work id="(\w+)"`)
)

// bpmn makes a file whose process "p" has the start event "start" and begins on
// line 1. [[a b c]] stands for the flows a_b and b_c, [[a b|x]] for one with the
// condition x, and <work id="a"/> for a service task whose handler is "a".
func bpmn(body string, roots ...string) string {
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
	body = strings.ReplaceAll(workShorthand.ReplaceAllString(body, `<serviceTask id="$1" c:class="$1"`), "</work>", "</serviceTask>")
	return `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:c="http://camunda.org/schema/1.0/bpmn"` +
		` xmlns:z="http://camunda.org/schema/zeebe/1.0" xmlns:s="https://github.com/steptable/steptable/bpmn">` +
		`<process id="p"><startEvent id="start"/>` + body + `</process>` + strings.Join(roots, "") + `</definitions>`
}

func extensions(elements string) string {
	return "<extensionElements>" + elements + "</extensionElements>"
}

func timer(part, value string) string {
	return fmt.Sprintf("<timerEventDefinition><%s>%s</%[1]s></timerEventDefinition>", part, value)
}

// undoneBy makes the task "un"+id the compensation handler of id.
func undoneBy(id string) string {
	return strings.ReplaceAll(`<boundaryEvent id="ID_undo" attachedToRef="ID"><compensateEventDefinition/></boundaryEvent>
		<work id="unID" isForCompensation="true"/><association sourceRef="ID_undo" targetRef="unID"/>`, "ID", id)
}

// jsonFile makes a file whose process "p" starts at the first of nodes, on line 1, and has the end "end".
func jsonFile(nodes string) string {
	return `{"id": "p", "start": "start", "nodes": [{"id": "start", "type": "StartEvent"}, ` + nodes + `, {"id": "end", "type": "EndEvent"}]}`
}

const toEnd = `"outgoing_edges": [{"target": "end"}]`
