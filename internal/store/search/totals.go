package search

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// eachLiveStatus is a table s of the statuses that the index of live instances leads with.
const eachLiveStatus = `unnest('{FAILED,PAUSED,COMPENSATING,RUNNING,WAITING}'::text[]) AS s(status)`

// StatusTotal is a count that stopped at a limit.
type StatusTotal struct {
	Status machine.Status
	N      int
}

// LiveTotals counts the instances of each live status, up to limit in each shard.
func LiveTotals(tx *store.Tx, limit int) ([]StatusTotal, error) {
	totals, err := selectAll[StatusTotal](tx, `
		SELECT s.status, (SELECT count(*) FROM (SELECT FROM {s}.process_instance WHERE finished_at IS NULL AND status = s.status LIMIT $1) c) AS n
		FROM `+eachLiveStatus, limit)
	return sumBy(totals, func(t StatusTotal) machine.Status { return t.Status }, func(t *StatusTotal) *int { return &t.N }), err
}

// FinishedTotals counts, by status, each shard's latest limit instances that finished within the period.
func FinishedTotals(tx *store.Tx, period time.Duration, limit int) ([]StatusTotal, error) {
	totals, err := selectAll[StatusTotal](tx, `
		SELECT status, count(*) AS n FROM (
			SELECT status FROM {s}.process_instance WHERE finished_at > {now} - $1::bigint * interval '1 microsecond' ORDER BY finished_at DESC LIMIT $2
		) c GROUP BY status`, period.Microseconds(), limit)
	return sumBy(totals, func(t StatusTotal) machine.Status { return t.Status }, func(t *StatusTotal) *int { return &t.N }), err
}

// ParkedTotal is the parked instances that share a step and an error.
type ParkedTotal struct {
	Process, Step, Error string
	Version, N           int
	Since                time.Time
}

// ParkedTotals groups up to limit parked instances, the largest group first.
func ParkedTotals(tx *store.Tx, limit int) ([]ParkedTotal, error) {
	rows, err := selectAll[ParkedTotal](tx, `
		SELECT process, step, error, max(version) AS version, count(*) AS n, min(since) AS since FROM (
			SELECT process, process_version AS version, current_step AS step, coalesce(last_error, '') AS error,
			       coalesce({at jsonb_path_query_first(state::jsonb, '$.tokens[*] ? (@.parked == true && @.since > 1).since')::bigint}, updated_at) AS since
			FROM {s}.process_instance WHERE finished_at IS NULL AND status = 'FAILED' LIMIT $1
		) c GROUP BY process, step, error`, limit)
	slices.SortFunc(rows, func(a, b ParkedTotal) int { return a.Since.Compare(b.Since) })
	// Equal errors differ while they are encrypted.
	var totals []ParkedTotal
	places := map[[3]string]int{}
	for _, row := range rows {
		group := [3]string{row.Process, row.Step, row.Error}
		if at, known := places[group]; known {
			totals[at].N, totals[at].Version = totals[at].N+row.N, max(totals[at].Version, row.Version)
		} else {
			places[group], totals = len(totals), append(totals, row)
		}
	}
	slices.SortStableFunc(totals, func(a, b ParkedTotal) int { return cmp.Compare(b.N, a.N) })
	return totals, err
}

// VersionRow is a stored version without its graph.
type VersionRow struct {
	store.VersionID
	Current   bool
	CreatedAt time.Time `db:"created_at"`
}

// VersionRows lists versions by process, newest first: all, or those of one process.
func VersionRows(tx *store.Tx, process string, limit int) ([]VersionRow, error) {
	return pg.Select[VersionRow](tx.Any(), `
		SELECT process, version, created_at, row_number() OVER (PARTITION BY process ORDER BY activation DESC) = 1 AS current
		FROM {s}.process_definition WHERE $1 = '' OR process = $1 ORDER BY process, version DESC LIMIT $2`, process, limit)
}

// VersionTotal is a StatusTotal of one version.
type VersionTotal struct {
	store.VersionID
	StatusTotal
}

// VersionTotals counts each version's instances of each live status, up to limit, once for each shard. It leaves zeros out.
func VersionTotals(tx *store.Tx, versions []store.VersionID, limit int) ([]VersionTotal, error) {
	processes, versionNumbers := versionArrays(versions)
	return selectAll[VersionTotal](tx, `
		SELECT v.process, v.version, s.status, c.n FROM unnest($1::text[], $2::int[]) AS v(process, version), `+eachLiveStatus+`, LATERAL (
			SELECT count(*) AS n FROM (
				SELECT FROM {s}.process_instance
				WHERE finished_at IS NULL AND status = s.status AND process = v.process AND process_version = v.version LIMIT $3) i
		) c WHERE c.n > 0`, processes, versionNumbers, limit)
}

func versionArrays(versions []store.VersionID) (processes pq.StringArray, versionNumbers pq.Int64Array) {
	for _, v := range versions {
		processes, versionNumbers = append(processes, v.Process), append(versionNumbers, int64(v.Number))
	}
	return processes, versionNumbers
}

// StepTotal counts the instances of one status that are at a step, and how many of those are parked there.
type StepTotal struct {
	Status    machine.Status
	Step      string
	N, Parked int
	// Seen is how many instances of the status were looked at.
	Seen int
}

// StepTotals looks at up to limit instances of a version for each live status.
func StepTotals(tx *store.Tx, v store.VersionID, limit int) ([]StepTotal, error) {
	return selectAll[StepTotal](tx, `
		SELECT s.status, c.* FROM `+eachLiveStatus+`, LATERAL (
			SELECT token->>'node' AS step, count(*) AS n, count(token->'parked') AS parked, max(seen) AS seen
			FROM (SELECT state, row_number() OVER () AS seen FROM {s}.process_instance
			      WHERE finished_at IS NULL AND status = s.status AND process = $1 AND process_version = $2 LIMIT $3) i,
			     jsonb_path_query(i.state::jsonb, '$.tokens[*]') AS token
			WHERE token->>'node' IS NOT NULL AND token->>'phase' IS DISTINCT FROM 'enclosing' GROUP BY 1
		) c`, v.Process, v.Number, limit)
}

// StepDuration is the median of a sample of a step's durations.
type StepDuration struct {
	Step    string
	Micros  int64
	Samples int
}

// StepDurations samples a version's latest finished instances and its newest waiting ones, up to limit of each.
func StepDurations(tx *store.Tx, v store.VersionID, limit int) ([]StepDuration, error) {
	shards := len(tx.Store.Within(tx.Scope(), ""))
	rows, err := selectAll[struct {
		Step   string
		Micros pq.Int64Array
	}](tx, `
		SELECT l.step, array_agg((extract(epoch FROM l.duration) * 1e6)::bigint)::text AS micros
		FROM (
			(SELECT id FROM (SELECT id, process, process_version FROM {s}.process_instance WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT 5000) f
			 WHERE process = $1 AND process_version = $2 LIMIT $3)
			UNION ALL
			(SELECT id FROM {s}.process_instance WHERE finished_at IS NULL AND status = 'WAITING' AND process = $1 AND process_version = $2
			 ORDER BY status DESC, process DESC, process_version DESC, id DESC LIMIT $3)
		) i, LATERAL (SELECT step, outcome, duration FROM {s}.process_step_log WHERE instance_id = i.id ORDER BY seq LIMIT 100) l
		WHERE l.outcome IN ('OK', 'SIGNAL', 'TIMER') AND l.duration IS NOT NULL GROUP BY l.step`, v.Process, v.Number, max(1, limit/shards))
	samples := map[string][]int64{}
	for _, row := range rows {
		samples[row.Step] = append(samples[row.Step], row.Micros...)
	}
	var medians []StepDuration
	for step, micros := range samples {
		slices.Sort(micros)
		medians = append(medians, StepDuration{step, micros[(len(micros)-1)/2], len(micros)})
	}
	return medians, err
}

// LateRow is an instance that should have moved on at Due.
type LateRow struct {
	store.Record
	Due time.Time
}

// Unclaimed returns up to limit instances that have been due for longer than grace with no worker taking them.
func Unclaimed(tx *store.Tx, grace time.Duration, limit int) ([]LateRow, error) {
	// Asking for each priority in turn lets the index stop at the due time.
	return selectAll[LateRow](tx, `
		WITH RECURSIVE lane AS (
			(SELECT process, process_version, priority FROM {s}.process_instance WHERE next_attempt_at IS NOT NULL ORDER BY 1, 2, 3 LIMIT 1)
			UNION ALL
			SELECT n.* FROM lane, LATERAL (
				SELECT process, process_version, priority FROM {s}.process_instance
				WHERE next_attempt_at IS NOT NULL AND (process, process_version, priority) > (lane.process, lane.process_version, lane.priority)
				ORDER BY 1, 2, 3 LIMIT 1) n
		)
		SELECT late.* FROM (SELECT * FROM lane LIMIT 500) lane, LATERAL (
			SELECT `+store.RecordColumns+`, i.next_attempt_at AS due FROM {s}.process_instance i
			WHERE (i.process, i.process_version, i.priority) = (lane.process, lane.process_version, lane.priority)
			  AND i.next_attempt_at < {now} - $1::bigint * interval '1 microsecond' ORDER BY i.next_attempt_at LIMIT $2
		) late ORDER BY due LIMIT $2`, grace.Microseconds(), limit)
}

// Overstayed returns up to limit of a version's oldest window waiting instances
// that have been at a step for longer than its allowance, in microseconds.
func Overstayed(tx *store.Tx, v store.VersionID, allowances map[string]int64, window, limit int) ([]LateRow, error) {
	data, err := json.Marshal(allowances)
	if err != nil {
		return nil, err
	}
	return selectAll[LateRow](tx, `
		SELECT `+store.RecordColumns+`, late.due FROM (
			SELECT id, min(due) AS due FROM (
				SELECT w.id, {at (token->>'since')::bigint + ($3::text::jsonb->>(token->>'node'))::bigint} AS due
				FROM (SELECT id, state FROM {s}.process_instance
				      WHERE finished_at IS NULL AND status = 'WAITING' AND process = $1 AND process_version = $2
				      ORDER BY status, process, process_version, id LIMIT $4) w,
				     jsonb_path_query(w.state::jsonb, '$.tokens[*] ? (@.since.type() == "number")') AS token
			) t WHERE due < {now} GROUP BY id ORDER BY 2 LIMIT $5
		) late JOIN {s}.process_instance i USING (id) ORDER BY late.due`, v.Process, v.Number, string(data), window, limit)
}

// LiveWorker is a replica whose heartbeat has not expired.
type LiveWorker struct {
	ID, Host          string
	StartedAt, SeenAt time.Time
	Versions          []store.Serving
}

// LiveWorkerRows lists up to limit live workers, the oldest first.
func LiveWorkerRows(tx *store.Tx, limit int) ([]LiveWorker, error) {
	return pg.ScanAll(tx.Any(), `SELECT id, host, started_at, seen_at, versions FROM {s}.process_worker WHERE expires_at > {now} ORDER BY started_at, id LIMIT $1`,
		[]any{limit}, func(rows *sql.Rows, w *LiveWorker) error {
			var versions []byte
			if err := rows.Scan(&w.ID, &w.Host, &w.StartedAt, &w.SeenAt, &versions); err != nil {
				return err
			}
			err := json.Unmarshal(versions, &w.Versions)
			w.Versions = slices.DeleteFunc(w.Versions, func(v store.Serving) bool { return !tx.Scope().HasProcess(v.Process) })
			return err
		})
}
