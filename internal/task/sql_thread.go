package task

import (
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// maxThread is how many of an instance's latest tasks make up its thread.
const maxThread = 100

// Whole returns an instance's latest tasks, newest first, with their answers and comments.
func Whole(tx pg.Querier, instanceID string) ([]*Task, error) {
	return readTasks(tx, `SELECT state FROM {s}.process_task WHERE instance_id = $1 ORDER BY run DESC LIMIT $2`, instanceID, maxThread)
}

// Answerers returns everybody who has answered one of an instance's tasks at these steps.
func Answerers(tx pg.Querier, instanceID string, steps []string) (people []string, _ error) {
	all, err := readTasks(tx, `SELECT `+briefTask+` FROM {s}.process_task t WHERE instance_id = $1 AND step = ANY($2::text[])`, instanceID, pg.Strings(steps))
	for _, t := range all {
		for _, seat := range t.Seats {
			if seat.By != "" && !slices.Contains(people, seat.By) {
				people = append(people, seat.By)
			}
		}
	}
	return people, err
}

// OfferedSeq returns the log entry with which a task opened, or 1 if that is gone.
func OfferedSeq(tx pg.Querier, id ID) (int, error) {
	return pg.Value[int](tx, `SELECT coalesce(max(seq), 1) FROM {s}.process_step_log WHERE instance_id = $1 AND run = $2 AND outcome = 'OFFERED'`, id.InstanceID, id.Run)
}

// Standing is how a listed task's instance stands.
type Standing struct {
	ID     string
	Status machine.Status
	// Payload is nil if it is too large to read for a list.
	Payload []byte
}

// Standings reads instances for a list of their tasks.
func Standings(tx pg.Querier, instanceIDs []string) ([]Standing, error) {
	return pg.Select[Standing](tx, `
		SELECT id, status, CASE WHEN finished_at IS NULL AND pg_column_size(payload) <= 8192 THEN payload END AS payload
		FROM {s}.process_instance WHERE id = ANY($1::uuid[])`, pg.Strings(instanceIDs))
}

// StationNames returns the stations of all stored versions.
func StationNames(tx pg.Querier) ([]string, error) {
	return pg.Column[string](tx, `
		SELECT DISTINCT node->'offer'->>'station' FROM {s}.process_definition d, json_array_elements(d.graph->'nodes') AS node
		WHERE strpos(d.graph::text, '"station"') > 0 AND node->'offer'->>'station' IS NOT NULL ORDER BY 1`)
}
