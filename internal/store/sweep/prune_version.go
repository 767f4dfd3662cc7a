package sweep

import (
	"fmt"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// spare is true of a version, in a table named d, that nothing is known to need.
// The highest stays so that no number is ever given out twice.
var spare = fmt.Sprintf(`
	d.used_at < {now} - interval '%d seconds'
	AND EXISTS (SELECT FROM {s}.process_definition o WHERE o.process = d.process AND o.version > d.version)
	AND EXISTS (SELECT FROM {s}.process_definition o WHERE o.process = d.process AND o.activation > d.activation)
	AND NOT EXISTS (SELECT FROM {s}.process_worker w WHERE w.expires_at > {now}
		AND w.versions @> jsonb_build_array(jsonb_build_object('process', d.process, 'version', d.version, 'registered', true)))
	AND NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = d.used_by AND process_version + 0 = d.version OFFSET 0)
	AND NOT EXISTS (SELECT FROM {s}.process_instance
		WHERE finished_at IS NULL AND status IN ('PAUSED', 'FAILED', 'COMPENSATING', 'RUNNING', 'WAITING')
		  AND process = d.process AND process_version = d.version OFFSET 0)`, int(store.VersionGrace.Seconds()))

// SpareVersions lists the versions that may go unless a finished instance has them.
func SpareVersions(tx *store.Tx) ([]store.VersionID, error) {
	return pg.Select[store.VersionID](tx, `SELECT process, version FROM {s}.process_definition d WHERE `+spare+` ORDER BY process, version`)
}

// Use is an instance of a version.
type Use struct {
	store.VersionID
	ID string
}

// Uses looks at the instances that follow an id, and returns the last of each version among them, in order.
func Uses(tx *store.Tx, after string, limit int) ([]Use, error) {
	return pg.Select[Use](tx, `
		SELECT * FROM (
			SELECT DISTINCT ON (process, process_version) process, process_version AS version, id
			FROM (SELECT id, process, process_version FROM {s}.process_instance WHERE id > $1 ORDER BY id LIMIT $2) page
			ORDER BY process, process_version, id DESC
		) last ORDER BY id`, after, limit)
}

// NoteUse remembers an instance that needs its version.
func NoteUse(tx *store.Tx, u Use) error {
	_, err := tx.Exec(`UPDATE {s}.process_definition SET used_by = $3 WHERE process = $1 AND version = $2`, u.Process, u.Number, u.ID)
	return err
}

// RemoveVersion deletes a version if it is still spare.
func RemoveVersion(tx *store.Tx, id store.VersionID) (bool, error) {
	n, err := tx.Exec(`DELETE FROM {s}.process_definition d WHERE process = $1 AND version = $2 AND `+spare, id.Process, id.Number)
	return n == 1, err
}
