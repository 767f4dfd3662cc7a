package undoview

import (
	"errors"
	"testing"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

// Each undo takes Held from 100 to 0. After an edit, that may be two subtractions.
func TestUndosThatAgreeAreDisputedOnlyAfterAnEditOfTheirNumber(t *testing.T) {
	view, current := []byte(`{"Held":100}`), []byte(`{"Held":0}`)
	undo := payload.Diff(view, current)
	for edited, want := range map[string]bool{"/Held": true, "/Other": false} {
		trail := NewTrail(0)
		trail.Add(machine.Entry{Seq: 1, Outcome: machine.LogEdited, Change: payload.Patch{{Path: edited, Value: []byte("100")}}})
		trail.Add(machine.Entry{Seq: 2, Step: "later", Outcome: machine.LogCompensated, Change: undo})
		_, _, err := trail.Settle(&machine.Token{}, undo, view, current)
		if _, disputed := errors.AsType[*Dispute](err); disputed != want {
			t.Errorf("after an edit of %s: got %v", edited, err)
		}
		if !want {
			continue
		}
		var retried machine.Token
		retried.Disputed = true
		settled, _, err := trail.Settle(&retried, undo, view, current)
		if got := string(settled.Apply(current)); err != nil || got != `{"Held":-100}` {
			t.Errorf("a retry gives %s, %v", got, err)
		}
	}
}
