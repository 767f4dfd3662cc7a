package task

import (
	"encoding/base64"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// File is an upload. InstanceID is "" while it waits for an instance to start.
type File struct {
	ID         string
	InstanceID string `db:"instance_id"`
	UploadedBy string `db:"uploaded_by"`
	Name       string
	Size       int64
}

const fileColumns = `id, coalesce(instance_id::text, '') AS instance_id, uploaded_by, name, size`

// StoreFile stores a file, unless a first try has. The content is text, so that it is encrypted like all else.
func StoreFile(tx pg.Querier, f File, content []byte) error {
	_, err := tx.Exec(`
		INSERT INTO {s}.process_task_file (id, instance_id, uploaded_by, uploaded_at, size, name, content)
		VALUES ($1, nullif($2, '')::uuid, $3, {now}, $4, $5, $6) ON CONFLICT (id) DO NOTHING`,
		f.ID, f.InstanceID, f.UploadedBy, f.Size, tx.SecretText(f.Name), tx.SecretText(base64.StdEncoding.EncodeToString(content)))
	return err
}

// CountFiles counts one person's files of an instance or, for "", those that wait for one.
func CountFiles(tx pg.Querier, instanceID, person string) (int, error) {
	if instanceID == "" {
		return pg.Value[int](tx, `SELECT count(*) FROM {s}.process_task_file WHERE instance_id IS NULL AND uploaded_by = $1`, person)
	}
	return pg.Value[int](tx, `SELECT count(*) FROM {s}.process_task_file WHERE instance_id = $1 AND uploaded_by = $2`, instanceID, person)
}

// ReadFile reads all of a file but its content.
func ReadFile(tx pg.Querier, id string) (File, error) {
	return pg.Get[File](tx, `SELECT `+fileColumns+` FROM {s}.process_task_file WHERE id = $1`, id)
}

// ReadContent reads a file's content.
func ReadContent(tx pg.Querier, id string) ([]byte, error) {
	encoded, err := pg.Value[[]byte](tx, `SELECT content FROM {s}.process_task_file WHERE id = $1`, id)
	if err != nil {
		return nil, err
	}
	content, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return nil, fmt.Errorf("%w: file %s: %w", pg.ErrDamaged, id, err)
	}
	return content, nil
}

// AttachFile gives a person's waiting file to an instance, and reports whether the instance has it now.
func AttachFile(tx pg.Querier, id, instanceID, person string) (bool, error) {
	n, err := tx.Exec(`
		UPDATE {s}.process_task_file SET instance_id = $2 WHERE id = $1 AND uploaded_by = $3 AND coalesce(instance_id, $2) = $2`, id, instanceID, person)
	return n > 0, err
}

// DropWaitingFiles deletes up to limit files that have waited for an instance since before a time.
func DropWaitingFiles(tx pg.Querier, before machine.Time, limit int) (int64, error) {
	return tx.Exec(`
		DELETE FROM {s}.process_task_file WHERE instance_id IS NULL AND id = ANY(ARRAY(
			SELECT id FROM {s}.process_task_file WHERE instance_id IS NULL AND uploaded_at < {at $1} LIMIT $2 FOR UPDATE SKIP LOCKED))`, int64(before), limit)
}
