package sweep

import (
	"fmt"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// copySizesSQL counts 300 bytes for the other columns of a row.
var copySizesSQL = `
	SELECT (
		coalesce((SELECT ` + store.ReadSize("payload") + ` FROM {s}.process_instance WHERE id = wanted.id), 0)
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("change") + ` + ` + store.ReadSize("detail") + `), 0) FROM {s}.process_step_log WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("body") + `), 0) FROM {s}.process_inbox WHERE instance_id = wanted.id AND kind = 'signal')
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("state") + `), 0) FROM {s}.process_task WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("input") + ` + ` + store.ReadSize("result") + ` + ` + store.ReadSize("locals") + `), 0)
			FROM {s}.process_external_task WHERE instance_id = wanted.id)
	)::bigint FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted(id, n) ORDER BY n`

// CopySizes estimates the bytes of all that is archived of each instance, in the order given.
func CopySizes(tx *store.Tx, ids []string) ([]int64, error) {
	return pg.Column[int64](tx, copySizesSQL, pq.Array(ids))
}

// Copy is a row for the archive, with all its documented columns as one JSON object.
type Copy struct {
	store.Record
	Row []byte
}

// Copies returns those of the instances that exist.
func Copies(tx *store.Tx, ids []string) ([]Copy, error) {
	return pg.Select[Copy](tx, `SELECT `+store.RecordColumns+`, to_jsonb(i) - 'state' AS row FROM {s}.process_instance i WHERE id = ANY($1::uuid[])`, pq.Array(ids))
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
func PartCopies(tx *store.Tx, part Part, ids []string, after PartCopy, limit int) ([]PartCopy, error) {
	if after.InstanceID == "" {
		after.InstanceID = store.FirstID
	}
	return pg.Select[PartCopy](tx, fmt.Sprintf(`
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
