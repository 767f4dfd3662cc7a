package admin_test

import (
	"context"
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/decisions"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/file/dmn"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/files"
)

func TestInstanceShowsItsDecisionsWithoutHiddenFields(t *testing.T) {
	t.Parallel()
	d := newDesk(t, admin.Config{Redact: func(f admin.Field) bool { return f.Name == "card" }})
	source := Must(dmn.SetGrid(nil, dmn.Grid{
		Key:     "risk",
		Inputs:  []dmn.Column{{Label: "<Amount>", Expression: "amount"}, {Expression: "card.number"}, {Expression: `get value(card, "number")`}},
		Outputs: []dmn.Column{{Expression: "level"}},
		Rules:   []dmn.Row{{When: []string{"-", "-", "-"}, Then: []string{"card.number"}}},
	}))
	Must(d.Deploy(t.Context(), Must(files.Load(source))))
	p := Define(d.Rig, steps.Call("rate", func(ctx context.Context, v *files.Vars) error {
		return ErrOf(decisions.Evaluate[string](ctx, "risk", v))
	}))
	d.StartWorker()
	Must(p.Start(t.Context(), "k", files.Vars{"amount": 4711, "card": files.Vars{"number": "secret"}}))
	id := Reach(t, p, "k", orchestrator.StatusDone).ID

	page := d.get("/instances/"+id).is(200, "version 1: rule 1", "&lt;Amount&gt;</bdi></dt><dd><code>4711")
	history := d.get("/api/instances/"+id+"/history").is(200, `"rules"`)
	if strings.Contains(page.body+history.body, "secret") {
		t.Errorf("a hidden field shows in\n%s\n%s", page.body, history.body)
	}
}
