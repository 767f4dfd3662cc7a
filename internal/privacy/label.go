package privacy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// MaxLabelled is the most instances that one erasure by label may find.
const MaxLabelled = 10_000

// Label is a value of a label, as a search finds it: in any letter case. Name and Process may be "" for any.
type Label struct{ Tenant, Process, Name, Value string }

// Subjects returns what is to be erased for the instances that have the label.
func (l Label) Subjects(tx *store.Tx) ([]Subject, error) {
	terms, err := tx.LabelTerms(l.Value)
	if err != nil {
		return nil, err
	}
	ids, err := pg.Column[string](tx, `
		SELECT DISTINCT instance_id FROM {s}.process_label l WHERE term = ANY($1::text[]) AND $2 IN ('', name) AND EXISTS (
			SELECT FROM {s}.process_instance WHERE id = l.instance_id AND $3 IN ('', process) AND coalesce(tenant, '') = $4 OFFSET 0)
		LIMIT $5`, pg.Strings(terms), l.Name, l.Process, l.Tenant, MaxLabelled+1)
	if err != nil {
		return nil, err
	}
	if len(ids) > MaxLabelled {
		return nil, fmt.Errorf("the erasure is %w: over %d instances have that label; name the label and the process, or erase by key", payload.ErrTooLarge, MaxLabelled)
	}
	return subjectsOf(tx, ids)
}

// Signals lists the signals that were sent to the label and belong to no instance: those that wait, or have expired.
func (l Label) Signals(tx *store.Tx) (ids []int64, _ error) {
	// Their index goes by exact value, so each is looked at.
	for after := int64(0); ; {
		page, err := pg.Select[store.KeptSignal](tx, `
			SELECT `+store.KeptColumns+` FROM {s}.process_label_signal
			WHERE delivered_at IS NULL AND id > $1 AND $2 IN ('', process) AND split_part(label, chr(31), 2) = $3 ORDER BY id LIMIT $4`, after, l.Process, l.Tenant, batchRows)
		for _, s := range page {
			if after = s.ID; (l.Name == "" || l.Name == tenant.Plain(s.Label)) && strings.EqualFold(s.Value, l.Value) {
				ids = append(ids, s.ID)
			}
		}
		if err != nil || len(page) < batchRows {
			return ids, err
		}
	}
}

// DeleteSignals deletes what Label.Signals listed, unless it has been delivered since.
func DeleteSignals(ctx context.Context, s *store.Store, ids []int64) error {
	for some := range slices.Chunk(ids, batchRows) {
		if err := store.Do(ctx, s, pg.Idempotent, func(tx *store.Tx) error {
			_, err := tx.Exec(`DELETE FROM {s}.process_label_signal WHERE id = ANY($1::bigint[]) AND delivered_at IS NULL`, pg.Ints(some, func(id int64) int64 { return id }))
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// lateSignalsSQL deletes the signals that came for the labels of the instances in $1
// after their end. One stays if an instance that is not being erased has the label too.
const lateSignalsSQL = `
	DELETE FROM {s}.process_label_signal WHERE id = ANY(ARRAY(
		SELECT s.id FROM {s}.process_label l, LATERAL (SELECT process, tenant FROM {s}.process_instance WHERE id = l.instance_id OFFSET 0) i, LATERAL (
			SELECT id FROM {s}.process_label_signal
			WHERE digest = l.value AND delivered_at IS NULL AND process = i.process AND label = l.name || coalesce(chr(31) || i.tenant, '') OFFSET 0) s
		WHERE l.instance_id = ANY($1::uuid[]) AND NOT EXISTS (
			SELECT FROM {s}.process_label o WHERE term = l.term AND name = l.name AND value = l.value AND instance_id <> ALL($1) AND EXISTS (
				SELECT FROM {s}.process_instance WHERE id = o.instance_id AND process = i.process AND tenant IS NOT DISTINCT FROM i.tenant OFFSET 0) OFFSET 0)
		LIMIT $2))`
