package sweep

import (
	"bytes"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// passOnFiles keeps an uploaded file that was handed over in a payload from going
// with the instance that it was uploaded to. It then goes with the newest one of that key that names it.
func passOnFiles(tx *store.Tx, pruned []string) error {
	heirs, err := pg.Select[struct{ Heir, Files string }](tx, `
		SELECT heir.id AS heir, files.ids AS files FROM unnest($1::uuid[]) AS p(id),
		LATERAL (SELECT business_key FROM {s}.process_instance WHERE id = p.id AND successor_id IS NOT NULL OFFSET 0) i,
		LATERAL (SELECT string_agg(id::text, ' ') AS ids FROM {s}.process_task_file WHERE instance_id = p.id HAVING count(*) > 0) files,
		LATERAL (
			SELECT id FROM {s}.process_instance WHERE business_key = i.business_key AND successor_id IS NULL AND id <> ALL($1::uuid[]) OFFSET 0) heir
		ORDER BY heir.id`, pg.Strings(pruned))
	if err != nil {
		return err
	}
	for _, h := range heirs {
		doc, err := tx.Payload(h.Heir)
		if err != nil {
			return err
		}
		named := slices.DeleteFunc(strings.Fields(h.Files), func(id string) bool { return !bytes.Contains(doc, []byte(id)) })
		if _, err := tx.Exec(`UPDATE {s}.process_task_file SET instance_id = $2 WHERE id = ANY($1::uuid[])`, pg.Strings(named), h.Heir); err != nil {
			return err
		}
	}
	return nil
}
