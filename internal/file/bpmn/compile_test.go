package bpmn_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/internal/file/bpmn"
	"github.com/steptable/steptable/internal/graph"
)

func compile(t *testing.T, source string) *graph.Graph {
	t.Helper()
	loaded := bpmn.Load([]byte(source))
	if len(loaded.Faults) > 0 {
		t.Fatal(loaded.Faults)
	}
	return loaded.Graphs.Processes[0]
}

const (
	compensate = `<intermediateThrowEvent id="back"><compensateEventDefinition/></intermediateThrowEvent>`
	output     = `<c:inputOutput><c:outputParameter name="o">1</c:outputParameter></c:inputOutput>`
	input      = `<c:inputOutput><c:inputParameter name="i">1</c:inputParameter></c:inputOutput>`
)

func TestWarnings(t *testing.T) {
	for name, c := range map[string][]string{
		"nobody to do it":          {`<userTask id="a"/>[[start a]]`, `"a": is a task with nobody to do it`},
		"script":                   {`<scriptTask id="a" scriptFormat="groovy"><script>x = 1</script></scriptTask>[[start a]]`, `"a": is a script, which is not run; the handler "a" runs`},
		"typed task":               {`<serviceTask id="a" c:type="shell"/>[[start a]]`, `"a": has the type "shell"`},
		"unreachable":              {`<work id="a"/>`, `"a": can never be reached`},
		"lone handler":             {`<work id="a" isForCompensation="true"/>`, `"a": is marked for compensation`},
		"attribute with no effect": {`<work id="a" c:assignee="ann"/>[[start a]]`, `"a": camunda:assignee has no effect on a serviceTask`},
		"last flow with no condition": {
			`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g]][[g a|${x}]][[g b]]`, `"g_b": has no condition, so it is taken when no other is`,
		},
		"first flow with no condition": {
			`<exclusiveGateway id="g"/><work id="a"/><work id="b"/>[[start g b]][[g a|${x}]]`, `"g_b": has no condition, so the gateway's flows that come after it`,
		},
		"annotation": {`<textAnnotation id="note"><text>ignored</text></textAnnotation>`},

		// The rest are the differences from Camunda 7.
		"order of compensation":    {`<work id="a"/><work id="b"/>` + undoneBy("a") + undoneBy("b") + compensate + `[[start a b back]]`, `"back": compensates one activity at a time`},
		"one handler has no order": {`<work id="a"/>` + undoneBy("a") + compensate + `[[start a back]]`},
		"uncaught error":           {`<endEvent id="e"><errorEventDefinition/></endEvent>[[start e]]`, `"e": throws an error that nothing in the file catches`},
		"assignee and candidates":  {`<userTask id="a" c:assignee="ann" c:candidateGroups="g"/>[[start a]]`, `"a": has an assignee and candidates`},
		"assignment listener": {
			`<userTask id="a" c:assignee="ann">` + extensions(`<c:taskListener event="assignment" class="x"/>`) + `</userTask>[[start a]]`, `"a": has an assignment listener`,
		},
		"conditions after mappings": {`<work id="a">` + extensions(output) + `</work><work id="b"/>[[start a]][[a b|${o}]]`, `"a": has mappings, and conditions on its own flows`},
		"cron in UTC":               {`<startEvent id="a">` + timer("timeCycle", "0 0 9 * * ?") + `</startEvent>`, `"a": has a cron expression, which is read in UTC`},
		"cron in any zone":          {`<startEvent id="a">` + timer("timeCycle", "0 0/5 * * * ?") + `</startEvent>`},
		"deployment binding":        {`<callActivity id="a" calledElement="q" c:calledElementBinding="deployment"/>[[start a]]`, `"a": binds to the deployment`},
		"more passes than run at once": {
			`<userTask id="a" c:assignee="ann"><multiInstanceLoopCharacteristics><loopCardinality>1000</loopCardinality></multiInstanceLoopCharacteristics></userTask>[[start a]]`,
			`"a": has 1000 passes, of which at most 900`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			loaded := bpmn.Load([]byte(file(c[0])))
			filetest.Matches(t, loaded.Faults)
			if len(loaded.Warnings) != len(c)-1 || len(c) > 1 && !strings.HasPrefix(fmt.Sprintf("%q: %s", loaded.Warnings[0].Element, loaded.Warnings[0].Message), c[1]) {
				t.Errorf("got %+v, want %q", loaded.Warnings, c[1:])
			}
		})
	}
}

func TestOnlyWhatNeedsAScopeGetsOne(t *testing.T) {
	timeout := `<boundaryEvent id="t" attachedToRef="a">` + timer("timeDuration", "P1D") + `</boundaryEvent>`
	for body, scoped := range map[string]bool{
		`<work id="a">` + extensions(input) + `</work>`:                                          false,
		`<userTask id="a">` + extensions(output) + `</userTask>`:                                 false,
		`<userTask id="a"/>` + timeout:                                                           false,
		`<userTask id="a">` + extensions(input) + `</userTask>`:                                  true,
		`<userTask id="a">` + extensions(output) + `</userTask>` + timeout:                       true,
		`<work id="a">` + extensions(`<c:executionListener event="end" class="x"/>`) + `</work>`: true,
	} {
		// The first release can run whatever has no such scope.
		if g := compile(t, file(body+"[[start a]]")); (g.Node("a").Scope != "") != scoped || (g.Format > 1) != scoped {
			t.Errorf("%s: lies in %q, in a graph of format %d", body, g.Node("a").Scope, g.Format)
		}
	}
}

func TestTimerStarts(t *testing.T) {
	const camunda8 = `<message id="m"><extensionElements><z:subscription/></extensionElements></message>`
	for _, c := range []struct{ part, value, roots, want string }{
		{"timeCycle", "R/PT1H", "", "@every 1h0m0s"},
		{"timeCycle", "0 30 2 ? * MON-FRI *", "", "30 2 ? * MON-FRI"},
		{"timeCycle", "0 0 9 ? * 2", "", "@quartz 0 0 9 ? * 2"},
		{"timeCycle", "0 0 9 ? * 2", camunda8, "@spring 0 0 9 ? * 2"},
		{"timeCycle", "0 0 9 LW * ?", "", "@quartz 0 0 9 LW * ?"},
		{"timeCycle", "R3/P1M", "", "@after deployment months 1 times 3"},
		{"timeCycle", "R/2031-03-01T09:00:00+01:00[Europe/Berlin]/P1D", "", "@from 2031-03-01T09:00:00+01:00 every 24h0m0s"},
		{"timeCycle", "R2/2031-03-01T09:00:00Z/2031-03-01T10:00:00Z", "", "@from 2031-03-01T09:00:00Z every 1h0m0s times 2"},
		{"timeDuration", "PT5M", "", "@after deployment every 5m0s times 1"},
		{"timeDate", "2031-03-01T09:00:00Z", "", "@from 2031-03-01T09:00:00Z times 1"},
	} {
		if got := compile(t, file(`<startEvent id="a">`+timer(c.part, c.value)+`</startEvent>`, c.roots)).Starters[0].Cron; got != c.want {
			t.Errorf("%s: got %q, want %q", c.value, got, c.want)
		}
	}
}

func TestRetryCycles(t *testing.T) {
	for cycle, want := range map[string]graph.Retry{
		"R3/PT1M":   {Attempts: 3, Initial: time.Minute, Fixed: true},
		"R/PT1M":    {Attempts: -1, Initial: time.Minute, Fixed: true},
		"R0/PT1M":   {Attempts: 1},
		"PT1M,PT5M": {Attempts: 3, Initial: time.Minute, Max: 5 * time.Minute},
	} {
		g := compile(t, file(`<work id="a">`+extensions(`<c:failedJobRetryTimeCycle>`+cycle+`</c:failedJobRetryTimeCycle>`)+`</work>[[start a]]`))
		if got := g.Node("a").Retry; got != want {
			t.Errorf("%s: got %+v", cycle, got)
		}
	}
}

func TestListenersOnAGatewaysFlowsCannotGrowWithoutBound(t *testing.T) {
	source := `<exclusiveGateway id="g">` + extensions(strings.Repeat(`<c:executionListener event="end" class="x"/>`, 2000)) + `</exclusiveGateway><endEvent id="e"/>[[start g]]` +
		strings.Repeat(`<sequenceFlow sourceRef="g" targetRef="e"><conditionExpression>${x}</conditionExpression></sequenceFlow>`, 2000)
	loaded := bpmn.Load([]byte(file(source)))
	if nodes := len(loaded.Graphs.Processes[0].Nodes); nodes > graph.MaxNodes+10 || len(loaded.Faults) != 1 {
		t.Errorf("made %d nodes, with the faults %v", nodes, loaded.Faults)
	}
}
