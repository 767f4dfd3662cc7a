package search

import (
	"cmp"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// PromiseTotal counts the instances in which a promise stands one way.
type PromiseTotal struct {
	Name   string
	Status machine.PromiseStatus
	N      int
}

// PromiseTotals counts each instance once for each of its promises: as missed if
// any run missed it, or else as open, kept or dropped, in that order.
func PromiseTotals(tx *store.Tx, ids []string) ([]PromiseTotal, error) {
	totals, err := store.Gather(tx, func(tx *store.Tx) ([]PromiseTotal, error) { return promiseTotals(tx, ids) })
	return sumPromises(totals), err
}

func sumPromises(totals []PromiseTotal) []PromiseTotal {
	return sumBy(totals, func(t PromiseTotal) PromiseTotal { return PromiseTotal{t.Name, t.Status, 0} }, func(t *PromiseTotal) *int { return &t.N })
}

func promiseTotals(tx *store.Tx, ids []string) ([]PromiseTotal, error) {
	defer tx.Unconfine()() // the ids came from a confined read
	return pg.Select[PromiseTotal](tx, `
		SELECT name, status, count(*) AS n FROM unnest($1::uuid[]) AS wanted(id), LATERAL (
			SELECT name, CASE WHEN bool_or(`+store.PromiseMissedSQL+`) THEN 'MISSED' WHEN bool_or(p.status = 'OPEN') THEN 'OPEN'
			                  WHEN bool_or(p.status = 'KEPT') THEN 'KEPT' ELSE 'DROPPED' END AS status
			FROM {s}.process_promise p WHERE instance_id = wanted.id GROUP BY name) c
		GROUP BY name, status`, pg.Strings(ids))
}

// missesSQL has the missed promises of process $1 that were made since $4, and so all those of a cohort.
// One that is overdue before a worker has come to it is in another index.
const missesSQL = `(
	SELECT instance_id, run, name, started_at, due_at, ended_at FROM {s}.process_promise p WHERE status = 'MISSED' AND process = $1 AND started_at >= {at $4}
	UNION ALL
	SELECT instance_id, run, name, started_at, due_at, ended_at FROM {s}.process_promise p
	WHERE ended_at IS NULL AND due_at < {now} AND status = 'OPEN' AND process = $1 AND started_at >= {at $4})`

const missedBySQL = `LATERAL (SELECT * FROM {s}.process_instance WHERE id = p.instance_id OFFSET 0) i WHERE ` + ofProcessSQL + ` AND ` + inPeriodSQL

// MissedTotals counts the cohort's instances that missed each promise. It reports
// false, and counts nothing, if that takes more than limit promises to find out.
func MissedTotals(tx *store.Tx, c Cohort, limit int) (_ []PromiseTotal, counted bool, _ error) {
	n, err := sum(store.Gather(tx, func(tx *store.Tx) ([]int, error) {
		defer tx.Unconfine()() // it only says how much work there is
		return pg.Column[int](tx, `SELECT count(*) FROM (SELECT $2::bigint, $3::text, $5::bigint FROM `+missesSQL+` p LIMIT $6) few`, c.args(limit+1)...)
	}))
	if err != nil || n > limit {
		return nil, false, err
	}
	totals, err := selectAll[PromiseTotal](tx, `
		SELECT p.name, 'MISSED' AS status, count(DISTINCT p.instance_id) AS n FROM `+missesSQL+` p, `+missedBySQL+` GROUP BY p.name`, c.args()...)
	return sumPromises(totals), true, err
}

// Miss is one missed promise.
type Miss struct {
	ID           string
	Run          int
	Started, Due time.Time
	// Ended is nil while the work goes on.
	Ended *time.Time
}

// Misses lists the cohort's misses of a promise in the order in which it was made, from after a given one.
func Misses(tx *store.Tx, c Cohort, name string, after Miss, limit int) ([]Miss, error) {
	all, err := selectAll[Miss](tx, `
		SELECT p.instance_id AS id, p.run, p.started_at AS started, p.due_at AS due, p.ended_at AS ended
		FROM (SELECT * FROM `+missesSQL+` p WHERE name = $6 AND (started_at, instance_id, run) > ({at $7}, $8::text::uuid, $9::bigint)
		      ORDER BY started_at, instance_id, run) p, `+missedBySQL+`
		ORDER BY p.started_at, p.instance_id, p.run LIMIT $10`,
		c.args(name, int64(machine.TimeOf(after.Started)), cmp.Or(after.ID, store.FirstID), after.Run, limit)...)
	slices.SortFunc(all, func(a, b Miss) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID), a.Run-b.Run) })
	return all[:min(len(all), limit)], err
}
