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
	"empty":    {" \n", "the file is empty"},
	"neither":  {"id: p", "line 1: the file begins with"},
	"large":    {strings.Repeat(" ", files.MaxBytes+1), "the file is larger than 4 MiB"},
	"not BPMN": {"<html/>", "line 1: the file is not BPMN 2.0"},
	"entities": {"<!DOCTYPE d [<!ENTITY a 'aa'>]>\n" + bpmn(`<task id="&a;"/>`), "line 1: cannot read the file: it has a DOCTYPE"},
	"deep XML": {strings.Repeat("<a>", 100), "line 1: cannot read the file: it has more than"},
	"cut XML":  {"<a>\n<b>", "line 2: cannot read the file: it is not well-formed"},
	"Latin-1":  {"<a>\n<b c='\xe9'/></a>", "line 2: cannot read the file: it is not valid UTF-8"},
	"same id":  {bpmn("<task id='a'/>\n<task id='a'/>"), `line 2: "a": has the same id as the task on line 1`},
	"every fault at once": {
		bpmn(`<work id="a">` + extensions(`<c:executionListener event="end" class="x"/>`) + `</work>
			<intermediateCatchEvent id="b"><signalEventDefinition/></intermediateCatchEvent>
			<exclusiveGateway id="g"/><endEvent id="end"/>[[start a b g]]
			[[g end|${b[0].decide()}]]
			<work id="island"/>
			<subProcess id="watch" triggeredByEvent="true"/>`),
		`line 1: "a": camunda:executionListener is not supported here; put a service task`,
		`line 2: "b": the signal intermediateCatchEvent is not supported; use a message`,
		`line 4: "g_end": cannot use the condition "${b[0].decide()}": it calls the method decide`,
		`line 5: "island": can never be reached`,
		`line 6: "watch": an event sub-process is not supported`,
	},
	"unknown extension": {bpmn(`<work id="a" c:skipExpression="${x}"/>[[start a]]`), `line 1: "a": camunda:skipExpression is not supported here`},
	"undeclared prefix": {bpmn(`<userTask id="a" camunda:assignee="ann"/>[[start a]]`), `line 1: "a": camunda:assignee has a prefix that the file does not declare`},
	"standard loop":     {bpmn(`<work id="a"><standardLoopCharacteristics/></work>[[start a]]`), `line 1: "a": standardLoopCharacteristics is not supported`},
	"start quantity":    {bpmn(`<work id="a" startQuantity="2"/>[[start a]]`), `line 1: "a": startQuantity="2" is not supported`},
	"dangling flow":     {bpmn(`[[start gone]]`), `line 1: "start_gone": leads from "start" to "gone"`},
	"no way to an end":  {bpmn(`<work id="a"/>` + "\n" + `<work id="b"/><work id="c"/>[[start a b c b]]`), `line 2: "b": is on a loop with no way to an end`},
	"loop with no step": {
		bpmn(`<task id="a"/><exclusiveGateway id="g" default="g_end"/><endEvent id="end"/>[[start a g end]][[g a|${x}]]`),
		`line 1: "g": is on a loop that can go round with no step`,
	},
	"join after a choice, after a sound fork": {
		bpmn(`<parallelGateway id="fork"/><work id="a"/><work id="b"/><parallelGateway id="sound"/>[[start fork a sound g]][[fork b sound]]
			<exclusiveGateway id="g" default="g_d"/><work id="c"/><work id="d"/><parallelGateway id="join"/><endEvent id="end"/>[[g c|${x}]][[g d join end]][[c join]]`),
		`line 2: "join": is a join that can never fire`,
	},
	"loop into a join": {
		bpmn(`<parallelGateway id="join"/><work id="a"/><exclusiveGateway id="g" default="g_end"/><endEvent id="end"/>[[start join a g end]][[g join|${x}]]`),
		`line 1: "join": is a join that can never fire`,
	},
	"no conditions":      {bpmn(`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g a]][[g b]]`), `line 1: "g": cannot choose`},
	"parallel condition": {bpmn(`<parallelGateway id="g"/><work id="a"/>[[start g]][[g a|${x}]]`), `line 1: "g_a": has a condition, but a parallel gateway`},
	"bad duration":       {bpmn(`<intermediateCatchEvent id="a">` + timer("timeDuration", "P") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "P" is not a duration`},
	"endless duration":   {bpmn(`<intermediateCatchEvent id="a">` + timer("timeDuration", "P300Y") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "P300Y" is more than 100 years`},
	"date with no zone":  {bpmn(`<intermediateCatchEvent id="a">` + timer("timeDate", "2031-01-02T09:00:00") + `</intermediateCatchEvent>[[start a]]`), `line 1: "a": cannot use the timer: "2031-01-02T09:00:00" is not a date and time with a zone`},
	"numbered weekday":   {bpmn(`<startEvent id="a">` + timer("timeCycle", "0 0 9 ? * 2") + `</startEvent>`), `line 1: "a": cannot start on the cycle "0 0 9 ? * 2": engines number`},
	"lone handler":       {bpmn(`<work id="a" isForCompensation="true"/>`), `line 1: "a": is marked for compensation`},
	"link to nowhere":    {bpmn(`<intermediateThrowEvent id="a"><linkEventDefinition name="x"/></intermediateThrowEvent>[[start a]]`), `line 1: "a": throws the link "x", which 0 events catch`},

	"trailing comma": {"{\n\"id\": \"p\",\n}", "line 3: cannot read the file: invalid character '}'"},
	"deep JSON":      {`{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}", "line 1: cannot read the file: it is nested more than 64 deep"},
	"misspelt field": {"\n" + jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a",`+"\n"+`"retries": 3, `+toEnd+`}`), `line 3: "a": the field "retries" has no meaning here`},
	"field twice":    {jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a", "handler_ref": "b", ` + toEnd + `}`), `line 1: "a": has the field "handler_ref" twice`},
	"quoted number":  {jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a", "retry": {"attempts": "3"}, ` + toEnd + `}`), `line 1: "a": "attempts" must be a whole number`},
	"dead end":       {jsonFile("\n" + `{"id": "a", "type": "ServiceTask", "handler_ref": "a"}` + "\n"), `line 2: "a": has no way to an end`, `line 3: "end": can never be reached`},
	"wrong expected": {
		jsonFile(`{"id": "fork", "type": "ParallelGateway", "mode": "fork", "outgoing_edges": [{"target": "a"}, {"target": "join"}]},
			{"id": "a", "type": "ServiceTask", "handler_ref": "a", "outgoing_edges": [{"target": "join"}]},
			{"id": "join", "type": "ParallelGateway", "mode": "join", "expected": 3, ` + toEnd + `}`),
		`line 3: "join": expects 3 branches, but 2 edges lead to it`,
	},
	"bad form":           {jsonFile(`{"id": "a", "type": "UserTask", "form": {"type": "record"}, ` + toEnd + `}`), `line 1: "a": "form" is not a valid JSON Schema`},
	"URL with no scheme": {jsonFile(`{"id": "a", "type": "ServiceTask", "http": {"url": "billing/charge"}, ` + toEnd + `}`), `line 1: "a": has the URL "billing/charge"`},
	"terminal codes":     {jsonFile(`{"id": "a\u001b[2J", "type": "ServiceTask", ` + toEnd + `}`), `line 1: "a [2J": does nothing`, `line 1: the name of step 2`},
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

func TestWarnings(t *testing.T) {
	file := load(t, bpmn(`<userTask id="a"/>
		<scriptTask id="b" scriptFormat="groovy"><script>x = 1</script></scriptTask>
		<exclusiveGateway id="g"/><endEvent id="end"/>[[start a b g end]][[g a|${x}]]
		<textAnnotation id="note"><text>ignored</text></textAnnotation>`))
	matches(t, file.Warnings,
		`line 1: "a": is a task with nobody to do it`,
		`line 2: "b": is a script, which is not run; the handler "b" runs`,
		`line 3: "g_end": has no condition, so it is taken when no other is`)
}

func TestTwoBranchesInOneLoopAreAWarning(t *testing.T) {
	joinedBy := func(gateway string) *files.File {
		return load(t, bpmn(`<parallelGateway id="f"/><work id="a"/><work id="b"/><`+gateway+` id="j"/>
			<work id="c">`+each(`isSequential="true" c:collection="xs"`, "")+`</work>[[start f a j c]][[f b j]]`))
	}
	matches(t, joinedBy("exclusiveGateway").Warnings, `line 2: "c": may be entered by a second branch`)
	matches(t, joinedBy("inclusiveGateway").Warnings)
	matches(t, joinedBy("parallelGateway").Warnings)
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
	got := [][]string{file.Processes, file.Handlers, file.Topics, file.Calls, file.Hosts}
	want := [][]string{{"p"}, {"charge", "mailer.send", "org.managerOf", "risk", "ship"}, {"print"}, {"audit"}, {"https://ledger.test"}}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	matches(t, file.Warnings)
}
