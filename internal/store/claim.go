package store

import (
	"database/sql"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// The range of priorities. It is small because each is a lane to poll.
const (
	MinPriority = -2
	MaxPriority = 2
)

// Lane is one queue in the index of due rows.
type Lane struct {
	VersionID
	Priority int
	// Tenant, if set, narrows it to one tenant's rows. The lane without has everyone's.
	Tenant string
}

// Lane returns the queue that the instance comes due in.
func (i *Instance) Lane() Lane { return Lane{VersionID: i.VersionID, Priority: i.Priority} }

// PollResult is what one poll saw.
type PollResult struct {
	// Due is the earliest due time of each lane that has one.
	Due  map[Lane]machine.Time
	Mail bool
	// Catalog changes when a version is added.
	Catalog int64
}

// A version with no due rows at all costs one probe rather than one for each priority.
const pollSQL = `
SELECT {now}, EXISTS (SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL),
	(SELECT coalesce(max(id), 0) FROM {s}.process_definition), lane.n, lane.priority, lane.due
FROM (SELECT) one LEFT JOIN (
	SELECT v.n, p.priority, first.due
	FROM (
		SELECT * FROM unnest($1::text[], $2::int[]) WITH ORDINALITY AS v(process, version, n)
		WHERE (
			SELECT true FROM {s}.process_instance WHERE process = v.process AND process_version = v.version AND next_attempt_at IS NOT NULL
			ORDER BY priority DESC, next_attempt_at DESC LIMIT 1)
		OFFSET 0
	) v, generate_series($3::int, $4::int) AS p(priority),
	LATERAL (
		SELECT next_attempt_at AS due FROM {s}.process_instance
		WHERE process = v.process AND process_version = v.version AND priority = p.priority
		  AND next_attempt_at IS NOT NULL AND state_format <= ` + StateFormat + `
		ORDER BY next_attempt_at LIMIT 1
	) first
) lane ON true`

// Poll looks at the head of each lane of these versions, and at the inbox.
func (tx *Tx) Poll(versions []VersionID) (PollResult, error) {
	result, sent := PollResult{Due: map[Lane]machine.Time{}}, time.Now()
	err := tx.Query(pollSQL, []any{
		pg.Texts(versions, func(v VersionID) string { return v.Process }), pg.Ints(versions, func(v VersionID) int { return v.Number }), MinPriority, MaxPriority,
	}, func(rows *sql.Rows) error {
		for rows.Next() {
			var (
				now         time.Time
				n, priority sql.NullInt64
				due         sql.NullTime
			)
			if err := rows.Scan(&now, &result.Mail, &result.Catalog, &n, &priority, &due); err != nil {
				return err
			}
			tx.Store.Clock.Observe(now, sent)
			if n.Valid {
				result.Due[Lane{VersionID: versions[n.Int64-1], Priority: int(priority.Int64)}] = pg.TimeOf(due)
			}
		}
		return nil
	})
	return result, err
}

// Quota asks for up to N rows of a lane that came due at From or later. Starting
// at a cursor skips the dead index entries that an old snapshot keeps alive.
type Quota struct {
	Lane
	From machine.Time
	N    int
}

// Claimed is an instance under a new lease.
type Claimed struct {
	Instance
	// Due is when it came due.
	Due machine.Time
	// Lost says that the previous holder's lease ran out.
	Lost bool
	// ForTenant is the Tenant of the lane that it was claimed through.
	ForTenant string
}

// leaseSQL leases the rows of a CTE named picked. claimed_at stands for the
// attempts that the claim opens (see machine.Claimed). It opens none when mail
// or a lost lease must be dealt with first; a lost claim keeps its own time.
const leaseSQL = `
UPDATE {s}.process_instance i SET
	version = i.version + 1, lease_token = $1, next_attempt_at = {in $2::bigint},
	claimed_at = CASE
		WHEN picked.lost THEN i.claimed_at
		WHEN NOT EXISTS (SELECT FROM {s}.process_inbox m WHERE m.instance_id = i.id AND m.delivered_at IS NULL OFFSET 0) THEN {now} END
FROM picked WHERE i.id = picked.id
RETURNING ` + columnsBeforePayload + `, CASE WHEN picked.small THEN i.payload END, ` + columnsAfterPayload + `, picked.due, picked.lost, {now}`

// pickedColumns are those of picked. Citus does not let RETURNING measure the payload.
const pickedColumns = `id, next_attempt_at AS due, lease_token IS NOT NULL AS lost, ` + smallPayloadSQL + ` AS small`

// The CTE is materialised so that no plan can run its LIMIT more than once.
const claimSQL = `
WITH picked AS MATERIALIZED (
	SELECT due.* FROM unnest($3::text[], $4::int[], $5::int[], $6::bigint[], $7::int[]) AS q(process, version, priority, since, n),
	LATERAL (
		SELECT ` + pickedColumns + ` FROM {s}.process_instance
		WHERE process = q.process AND process_version = q.version AND priority = q.priority
		  AND next_attempt_at BETWEEN {at q.since - 1} AND {now} AND state_format <= ` + StateFormat + `
		ORDER BY next_attempt_at LIMIT q.n FOR NO KEY UPDATE SKIP LOCKED
	) due
)` + leaseSQL

// Claim leases due rows.
func (tx *Tx) Claim(lease time.Duration, quotas ...Quota) ([]*Claimed, error) {
	if slices.ContainsFunc(quotas, Quota.ofTenant) {
		return tx.claimByTenant(lease, quotas)
	}
	return tx.lease(claimSQL, lease,
		pg.Texts(quotas, func(q Quota) string { return q.Process }), pg.Ints(quotas, func(q Quota) int { return q.Number }),
		pg.Ints(quotas, func(q Quota) int { return q.Priority }), pg.Ints(quotas, func(q Quota) machine.Time { return q.From }),
		pg.Ints(quotas, func(q Quota) int { return q.N }))
}

// ClaimOne leases the given instance if it is due and still on this version.
func (tx *Tx) ClaimOne(lease time.Duration, id string, version int) ([]*Claimed, error) {
	return tx.lease(`
		WITH picked AS MATERIALIZED (
			SELECT `+pickedColumns+` FROM {s}.process_instance
			WHERE id = $3 AND process_version + 0 = $4 AND coalesce(next_attempt_at <= {now}, false) AND state_format <= `+StateFormat+`
			FOR NO KEY UPDATE SKIP LOCKED
		)`+leaseSQL, lease, id, version)
}

func (tx *Tx) lease(query string, lease time.Duration, args ...any) ([]*Claimed, error) {
	var now time.Time
	var due sql.NullTime
	sent := time.Now()
	all, err := pg.ScanAll(tx, query, append([]any{uuid.NewString(), lease.Microseconds()}, args...), func(rows *sql.Rows, claimed **Claimed) error {
		c := new(Claimed)
		err := c.scan(rows, &due, &c.Lost, &now)
		c.Due, *claimed = pg.TimeOf(due), c
		return err
	})
	if err != nil || len(all) == 0 {
		return nil, err
	}
	tx.Store.Clock.Observe(now, sent)
	for i := range all {
		if err := tx.decode(&all[i].Instance); err != nil {
			return nil, err
		}
	}
	return all, nil
}
