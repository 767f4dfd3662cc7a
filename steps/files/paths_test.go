package files_test

import "time"

// path is a file, and what one instance of it must do.
type path struct {
	file, vars string
	// actions are taken in turn, each when the instance rests.
	actions []action
	// ran lists the handlers in the order of their calls, each with the variable "x" if that was set.
	ran string
	// ends is the status, and payload the variables at that point, if given.
	ends, payload string
	// open lists the open tasks in sorted order, each as its step and its people with colons between.
	open string
	// says is part of the error of a parked instance.
	says string
}

// action lets time pass. It then sends a signal, completes the first open task at a
// step, cancels the instance or, given only a body, edits the payload.
type action struct {
	signal, complete, body string
	cancel                 bool
	wait                   time.Duration
}

const (
	day      = 24 * time.Hour
	messages = `<message id="paid" name="paid"/><message id="void" name="void"/><error id="no" errorCode="no"/>` +
		`<signal id="alarm" name="alarm"/><escalation id="late" escalationCode="late"/>`
)

func each(attributes, body string) string {
	return `<multiInstanceLoopCharacteristics ` + attributes + `>` + body + `</multiInstanceLoopCharacteristics>`
}

func boundary(id, host, attributes, definition string) string {
	return `<boundaryEvent id="` + id + `" attachedToRef="` + host + `" ` + attributes + `>` + definition + `</boundaryEvent>`
}

var (
	choice = bpmn(`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g]][[g a|${n > 1}]][[g b|= n = 1]]`)

	inclusive = bpmn(`<inclusiveGateway id="g" default="g_c"/><work id="a"/><receiveTask id="b" messageRef="paid"/><work id="c"/>
		<inclusiveGateway id="merge"/><work id="d"/>[[start g c merge d]][[g a|${n > 0}]][[g b|${n > 1}]][[a merge]][[b merge]]`, messages)

	race = bpmn(`<eventBasedGateway id="g"/><intermediateCatchEvent id="m"><messageEventDefinition messageRef="paid"/></intermediateCatchEvent>
		<intermediateCatchEvent id="t">`+timer("timeDuration", "P1D")+`</intermediateCatchEvent><work id="a"/><work id="b"/>[[start g m a]][[g t b]]`, messages)

	watched = bpmn(`<receiveTask id="w" messageRef="paid"/><work id="a"/><work id="remind"/><work id="late"/><work id="voided"/>`+
		boundary("r", "w", `cancelActivity="false"`, timer("timeCycle", "R2/P1D"))+boundary("t", "w", "", timer("timeDuration", "P7D"))+
		boundary("v", "w", "", `<messageEventDefinition messageRef="void"/>`)+`[[start w a]][[r remind]][[t late]][[v voided]]`, messages)

	compensated = `<intermediateThrowEvent id="back"><compensateEventDefinition/></intermediateThrowEvent>`
)

// The handler "reject" rejects with "no", "count" adds one to n, and "double" returns y = 2x.
var paths = map[string]path{
	"first true condition": {file: choice, vars: `{"n": 2}`, ran: "a", ends: "DONE"},
	"FEEL condition":       {file: choice, vars: `{"n": 1}`, ran: "b", ends: "DONE"},
	"no true condition":    {file: choice, vars: `{"n": 0}`, ends: "FAILED", says: "no condition"},
	"missing variable":     {file: choice, vars: `{}`, ends: "FAILED", says: `the condition ${n > 1}: the variable "n" is not set`},
	"text for a number":    {file: choice, vars: `{"n": "2"}`, ran: "a", ends: "DONE"},

	"inclusive default":       {file: inclusive, vars: `{"n": 0}`, ran: "c d", ends: "DONE"},
	"inclusive merge waits":   {file: inclusive, vars: `{"n": 2}`, ran: "a", ends: "WAITING"},
	"inclusive merge goes on": {file: inclusive, vars: `{"n": 2}`, actions: []action{{signal: "paid"}}, ran: "a d", ends: "DONE"},
	"parallel join": {
		file: bpmn(`<parallelGateway id="f"/><work id="a"/><parallelGateway id="j"/><work id="b"/>[[start f a j b]][[f j]]`),
		ran:  "a b", ends: "DONE",
	},
	"implicit split and merge": {file: bpmn(`<task id="t"/><task id="u"/><work id="a"/>[[start t a]][[start u a]]`), ran: "a a", ends: "DONE"},
	"conditional flows out of a task, in a loop": {
		file: bpmn(`<work id="count" default="count_a"/><work id="a"/>[[start count a]][[count count|${n lt 3}]]`),
		vars: `{"n": 0}`, ran: "count count count a", ends: "DONE", payload: `{"n": 3}`,
	},
	"link": {
		file: bpmn(`<intermediateThrowEvent id="out"><linkEventDefinition name="L"/></intermediateThrowEvent>
			<intermediateCatchEvent id="in"><linkEventDefinition name="L"/></intermediateCatchEvent><work id="a"/>[[start out]][[in a]]`),
		ran: "a", ends: "DONE",
	},

	"message wins a race": {file: race, actions: []action{{signal: "paid", body: `{"x": 7}`}}, ran: "a(7)", ends: "DONE", payload: `{"x": 7}`},
	"timer wins a race":   {file: race, actions: []action{{wait: day}}, ran: "b", ends: "DONE"},
	"reminders, then a timeout": {
		file: watched, actions: []action{{wait: day}, {wait: day}, {wait: day}, {wait: 4 * day}}, ran: "remind remind late", ends: "DONE",
	},
	"message boundary": {file: watched, actions: []action{{signal: "void"}}, ran: "voided", ends: "DONE"},
	"computed timer": {
		file: bpmn(`<intermediateCatchEvent id="t">` + timer("timeDuration", "P${days}D") + `</intermediateCatchEvent>
			<intermediateCatchEvent id="u">` + timer("timeDuration", "P1M") + `</intermediateCatchEvent><work id="a"/><work id="b"/>[[start t a u b]]`),
		vars: `{"days": 3}`, actions: []action{{wait: 3 * day}, {wait: 27 * day}}, ran: "a", ends: "WAITING",
	},

	"the error with the code is caught before the one for all": {
		file: bpmn(`<work id="reject"/><work id="a"/><work id="b"/>`+boundary("all", "reject", "", `<errorEventDefinition/>`)+
			boundary("one", "reject", "", `<errorEventDefinition errorRef="no" c:errorCodeVariable="x"/>`)+`[[start reject]][[all a]][[one b]]`, messages),
		ran: "reject b(no)", ends: "DONE",
	},
	"a caught error end undoes nothing": {
		file: bpmn(`<subProcess id="s"><work id="a"/>`+undoneBy("a")+`<endEvent id="e"><errorEventDefinition errorRef="no"/></endEvent>[[a e]]</subProcess>
			<work id="b"/>`+boundary("caught", "s", "", `<errorEventDefinition errorRef="no"/>`)+`[[start s]][[caught b]]`, messages),
		ran: "a b", ends: "DONE",
	},
	"an uncaught error undoes the instance": {
		file: bpmn(`<work id="a"/><work id="b"/><work id="reject"/>` + undoneBy("a") + undoneBy("b") + `[[start a b reject]]`),
		ran:  "a b reject unb una", ends: "COMPENSATED",
	},
	"compensation of one activity": {
		file: bpmn(`<work id="a"/><work id="b"/><work id="c"/>` + undoneBy("a") + undoneBy("b") +
			`<intermediateThrowEvent id="back"><compensateEventDefinition activityRef="a"/></intermediateThrowEvent>[[start a b back c]]`),
		ran: "a b una c", ends: "DONE",
	},
	"compensation of a sub-process": {
		file: bpmn(`<subProcess id="s"><work id="a"/></subProcess>` + undoneBy("s") + compensated + `[[start s back]]`),
		ran:  "a uns", ends: "DONE",
	},
	"terminate ends only its sub-process": {
		file: bpmn(`<subProcess id="s"><startEvent id="in"/><receiveTask id="w"/><endEvent id="t"><terminateEventDefinition/></endEvent>[[in w]][[in t]]</subProcess>
			<work id="a"/><receiveTask id="v"/><endEvent id="all"><terminateEventDefinition/></endEvent>[[start s a all]][[start v]]`),
		ran: "a", ends: "DONE",
	},

	"Camunda 7 mappings": {
		file: bpmn(`<work id="double">` + extensions(`<c:inputOutput><c:inputParameter name="x">${order.total}</c:inputParameter>
			<c:outputParameter name="note">${x} twice is ${y}</c:outputParameter></c:inputOutput>`) + `</work>[[start double]]`),
		vars: `{"order": {"total": 4}}`, ran: "double(4)", ends: "DONE", payload: `{"order": {"total": 4}, "y": 8, "note": "4 twice is 8"}`,
	},
	"Camunda 8 mappings": {
		file: bpmn(`<serviceTask id="a">` + extensions(`<z:taskDefinition type="double"/><z:ioMapping><z:input source="= order.total" target="x"/>
			<z:output source="= y + 0.1" target="order.due"/></z:ioMapping>`) + `</serviceTask>[[start a]]`),
		vars: `{"order": {"total": 4}}`, ran: "double(4)", ends: "DONE", payload: `{"order": {"total": 4, "due": 8.1}}`,
	},
	"expressions and result variables": {
		file: bpmn(`<serviceTask id="a" c:expression="${execution.setVariable('x', big + 1)}"/>
			<businessRuleTask id="b" c:decisionRef="count" c:resultVariable="verdict"/>[[start a b]]`),
		vars: `{"big": 9007199254740992, "n": 1}`, ran: "count(9007199254740993)", ends: "DONE",
		payload: `{"big": 9007199254740992, "n": 1, "x": 9007199254740993, "verdict": {"n": 2}}`,
	},
	"a sub-process's inputs stay inside it": {
		file: bpmn(`<subProcess id="s">` + extensions(`<z:ioMapping><z:input source="=5" target="x"/><z:output source="=x" target="was"/></z:ioMapping>`) +
			`<work id="a"/></subProcess><work id="b"/>[[start s b]]`),
		vars: `{"x": 1}`, ran: "a(5) b(1)", ends: "DONE", payload: `{"x": 1, "was": 5}`,
	},
	"call activity": {
		file: bpmn(`<callActivity id="call" calledElement="q">`+extensions(`<c:in source="n" target="x"/><c:out source="y" target="twice"/>`)+
			`</callActivity>[[start call]]`, `<process id="q"><startEvent id="qs"/><serviceTask id="qd" c:class="double"/><sequenceFlow sourceRef="qs" targetRef="qd"/></process>`),
		vars: `{"n": 3}`, ran: "double(3)", ends: "DONE", payload: `{"n": 3, "twice": 6}`,
	},

	"sequential passes see each other, until the completion condition": {
		file: bpmn(`<work id="count">` + each(`isSequential="true" c:collection="xs" c:elementVariable="x"`, `<completionCondition>${n == 2}</completionCondition>`) + `</work>[[start count]]`),
		vars: `{"xs": [7, 8, 9], "n": 0}`, ran: "count(7) count(8)", ends: "DONE", payload: `{"xs": [7, 8, 9], "n": 2}`,
	},
	"each sequential pass is undone with its own element": {
		file: bpmn(`<work id="a">` + each(`isSequential="true" c:collection="${xs}" c:elementVariable="x"`, "") + `</work>` + undoneBy("a") + compensated + `[[start a back]]`),
		vars: `{"xs": [{"p": 1}, {"q": 2}]}`, ran: "a(map[p:1]) a(map[q:2]) una(map[q:2]) una(map[p:1])", ends: "DONE", payload: `{"xs": [{"p": 1}, {"q": 2}]}`,
	},
	"nested loops": {
		file: bpmn(`<subProcess id="s">` + each(`isSequential="true" c:collection="rows" c:elementVariable="row"`, "") +
			`<work id="a">` + each(`isSequential="true" c:collection="row" c:elementVariable="x"`, "") + `</work></subProcess>[[start s]]`),
		vars: `{"rows": [[1, 2], [], [3]]}`, ran: "a(1) a(2) a(3)", ends: "DONE",
	},
	"parallel passes fill an output collection": {
		file: bpmn(`<work id="double">` + each("", extensions(`<z:loopCharacteristics inputCollection="=xs" inputElement="x" outputCollection="ys" outputElement="=y * loopCounter"/>`)) + `</work>[[start double]]`),
		vars: `{"xs": [3, 3]}`, ran: "double(3) double(3)", ends: "DONE", payload: `{"xs": [3, 3], "y": 6, "ys": [6, 12]}`,
	},
	"parallel passes are undone": {
		file: bpmn(`<work id="a">` + each(`c:collection="xs" c:elementVariable="x"`, "") + `</work>` + undoneBy("a") + compensated + `[[start a back]]`),
		vars: `{"xs": [4, 4]}`, ran: "a(4) a(4) una(4) una(4)", ends: "DONE",
	},
	"the completion condition stops the other passes": {
		file: bpmn(`<subProcess id="s">` + each("", `<loopCardinality>3</loopCardinality><completionCondition>${nrOfCompletedInstances == 1}</completionCondition>`) +
			`<intermediateCatchEvent id="t">` + timer("timeDuration", "P${loopCounter + 1}D") + `</intermediateCatchEvent><startEvent id="in"/><work id="a"/>[[in t a]]</subProcess><work id="b"/>[[start s b]]`),
		actions: []action{{wait: day}}, ran: "a b", ends: "DONE", payload: `{}`,
	},
	"no items":       {file: bpmn(`<work id="a">` + each(`c:collection="xs"`, "") + `</work><work id="b"/>[[start a b]]`), vars: `{"xs": []}`, ran: "b", ends: "DONE"},
	"too many items": {file: bpmn(`<work id="a">` + each("", `<loopCardinality>${n}</loopCardinality>`) + `</work>[[start a]]`), vars: `{"n": 999999999}`, ends: "FAILED", says: "the limit is 10000"},

	"JSON wait, reminder, timeout and undo": {
		file: jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a", "inputs": {"x": "n * 100"}, "undo": {"handler_ref": "una"}, "outgoing_edges": [{"target": "w"}]},
			{"id": "w", "type": "Wait", "signal": "paid", ` + toEnd + `, "events": [{"after": "P1D", "interrupting": false, "target": "r"}, {"after": "P2D", "target": "no"}]},
			{"id": "r", "type": "ServiceTask", "handler_ref": "remind", ` + toEnd + `}, {"id": "no", "type": "EndEvent", "reject": "late"}`),
		vars: `{"n": 19.99}`, actions: []action{{wait: day}, {wait: day}}, ran: "a(1999) remind una", ends: "COMPENSATED",
	},
	"JSON signal, condition and rejection": {
		file: jsonFile(`{"id": "w", "type": "Wait", "signal": "paid", "result_variable": "how", "outgoing_edges": [{"target": "g"}]},
			{"id": "g", "type": "ExclusiveGateway", "outgoing_edges": [{"target": "end", "condition": {"type": "Default"}},
				{"target": "r", "condition": {"type": "VariableEq", "variable": "how", "value": "${cash}"}}]},
			{"id": "r", "type": "ServiceTask", "handler_ref": "reject", "events": [{"rejection": "*", "target": "a"}], ` + toEnd + `},
			{"id": "a", "type": "ServiceTask", "handler_ref": "a", ` + toEnd + `}`),
		actions: []action{{signal: "paid", body: `"${cash}"`}}, ran: "reject a", ends: "DONE",
	},
}
