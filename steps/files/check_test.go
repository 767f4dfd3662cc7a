package files_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/steptable/steptable/steps/files"
)

// matches checks that there is one finding for each wanted beginning, and no other.
func matches(t *testing.T, got []files.Finding, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(f files.Finding, prefix string) bool { return strings.HasPrefix(f.String(), prefix) }) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

var faultyFiles = map[string][]string{
	"empty":          {" \n", "the file is empty"},
	"neither":        {"id: p", "line 1: the file begins with"},
	"large":          {strings.Repeat(" ", files.MaxBytes+1), "the file is larger than 4 MiB"},
	"misspelt field": {"\n" + jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a",`+"\n"+`"retries": 3, `+toEnd+`}`), `line 3: "a": the field "retries" has no meaning here`},
	"quoted number":  {jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a", "retry": {"attempts": "3"}, ` + toEnd + `}`), `line 1: "a": "attempts" must be a whole number`},
	"cut XML":        {"<a>\n<b>", "line 2: cannot read the file: it is not well-formed"},
	"same id":        {bpmn("<task id='a'/>\n<task id='a'/>"), `line 2: "a": has the same id as the task on line 1`},
}

func TestFaults(t *testing.T) {
	for name, c := range faultyFiles {
		t.Run(name, func(t *testing.T) {
			matches(t, files.Check([]byte(c[0])).Faults, c[1:]...)
			file, err := files.Load([]byte(c[0]))
			if refusal, ok := errors.AsType[*files.Error](err); !ok || file != nil || len(refusal.Faults) != len(c)-1 {
				t.Errorf("Load = %v, %v", file, err)
			}
		})
	}
}

func TestReportListsWhatTheFileNeeds(t *testing.T) {
	file := load(t, bpmn(`
		<serviceTask id="a" c:delegateExpression="${charge}"/>
		<sendTask id="b" c:expression="#{mailer.send(execution, address)}"/>
		<businessRuleTask id="c" c:decisionRef="risk" c:resultVariable="risk"/>
		<serviceTask id="d">`+extensions(`<z:taskDefinition type="ship"/>`)+`<multiInstanceLoopCharacteristics c:collection="boxes"/></serviceTask>
		<serviceTask id="e" c:type="external" c:topic="print"/>
		<userTask id="f" c:assignee="${org.managerOf(owner)}"/>
		<callActivity id="g" calledElement="audit"/>
		<serviceTask id="h">`+extensions(`<c:connector><c:connectorId>http-connector</c:connectorId><c:inputOutput>
			<c:inputParameter name="url">https://Ledger.test:443/entries/${id}</c:inputParameter>
			<c:inputParameter name="method">GET</c:inputParameter></c:inputOutput></c:connector>`)+`</serviceTask>
		[[start a b c d e f g h]]`))
	got := [][]string{file.Processes, file.Handlers, file.RequiredHandlers(), file.Decides, file.Topics, file.Calls, file.Hosts}
	want := [][]string{{"p"}, {"charge", "mailer.send", "org.managerOf", "risk", "ship"}, {"charge", "mailer.send", "org.managerOf", "ship"}, {"risk"}, {"print"}, {"audit"}, {"https://ledger.test"}}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	matches(t, file.Warnings)
}
