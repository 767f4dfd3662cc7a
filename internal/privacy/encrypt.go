package privacy

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/crypt"
	"github.com/steptable/steptable/internal/limit"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/tables"
)

const (
	// One transaction looks at windowPages of a table, and rewrites up to encryptRows rows or about encryptBytes.
	windowPages  = 256
	encryptRows  = 200
	encryptBytes = 8 << 20
	// maxPasses is how often a table is read before its writers are blamed.
	maxPasses = 20
)

// Encrypt rewrites every value that is plain, or under another key than the current
// one. It tells progress of each batch, and returns nil once a whole pass over each table has found none.
func Encrypt(ctx context.Context, s *store.Store, progress func(rows int)) error {
	if err := s.Cipher.Refresh(); err != nil {
		return err
	}
	key, err := s.Cipher.KeyName()
	if err != nil {
		return err
	}
	for _, t := range tables.All {
		r := &rewrite{Table: t, key: key, columns: slices.Concat(t.Outlined, t.Documents, t.Texts, t.Digests)}
		if len(r.columns) == 0 {
			continue
		}
		if err := r.run(ctx, s, progress); err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	for {
		n, err := store.InTx(ctx, s, pg.Idempotent, limit.DigestSome)
		if err != nil || n == 0 {
			return err
		}
		progress(n)
	}
}

// rewrite is the encryption of one table.
type rewrite struct {
	tables.Table
	key     string
	columns []string
}

// run goes by the rows' places, which needs no index. An update may move a row behind it, so it repeats.
func (r *rewrite) run(ctx context.Context, s *store.Store, progress func(rows int)) error {
	for range maxPasses {
		before, err := r.storage(ctx, s)
		if err != nil {
			return err
		}
		clean := true
		for page := int64(0); page <= before.Pages; {
			from := page
			done, err := store.InTx(ctx, s, pg.Idempotent, func(tx *store.Tx) (batch, error) { return r.batch(tx, from) })
			if err != nil {
				return err
			}
			if clean = clean && done.rows == 0 && !done.left; done.rows > 0 {
				progress(done.rows)
			}
			if done.rows == 0 || !done.left {
				page += windowPages
			}
		}
		// A new partition may have rows of an old one, in places that the pass had left behind.
		if after, err := r.storage(ctx, s); err != nil || clean && after.Files == before.Files {
			return err
		}
		pg.Pause(ctx, passGap)
	}
	return fmt.Errorf("%w: rows keep being written without key %q, or stay locked; make it the first key of every replica, wait two minutes, and encrypt again", machine.ErrRefused, r.key)
}

func (r *rewrite) storage(ctx context.Context, s *store.Store) (pg.Storage, error) {
	return store.InTx(ctx, s, pg.Read, func(tx *store.Tx) (pg.Storage, error) { return tx.Storage(r.Name) })
}

// passGap lets the transactions end whose rows a pass had to skip.
const passGap = 100 * time.Millisecond

type batch struct {
	rows int
	// left says that the window has more rows to rewrite.
	left bool
}

// row is a row's place, and its values: NULL for those that need no rewriting.
type row struct {
	table       int64
	place, kind string
	values      []sql.NullString
}

func (r *rewrite) stale(column string) string {
	if slices.Contains(r.Digests, column) {
		return fmt.Sprintf("(%s <> '' AND $3 <> '' AND %s)", column, store.IsPlainSQL(column)) // a digest needs no key's name, but $3 needs a type
	}
	isText, present := slices.Contains(r.Texts, column), column+" IS NOT NULL"
	if isText {
		present = column + " <> ''" // an empty text is stored as it is
	}
	return fmt.Sprintf("(%s AND %s IS DISTINCT FROM $3)", present, crypt.KeyNameSQL(column, isText))
}

func (r *rewrite) batch(tx *store.Tx, page int64) (batch, error) {
	var tests, values []string
	for _, column := range r.columns {
		tests, values = append(tests, r.stale(column)), append(values, fmt.Sprintf("CASE WHEN %s THEN %s::text END", r.stale(column), column))
	}
	window := fmt.Sprintf(`FROM {s}.%s WHERE ctid >= $1::text::tid AND ctid < $2::text::tid AND (%s)`, r.Name, strings.Join(tests, " OR "))
	args := []any{fmt.Sprintf("(%d,0)", page), fmt.Sprintf("(%d,0)", page+windowPages), r.key}
	kind, free := "''", ""
	switch r.Name {
	case "process_inbox":
		kind = "kind"
	case "process_label": // a writer replaces labels by their values, under the instance's lock
		free = ` AND EXISTS (SELECT FROM {s}.process_instance WHERE id = instance_id FOR NO KEY UPDATE SKIP LOCKED)`
	}
	var rows []row
	err := tx.Query(fmt.Sprintf(`SELECT tableoid::bigint, ctid::text, %s, %s %s LIMIT %d FOR NO KEY UPDATE SKIP LOCKED`, kind, strings.Join(values, ", "), window+free, encryptRows), args,
		func(found *sql.Rows) error {
			for size := 0; size < encryptBytes && found.Next(); {
				next := row{values: make([]sql.NullString, len(r.columns))}
				targets := []any{&next.table, &next.place, &next.kind}
				for i := range next.values {
					targets = append(targets, &next.values[i])
				}
				if err := found.Scan(targets...); err != nil {
					return err
				}
				for _, value := range next.values {
					size += len(value.String)
				}
				rows = append(rows, next)
			}
			return nil
		})
	if err == nil && len(rows) > 0 {
		err = r.update(tx, rows)
	}
	if err != nil {
		return batch{}, err
	}
	left, err := pg.Value[bool](tx, `SELECT EXISTS (SELECT `+window+`)`, args...)
	return batch{len(rows), left}, err
}

func (r *rewrite) update(tx *store.Tx, rows []row) error {
	args := []any{pg.Ints(rows, func(w row) int64 { return w.table }), pg.Texts(rows, func(w row) string { return w.place })}
	lists, sets := "$1::bigint[], $2::tid[]", []string{}
	for i, column := range r.columns {
		for _, w := range rows {
			if value := &w.values[i]; value.Valid {
				var err error
				if value.String, err = r.rewritten(tx, column, w.kind, value.String); err != nil {
					return err
				}
			}
		}
		args = append(args, pg.Texts(rows, func(w row) string { return w.values[i].String }))
		lists += fmt.Sprintf(", $%d::text[]", len(args))
		sets = append(sets, fmt.Sprintf("%[1]s = coalesce(nullif(u.%[1]s, '')::%[2]s, t.%[1]s)", column, r.typeOf(column)))
	}
	if more := hiddenFromFirstRelease[r.Name]; more != "" {
		sets = append(sets, more)
	}
	statement := fmt.Sprintf(`UPDATE {s}.%s t SET %s FROM unnest(%s) AS u(relation, place, %s) WHERE t.ctid = ANY($2::tid[]) AND t.ctid = u.place AND t.tableoid::bigint = u.relation`,
		r.Name, strings.Join(sets, ", "), lists, strings.Join(r.columns, ", "))
	if r.Name == "process_label_signal" {
		// A signal that was sent again since has a row under its digest already.
		if _, err := tx.Exec(fmt.Sprintf(`
			DELETE FROM {s}.process_label_signal t USING unnest(%s) AS u(relation, place, %s) WHERE t.ctid = ANY($2::tid[]) AND t.ctid = u.place AND u.digest <> '' AND EXISTS (
				SELECT FROM {s}.process_label_signal o WHERE (o.digest, o.message_id, o.signal, o.label, o.process) = (u.digest, t.message_id, t.signal, t.label, t.process))`,
			lists, strings.Join(r.columns, ", ")), args...); err != nil {
			return err
		}
	}
	if r.Name == "process_task" {
		statement = `WITH done AS (` + statement + ` RETURNING t.instance_id, t.run)
			UPDATE {s}.process_task_listing l SET reader = reader || chr(31) FROM done WHERE (l.instance_id, l.run) = (done.instance_id, done.run) AND strpos(reader, chr(31)) = 0`
	}
	_, err := tx.Exec(statement, args...)
	return err
}

// hiddenFromFirstRelease marks a row as it would have been marked had it been written encrypted.
// A new revision makes a replica of that release, if it holds the instance, read it again.
var hiddenFromFirstRelease = map[string]string{
	"process_instance":      "state_format = greatest(t.state_format, 2), version = t.version + (t.state_format < 2)::int",
	"process_external_task": "topic = CASE WHEN strpos(t.topic, chr(31)) > 0 THEN t.topic ELSE t.topic || chr(31) END",
	"process_schedule":      "missed = rtrim(t.missed, chr(31)) || chr(31)",
}

func (r *rewrite) typeOf(column string) string {
	switch {
	case slices.Contains(r.Texts, column) || slices.Contains(r.Digests, column):
		return "text"
	case r.Name == "process_instance" && column == "state":
		return "json"
	}
	return "jsonb"
}

func (r *rewrite) rewritten(tx *store.Tx, column, kind, stored string) (string, error) {
	if slices.Contains(r.Digests, column) {
		digester, err := tx.Digester()
		return digester.Digest(stored), err
	}
	plain, err := tx.Store.Cipher.Decrypt([]byte(stored))
	if err != nil {
		return "", err
	}
	return r.encrypt(tx, column, kind, plain), nil
}

func (r *rewrite) encrypt(tx *store.Tx, column, kind string, plain []byte) string {
	switch {
	case slices.Contains(r.Texts, column):
		return tx.SecretText(string(plain))
	case slices.Contains(r.Documents, column) || kind == "signal":
		return tx.SecretJSON(plain)
	case r.Name == "process_sweep":
		return sweep.SecretReport(tx, plain)
	case r.Name == "process_inbox":
		return tx.SecretOutlined(plain, func() []byte { return store.MessageOutline(plain) })
	}
	return tx.SecretOutlined(plain, func() []byte {
		var state machine.State
		if json.Unmarshal(plain, &state) != nil || slices.Contains(state.Tokens, nil) {
			return nil // it stays as damaged as it was
		}
		return store.Outline(&state)
	})
}
