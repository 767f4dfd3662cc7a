// Package sweep holds the sweeper's SQL: finding what needs repair, and deleting what has expired.
package sweep

import (
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// LiveAfter returns the unfinished instances that follow the given one, or nil, in the order of their index.
func LiveAfter(tx *store.Tx, after *store.Instance, limit int) ([]*store.Instance, error) {
	if after == nil {
		after = &store.Instance{ID: store.FirstID}
	}
	return tx.Instances(`
		WHERE finished_at IS NULL AND (status, process, process_version, id) > ($1, $2, $3, $4)
		ORDER BY status, process, process_version, id LIMIT $5`, string(after.Status), after.Process, after.Number, after.ID, limit)
}

// ParentStatus is how a parent came to have no use for its children.
type ParentStatus struct {
	ID string
	// Status is "" if its row is gone.
	Status     machine.Status
	Terminated bool
}

// ParentStatuses returns those of the instances that are gone, or that ended before the given time.
func ParentStatuses(tx *store.Tx, ids []string, before machine.Time) ([]ParentStatus, error) {
	return pg.Select[ParentStatus](tx, `
		SELECT p.id, coalesce(i.status, '') AS status, `+store.TerminatedSQL+` AS terminated
		FROM unnest($1::uuid[]) AS p(id) LEFT JOIN {s}.process_instance i ON i.id = p.id
		WHERE i.id IS NULL OR i.finished_at <= {at $2}`, pq.Array(ids), before)
}

// TallyChildren counts a run's children, in one snapshot with the parent's revision
// and the mail. It reports false if the parent has changed or a message is on
// its way, since the rows may then rightly differ from the parent's counts.
func TallyChildren(tx *store.Tx, parent *store.Instance, run int) (machine.ChildTally, bool, error) {
	var settled bool
	tally, err := pg.First(pg.ScanAll(tx, `
		WITH child AS MATERIALIZED (
			SELECT id, parent_item, status, undoable, finished_at, successor_id,
				CASE WHEN finished_at IS NULL THEN state->'stop' IS NULL END AS untold,
state_format > 1 AND state->'irreversible' IS NOT NULL AS irreversible,
				-- A parent is not told of a child that was only set aside.
				CASE WHEN status = 'FAILED' THEN state::jsonb @> '{"tokens": [{"parked": true}]}' END AS parked
			FROM {s}.process_instance WHERE parent_id = $1 AND parent_run = $3
		)
		SELECT count(*), count(*) FILTER (WHERE finished_at IS NULL), count(*) FILTER (WHERE parked),
			count(*) FILTER (WHERE untold), coalesce(bool_or(undoable), false), coalesce(bool_or(irreversible), false),
			(SELECT state FROM {s}.process_instance WHERE id = (
				SELECT id FROM child WHERE status IN ('COMPENSATED', 'CANCELLED') ORDER BY finished_at LIMIT 1)),
			to_json(ARRAY(SELECT parent_item FROM child WHERE finished_at IS NOT NULL AND successor_id IS NULL ORDER BY finished_at DESC LIMIT 1000)),
			EXISTS (SELECT FROM {s}.process_instance WHERE id = $1 AND version = $2) AND NOT EXISTS (
				SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL AND instance_id = ANY(ARRAY(SELECT id FROM child) || $1::uuid))
		FROM child WHERE successor_id IS NULL`, []any{parent.ID, parent.Revision, run}, func(rows *sql.Rows, c *machine.ChildTally) error {
		var failure, ended []byte
		if err := tx.Scan(rows, &c.Total, &c.Live, &c.Parked, &c.Untold, &c.Undoable, &c.Irreversible, &failure, &ended, &settled); err != nil {
			return err
		}
		var failed struct{ End *machine.End }
		if failure != nil && json.Unmarshal(failure, &failed) != nil {
			failed.End = &machine.End{Status: machine.StatusCancelled, Reason: "its state is damaged"}
		}
		c.Run, c.Failure = run, failed.End
		return json.Unmarshal(ended, &c.Ended)
	}))
	return tally, settled && len(parent.State.Results) == 0, err
}

// LastRevived returns when an operator last retried or resumed the instance, or zero.
func LastRevived(tx *store.Tx, id string) (machine.Time, error) {
	at, err := pg.Value[time.Time](tx, `
		SELECT occurred_at FROM {s}.process_step_log WHERE instance_id = $1 AND outcome IN ('RETRIED', 'RESUMED') ORDER BY seq DESC LIMIT 1`, id)
	if errors.Is(err, pg.ErrNotFound) {
		return 0, nil
	}
	return machine.TimeOf(at), err
}

// WithOldMail returns the live instances after the given id with mail that has waited since before the given time.
func WithOldMail(tx *store.Tx, after string, before machine.Time, limit int) ([]store.Record, error) {
	return pg.Select[store.Record](tx, `
		SELECT `+store.RecordColumns+` FROM (
			SELECT DISTINCT instance_id FROM {s}.process_inbox WHERE delivered_at IS NULL AND instance_id > $1 AND created_at <= {at $2} ORDER BY 1
		) m, LATERAL (SELECT * FROM {s}.process_instance WHERE id = m.instance_id OFFSET 0) i
		WHERE i.finished_at IS NULL ORDER BY m.instance_id LIMIT $3`, after, before, limit)
}
