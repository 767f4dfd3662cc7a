package store

import (
	"fmt"

	"github.com/lib/pq"
)

// readSize is SQL for about the most bytes that a column gives when it is read.
// Measuring a compressed value would mean reading it, so it is taken to have shrunk a hundredfold.
func readSize(column string) string {
	return fmt.Sprintf(`coalesce(pg_column_size(%s)::bigint * CASE WHEN pg_column_compression(%[1]s) IS NULL THEN 1 ELSE 100 END, 0)`, column)
}

// copySizesSQL counts 300 bytes for the other columns of a row.
var copySizesSQL = `
	SELECT (
		coalesce((SELECT ` + readSize("payload") + ` FROM {s}.process_instance WHERE id = wanted.id), 0)
		+ (SELECT coalesce(sum(300 + ` + readSize("change") + ` + ` + readSize("detail") + `), 0) FROM {s}.process_step_log WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + ` + readSize("body") + `), 0) FROM {s}.process_inbox WHERE instance_id = wanted.id AND kind = 'signal')
		+ (SELECT coalesce(sum(300 + ` + readSize("state") + `), 0) FROM {s}.process_task WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + ` + readSize("input") + ` + ` + readSize("result") + ` + ` + readSize("locals") + `), 0)
			FROM {s}.process_external_task WHERE instance_id = wanted.id)
	)::bigint FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted(id, n) ORDER BY n`

// CopySizes estimates the bytes of all that is archived of each instance, in the order given.
func (tx *Tx) CopySizes(ids []string) ([]int64, error) {
	return Column[int64](tx, copySizesSQL, pq.Array(ids))
}

// Copy is a row for the archive, with all its documented columns as one JSON object.
type Copy struct {
	Record
	Row []byte
}

// Copies returns those of the instances that exist.
func (tx *Tx) Copies(ids []string) ([]Copy, error) {
	return Select[Copy](tx, `SELECT `+recordColumns+`, to_jsonb(i) - 'state' AS row FROM {s}.process_instance i WHERE id = ANY($1::uuid[])`, pq.Array(ids))
}

// Part is a table whose rows belong to an instance, and are deleted with it.
type Part struct {
	// order is the column that tells an instance's rows apart.
	table, order, condition string
}

// The parts of an instance that are archived.
var (
	PartHistory     = Part{"process_step_log", "seq", "true"}
	PartSignals     = Part{"process_inbox", "id", "kind = 'signal'"}
	PartTasks       = Part{"process_task", "run", "true"}
	PartOutsideWork = Part{"process_external_task", "run", "true"}
)

// PartCopy is a row of a Part, for the archive.
type PartCopy struct {
	InstanceID string `db:"instance_id"`
	Place      int64
	Row        []byte
}

// PartCopies pages through one part of instances, given in any order.
func (tx *Tx) PartCopies(part Part, ids []string, after PartCopy, limit int) ([]PartCopy, error) {
	if after.InstanceID == "" {
		after.InstanceID = FirstID
	}
	return Select[PartCopy](tx, fmt.Sprintf(`
		SELECT l.instance_id, l.%[2]s AS place, to_jsonb(l) AS row
		FROM (SELECT id FROM unnest($1::uuid[]) AS id WHERE id >= $2 ORDER BY id) i, LATERAL (
			SELECT * FROM (
				SELECT * FROM {s}.%[1]s WHERE instance_id = i.id AND %[3]s AND %[2]s > CASE WHEN i.id = $2 THEN $3::bigint ELSE -1 END %[4]s
			) own ORDER BY %[2]s LIMIT $4
		) l ORDER BY i.id, l.%[2]s LIMIT $4`, part.table, part.order, part.condition, part.fence()), pq.Array(ids), after.InstanceID, after.Place, limit)
}

// fence keeps the planner from walking the inbox's primary key, which is in the order wanted but holds every instance.
func (p Part) fence() string {
	if p == PartSignals {
		return "OFFSET 0"
	}
	return ""
}
