package json_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/filetest"
	"github.com/steptable/steptable/internal/file/json"
	"github.com/steptable/steptable/internal/graph"
)

var jsonFile = filetest.JSON

const toEnd = filetest.ToEnd

// faultyFiles holds a file, and then the beginning of each of its faults.
var faultyFiles = map[string][]string{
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
		t.Run(name, func(t *testing.T) { filetest.Matches(t, json.Load([]byte(c[0])).Faults, c[1:]...) })
	}
}

func TestNodesBecomeTheGraphThatTheySay(t *testing.T) {
	loaded := json.Load([]byte(jsonFile(`{"id": "a", "type": "ServiceTask", "handler_ref": "a", "execution": "transaction", "timeout": "PT5S",
			"retry": {"attempts": 3}, "undo": {"topic": "refund"}, "outgoing_edges": [{"target": "g"}],
			"events": [{"rejection": "*", "target": "end"}, {"rejection": "no", "target": "end"}, {"after": "1h", "interrupting": false, "repeat": 2, "target": "end"}]},
		{"id": "g", "type": "ExclusiveGateway", "outgoing_edges": [{"target": "end"}, {"target": "a", "condition": {"type": "Expression", "expression": "again"}}]}`)))
	filetest.Matches(t, loaded.Faults)
	filetest.Matches(t, loaded.Warnings, `line 4: "g": has an edge with no condition`)
	g := loaded.Graphs.Processes[0]
	a, edges := g.Node("a"), g.Node("g").Next
	if g.Format != 1 || a.Kind != graph.Tx || a.Timeout != 5*time.Second || a.Retry.Attempts != 3 || g.Node(a.Undo).Work.Topic != "refund" {
		t.Errorf("format %d, and the step is %+v", g.Format, a)
	}
	want := []graph.Trigger{
		{Name: "rejection no", On: graph.OnRejection, Code: "no", Next: "end"},
		{Name: "after 1h", On: graph.OnTimer, After: time.Hour, Repeat: 2, NonInterrupting: true, Next: "end"},
		{Name: "rejection *", On: graph.OnRejection, Next: "end"},
	}
	if !reflect.DeepEqual(a.Triggers, want) {
		t.Errorf("the triggers are %+v", a.Triggers)
	}
	if !edges[0].Default || edges[1].When.Name != "again" {
		t.Errorf("the edges are %+v", edges)
	}
}
