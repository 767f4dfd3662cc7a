package audit

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// tables reads one of the engine's schemas.
type tables struct {
	tx       *sql.Tx
	schema   string
	keys     map[string][]byte
	breaches Findings
}

// read adds the instances that are not there yet. An archived one may be half deleted.
func (t tables) read(ctx context.Context, all map[string]*Instance) error {
	var (
		id       string
		body     []byte
		finished sql.NullTime
		instance Instance
		row      LogRow
		signal   Signal
	)
	stored := map[string]*Instance{}
	err := t.each(ctx, `SELECT id, process, business_key, coalesce(parent_id::text, ''), status, current_step, created_at, finished_at, payload,
		CASE WHEN finished_at IS NULL THEN to_jsonb(i) - 'payload' - 'last_error' - 'reason' END FROM {s}.process_instance i`,
		[]any{&instance.ID, &instance.Process, &instance.Key, &instance.ParentID, &instance.Status, &instance.Step, &instance.CreatedAt, &finished, &body, &instance.row}, func() {
			if i := instance; all[i.ID] == nil {
				i.FinishedAt, i.Payload, i.row = finished.Time, t.decrypt(body), t.decrypt(i.row)
				all[i.ID], stored[i.ID] = &i, &i
			}
		})
	if err != nil {
		return err
	}
	err = t.each(ctx, `SELECT instance_id, seq, coalesce(run, 0), step, outcome, change FROM {s}.process_step_log ORDER BY instance_id, seq`,
		[]any{&id, &row.Seq, &row.Run, &row.Step, &row.Outcome, &body}, func() {
			if i := stored[id]; i != nil {
				row.Change = t.decrypt(body)
				i.Log = append(i.Log, row)
			}
		})
	if err != nil {
		return err
	}
	return t.each(ctx, `SELECT instance_id, message_id, consumed_at IS NOT NULL FROM {s}.process_inbox WHERE signal = '`+bank.Confirmed.Name()+`'`,
		[]any{&id, &signal.ID, &signal.Consumed}, func() {
			if i := stored[id]; i != nil {
				i.signals = append(i.signals, signal)
			}
		})
}

// findLeftovers looks for what only a live instance may have.
func (t tables) findLeftovers(ctx context.Context) error {
	var id, what string
	return t.each(ctx, `
		SELECT instance_id, what FROM (
			SELECT instance_id, 'a place in a queue' AS what FROM {s}.process_queue_member
			UNION ALL SELECT instance_id, 'open outside work' FROM {s}.process_external_task WHERE status = 'OPEN'
			UNION ALL SELECT instance_id, 'an open task' FROM {s}.process_task WHERE closed_at IS NULL
		) held WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = instance_id AND finished_at IS NULL)`,
		[]any{&id, &what}, func() { t.breaches.Add(Finished, "instance %s has ended, and left %s", id, what) })
}

// findSecrets searches every table, whichever the engine may have.
func (t tables) findSecrets(ctx context.Context) error {
	if t.keys == nil {
		return nil
	}
	var name string
	var names []string
	err := t.each(ctx, `SELECT relname FROM pg_class WHERE relnamespace = '{s}'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition`,
		[]any{&name}, func() { names = append(names, name) })
	for _, table := range names {
		var row string
		err = errors.Join(err, t.each(ctx, `SELECT t::text FROM {s}.`+table+` t WHERE strpos(t::text, '`+bank.Secret+`') > 0 LIMIT 1`,
			[]any{&row}, func() { t.breaches.Add(Secrecy, "%s.%s has a row in the clear: %.300s", t.schema, table, row) }))
	}
	return err
}

var encrypted = regexp.MustCompile(`"\\u0001enc:([^:]+):([^"]+)"`)

// decrypt is a second implementation of the stored format of documents.
func (t tables) decrypt(stored []byte) []byte {
	return encrypted.ReplaceAllFunc(stored, func(value []byte) []byte {
		parts := encrypted.FindSubmatch(value)
		plain, err := open(t.keys[string(parts[1])], string(parts[2]))
		if err != nil || !json.Valid(plain) {
			t.breaches.Add(Secrecy, "%.80s does not decrypt to a document: %v", value, err)
			return bytes.Clone(value)
		}
		return plain
	})
}

func open(secret []byte, encoded string) ([]byte, error) {
	const saltSize = 12
	sealed, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || len(sealed) < saltSize {
		return nil, errors.Join(errors.New("no salt"), err)
	}
	// These fail only for other sizes.
	key, _ := hkdf.Key(sha256.New, secret, sealed[:saltSize], "steptable data", 32)
	block, _ := aes.NewCipher(key)
	gcm, _ := cipher.NewGCMWithRandomNonce(block)
	return gcm.Open(nil, nil, sealed[saltSize:], nil)
}

func (t tables) each(ctx context.Context, query string, into []any, keep func()) error {
	return eachRow(ctx, t.tx, strings.ReplaceAll(query, "{s}", t.schema), into, keep)
}

func eachRow(ctx context.Context, tx *sql.Tx, query string, into []any, keep func()) error {
	rows, err := tx.QueryContext(ctx, query)
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return fmt.Errorf("%s: %w", query, err)
		}
		keep()
	}
	return rows.Err()
}
