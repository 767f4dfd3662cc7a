// Package undoview works out, from the log, the payload that an undo sees, and
// what its changes mean for the payload as it is now.
package undoview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

// Trail sums up the log from one entry to another, for the undos that go back
// through it. Its size depends on the fields written, not on the entries, and
// each undo adds only what the one before had not read.
type Trail struct {
	// It covers the entries after From, up to and including To.
	From, To int

	writes map[string]map[writer]*span
	edits  []machine.Entry
	// undone is the last entry in which each step was undone.
	undone map[string]int
	// failed is the first entry in which each run failed.
	failed map[int]int
}

// writer is a step, or its undo.
type writer struct {
	step string
	undo bool
}

// span is one writer's first and last entry for a path.
type span struct {
	first, last int
	// old is the value before the first, if the log has it.
	old json.RawMessage
	// finished says that the first completed a run of the step.
	finished bool
}

// NewTrail returns a trail that covers nothing yet, at this entry.
func NewTrail(seq int) *Trail {
	return &Trail{From: seq, To: seq, writes: map[string]map[writer]*span{}, undone: map[string]int{}, failed: map[int]int{}}
}

// Add takes entries in any order.
func (tr *Trail) Add(e machine.Entry) {
	switch e.Outcome {
	case machine.LogEdited:
		tr.edits = append(tr.edits, e)
		slices.SortFunc(tr.edits, func(a, b machine.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
		return
	case machine.LogCompensated:
		tr.undone[e.Step] = max(tr.undone[e.Step], e.Seq)
	case machine.LogFailed, machine.LogRetry:
		tr.failed[e.Run] = min(cmp.Or(tr.failed[e.Run], e.Seq), e.Seq)
	}
	by := writer{e.Step, e.Outcome == machine.LogCompensated}
	for _, change := range e.Change {
		if tr.writes[change.Path] == nil {
			tr.writes[change.Path] = map[writer]*span{}
		}
		s := tr.writes[change.Path][by]
		if s == nil {
			s = &span{first: e.Seq + 1}
			tr.writes[change.Path][by] = s
		}
		s.last = max(s.last, e.Seq)
		if e.Seq < s.first {
			s.first, s.old, s.finished = e.Seq, change.Old, e.Outcome == machine.LogOK
		}
	}
}

// View returns the payload that the undo t sees: current with own, the writes of
// the run that it takes back, on top, and then later edits. The trail must begin
// after that run.
//
// Later runs of the same step are taken back first. A pass of a loop that wrote
// the same value as the pass before has no change of its own to put on top.
func (tr *Trail) View(t *machine.Token, own payload.Patch, current json.RawMessage) json.RawMessage {
	later := map[string]*span{}
	for path, writers := range tr.writes {
		if s := writers[writer{step: t.Undoing.Node}]; s != nil && s.finished {
			later[path] = s
		}
	}
	var back payload.Patch
	for _, path := range slices.SortedFunc(maps.Keys(later), func(a, b string) int { return cmp.Or(cmp.Compare(later[b].first, later[a].first), cmp.Compare(a, b)) }) {
		back = append(back, payload.Change{Path: path, Value: later[path].old})
	}
	view := append(back, own...).Apply(current)
	for _, edit := range tr.edits {
		forThisUndo := tr.failed[t.Run] != 0 && tr.failed[t.Run] < edit.Seq
		for _, change := range edit.Change {
			patch := payload.Patch{change}
			if !forThisUndo && writtenBefore(later, change.Path, edit.Seq) {
				// It corrected a later pass's value, so it counts only where this pass's is the same.
				patch, _ = patch.Rebase(patch.Reverse().Apply(view), view, func(c payload.Clash) (string, error) { return c.Theirs, nil })
			}
			view = patch.Apply(view)
		}
	}
	return view
}

func writtenBefore(spans map[string]*span, path string, seq int) bool {
	for other, s := range spans {
		if s.first < seq && payload.Overlap(other, path) {
			return true
		}
	}
	return false
}

// Dispute says that an undo changed a number which later work has changed too.
// It may have subtracted its own part, or have set the number back.
type Dispute struct{ payload.Clash }

func (d *Dispute) Error() string {
	orZero := func(value string) string { return cmp.Or(value, "0") }
	return fmt.Sprintf("the undo changes %s from %s to %s, but later work has made it %s. Retry to apply the difference, which gives %s; "+
		"for another number, edit the payload and skip the undo once its work is done", d.Field(), orZero(d.Base), orZero(d.Ours), orZero(d.Theirs), d.Sum())
}

// Settle turns what the undo t did to its view into a change to the current
// payload. kept names the fields in which a later write stands instead.
func (tr *Trail) Settle(t *machine.Token, patch payload.Patch, view, current json.RawMessage) (settled payload.Patch, kept []string, err error) {
	settled, err = patch.Rebase(view, current, func(c payload.Clash) (string, error) {
		w := tr.writersOf(c.Path)
		switch {
		case c.IsNumber() && t.Disputed:
			return c.Sum(), nil
		// Undos that agree have both set the number, unless an edit gave them one start to subtract from.
		case c.IsNumber() && (w.anyStands || w.anyUndo && (!c.Agreed() || tr.edited(c.Path))):
			return "", &Dispute{c}
		case w.lastStands && !c.Agreed():
			kept = append(kept, c.Field())
			return c.Theirs, nil
		}
		return c.Ours, nil
	})
	return settled, kept, err
}

func (tr *Trail) edited(path string) bool {
	return slices.ContainsFunc(tr.edits, func(edit machine.Entry) bool { return edit.Change.Overlaps(path) })
}

// writers describes who has written to a path. A write stands unless its step has been undone since.
type writers struct{ anyStands, lastStands, anyUndo bool }

func (tr *Trail) writersOf(path string) (w writers) {
	last := 0
	for other, spans := range tr.writes {
		if !payload.Overlap(other, path) {
			continue
		}
		for by, s := range spans {
			stands := !by.undo && s.last > tr.undone[by.step]
			w.anyStands, w.anyUndo = w.anyStands || stands, w.anyUndo || by.undo
			if s.last > last {
				last, w.lastStands = s.last, stands
			}
		}
	}
	return w
}
