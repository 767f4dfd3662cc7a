package search

import (
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// walkLabelSQL also takes the spellings of a label's value as $19, and its name or "" as $20.
const walkLabelSQL = `
	SELECT i.*, $16::text AS place FROM (
		SELECT DISTINCT newest.instance_id FROM unnest($19::text[]) AS t(term), LATERAL (
			SELECT DISTINCT l.instance_id FROM {s}.process_label l
			WHERE l.term = t.term AND l.instance_id < $15::uuid AND ($20::text = '' OR l.name = $20) ORDER BY l.instance_id DESC LIMIT $17) newest
		ORDER BY 1 DESC LIMIT $17
	) found, LATERAL (SELECT * FROM {s}.process_instance WHERE id = found.instance_id OFFSET 0) i`

// labelArgs returns the arguments that only walkLabelSQL takes.
func (f *Filter) labelArgs(tx *store.Tx) ([]any, error) {
	if f.LabelValue == "" {
		return nil, nil
	}
	terms, err := tx.LabelTerms(f.LabelValue)
	return []any{pg.Strings(terms), f.LabelName}, err
}

// hasLabel reports whether an instance has the filter's label, if that has one.
func (f *Filter) hasLabel(tx *store.Tx, id string) (bool, error) {
	args, err := f.labelArgs(tx)
	if err != nil || args == nil {
		return err == nil, err
	}
	return pg.Value[bool](tx, `
		SELECT EXISTS (SELECT FROM {s}.process_label WHERE term = ANY($1::text[]) AND ($2::text = '' OR name = $2) AND instance_id = $3)`, append(args, id)...)
}

// Unmatched is a signal by label that has reached nobody.
type Unmatched struct {
	store.KeptSignal
	// Body is nil if it is large.
	Body []byte
}

// UnmatchedSignals returns up to limit of them, the latest first, with ids below before.
func UnmatchedSignals(tx *store.Tx, before int64, limit int) ([]Unmatched, error) {
	const unmatched = `SELECT ` + store.KeptColumns + `, CASE WHEN {size} <= 1000 THEN body END AS body FROM {s}.process_label_signal WHERE delivered_at IS NULL AND `
	query := strings.Replace(unmatched, "{size}", store.ReadSize("body"), 1)
	if !tx.Store.Sharded() {
		return pg.Select[Unmatched](tx, query+`id < $1 ORDER BY id DESC LIMIT $2`, before, limit)
	}
	all, err := timeline[Unmatched]{
		timeSQL: `SELECT created_at FROM {s}.process_label_signal WHERE id <= $1 ORDER BY id DESC LIMIT 1`,
		read: func(tx *store.Tx, at machine.Time, id int64) ([]Unmatched, error) {
			return pg.Select[Unmatched](tx, query+`(created_at, id) < ({at $3}, $1::bigint) ORDER BY created_at DESC, id DESC LIMIT $2`, id, limit, at)
		},
		place: func(s *Unmatched) (time.Time, *int64) { return s.CreatedAt, &s.ID },
	}.before(tx, before)
	return all[:min(len(all), limit)], err
}

// ExpiredSignals counts, up to limit, the signals by label that have expired unmatched since a time.
func ExpiredSignals(tx *store.Tx, since machine.Time, limit int) (int, error) {
	return pg.Value[int](tx, `
		SELECT count(*) FROM (
			SELECT FROM {s}.process_label_signal WHERE instance_id IS NULL AND expires_at BETWEEN {at $1} AND {now} AND delivered_at IS NULL LIMIT $2) expired`, since, limit)
}
