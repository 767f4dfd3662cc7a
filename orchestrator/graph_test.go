package orchestrator

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
)

func TestGraphView(t *testing.T) {
	g := &graph.Graph{Process: "order", Start: "pay", Nodes: []*graph.Node{
		{ID: "pay", Label: "Pay up", Kind: graph.Wait, Triggers: []graph.Trigger{{Name: "soon", On: graph.OnTimer, After: time.Second, Next: "end"}}},
		{ID: "end", Kind: graph.Pass, Hidden: true},
	}}
	if err := g.Seal(); err != nil {
		t.Fatal(err)
	}
	view := viewGraph(g)
	data, err := json.Marshal(view)
	want := `{"process":"order","start":"pay","steps":[` +
		`{"id":"pay","title":"Pay up","kind":"wait","triggers":[{"name":"soon","on":"timer","after_ns":1000000000,"next":"end"}]},` +
		`{"id":"end","title":"end","kind":"pass","hidden":true}]}`
	if err != nil || string(data) != want {
		t.Errorf("JSON is %s, %v; want %s", data, err, want)
	}
	view.Steps[0].Title = "changed"
	for want, got := range map[string]string{
		`class="d-node d-current" data-step="pay"`: view.SVG(map[string]Mark{"pay": {Current: true}}),
		`("Pay up")`:    view.Mermaid(),
		`name="Pay up"`: view.BPMN(),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
}

func TestGraphMadeByACallerDrawsEmpty(t *testing.T) {
	view := &Graph{Process: "order"}
	for _, got := range []string{view.SVG(nil), view.BPMN(), view.Mermaid()} {
		if got == "" || strings.Contains(got, "start") {
			t.Errorf("drew\n%s", got)
		}
	}
}
