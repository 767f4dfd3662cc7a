package search

import (
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// AuditRow is a log entry that has an actor, with the instance that it is about.
type AuditRow struct {
	store.LogRow
	ID           int64
	Process, Key string
	Version      int
	// Last marks the entry that ends the window, which is read even if it is not Wanted.
	Wanted, Last bool
}

// auditSQL passes over the entries of deleted instances, which a partitioned log keeps for a while.
const auditSQL = `
	SELECT l.id, ` + store.LogColumns + `, coalesce(i.process, '') AS process, coalesce(i.business_key, '') AS key,
		coalesce(i.process_version, 0) AS version, l.wanted, l.last
	FROM (
		SELECT * FROM (
			SELECT *, ($2 = '' OR lower(actor) = lower($2)) AND EXISTS (SELECT FROM {s}.process_instance WHERE id = w.instance_id OFFSET 0) AS wanted,
				row_number() OVER (ROWS UNBOUNDED PRECEDING) = $3 AS last
			FROM (SELECT * FROM {s}.process_step_log WHERE actor IS NOT NULL AND {before} LIMIT $3) w
		) seen WHERE wanted OR last LIMIT $4
	) l LEFT JOIN LATERAL (SELECT process, business_key, process_version FROM {s}.process_instance WHERE id = l.instance_id OFFSET 0) i ON true ORDER BY l.id DESC`

// Audit looks at the window entries with an actor that precede before, and returns up to limit
// of them, newest first; only actor's, unless that is "". earlier continues the list, or is 0.
func Audit(tx *store.Tx, before int64, actor string, window, limit int) (rows []AuditRow, earlier int64, err error) {
	if !tx.Store.Sharded() {
		rows, err = pg.Select[AuditRow](tx, strings.Replace(auditSQL, "{before}", `id < $1 ORDER BY id DESC`, 1), before, actor, window, limit+1)
	} else {
		rows, err = timeline[AuditRow]{
			timeSQL: `SELECT occurred_at FROM {s}.process_step_log WHERE actor IS NOT NULL AND id <= $1 ORDER BY id DESC LIMIT 1`,
			read: func(tx *store.Tx, at machine.Time, id int64) ([]AuditRow, error) {
				const byTime = `(occurred_at, id) < ({at $5}, $1::bigint) ORDER BY occurred_at DESC, id DESC`
				return pg.Select[AuditRow](tx, strings.Replace(auditSQL, "{before}", byTime, 1), id, actor, max(limit+1, window/len(tx.Store.Shards())), limit+1, at)
			},
			place: func(row *AuditRow) (time.Time, *int64) { return row.OccurredAt, &row.ID },
		}.before(tx, before)
	}
	if end := slices.IndexFunc(rows, func(row AuditRow) bool { return row.Last }); end >= 0 {
		rows, earlier = rows[:end+1], rows[end].ID
	}
	if rows = slices.DeleteFunc(rows, func(row AuditRow) bool { return !row.Wanted }); len(rows) > limit {
		rows, earlier = rows[:limit], rows[limit-1].ID
	}
	return rows, earlier, err
}
