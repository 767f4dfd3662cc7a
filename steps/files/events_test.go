package files_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/orchestrator"
)

// handlerOn makes an event sub-process whose start event is named id+"start".
func handlerOn(id, attributes, definition, body string) string {
	return `<subProcess id="` + id + `" triggeredByEvent="true"><startEvent id="` + id + `start" ` + attributes + `>` + definition + `</startEvent>` + body + `</subProcess>`
}

func when(attributes, condition string) string {
	return `<conditionalEventDefinition ` + attributes + `><condition>` + condition + `</condition></conditionalEventDefinition>`
}

const (
	onPaid  = `<messageEventDefinition messageRef="paid"/>`
	onAlarm = `<signalEventDefinition signalRef="alarm"/>`
	onLate  = `<escalationEventDefinition escalationRef="late"/>`
	beside  = `isInterrupting="false"`
	stays   = `cancelActivity="false"`
)

func TestEventSubProcesses(t *testing.T) {
	runPaths(t, map[string]path{
		"an interrupting one takes the place of its scope's work, and the scope goes on": {
			file:    bpmn(`<subProcess id="s"><userTask id="u"/>`+handlerOn("h", "", onPaid, `<work id="a"/>[[hstart a]]`)+`</subProcess><work id="b"/>[[start s b]]`, messages),
			actions: []action{{signal: "paid", body: `{"x": 1}`}}, ran: "a(1) b(1)", ends: "DONE",
		},
		"one that does not interrupt runs each time, and the process waits for it": {
			file:    bpmn(`<userTask id="u"/>`+handlerOn("h", beside, onPaid, `<userTask id="v"/>[[hstart v]]`)+`[[start u]]`, messages),
			actions: []action{{signal: "paid"}, {signal: "paid"}, {complete: "u"}}, ends: "WAITING", open: "v v",
		},
		"a timer cycle": {
			file:    bpmn(`<userTask id="u"/>` + handlerOn("h", beside, timer("timeCycle", "R2/P1D"), `<work id="a"/>[[hstart a]]`) + `[[start u]]`),
			actions: []action{{wait: day}, {wait: day}, {wait: day}, {complete: "u"}}, ran: "a a", ends: "DONE",
		},
		"an error's handler compensates the process, and reads the code and message": {
			file: bpmn(`<work id="a"/><work id="explain"/>` + undoneBy("a") +
				handlerOn("h", "", `<errorEventDefinition c:errorCodeVariable="code" c:errorMessageVariable="why"/>`, compensated+`[[hstart back]]`) + `[[start a explain]]`),
			ran: "a explain una", ends: "DONE", payload: `{"code": "no", "why": "the card has expired"}`,
		},
		"its own error goes to the boundary": {
			file: bpmn(`<subProcess id="s"><work id="reject"/>`+handlerOn("h", "", throwNo, `<endEvent id="e">`+throwNo+`</endEvent>[[hstart e]]`)+`</subProcess>`+
				boundary("b", "s", "", throwNo)+`<work id="a"/>[[start s]][[b a]]`, messages),
			ran: "reject a", ends: "DONE",
		},
		"it sees its scope's inputs, and the outputs follow it": {
			file: bpmn(`<subProcess id="s">`+extensions(mapped("in x=${2}", "out z=${y}"))+`<userTask id="u"/>`+
				handlerOn("h", "", onPaid, `<work id="double"/>[[hstart double]]`)+`</subProcess>[[start s]]`, messages),
			actions: []action{{signal: "paid"}}, ran: "double(2)", ends: "DONE", payload: `{"y": 4, "z": 4}`,
		},
		"a process with several start events begins at one": {
			file: bpmn(`<startEvent id="other">`+onPaid+`</startEvent><work id="a"/><work id="b"/>`+handlerOn("h", "", afterADay, "")+`[[other b]][[start a]]`, messages),
			ran:  "a", ends: "DONE",
		},
	})
}

func TestEvents(t *testing.T) {
	transaction := func(end string) string {
		return bpmn(`<transaction id="tx"><startEvent id="in"/><work id="a"/>` + undoneBy("a") + `<userTask id="u"/><endEvent id="e">` + end + `</endEvent>[[in a e]][[in u]]` +
			handlerOn("h", "", "<errorEventDefinition/>", `<work id="handled"/>[[hstart handled]]`) + `</transaction>` +
			boundary("c", "tx", "", "<cancelEventDefinition/>") + `<work id="b"/>[[start tx]][[c b]]`)
	}
	cycle := func(value string) string {
		return bpmn(`<userTask id="u"/>` + boundary("t", "u", stays, timer("timeCycle", value)) + `<work id="a"/>[[start u]][[t a]]`)
	}
	runPaths(t, map[string]path{
		"one signal reaches every branch that waits": {
			file: bpmn(`<intermediateCatchEvent id="w">`+extensions(mapped("out y=${x}"))+onAlarm+`</intermediateCatchEvent><userTask id="u"/>`+boundary("b", "u", "", onAlarm)+
				`[[start w]][[start u]]`, messages),
			actions: []action{{signal: "alarm", body: `{"x": 1}`}}, ends: "DONE", payload: `{"x": 1, "y": 1}`,
		},
		"a signal is not kept for later": {
			file:    bpmn(`<userTask id="u"/><intermediateCatchEvent id="w">`+onAlarm+`</intermediateCatchEvent>[[start u w]]`, messages),
			actions: []action{{signal: "alarm"}, {wait: day, complete: "u"}}, ends: "WAITING",
		},
		"a signal end event fires the boundary of its own sub-process": {
			file: bpmn(`<subProcess id="s"><startEvent id="in"/><endEvent id="e"><signalEventDefinition signalRef="alarm">`+extensions(`<c:in sourceExpression="${7}" target="x"/>`)+
				`</signalEventDefinition></endEvent>[[in e]]</subProcess>`+boundary("b", "s", "", onAlarm)+`<work id="a"/><work id="normal"/>[[start s normal]][[b a]]`, messages),
			ran: "a(7)", ends: "DONE",
		},
		"an escalation goes on beside its handler": {
			file: bpmn(`<subProcess id="s"><startEvent id="in"/><intermediateThrowEvent id="e">`+onLate+`</intermediateThrowEvent><userTask id="u"/>[[in e u]]</subProcess>`+
				boundary("b", "s", stays, `<escalationEventDefinition c:escalationCodeVariable="x"/>`)+`<work id="a"/>[[start s]][[b a]]`, messages),
			ran: "a(late)", ends: "WAITING", open: "u",
		},
		"an escalation that nobody catches does nothing": {
			file: bpmn(`<intermediateThrowEvent id="e">`+onLate+`</intermediateThrowEvent><work id="a"/>[[start e a]]`, messages), ran: "a", ends: "DONE",
		},
		"a condition waits for its variable": {
			file:    bpmn(`<intermediateCatchEvent id="w">` + when("", "${n > 1}") + `</intermediateCatchEvent><work id="a"/>[[start w a]]`),
			actions: []action{{body: `{"n": 1}`}, {body: `{"n": 2, "x": "now"}`}}, ran: "a(now)", ends: "DONE",
		},
		"a condition interrupts before the next step": {
			file: bpmn(`<subProcess id="s"><work id="count"/><work id="next"/>[[count next]]</subProcess>` + boundary("b", "s", "", when("", "${n == 1}")) + `<work id="a"/>[[start s]][[b a]]`),
			vars: `{"n": 0}`, ran: "count a", ends: "DONE",
		},
		"a task's own result fires its conditional boundary": {
			file: bpmn(`<work id="count"/><work id="next"/>` + boundary("b", "count", "", when("", "${n == 1}")) + `<work id="a"/>[[start count next]][[b a]]`),
			vars: `{"n": 0}`, ran: "count a", ends: "DONE",
		},
		"a condition that does not interrupt fires for each change of its variable": {
			file:    bpmn(`<userTask id="u"/>` + boundary("b", "u", stays, when(`c:variableName="x"`, "${x > 0}")) + `<work id="a"/>[[start u]][[b a]]`),
			actions: []action{{body: `{"x": 1}`}, {body: `{"other": 1}`}, {body: `{"x": 2}`}}, ran: "a(1) a(2)", ends: "WAITING", open: "u",
		},
		"a condition on a local variable": {
			file: bpmn(`<subProcess id="s">` + extensions(mapped("in n=${0}")) + `<work id="count"/><userTask id="u"/>[[count u]]` +
				handlerOn("h", "", when(`c:variableName="n"`, "${n == 1}"), `<work id="a"/>[[hstart a]]`) + `</subProcess>[[start s]]`),
			ran: "count a", ends: "DONE", payload: `{}`,
		},
		"an error's message and a computed code": {
			file: bpmn(`<subProcess id="s"><startEvent id="in"/><endEvent id="e"><errorEventDefinition errorRef="bad"/></endEvent>[[in e]]</subProcess>`+
				boundary("b", "s", "", `<errorEventDefinition c:errorCodeVariable="code" c:errorMessageVariable="why"/>`)+`[[start s]]`,
				`<error id="bad" errorCode="E${n}" c:errorMessage="${n} is too few"/>`),
			vars: `{"n": 3}`, ends: "DONE", payload: `{"n": 3, "code": "E3", "why": "3 is too few"}`,
		},
		"a cancelled transaction is compensated":     {file: transaction("<cancelEventDefinition/>"), ran: "a una b", ends: "DONE"},
		"an error in a transaction is not a cancel":  {file: transaction(`<errorEventDefinition errorRef="x"/>`), ran: "a handled", ends: "DONE"},
		"a computed cycle":                           {file: cycle("${every}"), vars: `{"every": "R2/P1D"}`, actions: []action{{wait: day}, {wait: day}, {wait: day}}, ran: "a a", ends: "WAITING", open: "u"},
		"a cycle of months":                          {file: cycle("R/P1M"), actions: []action{{wait: 30 * day}, {wait: day}, {wait: 28 * day}}, ran: "a a", ends: "WAITING", open: "u"},
		"a cycle with a start":                       {file: cycle("R2/2031-01-03T09:00:00Z/P1D"), actions: []action{{wait: day}, {wait: day}, {wait: day}, {wait: day}}, ran: "a a", ends: "WAITING", open: "u"},
		"a cycle with an end":                        {file: cycle("R/P1D/2031-01-02T12:00:00Z"), actions: []action{{wait: day}, {wait: day}}, ran: "a", ends: "WAITING", open: "u"},
		"the last day of the month":                  {file: cycle("0 0 9 L * ?"), actions: []action{{wait: 29 * day}, {wait: day}, {wait: 27 * day}}, ran: "a", ends: "WAITING", open: "u"},
		"a computed cycle that cannot be read parks": {file: cycle("${every}"), vars: `{"every": "often"}`, ends: "FAILED", says: "five fields"},
	})
}

// listening makes execution listeners from pairs of an event and a handler.
func listening(kind string, pairs ...string) (listeners string) {
	for pair := range slices.Chunk(pairs, 2) {
		listeners += `<c:` + kind + `Listener event="` + pair[0] + `" class="` + pair[1] + `"/>`
	}
	return listeners
}

func TestListeners(t *testing.T) {
	both := func(id string) string { return extensions(listening("execution", "start", "+"+id, "end", "-"+id)) }
	task := `<userTask id="u" c:assignee="ann">` + extensions(listening("execution", "start", "+u", "end", "-u")+
		listening("task", "delete", "delete", "complete", "complete", "assignment", "assignment", "create", "create")) + `</userTask>`
	runPaths(t, map[string]path{
		"on the process, events, flows and activities": {
			file: bpmn(both("p") + `<work id="a">` + both("a") + `</work><endEvent id="e">` + both("e") + `<terminateEventDefinition/></endEvent>[[start a]]
				<sequenceFlow sourceRef="a" targetRef="e">` + extensions(`<c:executionListener class="take"/>`) + `</sequenceFlow>`),
			ran: "+p +a a -a take +e -e -p", ends: "DONE",
		},
		"between the inputs and the outputs": {
			file: bpmn(`<work id="a">` + extensions(mapped("in x=${2}", "out z=${y}")+listening("execution", "start", "s", "end", "double")) + `</work>[[start a]]`),
			ran:  "s(2) a(2) double(2)", ends: "DONE", payload: `{"y": 4, "z": 4}`,
		},
		"an exclusive gateway chooses before its end listener": {
			file: bpmn(`<exclusiveGateway id="g" default="g_b">` + extensions(listening("execution", "end", "count")) + `</exclusiveGateway><work id="a"/><work id="b"/>[[start g b]][[g a|${n == 0}]]`),
			vars: `{"n": 0}`, ran: "count a", ends: "DONE",
		},
		"a join starts for each branch, and ends once": {
			file:    bpmn(`<parallelGateway id="j">` + both("j") + `</parallelGateway><userTask id="u"/>[[start u j]][[start j]]`),
			actions: []action{{complete: "u"}}, ran: "+j +j -j", ends: "DONE",
		},
		"end listeners run from the inside out when an event interrupts": {
			file:    bpmn(`<subProcess id="s">` + both("s") + task + `</subProcess>` + boundary("t", "s", "", both("t")+afterADay) + `[[start s]]`),
			actions: []action{{wait: day}}, ran: "+s +u create assignment delete -u -s +t -t", ends: "DONE", payload: `{}`,
		},
		"a task that is completed": {file: bpmn(task + `[[start u]]`), actions: []action{{complete: "u"}}, ran: "+u create assignment complete -u", ends: "DONE", payload: `{}`},
		"a cancel runs them before the undo": {
			file: bpmn(`<work id="a"/>` + undoneBy("a") + task + `[[start a u]]`), actions: []action{{cancel: true}},
			ran: "a +u create assignment delete -u una", ends: "CANCELLED",
		},
		"an end listener's error is caught, and it runs once": {
			file: bpmn(`<work id="a">`+extensions(listening("execution", "end", "reject", "end", "next"))+`</work>`+boundary("b", "a", "", throwNo)+`<work id="c"/>[[start a]][[b c]]`, messages),
			ran:  "a reject next c", ends: "DONE",
		},
		"an end listener's error does not upset a stop": {
			file:    bpmn(`<userTask id="u">` + extensions(listening("execution", "end", "reject")) + `</userTask>` + boundary("t", "u", "", afterADay) + `<work id="a"/>[[start u]][[t a]]`),
			actions: []action{{wait: day}}, ran: "reject a", ends: "DONE",
		},
		"for each pass": {
			file: bpmn(`<work id="a">` + both("a") + each(`isSequential="true" `+overList, "") + `</work>[[start a]]`), vars: `{"xs": [1, 2]}`,
			ran: "+a(1) a(1) -a(1) +a(2) a(2) -a(2)", ends: "DONE",
		},
		"a create listener assigns the task": {
			file: bpmn(`<userTask id="u" c:candidateGroups="a">` + extensions(listening("task", "create", "pick")+
				`<c:taskListener event="create" expression="${task.addCandidateGroup('b')}"/>`) + `</userTask>[[start u]]`),
			ran: "pick", ends: "WAITING", open: "u:bo:a:b",
		},
		"a complete listener reads who did the task": {
			file: bpmn(`<userTask id="u" name="Sign">` + extensions(listening("task", "assignment", "claimed")+
				`<c:taskListener event="complete" expression="${task.setVariable('by', task.assignee.concat(task.name))}"/>
				<c:executionListener event="end" expression="${execution.setVariable('event', execution.eventName.concat(execution.currentActivityId))}"/>`) + `</userTask>[[start u]]`),
			actions: []action{{complete: "u"}}, ran: "claimed", ends: "DONE", payload: `{"by": "annSign", "event": "endu"}`,
		},
		"a timeout listener leaves the task open": {
			file:    bpmn(`<userTask id="u">` + extensions(`<c:taskListener event="timeout" id="late" class="remind">`+afterADay+`</c:taskListener>`) + `</userTask>[[start u]]`),
			actions: []action{{wait: day}}, ran: "remind", ends: "WAITING", open: "u",
		},
		"a script, and Camunda 8's form": {
			file: bpmn(`<work id="a">` + extensions(`<c:executionListener event="start"><c:script scriptFormat="groovy">x</c:script></c:executionListener>
				<z:executionListeners><z:executionListener eventType="end" type="audit" retries="3"/></z:executionListeners>`) + `</work>[[start a]]`),
			ran: "a.start a audit", ends: "DONE",
		},
	})
}

func TestASignalReachesOtherInstancesAndStartsProcesses(t *testing.T) {
	r := newRig(t)
	source := bpmn(`<callActivity id="call" calledElement="thrower"/>`+boundary("b", "call", "", onAlarm)+`<work id="parent"/><work id="missed"/>[[start call missed]][[b parent]]`,
		called("thrower", `<endEvent id="e"><signalEventDefinition signalRef="alarm">`+extensions(`<c:in sourceExpression="${1}" target="x"/>`)+`</signalEventDefinition></endEvent>[[throwerstart e]]`),
		called("waiter", `<intermediateCatchEvent id="w">`+onAlarm+`</intermediateCatchEvent><work id="woken"/>[[waiterstart w woken]]`),
		called("later", `<userTask id="u"/><intermediateCatchEvent id="v">`+onAlarm+`</intermediateCatchEvent><work id="wrong"/>[[laterstart u v wrong]]`),
		called("begins", `<startEvent id="on">`+onAlarm+`</startEvent><work id="started"/>[[on started]]`), messages)
	r.record(load(t, source).Handlers...)
	r.deploy(source)
	for _, start := range [][2]string{{"waiter", "1"}, {"waiter", "2"}, {"later", "3"}, {"p", "k"}} {
		must(orchestrator.Open[json.RawMessage](r.Engine, start[0]).Start(t.Context(), start[1], []byte("{}")))
		r.AwaitIdle()
	}
	r.take(action{wait: day, complete: "u"})
	r.AwaitIdle()
	if got := slices.Sorted(strings.FieldsSeq(r.calls())); !slices.Equal(got, []string{"parent(1)", "started(1)", "woken(1)", "woken(1)"}) {
		t.Errorf("ran %q", got)
	}
}

func TestTimerStartsThatEnd(t *testing.T) {
	r := newRig(t)
	source := bpmn(`<startEvent id="once">` + timer("timeDuration", "PT1H") + `</startEvent><startEvent id="twice">` + timer("timeCycle", "R2/P1D") + `</startEvent>
		<startEvent id="dated">` + timer("timeDate", "2031-01-03T10:00:00Z") + `</startEvent><work id="a"/><work id="b"/><work id="c"/>[[once a]][[twice b]][[dated c]]`)
	r.record("a", "b", "c")
	r.deploy(source)
	for _, turn := range []struct {
		wait time.Duration
		ran  string
	}{{time.Hour, "a"}, {23 * time.Hour, "a b"}, {day, "a b b"}, {time.Hour, "a b b c"}} {
		r.Advance(turn.wait)
		r.deploy(source) // the same version counts from its first deployment
		pgtest.Eventually(t, turn.ran, func() bool { return r.calls() == turn.ran })
	}
	for _, s := range must(r.Schedules(t.Context())) {
		if s.NextRunAt.Year() != 9999 {
			t.Errorf("%s is due again at %v", s.Name, s.NextRunAt)
		}
	}
}

func TestMovingABoxMakesNoNewVersion(t *testing.T) {
	drawn := func(x, handler string) string {
		return bpmn(`<serviceTask id="a" c:class="`+handler+`"/>[[start a]]`, `<BPMNDiagram xmlns="http://www.omg.org/spec/BPMN/20100524/DI"><BPMNPlane>
			<BPMNShape bpmnElement="start"><Bounds xmlns="http://www.omg.org/spec/DD/20100524/DC" x="`+x+`" y="0" width="36" height="36"/></BPMNShape></BPMNPlane></BPMNDiagram>`)
	}
	r := newRig(t)
	for _, c := range []struct {
		x, handler string
		version    int
	}{{"10", "a", 1}, {"20", "a", 1}, {"20", "b", 2}, {"30", "a", 1}, {"10", "a", 1}} {
		got := r.deploy(drawn(c.x, c.handler))[0].Version
		x := Value[string](r, `SELECT graph->'drawing'->'shapes'->0->'box'->>'x' FROM {s}.process_definition ORDER BY activation DESC LIMIT 1`)
		if got != c.version || x != c.x {
			t.Errorf("%+v: got version %d, drawn at %s", c, got, x)
		}
	}
}
