package orchestrator

import (
	"encoding/json"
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
}
