package orchestrator_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

// BenchmarkAsk is one caller's wait for an answer.
func BenchmarkAsk(b *testing.B) {
	r := NewRig(b, orchestrator.Config{PollInterval: time.Second})
	p := Register(r, steps.Define("p", untilClosed()).Meanwhile(steps.Reply(takeTicket, giveTicket)))
	r.StartWorker()
	Must(p.Start(b.Context(), "k", order{}))
	for b.Loop() {
		Must(orchestrator.Ask(b.Context(), p, "k", takeTicket.With("", 1)))
	}
}

func BenchmarkTryCancel(b *testing.B) {
	for _, children := range []int{100, 1000} {
		b.Run(fmt.Sprint(children, " children"), func(b *testing.B) {
			r := NewRig(b, orchestrator.Config{})
			leg := steps.Define("leg", steps.Sleep[order]("queue", time.Hour), steps.Call("ship", Nothing[order]).PointOfNoReturn())
			p := Define[order](r, steps.Each("legs", leg, children, func(*order) []order { return make([]order, children) }, nil))
			r.StartWorker()
			for n := 0; b.Loop(); n++ {
				b.StopTimer()
				Must(p.Start(b.Context(), fmt.Sprint(n), order{}))
				r.AwaitInstances(children, `process = 'leg' AND status = 'WAITING'`)
				b.StartTimer()
				Check(b, p.TryCancel(b.Context(), fmt.Sprint(n), ""))
			}
		})
	}
}
