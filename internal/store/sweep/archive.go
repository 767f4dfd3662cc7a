package sweep

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tables"
)

// copySizesSQL counts 300 bytes for the other columns of a row.
var copySizesSQL = `
	SELECT (
		coalesce((SELECT ` + store.ReadSize("payload") + ` FROM {s}.process_instance WHERE id = wanted.id), 0)
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("change") + ` + ` + store.ReadSize("detail") + ` + ` + store.ReadSize("decision") + `), 0) FROM {s}.process_step_log WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("body") + `), 0) FROM {s}.process_inbox WHERE instance_id = wanted.id AND kind = 'signal')
		+ (SELECT coalesce(sum(300 + ` + store.ReadSize("state") + `), 0) FROM {s}.process_task WHERE instance_id = wanted.id)
		+ (SELECT coalesce(sum(300 + size * 4 / 3), 0) FROM {s}.process_task_file WHERE instance_id = wanted.id)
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
	all, err := pg.Select[Copy](tx, `SELECT `+store.RecordColumns+`, to_jsonb(i) - 'state' AS row FROM {s}.process_instance i WHERE id = ANY($1::uuid[])`, pq.Array(ids))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].Row, err = decrypted(tx, "process_instance", all[i].Row)
	}
	return all, err
}

// decrypted returns a row as it would be stored in the clear, so that an archive outlives the keys.
func decrypted(tx *store.Tx, table string, row []byte) ([]byte, error) {
	if !bytes.Contains(row, []byte(`\u0001`)) {
		return row, nil
	}
	var columns map[string]json.RawMessage
	if err := json.Unmarshal(row, &columns); err != nil {
		return nil, err
	}
	t, _ := tables.Named(table)
	for _, name := range slices.Concat(t.Documents, t.Outlined, t.Texts) {
		if !crypt.IsEncrypted(columns[name]) {
			continue
		}
		plain, err := tx.Store.Cipher.Decrypt(columns[name])
		if err != nil {
			return nil, err
		}
		if columns[name] = plain; slices.Contains(t.Texts, name) {
			columns[name], _ = json.Marshal(string(plain)) // a string always encodes
		}
	}
	return json.Marshal(columns)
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
	PartFiles       = Part{"process_task_file", "number", "true"}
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
	all, err := pg.Select[PartCopy](tx, fmt.Sprintf(`
		SELECT l.instance_id, l.%[2]s AS place, to_jsonb(l) AS row
		FROM (SELECT id FROM unnest($1::uuid[]) AS id WHERE id >= $2 ORDER BY id) i, LATERAL (
			SELECT * FROM (
				SELECT * FROM {s}.%[1]s WHERE instance_id = i.id AND %[3]s AND %[2]s > CASE WHEN i.id = $2 THEN $3::bigint ELSE -1 END %[4]s
			) own ORDER BY %[2]s LIMIT $4
		) l ORDER BY i.id, l.%[2]s LIMIT $4`, part.table, part.order, part.condition, part.fence()), pq.Array(ids), after.InstanceID, after.Place, limit)
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].Row, err = decrypted(tx, part.table, all[i].Row)
	}
	return all, err
}

// fence keeps the planner from walking the inbox's primary key, which is in the order wanted but holds every instance.
func (p Part) fence() string {
	if p == PartSignals {
		return "OFFSET 0"
	}
	return ""
}
