package files_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/steptable/steptable/orchestrator"
)

// mapped makes input and output mappings from "in name=value" and "out name=value".
func mapped(mappings ...string) string {
	s := "<c:inputOutput>"
	for _, m := range mappings {
		way, rest, _ := strings.Cut(m, " ")
		name, value, _ := strings.Cut(rest, "=")
		s += fmt.Sprintf(`<c:%sputParameter name="%s">%s</c:%[1]sputParameter>`, way, name, value)
	}
	return s + "</c:inputOutput>"
}

const (
	throwNo  = `<errorEventDefinition errorRef="no"/>`
	thrice   = `<loopCardinality>3</loopCardinality>`
	overList = `c:collection="xs" c:elementVariable="x"`
)

var afterADay = timer("timeDuration", "P1D")

func TestVariablesAndMappings(t *testing.T) {
	runPaths(t, map[string]path{
		"inputs are evaluated once, when the task opens": {
			file: bpmn(`<userTask id="u">` + extensions(mapped("in was=${v}", "out o=${was}")) + `</userTask>[[start u]]`),
			vars: `{"v": 1}`, actions: []action{{body: `{"v": 2}`}, {complete: "u"}}, ends: "DONE", payload: `{"v": 2, "o": 1}`,
		},
		"a result with an input's name stays local, and an output with it does not": {
			file:    bpmn(`<userTask id="u">` + extensions(mapped("in a=1", "in b=2", "out b=${a}")) + `</userTask>[[start u]]`),
			actions: []action{{complete: "u", body: `{"a": 5}`}}, ends: "DONE", payload: `{"b": 5}`,
		},
		"two branches in one sub-process have their own inputs": {
			file: bpmn(`<receiveTask id="w" messageRef="void"/>`+boundary("b", "w", `cancelActivity="false"`, `<messageEventDefinition messageRef="paid"/>`)+
				`<subProcess id="s">`+extensions(mapped("in x=${n}"))+`<userTask id="u"/><work id="a"/>[[u a]]</subProcess>[[start w]][[b s]]`, messages),
			actions: []action{{signal: "paid", body: `{"n": 1}`}, {signal: "paid", body: `{"n": 2}`}, {complete: "u"}, {complete: "u"}},
			ran:     "a(1) a(2)", ends: "WAITING", payload: `{"n": 2}`,
		},
		"outputs are written when a timer interrupts, but for those that read what was never set": {
			file: bpmn(`<userTask id="u">` + extensions(mapped("in a=${v}", "out kept=${a}", "out lost=${answer}")) + `</userTask>` +
				boundary("t", "u", "", afterADay) + `[[start u]]`),
			vars: `{"v": 1}`, actions: []action{{wait: day}}, ends: "DONE", payload: `{"v": 1, "kept": 1}`,
		},
		"outputs are written once if the task finishes": {
			file: bpmn(`<userTask id="u">` + extensions(mapped("out n=${n + 1}")) + `</userTask>` + boundary("t", "u", "", afterADay) + `[[start u]]`),
			vars: `{"n": 1}`, actions: []action{{complete: "u"}}, ends: "DONE", payload: `{"n": 2}`,
		},
		"outputs go from the inside out on an error": {
			file: bpmn(`<subProcess id="s">`+extensions(mapped("in mid=0", "out outer=${mid}"))+`<work id="reject">`+extensions(mapped("out mid=${7}"))+`</work></subProcess>`+
				boundary("e", "s", "", throwNo)+`[[start s]]`, messages),
			ran: "reject", ends: "DONE", payload: `{"outer": 7}`,
		},
		"an undo sees the inputs of its step after their scope has ended": {
			file: bpmn(`<subProcess id="s">` + extensions(mapped("in x=${5}")) + `<work id="a"/>` + undoneBy("a") + `</subProcess>` + compensated + `[[start s back]]`),
			vars: `{"x": 1}`, ran: "a(5) una(5)", ends: "DONE", payload: `{"x": 1}`,
		},
		"a boundary timer reads the inputs": {
			file:    bpmn(`<userTask id="u">` + extensions(mapped("in wait=P1D")) + `</userTask>` + boundary("t", "u", "", timer("timeDuration", "${wait}")) + `[[start u]]`),
			actions: []action{{wait: day}}, ends: "DONE", payload: `{}`,
		},
		"mappings on a timer": {
			file:    bpmn(`<intermediateCatchEvent id="t">` + extensions(mapped("in wait=P1D", "out waited=${wait}")) + timer("timeDuration", "${wait}") + `</intermediateCatchEvent>[[start t]]`),
			actions: []action{{wait: day}}, ends: "DONE", payload: `{"waited": "P1D"}`,
		},
		"computed keys": {
			file: bpmn(`<task id="a">` + extensions(mapped(`out m=<c:map><c:entry key="${k}">1</c:entry><c:entry key="x-${k}">2</c:entry></c:map>`)) + `</task>[[start a]]`),
			vars: `{"k": "key"}`, ends: "DONE", payload: `{"k": "key", "m": {"key": "1", "x-key": "2"}}`,
		},
		"a script in a mapping is a handler": {
			file: bpmn(`<work id="a">` + extensions(mapped(`in x=<c:script scriptFormat="groovy">40 + 1</c:script>`)) + `</work>[[start a]]`),
			ran:  "a.x a(41)", ends: "DONE",
		},
		"a script in a condition is a handler": {
			file: bpmn(`<exclusiveGateway id="g" default="g_b"/><work id="a"/><work id="b"/>[[start g b]]<sequenceFlow id="g_a" sourceRef="g" targetRef="a">
				<conditionExpression language="groovy">"${n}" != "0"</conditionExpression></sequenceFlow>`),
			vars: `{"n": 1}`, ran: "g_a.condition a", ends: "DONE",
		},
		"a bean call in a condition, and a trailing semicolon": {
			file: bpmn(`<exclusiveGateway id="g" default="g_b"/><work id="a"/><serviceTask id="b" c:expression="${bean.go(execution)};"/>[[start g b]][[g a|${bean.isBig(n)};]]`),
			vars: `{"n": 0}`, ran: "bean.isBig bean.go", ends: "DONE",
		},
		"a flow without a condition is taken in its turn": {
			file: bpmn(`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g a]][[g b|${true}]]`), ran: "a", ends: "DONE",
		},
		"a typed task is a handler": {
			file: bpmn(`<serviceTask id="m" c:type="mail">` + extensions(`<c:field name="x" expression="${to}"/>`) + `</serviceTask>[[start m]]`),
			vars: `{"to": "ann"}`, ran: "mail(ann)", ends: "DONE",
		},
		"a join that leads nowhere ends its branches, and what nothing leads to never runs": {
			file: bpmn(`<work id="a"/><work id="island"/><parallelGateway id="j"/>[[start a j]][[start j]]`), ran: "a", ends: "DONE",
		},
	})
}

func TestPasses(t *testing.T) {
	votes := `<userTask id="u" c:assignee="${x}">` + each(overList, "<completionCondition>${nrOfCompletedInstances == 2}</completionCondition>") + `</userTask>`
	runPaths(t, map[string]path{
		"parallel passes add to one number": {
			file: bpmn(`<serviceTask id="a" c:expression="${sum + loopCounter}" c:resultVariable="sum">` + each("", "<loopCardinality>60</loopCardinality>") + `</serviceTask>[[start a]]`),
			vars: `{"sum": 0}`, ends: "DONE", payload: `{"sum": 1770}`,
		},
		"so do passes that really run at once": {
			file: bpmn(`<serviceTask id="a" c:exclusive="false" c:expression="${sum + loopCounter}" c:resultVariable="sum">` + each("", "<loopCardinality>9</loopCardinality>") + `</serviceTask>[[start a]]`),
			vars: `{"sum": 0}`, ends: "DONE", payload: `{"sum": 36}`,
		},
		"a pass runs up to its wait before the next does, so its gateway reads its own result": {
			file: bpmn(`<subProcess id="s">` + each(overList, "") + `<work id="double"/><exclusiveGateway id="g" default="g_wrong"/><work id="a"/><work id="wrong"/>
				<userTask id="u" c:assignee="${x}"/>[[double g wrong]][[g a|${y == 2 * x}]][[a u]]</subProcess>[[start s]]`),
			vars: `{"xs": [1, 2, 3]}`, ran: "double(1) a(1) double(2) a(2) double(3) a(3)", ends: "WAITING", open: "u:1 u:2 u:3",
		},
		"a parked pass does not hold up the others": {
			file: bpmn(`<work id="a">` + extensions(mapped("in x=${x + 0}")) + each(overList, "") + `</work>[[start a]]`),
			vars: `{"xs": [1, "two", 3]}`, ran: "a(1) a(3)", ends: "FAILED",
		},
		"a finished pass's result stands when a timer stops the rest": {
			file:    bpmn(`<userTask id="u">` + each("", thrice) + `</userTask>` + boundary("t", "u", "", afterADay) + `[[start u]]`),
			actions: []action{{complete: "u", body: `{"veto": true}`}, {wait: day}}, ends: "DONE", payload: `{"veto": true}`,
		},
		"a pass sees what another has written": {
			file:    bpmn(`<subProcess id="s">` + each("", "<loopCardinality>2</loopCardinality>") + `<userTask id="u"/><work id="a"/>[[u a]]</subProcess>[[start s]]`),
			actions: []action{{complete: "u", body: `{"x": 9}`}, {complete: "u"}}, ran: "a(9) a(9)", ends: "DONE", payload: `{"x": 9}`,
		},
		"each pass has its own task": {
			file: bpmn(votes + `[[start u]]`), vars: `{"xs": ["a", "b", "c"]}`, actions: []action{{complete: "u"}}, ends: "WAITING", open: "u:b u:c",
		},
		"the completion condition withdraws the rest, and undoes nothing": {
			file: bpmn(votes + undoneBy("u") + `[[start u]]`), vars: `{"xs": ["a", "b", "c"]}`,
			actions: []action{{complete: "u"}, {complete: "u"}}, ends: "DONE", payload: `{"xs": ["a", "b", "c"]}`,
		},
		"passes that end together are counted one by one": {
			file: bpmn(`<subProcess id="s">` + each("", `<loopCardinality>4</loopCardinality><completionCondition>${nrOfCompletedInstances == 2}</completionCondition>`) +
				`<startEvent id="in"/><intermediateCatchEvent id="t">` + timer("timeDuration", "${loopCounter lt 3 ? 'P1D' : 'P9D'}") + `</intermediateCatchEvent>[[in t]]</subProcess>[[start s]]`),
			actions: []action{{wait: day}}, ends: "DONE", payload: `{}`,
		},
		"each message to the instance ends one pass": {
			file:    bpmn(`<receiveTask id="w" messageRef="paid">`+each("", "<loopCardinality>2</loopCardinality>")+`</receiveTask>[[start w]]`, messages),
			actions: []action{{signal: "paid"}, {signal: "paid"}}, ends: "DONE",
		},
		"counters in a sequential loop": {
			file: bpmn(`<work id="a">` + extensions(mapped("in x=${loopCounter}/${nrOfCompletedInstances}/${nrOfActiveInstances}/${nrOfInstances}")) +
				each(`isSequential="true"`, "<loopCardinality>2</loopCardinality>") + `</work>[[start a]]`),
			ran: "a(0/0/1/2) a(1/1/1/2)", ends: "DONE", payload: `{}`,
		},
		"a cancel undoes the finished passes with their own items": {
			file: bpmn(`<userTask id="u" c:assignee="${x}">` + each(overList, "") + `</userTask>` + undoneBy("u") + `[[start u]]`), vars: `{"xs": [1, 2, 3]}`,
			actions: []action{{complete: "u"}, {complete: "u"}, {cancel: true}}, ran: "unu(2) unu(1)", ends: "CANCELLED", payload: `{"xs": [1, 2, 3]}`,
		},
		"nested parallel loops": {
			file: bpmn(`<subProcess id="s">` + each(`c:collection="rows" c:elementVariable="row"`, "") + `<work id="a">` + each(`c:collection="row" c:elementVariable="x"`, "") + `</work></subProcess>[[start s]]`),
			vars: `{"rows": [[1, 2], [], [3, 4]]}`, ran: "a(1) a(2) a(3) a(4)", ends: "DONE", payload: `{"rows": [[1, 2], [], [3, 4]]}`,
		},
		"passes as children": {
			file: bpmn(`<work id="double" s:children="true">` + each(overList, "") + `</work>` + undoneBy("double") + compensated + `[[start double back]]`),
			vars: `{"xs": [3, 3]}`, ran: "double(3) double(3) undouble(3) undouble(3)", ends: "DONE",
		},
	})
}

func TestCalledProcesses(t *testing.T) {
	call := func(attributes, settings string) string {
		return `<callActivity id="call" calledElement="q" ` + attributes + `>` + extensions(settings) + `</callActivity>`
	}
	doubles := called("q", `<work id="double"/>[[qstart double]]`)
	books := called("q", `<work id="a"/>`+undoneBy("a")+`<userTask id="w"/>[[qstart a w]]`)
	fails := called("q", `<work id="double"/>`+undoneBy("double")+`<endEvent id="e">`+throwNo+`</endEvent>[[qstart double e]]`)
	escalates := called("q", `<work id="double"/><intermediateThrowEvent id="e"><escalationEventDefinition escalationRef="late"/></intermediateThrowEvent>
		<work id="after"/><userTask id="w"/>[[qstart double e after w]]`)
	const passes = `<c:in source="n" target="x"/><c:out source="y" target="twice"/>`
	runPaths(t, map[string]path{
		"a computed called element": {
			file: bpmn(`<callActivity id="call" calledElement="${which}">`+extensions(passes)+`</callActivity>[[start call]]`, doubles),
			vars: `{"which": "q", "n": 1}`, ran: "double(1)", ends: "DONE", payload: `{"which": "q", "n": 1, "twice": 2}`,
		},
		"a computed called element that is no name": {
			file: bpmn(`<callActivity id="call" calledElement="${which}"/>[[start call]]`), vars: `{"which": null}`, ends: "FAILED", says: "needs a name",
		},
		"inputs are not passed, and passed variables do not see each other": {
			file: bpmn(call("", mapped("in hidden=1")+`<c:in source="x" target="n"/><c:in source="n" target="x"/><c:out variables="all"/>`)+`[[start call]]`, doubles),
			vars: `{"x": 1, "n": 2}`, ran: "double(2)", ends: "DONE", payload: `{"x": 2, "n": 1, "y": 4}`,
		},
		"local variables in and out": {
			file: bpmn(call("", mapped("in x=${n}", "out got=${y}")+`<c:in variables="all" local="true"/><c:out variables="all" local="true"/>`)+`[[start call]]`, doubles),
			vars: `{"n": 2}`, ran: "double(2)", ends: "DONE", payload: `{"n": 2, "got": 4}`,
		},
		"a variable-mapping class": {
			file: bpmn(call(`c:variableMappingClass="Mapper"`, "")+`[[start call]]`, doubles), vars: `{"n": 2}`,
			ran: "Mapper.mapInputVariables double(2) Mapper.mapOutputVariables", ends: "DONE", payload: `{"n": 2, "theirs": {"x": 2, "y": 4}}`,
		},
		"a caught error brings the results, and undoes nothing": {
			file: bpmn(call("", passes)+boundary("b", "call", "", throwNo)+`[[start call]]`, fails, messages),
			vars: `{"n": 2}`, ran: "double(2)", ends: "DONE", payload: `{"n": 2, "twice": 4}`,
		},
		"the caller can then compensate": {
			file: bpmn(call("", passes)+boundary("b", "call", "", throwNo)+compensated+`[[start call]][[b back]]`, fails, messages),
			vars: `{"n": 2}`, ran: "double(2) undouble(2)", ends: "DONE",
		},
		"an error that is caught two processes up": {
			file: bpmn(`<callActivity id="outer" calledElement="m">`+extensions(`<c:in variables="all"/><c:out variables="all"/>`)+`</callActivity>`+
				boundary("b", "outer", "", throwNo)+`[[start outer]]`, called("m", call("", passes)+`[[mstart call]]`), fails, messages),
			vars: `{"n": 2}`, ran: "double(2)", ends: "DONE", payload: `{"n": 2, "twice": 4}`,
		},
		"an error that nobody catches undoes both": {
			file: bpmn(call("", passes)+boundary("t", "call", "", afterADay)+`[[start call]]`, fails, messages),
			vars: `{"n": 2}`, ran: "double(2) undouble(2)", ends: "COMPENSATED",
		},
		"a timer stops the called process without undo": {
			file:    bpmn(call("", "")+boundary("t", "call", "", afterADay)+`<userTask id="u"/>[[start call]][[t u]]`, books),
			actions: []action{{wait: day}}, ran: "a", ends: "WAITING", open: "u",
		},
		"a later cancel undoes it": {
			file:    bpmn(call("", "")+boundary("t", "call", "", afterADay)+`<userTask id="u"/>[[start call]][[t u]]`, books),
			actions: []action{{wait: day}, {cancel: true}}, ran: "a una", ends: "CANCELLED",
		},
		"an escalation that interrupts stops the called process where it was thrown": {
			file: bpmn(call("", passes)+boundary("b", "call", "", `<escalationEventDefinition/>`)+`<userTask id="u"/>[[start call]][[b u]]`, escalates, messages),
			vars: `{"n": 2}`, ran: "double(2)", ends: "WAITING", open: "u", payload: `{"n": 2, "twice": 4}`,
		},
		"one that does not lets it go on": {
			file: bpmn(call("", passes)+boundary("b", "call", `cancelActivity="false"`, `<escalationEventDefinition/>`)+`<userTask id="u"/>[[start call]][[b u]]`, escalates, messages),
			vars: `{"n": 2}`, ran: "double(2) after(2)", ends: "WAITING", open: "u w", payload: `{"n": 2, "twice": 4}`,
		},
	})
}

func TestRepairsInsideALoop(t *testing.T) {
	version := func(inputs, after string) string {
		return bpmn(`<subProcess id="s">` + each(overList, "") + `<userTask id="u" c:assignee="${x}">` + extensions(inputs) + `</userTask><work id="` + after + `"/>[[u ` + after + `]]</subProcess>[[start s]]`)
	}
	r := newRig(t)
	r.record("old", "new")
	r.deploy(version("", "old"))
	must(r.process().Start(t.Context(), "k", []byte(`{"xs": ["a", "b", "c"]}`)))
	id := r.rest("k").ID
	repair := func(action orchestrator.Action) {
		must(r.Repair(t.Context(), id, orchestrator.Repair{Action: action, Actor: "ann", Reason: "a test", Revision: orchestrator.AnyRevision}))
		r.AwaitIdle()
	}
	migrate := func(source string) int {
		r.deploy(source)
		must(r.Migrate(t.Context(), orchestrator.Migration{Filter: orchestrator.Filter{Process: "p"}, Actor: "ann", Reason: "a test"}, nil))
		return r.rest("k").ProcessVersion
	}
	if got := migrate(version(mapped("in note=1"), "new")); got != 1 {
		t.Errorf("an open task was given inputs that were never evaluated, on version %d", got)
	}
	if got := migrate(version("", "new")); got != 3 {
		t.Errorf("it is on version %d", got)
	}
	repair(orchestrator.ActionPause)
	r.take(action{complete: "u"})
	r.take(action{complete: "u"})
	repair(orchestrator.ActionResume)
	repair(orchestrator.ActionSkip)
	if got := r.rest("k"); got.Status != orchestrator.StatusDone || r.calls() != "new(a) new(b) new(c)" {
		t.Errorf("ran %q and is %s", r.calls(), got.Status)
	}
}
