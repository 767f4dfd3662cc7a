package admin_test

import (
	"context"
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	"github.com/steptable/steptable/internal/dev/browsertest"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestThePageShowsQuestionsAndPromises(t *testing.T) {
	t.Parallel()
	d, ctx := newDesk(t, admin.Config{}), t.Context()
	note, move, rate := steps.NewSignal[string]("note added"), steps.NewQuestion[string, bool]("change address"), steps.NewQuestion[int, bool]("rate")
	p := Must(orchestrator.Register(ctx, d.Engine, steps.Define("delivery",
		steps.Scope("checkout", steps.Call("charge", succeed).PointOfNoReturn()).Promise("paid", time.Hour),
		steps.Scope("before shipping", steps.Wait("await pickup", steps.On[vars](pickedUp, nil))).
			Meanwhile(steps.Reply(move, func(_ context.Context, v *vars, to string) (bool, error) {
				if (*v)["address"] = to; to == "Lund" {
					return false, steps.Reject("abroad")
				}
				return true, nil
			})).Promise("packed", time.Microsecond, steps.Call("chase the seller", succeed)),
		steps.Wait("await rating", steps.Reply(rate, func(context.Context, *vars, int) (bool, error) { return true, nil })),
	).Meanwhile(steps.On[vars](note, nil, steps.Call("tell the seller", succeed))).Promise("delivered", 48*time.Hour)))
	id := d.place(p, "order-1", `{}`).ID
	Check(t, p.Signal(ctx, "order-1", note.With("", "ring twice")))
	Check(t, orchestrator.Submit(ctx, p, "order-1", move.With("", "Bergen")))
	Check(t, orchestrator.Submit(ctx, p, "order-1", move.With("", "Lund")))
	Check(t, orchestrator.Submit(ctx, p, "order-1", rate.With("", 5)))
	Must(p.Drive(ctx, "order-1"))
	ErrorIs(t, p.TryCancel(ctx, "order-1", ""), orchestrator.ErrTooLate)

	d.get("/instances/"+id).is(200, "answered a question", "refused a question", "abroad", "Too late to cancel", "unanswered question",
		"missed its promise", ">Kept<", ">Missed<", ">Open<", "not delivered in 2 days").lacks("reminder fires")
	b, console := d.browse()
	for name, width := range map[string]int64{"messages": 1280, "messages-phone": 390} {
		b.Use(browsertest.Screen{Width: width})
		b.Visit(console + "/instances/" + id)
		b.Await("#related", "Promises")
		b.Screenshot(name)
	}
}
