package admin_test

import (
	"fmt"
	"testing"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestSupportFindsByLabelAndSeesWhoIsAhead(t *testing.T) {
	d := newDesk(t, admin.Config{Redact: func(f admin.Field) bool { return f.Path == "phone" }})
	ctx, paid := t.Context(), steps.NewSignal[vars]("paid")
	p := Must(orchestrator.Register(ctx, d.Engine, steps.Define("sale", steps.Wait("unpaid", steps.On[vars](paid, nil))).
		Label("email", "email").Label("tracking", "parcels.tracking").Label("phone", "phone")))
	var ids []string
	for _, key := range []string{"first", "second", "TR-third"} {
		ids = append(ids, Must(p.StartWith(ctx, orchestrator.Request[vars]{BusinessKey: key, Queue: "acct-7", Payload: vars{
			"email": "ann@example.com", "phone": "555-0100", "parcels": []vars{{"tracking": "TR-" + key[:2]}},
		}})).ID)
		Must(p.Drive(ctx, key))
	}
	Mentions(t, d.get("/instances?q=+tr-SE").redirected(), ids[1])
	Mentions(t, d.get("/instances?q=Ann@example.com").redirected(), "label=Ann%40example.com")
	d.get("/instances?label=Ann@example.com").is(200, "first", "second")
	d.get("/instances?q=TR-t").redirected()
	d.get("/instances/"+ids[2]).is(200, "acct-7", "behind “second”", "has the turn", "label_name=tracking").lacks("555-0100")

	for _, to := range []orchestrator.Label{{Name: "tracking", Value: "<early>"}, {Name: "phone", Value: "555-0199"}} {
		Must(p.SignalLabelled(ctx, to, paid.With("1", vars{"phone": "555-0198"})))
	}
	d.get("/instances").is(200, "unmatched signals")
	d.get("/unmatched").is(200, "&lt;early&gt;", "Kept").lacks("555-019")
	d.get("/api/unmatched-signals").is(200, "early").lacks("555-019")
}

func TestLabelPagesFitAPhone(t *testing.T) {
	d := newDesk(t, admin.Config{})
	ctx, paid := t.Context(), steps.NewSignal[vars]("paid")
	p := Must(orchestrator.Register(ctx, d.Engine, steps.Define("sale", steps.Wait("unpaid", steps.On[vars](paid, nil))).Label("email", "email").Label("tracking", "tracking")))
	var last orchestrator.Started
	for _, key := range []string{"order-1041", "order-1042", "order-1043"} {
		last = Must(p.StartWith(ctx, orchestrator.Request[vars]{BusinessKey: key, Queue: "account-7", Payload: vars{
			"email": "a.rather.long.address@customers.example.com", "tracking": []string{"1Z999AA10123456784", "JD014600006281230704"},
		}}))
		Must(p.Drive(ctx, key))
	}
	Must(p.As("carrier").SignalLabelled(ctx, orchestrator.Label{Name: "tracking", Value: "1Z999AA10123456799"}, paid.With("1", vars{"by": "Ada"})))
	b, site := d.browse()
	for _, width := range []int64{1200, 390} {
		b.Use(browsertest.Screen{Width: width})
		for name, path := range map[string]string{"queued": "instances/" + last.ID, "unmatched": "unmatched", "labelled": "instances?q=1z999aa10123456784"} {
			b.Visit(site + path)
			if b.Screenshot(fmt.Sprint(name, width)); browsertest.Eval[bool](b, `document.documentElement.scrollWidth > innerWidth`) {
				t.Errorf("%s is wider than %d px", name, width)
			}
		}
	}
}
