package sweep

import (
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
)

// OpenWork is an open task or piece of external work, as the sweeper sees it.
type OpenWork struct {
	task.ID
	External bool
	// Stray says that the instance has no token that waits for it.
	Stray bool
	// Idle says that it is a task which nobody has touched since the time asked about.
	Idle bool
}

// OpenWorkAfter pages through open tasks, or open external work, in order of
// id. One statement reads both the row and its instance, so that they agree.
func OpenWorkAfter(tx *store.Tx, external bool, after task.ID, idleSince machine.Time, limit int) ([]OpenWork, error) {
	table, open, touched := `process_task`, `w.closed_at IS NULL`, `w.touched_at`
	if external {
		table, open, touched = `process_external_task`, `w.status = 'OPEN'`, `'infinity'::timestamptz`
	}
	return pg.Select[OpenWork](tx, `
		SELECT w.instance_id, w.run, $5::bool AS external, `+touched+` <= {at $3} AS idle, (
			SELECT i.state_format <= `+store.StateFormat+` AND NOT i.state::jsonb @> jsonb_build_object('tokens', jsonb_build_array(jsonb_build_object('run', w.run, 'phase', 'offered')))
			FROM {s}.process_instance i WHERE i.id = w.instance_id) AS stray
		FROM {s}.`+table+` w WHERE `+open+` AND (w.instance_id, w.run) > ($1::uuid, $2::int) ORDER BY w.instance_id, w.run LIMIT $4`,
		after.InstanceID, after.Run, int64(idleSince), limit, external)
}
