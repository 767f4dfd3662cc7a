package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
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
	// Decision is set for a DECIDED entry.
	Decision []byte
	// StoredTransition is read by Transition.
	StoredTransition []byte `db:"transition"`
}

// LogColumns selects a LogRow from a table named l.
const LogColumns = `l.instance_id, l.seq, l.step, l.outcome, coalesce(l.detail, '') AS detail, coalesce(l.actor, '') AS actor,
	coalesce(l.run, 0) AS run, coalesce(l.attempt, 0) AS attempt, coalesce(extract(epoch FROM l.duration) * 1e6, 0)::bigint AS micros, l.occurred_at, l.change, l.decision, l.transition`

// Patch returns what the entry changed in the payload.
func (r LogRow) Patch() (payload.Patch, error) {
	var patch payload.Patch
	if len(r.Change) > 0 {
		if err := json.Unmarshal(r.Change, &patch); err != nil {
			return nil, fmt.Errorf("%w: log entry %d: %w", pg.ErrDamaged, r.Seq, err)
		}
	}
	return patch, nil
}

// Transition returns how a repair moved the instance, or nil, and the entry's detail without it.
func (r LogRow) Transition() (_ *machine.Transition, reason string) {
	var t machine.Transition
	if json.Unmarshal(r.StoredTransition, &t) == nil {
		return &t, strings.TrimSuffix(r.Detail, t.Suffix())
	}
	return machine.ParseTransition(machine.Entry{Outcome: r.Outcome, Detail: r.Detail})
}

// storeTransitions is a statement of its own, so that other writes do not pay for the column.
func (tx *Tx) storeTransitions(writes []*Write) error {
	for _, w := range writes {
		if w.Transition == nil {
			continue
		}
		data, err := json.Marshal(w.Transition)
		if err == nil {
			_, err = tx.Exec(`UPDATE {s}.process_step_log SET transition = $3::text::jsonb WHERE instance_id = $1 AND seq = $2`, w.After.ID, w.Transition.Seq, string(data))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// TerminatedSQL is whether a row named i ended without undo: whether its last order to stop said so.
const TerminatedSQL = `coalesce(i.status = 'CANCELLED' AND (
	SELECT outcome = 'TERMINATE' FROM {s}.process_step_log WHERE instance_id = i.id AND outcome IN ('CANCEL', 'TERMINATE') ORDER BY seq DESC LIMIT 1), false)`

// Terminated reports whether the instance ended without undo.
func (tx *Tx) Terminated(id string) (bool, error) {
	return pg.Value[bool](tx, `SELECT `+TerminatedSQL+` FROM {s}.process_instance i WHERE id = $1`, id)
}

// History returns up to limit entries that follow entry number after.
func (tx *Tx) History(id string, after, limit int) ([]LogRow, error) {
	return pg.Select[LogRow](tx, `SELECT `+LogColumns+` FROM {s}.process_step_log l WHERE instance_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, limit)
}

// EachEntry calls visit, in order, with the log entries after one number and up to another.
func (tx *Tx) EachEntry(id string, after, upTo int, visit func(machine.Entry)) error {
	if after >= upTo {
		return nil
	}
	return tx.Query(`SELECT seq, coalesce(run, 0), step, outcome, coalesce(actor, ''), change FROM {s}.process_step_log WHERE instance_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq`,
		[]any{id, after, upTo}, func(rows *sql.Rows) error {
			for rows.Next() {
				var row LogRow
				if err := tx.Scan(rows, &row.Seq, &row.Run, &row.Step, &row.Outcome, &row.Actor, &row.Change); err != nil {
					return err
				}
				change, err := row.Patch()
				if err != nil {
					return err
				}
				visit(machine.Entry{Seq: row.Seq, Run: row.Run, Step: row.Step, Outcome: row.Outcome, Actor: row.Actor, Change: change})
			}
			return nil
		})
}

// ReadSize is SQL for about the most bytes that a column gives when it is read.
// Measuring a compressed value would mean reading it, so it is taken to have shrunk a hundredfold.
func ReadSize(column string) string {
	return fmt.Sprintf(`coalesce(pg_column_size(%s)::bigint * CASE WHEN pg_column_compression(%[1]s) IS NULL THEN 1 ELSE 100 END, 0)`, column)
}

// LastRunOf returns the latest run in which any of these steps succeeded or was passed, or 0.
func (tx *Tx) LastRunOf(instanceID string, steps []string) (int, error) {
	return pg.Value[int](tx, `
		SELECT coalesce(max(run), 0) FROM {s}.process_step_log
		WHERE instance_id = $1 AND step = ANY($2::text[]) AND outcome IN ('OK', 'PASSED')`, instanceID, pg.Strings(steps))
}
