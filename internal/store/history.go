package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
)

// LogRow is one stored entry of the step log.
type LogRow struct {
	InstanceID string `db:"instance_id"`
	Seq        int
	Step       string
	Outcome    string
	Detail     string
	Actor      string
	Run        int
	Attempt    int
	Micros     int64
	OccurredAt time.Time `db:"occurred_at"`
	Change     []byte
}

// logColumns selects a LogRow from a table named l.
const logColumns = `l.instance_id, l.seq, l.step, l.outcome, coalesce(l.detail, '') AS detail, coalesce(l.actor, '') AS actor,
	coalesce(l.run, 0) AS run, coalesce(l.attempt, 0) AS attempt, coalesce(extract(epoch FROM l.duration) * 1e6, 0)::bigint AS micros, l.occurred_at, l.change`

// Patch returns what the entry changed in the payload.
func (r LogRow) Patch() (payload.Patch, error) {
	var patch payload.Patch
	if len(r.Change) > 0 {
		if err := json.Unmarshal(r.Change, &patch); err != nil {
			return nil, fmt.Errorf("%w: log entry %d: %w", ErrDamaged, r.Seq, err)
		}
	}
	return patch, nil
}

// History returns up to limit entries that follow entry number after.
func (tx *Tx) History(id string, after, limit int) ([]LogRow, error) {
	return Select[LogRow](tx, `SELECT `+logColumns+` FROM {s}.process_step_log l WHERE instance_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, limit)
}

// UndoView returns the patch that turns the current payload into the one that
// the undo of a run sees: the run's own writes, and later edits, on top.
//
// Later runs of the same step are taken back first. A pass of a loop that wrote
// the same value as the pass before has no change of its own to put on top.
func (tx *Tx) UndoView(id string, done machine.Done) (payload.Patch, error) {
	rows, err := Select[LogRow](tx, `
		SELECT `+logColumns+` FROM {s}.process_step_log l
		WHERE instance_id = $1 AND seq >= $2 AND change IS NOT NULL
		  AND (outcome = 'OK' AND (run = $3 OR seq > $2 AND step = $4) OR seq > $2 AND outcome = 'EDITED')
		ORDER BY seq`, id, done.Seq, done.Run, done.Node)
	if err != nil {
		return nil, err
	}
	var later, own payload.Patch
	for _, row := range rows {
		patch, err := row.Patch()
		if err != nil {
			return nil, err
		}
		if row.Outcome == machine.LogOK && row.Run != done.Run {
			later = append(later, patch...)
		} else {
			own = append(own, patch...)
		}
	}
	return slices.Concat(later.Reverse(), own), nil
}
