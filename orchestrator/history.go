package orchestrator

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/privacy"
	"github.com/steptable/steptable/internal/store"
)

const historyPage = 500

// Outcome says what a history [Entry] records. docs/schema.md lists them all,
// and later releases may add more.
type Outcome string

// The outcomes that programs most often look for.
const (
	OutcomeStarted Outcome = "STARTED"
	// OutcomeOK is a step that succeeded.
	OutcomeOK Outcome = "OK"
	// OutcomeRetry is a failed attempt that will be tried again.
	OutcomeRetry Outcome = "RETRY"
	// OutcomeFailed is a step that parked.
	OutcomeFailed   Outcome = "FAILED"
	OutcomeRejected Outcome = "REJECTED"
	// OutcomeCompensated is a finished undo, under the name of the step that it undid.
	OutcomeCompensated Outcome = "COMPENSATED"
	// OutcomeFinished is the end of the instance. Its detail begins with the final status.
	OutcomeFinished Outcome = "FINISHED"
	// OutcomeDecided is the evaluation of a decision, which the entry's Decision describes.
	OutcomeDecided Outcome = machine.LogDecided
	// OutcomeErased is the one entry that an erased instance keeps: who erased it, and why.
	OutcomeErased Outcome = privacy.LogErased
	// OutcomeRepaired is something that the sweeper mended.
	OutcomeRepaired Outcome = "REPAIRED"
)

// Entry is one line of an instance's history.
type Entry struct {
	// Seq counts the instance's entries from 1, with no gaps.
	Seq int `json:"seq"`
	// Step is empty for an entry about the whole instance.
	Step    string  `json:"step,omitempty"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	// Run numbers this entry into the step; each pass of a loop has its own.
	Run      int           `json:"run,omitempty"`
	Attempt  int           `json:"attempt,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Actor is the person or tool that acted. It is empty for the engine.
	Actor      string    `json:"actor,omitempty"`
	OccurredAt time.Time `json:"occurred_at"`
	// Changes are what the entry did to the payload.
	Changes []Change `json:"changes,omitempty"`
	// Decision is set for [OutcomeDecided].
	Decision *Decided `json:"decision,omitempty"`
	// Transition is set for a repair.
	Transition *Transition `json:"transition,omitempty"`
}

// Transition is how a repair moved an instance, and why.
type Transition struct {
	FromStatus Status `json:"from_status"`
	FromStep   string `json:"from_step,omitempty"`
	ToStatus   Status `json:"to_status"`
	ToStep     string `json:"to_step,omitempty"`
	// Reason is the entry's Detail without the positions, which that ends with.
	Reason string `json:"reason"`
}

// Change is one difference in a payload.
type Change struct {
	// Path is a JSON Pointer; "" is the whole payload.
	Path string `json:"path"`
	// Value is the new value, or nil for a removal. An object merges, by key, into one that is there.
	Value json.RawMessage `json:"value,omitempty"`
	// Old is the value before. It is kept only for edits, and for steps that have an undo.
	Old json.RawMessage `json:"old,omitempty"`
}

// History yields an instance's entries from the first, reading them a page at a
// time. After an error it yields nothing more.
func (e *Engine) History(ctx context.Context, id string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := checkID(id); err != nil {
			yield(Entry{}, err)
			return
		}
		for next := 0; ; {
			after := next
			rows, err := store.InTx(ctx, e.store.ForID(id), pg.Read, func(tx *store.Tx) ([]store.LogRow, error) {
				rows, err := tx.History(id, after, historyPage)
				if err == nil && after == 0 { // a partitioned log outlives its instances
					_, err = tx.Record(id)
				}
				return rows, err
			})
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, row := range rows {
				entry, err := entryOf(row)
				if next = row.Seq; !yield(entry, err) || err != nil {
					return
				}
			}
			if len(rows) < historyPage {
				return
			}
		}
	}
}

func entryOf(row store.LogRow) (Entry, error) {
	entry := Entry{
		Seq: row.Seq, Step: row.Step, Outcome: Outcome(row.Outcome), Detail: row.Detail, Run: row.Run, Attempt: row.Attempt,
		Duration: time.Duration(row.Micros) * time.Microsecond, Actor: row.Actor, OccurredAt: row.OccurredAt.UTC(),
	}
	_ = json.Unmarshal(row.Decision, &entry.Decision) // most entries have none
	if t, reason := row.Transition(); t != nil {
		entry.Transition = &Transition{Status(t.From.Status), t.From.Step, Status(t.To.Status), t.To.Step, reason}
	}
	patch, err := row.Patch()
	for _, change := range patch {
		entry.Changes = append(entry.Changes, Change(change))
	}
	return entry, err
}
