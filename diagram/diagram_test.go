package diagram_test

import (
	"strings"
	"testing"

	"github.com/steptable/steptable/diagram"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestDrawsTheStoredGraph(t *testing.T) {
	db := pgtest.Open(t)
	config := orchestrator.Config{Schema: pgtest.Schema(t, db)}
	if err := migrations.Up(t.Context(), db, migrations.Config{Schema: config.Schema}); err != nil {
		t.Fatal(err)
	}
	engine, err := orchestrator.New(db, config)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := orchestrator.Register(t.Context(), engine, steps.Define("order", steps.Confirm[struct{}]("pay"))); err != nil {
		t.Fatal(err)
	}
	g, err := engine.Graph(t.Context(), "order", 0)
	if err != nil {
		t.Fatal(err)
	}
	g.Steps[0].Title = "changed"
	for want, got := range map[string]string{
		`class="d-node d-current" data-step="pay"`: diagram.SVG(g, map[string]orchestrator.Mark{"pay": {Current: true}}),
		`"pay"`:      diagram.Mermaid(g),
		`name="pay"`: diagram.BPMN(g),
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "changed") {
			t.Errorf("want %s in\n%s", want, got)
		}
	}
}

func TestAGraphMadeByACallerDrawsEmpty(t *testing.T) {
	g := &orchestrator.Graph{Process: "order"}
	for _, got := range []string{diagram.SVG(g, nil), diagram.BPMN(g), diagram.Mermaid(g)} {
		if got == "" || strings.Contains(got, "start") {
			t.Errorf("drew\n%s", got)
		}
	}
}
