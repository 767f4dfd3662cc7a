// Package search holds the SQL that only reads: searches, totals and history for people and for metrics.
package search

import (
	"cmp"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// A search reads one index in windows that grow to maxWindow rows, until it has enough or its time is up.
	maxWindow = 8192
	// maxPayloadWindow is smaller because each of its rows may be a megabyte to read.
	maxPayloadWindow = 1024
	// countWindow is how many live rows a count reads.
	countWindow  = 100_000
	searchBudget = 250 * time.Millisecond
	// idSkew is how far the clock that made an id may be from the database's. A start
	// corrects it to within a minute, but a replica of the first release does not.
	idSkew = 10 * time.Minute
	lastID = "ffffffff-ffff-ffff-ffff-ffffffffffff"
)

// Filter is a checked orchestrator.Filter. Zero fields match everything.
type Filter struct {
	// Keys are the spellings of one key.
	Keys                        []string
	KeyPrefix                   string
	Process                     string
	Version                     int
	Statuses                    []string
	Step, LastError             string
	ParentID                    string
	CreatedFrom, CreatedTill    machine.Time
	PayloadPath                 []string
	PayloadValue                string
	StepContains, ErrorContains string
	LabelName, LabelValue       string
}

// Cursor is a position in a search's index. The zero value is its start.
type Cursor struct {
	ID    string
	Place string
}

// Found is one stretch of a search.
type Found struct {
	IDs []string
	// Next is zero once nothing is left to look at.
	Next Cursor
	// Partial says that the search ran out of time.
	Partial bool
	// cursors has the position of each of IDs.
	cursors []Cursor
}

// matchSQL tests a row named i against Filter.args.
const matchSQL = `(
	(cardinality($1::text[]) = 0 OR lower(split_part(i.business_key, chr(31), 1)) IN (SELECT lower(k) FROM unnest($1::text[]) k))
	AND ($2::text = '' OR starts_with(lower(i.business_key), lower($2)))
	AND ($3::text = '' OR i.process = $3) AND ($4::bigint = 0 OR i.process_version = $4)
	AND (cardinality($5::text[]) = 0 OR i.status = ANY($5))
	AND ($6::text = '' OR i.current_step = $6) AND ($7::text = '' OR i.last_error = $7 OR ` + errorEncryptedSQL + `)
	AND ($8::text = '' OR i.parent_id = nullif($8, '')::uuid)
	AND ($9::bigint = 0 OR i.created_at >= {at $9}) AND ($10::bigint = 0 OR i.created_at < {at $10})
	AND (cardinality($11::text[]) = 0 OR ` + store.PayloadAtSQL + `$11 = $12::text OR ` + payloadEncryptedSQL + `)
	AND ($13::text = '' OR (i.process, i.process_version, i.current_step) IN (
		SELECT d.process, d.version, node->>'id' FROM {s}.process_definition d, json_array_elements(d.graph->'nodes') AS node
		WHERE ($3 = '' OR d.process = $3) AND (strpos(lower(coalesce(node->>'label', node->>'id')), lower($13)) > 0 OR node->>'id' = $13)))
	AND ($14::text = '' OR strpos(lower(i.last_error), lower($14)) > 0 OR ` + errorEncryptedSQL + `)
) IS TRUE`

func (f *Filter) args() []any {
	list := func(s []string) any { return pq.Array(append([]string{}, s...)) }
	return []any{
		list(f.Keys), f.KeyPrefix, f.Process, f.Version, list(f.Statuses), f.Step, f.LastError, f.ParentID,
		int64(f.CreatedFrom), int64(f.CreatedTill), list(f.PayloadPath), f.PayloadValue, f.StepContains, f.ErrorContains,
	}
}

// highestTextSQL sorts, byte by byte, after any key in the database's encoding.
const highestTextSQL = `repeat(convert_from(decode(
	CASE WHEN getdatabaseencoding() = 'UTF8' THEN 'f48fbfbf' WHEN starts_with(getdatabaseencoding(), 'EUC') THEN 'fefe' ELSE 'ff' END,
	'hex'), getdatabaseencoding()), 256)`

// Each walk yields up to $17 rows, with their place, that follow the cursor ($15, $16) in one index.
const (
	walkKeySQL = `
		SELECT i.*, $16::text AS place FROM (
			SELECT found.* FROM unnest($1::text[]) k, LATERAL ( -- the range takes in each tenant's name after the key
				SELECT * FROM {s}.process_instance WHERE lower(business_key) ~>=~ lower(k) AND lower(business_key) ~<~ (lower(k) || ' ') OFFSET 0) found OFFSET 0
		) i WHERE id < $15::uuid ORDER BY id DESC LIMIT $17`

	walkPrefixSQL = `
		SELECT *, lower(business_key) AS place FROM {s}.process_instance
		WHERE lower(business_key) ~>=~ coalesce(nullif($16::text, ''), lower($2)) AND lower(business_key) ~<~ (SELECT lower($2) || ` + highestTextSQL + `)
		  AND (lower(business_key) <> $16 OR id < $15::uuid)
		ORDER BY lower(business_key) USING ~<~, id DESC LIMIT $17`

	walkChildrenSQL = `
		SELECT *, parent_run || '.' || parent_item AS place FROM {s}.process_instance
		WHERE parent_id = $8::text::uuid
		  AND (parent_run, parent_item) >= (split_part('0' || $16::text, '.', 1)::int, ('0' || split_part($16, '.', 2))::int)
		  AND (parent_run || '.' || parent_item <> $16 OR id < $15::uuid)
		ORDER BY parent_run, parent_item, id DESC LIMIT $17`

	// The index of live rows is in order of id within each status and version, so
	// those lanes are found and merged. The row comparison rules out the primary key.
	walkLiveSQL = `
		WITH RECURSIVE lane AS (
			SELECT head.* FROM unnest($5::text[]) AS s(status), LATERAL (
				SELECT status, process, process_version FROM {s}.process_instance
				WHERE finished_at IS NULL AND status = s.status ORDER BY process, process_version LIMIT 1) head
			UNION ALL
			SELECT head.* FROM lane l, LATERAL (
				SELECT status, process, process_version FROM {s}.process_instance
				WHERE finished_at IS NULL AND status = l.status AND (process, process_version) > (l.process, l.process_version)
				ORDER BY process, process_version LIMIT 1) head
		)
		SELECT i.*, $16::text AS place FROM (
			SELECT newest.* FROM lane l, LATERAL (
				SELECT id, ctid AS tid FROM {s}.process_instance
				WHERE finished_at IS NULL AND status = l.status AND process = l.process
				  AND process_version >= l.process_version AND (process_version, id) < (l.process_version, $15::uuid)
				ORDER BY process_version DESC, id DESC LIMIT $17) newest
			WHERE ($3 = '' OR l.process = $3) AND ($4 = 0 OR l.process_version = $4)
			ORDER BY id DESC LIMIT $17
		) merged, LATERAL (SELECT * FROM {s}.process_instance WHERE ctid = merged.tid OFFSET 0) i`

	walkAllSQL = `
		SELECT *, $16::text AS place FROM {s}.process_instance
		WHERE id < $15::uuid AND id >= coalesce(nullif($16, ''), '` + store.FirstID + `')::uuid ORDER BY id DESC LIMIT $17`
)

const walkSettingsSQL = `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0`

// walk chooses the index that narrows the search most.
func (f *Filter) walk() string {
	switch {
	case f.LabelValue != "": // always, since matchSQL does not test it
		return walkLabelSQL
	case len(f.Keys) > 0:
		return walkKeySQL
	case f.ParentID != "":
		return walkChildrenSQL
	case f.KeyPrefix != "":
		return walkPrefixSQL
	case len(f.Statuses) > 0 && !slices.ContainsFunc(f.Statuses, func(s string) bool { return machine.Status(s).Final() }):
		return walkLiveSQL
	}
	return walkAllSQL
}

// instances is Instances in one shard.
func instances(tx *store.Tx, f Filter, after Cursor, limit int, budget time.Duration) (Found, error) {
	if _, err := tx.Exec(walkSettingsSQL); err != nil {
		return Found{}, err
	}
	walk, began := f.walk(), time.Now()
	if after.ID == "" && walk == walkAllSQL {
		var err error
		if after, err = idRange(tx, f); err != nil {
			return Found{}, err
		}
	}
	after.ID = cmp.Or(after.ID, lastID)
	// A window's last row is returned even if it does not match: it is where to go on.
	query := `
		SELECT id, place, matches, unsure, n = $17 AS last FROM (
			SELECT id, place, row_number() OVER (ROWS UNBOUNDED PRECEDING) AS n, ` + matchSQL + ` AS matches, ` + unsureSQL + ` AS unsure FROM (` + walk + `) i
		) seen WHERE matches OR n = $17 LIMIT $18`
	label, err := f.labelArgs(tx)
	if err != nil {
		return Found{}, err
	}
	var found Found
	widest := maxWindow
	if len(f.PayloadPath) > 0 {
		widest = maxPayloadWindow
	}
	for window := min(limit+1, widest); ; window = min(4*window, widest) {
		wanted := limit + 1 - len(found.IDs)
		rows, err := pg.Select[struct {
			Cursor
			Matches, Unsure, Last bool
		}](tx, query, slices.Concat(f.args(), []any{after.ID, after.Place, window, wanted}, label)...)
		if err != nil {
			return Found{}, err
		}
		for _, row := range rows {
			if row.Matches && row.Unsure {
				if row.Matches, err = f.confirm(tx, row.ID); err != nil {
					return Found{}, err
				}
			}
			if row.Matches && len(found.IDs) == limit {
				found.Next = after
				return found, nil
			}
			if after = row.Cursor; row.Matches {
				found.IDs, found.cursors = append(found.IDs, row.ID), append(found.cursors, after)
			}
		}
		if len(rows) == 0 || !rows[len(rows)-1].Last && len(rows) < wanted {
			return found, nil
		}
		if window == widest && time.Since(began) > budget {
			found.Next, found.Partial = after, len(found.IDs) < limit
			return found, nil
		}
	}
}

// count is Count in one shard.
func count(tx *store.Tx, f Filter, limit int, budget time.Duration) (n int, more bool, err error) {
	oneByOne := func() (int, bool, error) {
		found, err := instances(tx, f, Cursor{}, limit, budget)
		return len(found.IDs), found.Next.ID != "", err
	}
	if f.walk() != walkLiveSQL || len(f.PayloadPath) > 0 {
		return oneByOne()
	}
	if _, err := tx.Exec(walkSettingsSQL); err != nil {
		return 0, false, err
	}
	// A count needs no order, which saves merging the lanes.
	row, err := pg.Get[struct {
		N            int
		Last, Unsure bool
	}](tx, `
		SELECT count(*) FILTER (WHERE matches) AS n, coalesce(bool_or(matches AND unsure), false) AS unsure, coalesce(bool_or(n = $15), false) AS last FROM (
			SELECT * FROM (
				SELECT row_number() OVER (ROWS UNBOUNDED PRECEDING) AS n, `+matchSQL+` AS matches, `+unsureSQL+` AS unsure FROM {s}.process_instance i
				WHERE finished_at IS NULL AND status = ANY($5) AND ($3 = '' OR process = $3) AND ($4 = 0 OR process_version = $4) LIMIT $15
			) seen WHERE matches OR n = $15 LIMIT $16
		) kept`, append(f.args(), countWindow, limit+1)...)
	if row.Unsure {
		return oneByOne()
	}
	return min(row.N, limit), row.Last || row.N > limit, err
}

// idRange narrows a walk of the primary key to a range of time, which ids begin
// with. A bound is dropped if the row just beyond it shows that ids and creation
// times disagree, as they do under a test's clock.
func idRange(tx *store.Tx, f Filter) (Cursor, error) {
	if f.CreatedFrom == 0 && f.CreatedTill == 0 {
		return Cursor{}, nil
	}
	return pg.Get[Cursor](tx, `
		WITH bound AS (
			SELECT rpad(lpad(to_hex(greatest($1::bigint - $3::bigint, 0) / 1000), 12, '0'), 32, '0')::uuid AS low,
			       rpad(lpad(to_hex(($2::bigint + $3) / 1000), 12, '0'), 32, '0')::uuid AS high
		)
		SELECT
			CASE WHEN $1 <> 0 AND (SELECT created_at < {at $1} FROM {s}.process_instance WHERE id < low ORDER BY id DESC LIMIT 1) THEN low::text ELSE '' END AS place,
			CASE WHEN $2 <> 0 AND (SELECT created_at >= {at $2} FROM {s}.process_instance WHERE id >= high ORDER BY id LIMIT 1) THEN high::text ELSE '' END AS id
		FROM bound`, int64(f.CreatedFrom), int64(f.CreatedTill), idSkew.Microseconds())
}

// Matches reports whether the locked instance still matches a filter that found it.
func Matches(l *store.Locked, f Filter) (bool, error) {
	if has, err := f.hasLabel(l.Tx, l.ID); !has {
		return false, err
	}
	row, err := pg.Get[struct{ Matches, Unsure bool }](l.Tx,
		`SELECT `+matchSQL+` AS matches, `+unsureSQL+` AS unsure FROM {s}.process_instance i WHERE id = $15`, append(f.args(), l.ID)...)
	if row.Matches && row.Unsure {
		return f.confirm(l.Tx, l.ID)
	}
	return row.Matches, err
}
