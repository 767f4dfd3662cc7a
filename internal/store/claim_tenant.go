package store

import (
	"database/sql"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

// tenantLanesAtOnce is how many lanes one PollTenants looks at, an index probe each.
const tenantLanesAtOnce = 500

const pollTenantsSQL = `
WITH RECURSIVE lane AS (
	SELECT $1::text AS tenant, $2::text AS process, $3::int AS version, $4::smallint AS priority, NULL::timestamptz AS due, 0 AS n
	UNION ALL
	SELECT head.*, l.n + 1 FROM lane l, LATERAL (
		SELECT tenant, process, process_version, priority, next_attempt_at FROM {s}.process_instance
		WHERE tenant IS NOT NULL AND (tenant, process COLLATE "C", process_version, priority) > (l.tenant, l.process, l.version, l.priority)
		ORDER BY tenant, process COLLATE "C", process_version, priority, next_attempt_at LIMIT 1) head
	WHERE l.n < $5
)
SELECT tenant, process, version, priority, CASE WHEN due <= {now} THEN due END FROM lane WHERE n > 0 ORDER BY n`

// PollTenants looks at the heads of the tenants' lanes that follow one, and returns
// those that are due. next is where to go on, or zero after the last.
func (tx *Tx) PollTenants(after Lane) (due map[Lane]machine.Time, next Lane, _ error) {
	due, seen := map[Lane]machine.Time{}, 0
	err := tx.Query(pollTenantsSQL, []any{after.Tenant, after.Process, after.Number, after.Priority, tenantLanesAtOnce}, func(rows *sql.Rows) error {
		for ; rows.Next(); seen++ {
			var at sql.NullTime
			if err := rows.Scan(&next.Tenant, &next.Process, &next.Number, &next.Priority, &at); err != nil {
				return err
			}
			if at.Valid {
				due[next] = pg.TimeOf(at)
			}
		}
		return nil
	})
	if seen < tenantLanesAtOnce {
		next = Lane{}
	}
	return due, next, err
}

// The collation rules out the index of everyone's due rows, in which this would read past the backlog.
const claimTenantSQL = `
WITH picked AS MATERIALIZED (
	SELECT due.* FROM unnest($3::text[], $4::int[], $5::int[], $6::bigint[], $7::int[], $8::text[]) AS q(process, version, priority, since, n, tenant),
	LATERAL (
		SELECT ` + pickedColumns + ` FROM {s}.process_instance
		WHERE tenant = q.tenant AND process COLLATE "C" = q.process AND process_version = q.version AND priority = q.priority
		  AND next_attempt_at BETWEEN {at q.since - 1} AND {now} AND state_format <= ` + StateFormat + `
		ORDER BY next_attempt_at LIMIT q.n FOR NO KEY UPDATE SKIP LOCKED
	) due
)` + leaseSQL

func (q Quota) ofTenant() bool { return q.Tenant != "" }

// claimByTenant is Claim for quotas of which some are a tenant's.
func (tx *Tx) claimByTenant(lease time.Duration, quotas []Quota) ([]*Claimed, error) {
	common := slices.DeleteFunc(slices.Clone(quotas), Quota.ofTenant)
	own := slices.DeleteFunc(slices.Clone(quotas), func(q Quota) bool { return !q.ofTenant() })
	if len(common) > 0 {
		if err := tx.Atomic(); err != nil {
			return nil, err
		}
	}
	claimed, err := tx.lease(claimTenantSQL, lease,
		pg.Texts(own, func(q Quota) string { return q.Process }), pg.Ints(own, func(q Quota) int { return q.Number }),
		pg.Ints(own, func(q Quota) int { return q.Priority }), pg.Ints(own, func(q Quota) machine.Time { return q.From }),
		pg.Ints(own, func(q Quota) int { return q.N }), pg.Texts(own, func(q Quota) string { return q.Tenant }))
	for _, c := range claimed {
		c.ForTenant = tenant.Of(c.Key)
	}
	if err != nil || len(common) == 0 {
		return claimed, err
	}
	more, err := tx.Claim(lease, common...)
	return append(claimed, more...), err
}
