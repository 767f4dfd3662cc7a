package machine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
)

// TestRandomWorkAndRepairs adds people, outside workers and an operator to
// the world of TestRandomProcesses, whose rules must still hold.
func TestRandomWorkAndRepairs(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 2))
		w := &world{
			t: t, Rand: r, seed: seed, graph: (&generator{Rand: r, work: true}).graph(), now: epoch, seq: 1,
			acted: map[int]int{}, undone: map[int]bool{}, consumed: map[int64]bool{}, rows: map[int]*workRow{},
		}
		w.state = machine.New(w.graph.Start, 0)
		for turn := 0; w.state.End == nil; turn++ {
			switch {
			case turn > 5000:
				w.fail("it never ends")
			case turn < 80 && len(w.state.Tokens) > 0 && w.IntN(8) == 0:
				seq, handedOut := w.seq, len(w.openRows()) > 0
				if what := w.operate(); handedOut && w.seq > seq {
					seen[what]++
				}
			default:
				w.turn(turn < 80)
			}
		}
		w.checkEnding()
		for _, row := range w.rows {
			seen[string(row.verdict)]++
		}
	}
	for _, what := range []string{"skip", "move", "DONE", "REJECTED", "FAILED", "RETURNED", "CANCELLED"} {
		if seen[what] < 5 {
			t.Errorf("%s met handed-out work only %d times, which tests too little", what, seen[what])
		}
	}
}

// workRow plays the row of a task or of external work.
type workRow struct {
	node    *graph.Node
	undoing *machine.Done
	// lockedUntil is set while an outside worker has it.
	lockedUntil machine.Time
	revoked     bool
	verdict     machine.VerdictKind
}

func (w *world) openRows() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.rows)), func(run int) bool { return w.rows[run].verdict != "" })
}

// carryOut does with an order what the store does.
func (w *world) carryOut(order machine.WorkOrder) {
	switch row := w.rows[order.Run]; {
	case order.Action == machine.HandOut:
		if row != nil && row.verdict == "" || w.terminated || w.cancelled && order.Undoing == nil {
			w.fail("%s is handed out twice, or although the instance is stopping", order.Node)
		}
		w.rows[order.Run] = &workRow{node: w.graph.Node(order.Node), undoing: order.Undoing}
	case row.verdict != "":
	case order.Action == machine.Drop:
		row.verdict = machine.WorkCancelled
	case w.IntN(4) == 0: // somebody's transaction holds the row, so the order is passed over
	default:
		row.revoked = row.revoked || order.Action == machine.Revoke
		w.post(order.Run, machine.WorkUpdate{})
	}
}

// post lets time pass for a row, and tells the instance how it stands.
func (w *world) post(run int, update machine.WorkUpdate) {
	row := w.rows[run]
	if update.Verdict == nil && row.lockedUntil != 0 && row.lockedUntil <= w.now {
		row.lockedUntil, update.Doubt = 0, true
	}
	if update.Verdict == nil && row.revoked && row.lockedUntil == 0 {
		update.Verdict = &machine.Verdict{Kind: machine.WorkCancelled}
	}
	if update.Verdict != nil {
		row.verdict, row.lockedUntil = update.Verdict.Kind, 0
	}
	if _, known := w.acted[run]; !known && row.node.Undo != "" && (update.Doubt || row.verdict == machine.WorkDone || row.verdict == machine.WorkFailed) {
		w.acted[run] = 0
	}
	if row.undoing != nil && row.verdict == machine.WorkDone {
		w.undo(row.undoing.Run)
	}
	update.Run, update.Step, update.Due, update.CancelRequested = run, row.node.ID, row.lockedUntil, row.revoked
	w.trace = append(w.trace, fmt.Sprintf("  row %d: %+v", run, *row))
	w.inbox = append(w.inbox, update)
}

// work has a person or an outside worker act on an open row.
func (w *world) work(unruly bool) {
	open := w.openRows()
	run := open[w.IntN(len(open))]
	row, verdict := w.rows[run], &machine.Verdict{Kind: machine.WorkDone, Reason: "why"}
	external := row.node.Kind == graph.External
	switch roll := w.IntN(8); {
	case external && row.lockedUntil == 0:
		row.lockedUntil, verdict = w.now.Add(30*time.Second), nil
	case !unruly:
	case roll == 0:
		verdict.Kind, verdict.Code, verdict.HasResult = machine.WorkRejected, []string{"caught", "other"}[w.IntN(2)], w.IntN(2) == 0
	case roll < 3 && external:
		verdict.Kind = machine.WorkFailed
	case roll < 4 && !external:
		for _, earlier := range slices.Sorted(maps.Keys(w.rows)) {
			if target := w.rows[earlier]; target.verdict == machine.WorkDone && target.node.Kind != graph.External {
				verdict.Kind, verdict.Target, verdict.TargetRun = machine.WorkReturned, target.node.ID, earlier
			}
		}
	}
	w.post(run, machine.WorkUpdate{Verdict: verdict})
}
