package orchestrator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestManyBranchesThatAddAllCountAndRunAFewTimesEach(t *testing.T) {
	t.Parallel()
	const n = 60
	var calls atomic.Int64
	var branches []steps.Step[order]
	for i := range n {
		branches = append(branches, steps.Call(fmt.Sprint("add ", i), func(_ context.Context, o *order) error { calls.Add(1); o.N++; return nil }))
	}
	_, p := branchKit(t, steps.Parallel("all", branches...))
	p.Start("k", order{})
	Equal(t, "N", p.WantStatus("k", orchestrator.StatusDone).Payload.N, n)
	if calls.Load() > 3*n {
		t.Errorf("%d branches made %d calls", n, calls.Load())
	}
}

func TestAStepThatSucceedsDuringAStopStillStoresItsAddition(t *testing.T) {
	t.Parallel()
	began := make(chan struct{})
	var runs atomic.Int64
	_, p := branchKit(t, steps.Parallel("both",
		steps.Call("slow", func(ctx context.Context, o *order) error {
			if runs.Add(1) == 1 {
				close(began)
				<-ctx.Done()
			}
			o.N += 10
			return nil
		}),
		steps.Seq(steps.Call("quick", func(_ context.Context, o *order) error { <-began; o.N++; return nil }), steps.End[order]("enough"))))
	p.Start("k", order{})
	Equal(t, "N", p.WantStatus("k", orchestrator.StatusDone).Payload.N, 11)
}

func TestAnUndoParksOverANumberThatLaterWorkChanged(t *testing.T) {
	t.Parallel()
	add := func(n int) func(context.Context, *order) error {
		return func(_ context.Context, o *order) error {
			o.N, o.Items, o.Note = o.N+n, append(o.Items, n), fmt.Sprint("after ", n)
			return nil
		}
	}
	_, p := branchKit(t, steps.Call("charge", add(100)).Undo(add(-100)), steps.Call("fee", add(5)), steps.Fail[order]("no"))
	Mentions(t, p.Start("k", order{}).LastError, `"n" from 100 to 0`, "105", "gives 5")
	got := p.Retry("k")
	Equal(t, "ending", fmt.Sprint(got.Status, got.Payload.N, got.Payload.Items, got.Payload.Note), fmt.Sprint(orchestrator.StatusCompensated, 5, []int{100, 5, -100}, "after 5"))
}

func TestAnEditOfOnePassesValueLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	var refunded []string
	pay := steps.Call("pay", func(_ context.Context, o *order) error {
		o.N++
		o.Note = fmt.Sprint("charge ", o.N)
		return nil
	}).Undo(func(_ context.Context, o *order) error {
		if o.Note == "charge 2" {
			return steps.Park(nil)
		}
		refunded = append(refunded, fmt.Sprint(o.Note, " to ", o.Marks["account"]))
		return nil
	})
	k, p := branchKit(t, steps.Loop("each", pay).While(func(o *order) bool { return o.N < 3 }), steps.Fail[order]("no"))
	Must(k.Engine().Repair(t.Context(), p.Start("k", order{Marks: map[string]int{"account": 1}}).ID, repair{
		Action: "edit", Patch: json.RawMessage(`{"note": "charge 2b", "marks": {"account": 2}}`), Actor: "ana", Reason: "test", Revision: orchestrator.AnyRevision,
	}))
	p.Retry("k")
	Equal(t, "refunds", refunded, []string{"charge 3 to 1", "charge 2b to 2", "charge 1 to 2"})
}

func TestAPatchInAnotherLetterCaseIsRefusedWithTheStoredSpelling(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	id := startAndDrive(t, Define(r, waitForGo("wait")), "k", order{Note: "old", Marks: map[string]int{"a": 1}}).ID
	r.wantRefusal(id, repair{Action: "edit", Patch: json.RawMessage(`{"Note": "new"}`)}, orchestrator.ErrInvalid, `the payload has "note"`)
	edited := r.repair(id, repair{Action: "edit", Patch: json.RawMessage(`{"marks": {"a": 1, "A": 2}}`)})
	Mentions(t, string(edited.Payload), `"A": 2`, `"a": 1`)
}

func TestNumbersCountAsPostgreSQLWritesThemOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, orchestrator.Config{})
	huge := json.RawMessage(`[` + strings.Repeat("1e131071,", 9) + `1]`)
	grow := steps.Call("grow", func(_ context.Context, p *json.RawMessage) error { *p = huge; return nil })
	p := Define(r, grow)
	_, err := p.Start(t.Context(), "start", huge)
	ErrorIs(t, err, orchestrator.ErrTooLarge, "as stored")
	Must(p.Start(t.Context(), "k", json.RawMessage(`[1e300]`)))
	ErrorIs(t, p.Signal(t.Context(), "k", steps.NewSignal[json.RawMessage]("s").With("", huge)), orchestrator.ErrTooLarge)
	Mentions(t, Must(p.Drive(t.Context(), "k")).LastError, "too large")
}
