package machine_test

import (
	"context"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/steps"
)

func TestExternalPointOfNoReturnHoldsWhenItsResultCannotBeApplied(t *testing.T) {
	do := func(context.Context, *none) error { return nil }
	program, err := sealed.Open(steps.Define("p",
		steps.Call("charge", do).Undo(do), steps.External[none]("ship", "parcels").PointOfNoReturn()).Deadline(time.Hour)).Compile()
	if err != nil {
		t.Fatal(err)
	}
	state, now := machine.New(program.Graph.Start, 0), epoch
	apply := func(events ...machine.Event) {
		t.Helper()
		if state, _, err = machine.Apply(program.Graph, state, now, append(events, machine.Dispatch{})...); err != nil {
			t.Fatal(err)
		}
	}
	apply()
	apply(machine.Result{AttemptID: state.OpenAttempts()[0].AttemptID})
	apply(machine.WorkUpdate{Run: state.Runs, Verdict: &machine.Verdict{Kind: machine.WorkDone}})
	apply(machine.Result{AttemptID: state.OpenAttempts()[0].AttemptID, Outcome: machine.Parked, Error: "too large"})

	now = now.Add(time.Hour)
	apply()

	if state.End == nil {
		t.Errorf("after the deadline it is at %q, although the parcel was shipped", state.Summarize(program.Graph, now).Step)
	}
}
