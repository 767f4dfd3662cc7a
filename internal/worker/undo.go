package worker

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/machine/undoview"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/store"
)

// undoView is the payload as an undo sees it, and the log that it was made from.
type undoView struct {
	payload json.RawMessage
	trail   *undoview.Trail
	// own is the entry of the run that is being undone.
	own []machine.Entry
}

// performUndo is performOn with the payload as the run that is being undone left it.
func (a *attempt) performUndo() (machine.Result, error) {
	view, err := a.readUndoView()
	if err != nil {
		return machine.Result{}, err
	}
	r, err := a.performOn(view.payload)
	if err == nil {
		var kept []string
		if r.Patch, kept, err = view.trail.Settle(a.Token, r.Patch, view.payload, a.instance.Payload); len(kept) > 0 {
			r.Error = "a later step's write stands in " + strings.Join(kept, ", ")
		}
	}
	if dispute, ok := errors.AsType[*undoview.Dispute](err); ok {
		r, err = machine.Result{Outcome: machine.Disputed, Error: dispute.Error()}, nil
	}
	for _, entry := range view.own {
		view.trail.Add(entry)
	}
	view.trail.From = a.Token.Undoing.Seq - 1
	a.runner.trail.Store(view.trail)
	return r, err
}

// readUndoView goes on from the trail of the undo before, so that undoing a loop reads each entry once.
func (a *attempt) readUndoView() (undoView, error) {
	i, t := a.instance, a.Token
	done, trail := *t.Undoing, a.runner.trail.Swap(nil)
	if trail == nil || trail.From < done.Seq || trail.To > i.State.Seq {
		trail = undoview.NewTrail(done.Seq)
	}
	return readLog(a, func(tx *store.Tx) (view undoView, err error) {
		var written payload.Patch
		err = tx.EachEntry(i.ID, done.Seq-1, trail.From, func(entry machine.Entry) {
			if entry.Seq > done.Seq {
				trail.Add(entry)
				return
			}
			if view.own = append(view.own, entry); entry.Run == done.Run && entry.Outcome == machine.LogOK {
				written = entry.Change
			}
		})
		if err == nil {
			err = tx.EachEntry(i.ID, trail.To, i.State.Seq, trail.Add)
		}
		trail.To = i.State.Seq
		view.trail, view.payload = trail, trail.View(t, written, i.Payload)
		return view, err
	})
}
