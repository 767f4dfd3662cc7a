package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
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

// EachEntry calls visit, in order, with the log entries after one number and up to another.
func (tx *Tx) EachEntry(id string, after, upTo int, visit func(machine.Entry)) error {
	if after >= upTo {
		return nil
	}
	return tx.query(`SELECT seq, coalesce(run, 0), step, outcome, change FROM {s}.process_step_log WHERE instance_id = $1 AND seq > $2 AND seq <= $3 ORDER BY seq`,
		[]any{id, after, upTo}, func(rows *sql.Rows) error {
			for rows.Next() {
				var row LogRow
				if err := rows.Scan(&row.Seq, &row.Run, &row.Step, &row.Outcome, &row.Change); err != nil {
					return err
				}
				change, err := row.Patch()
				if err != nil {
					return err
				}
				visit(machine.Entry{Seq: row.Seq, Run: row.Run, Step: row.Step, Outcome: row.Outcome, Change: change})
			}
			return nil
		})
}
