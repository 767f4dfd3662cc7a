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
	d.get("/instances?label_name=email&label=Ann@example.com").is(200, "first", "second")
	d.get("/instances?q=TR-t").redirected()
	d.get("/instances/"+ids[2]).is(200, "acct-7", "behind “second”", "has the turn", "label_name=tracking").lacks("555-0100")

	for _, to := range []orchestrator.Label{{Name: "tracking", Value: "<early>"}, {Name: "phone", Value: "555-0199"}} {
		Must(p.SignalLabelled(ctx, to, paid.With("1", vars{"phone": "555-0198"})))
	}
	d.get("/instances").is(200, "unmatched signals")
	d.get("/unmatched").is(200, "&lt;early&gt;", "Kept").lacks("555-019")
	d.get("/api/unmatched-signals").is(200, "early").lacks("555-019")
}

func TestAHiddenLabelCannotBeGuessed(t *testing.T) {
	d := newDesk(t, admin.Config{Redact: func(f admin.Field) bool { return f.Process == "sale" && (f.Path == "phone" || f.Name == "iban") }})
	ctx, wait := t.Context(), steps.Confirm[vars]("check")
	sale := Must(orchestrator.Register(ctx, d.Engine, steps.Define("sale", wait).Label("phone", "phone").Label("extra", "extras.*").Label("email", "email")))
	Must(sale.Start(ctx, "the-sale", vars{"phone": "555-0100", "email": "ann@example.com", "extras": vars{"iban": "DE89"}}))
	Must(orchestrator.Register(ctx, d.Replica(orchestrator.Config{}).Engine, steps.Define("sale", wait).Label("email", "email"))) // the instance keeps its labels
	call := Must(Must(orchestrator.Register(ctx, d.Engine, steps.Define("call", wait).Label("phone", "phone"))).Start(ctx, "the-call", vars{"phone": "555-0100"}))

	Mentions(t, d.get("/instances?q=555-0100").redirected(), call.ID)
	d.get("/instances?q=DE89").is(200).lacks("the-sale")
	d.get("/api/instances?process=call&label=555-0100").is(200, "the-call")
	d.get("/api/instances?label_name=email&label=ann@example.com").is(200, "the-sale")
	for query, refusal := range map[string]string{
		"label=555-0100": "give the name", "label_name=phone&label=555-0100": "choose a process",
		"process=sale&label_name=phone&label=555-0100": "cannot search", "label_name=extra&label=DE89": "cannot search",
	} {
		for _, path := range []string{"/instances?", "/api/instances?", "/api/instances/count?", "/erase?", "/bulk?action=retry&"} {
			d.get(path+query).is(400, refusal).lacks("the-sale")
		}
	}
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
