package search

import (
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// MaxBacklog is where the count of a subscriber's queue stops.
const MaxBacklog = 100_000

// Population is the live instances of one version with one status.
type Population struct {
	store.VersionID
	Status machine.Status
	Count  int
	Oldest time.Time
}

// Populations counts the live instances from their index alone.
func Populations(tx *store.Tx) ([]Population, error) {
	return pg.Select[Population](tx, `
		SELECT process, version, status, count, (
			SELECT created_at FROM {s}.process_instance
			WHERE finished_at IS NULL AND (status, process, process_version) >= (g.status, g.process, g.version)
			ORDER BY status, process, process_version, id LIMIT 1) AS oldest
		FROM (
			SELECT status, process, process_version AS version, count(*) FROM {s}.process_instance WHERE finished_at IS NULL GROUP BY 1, 2, 3
		) g`)
}

// Vital is one figure about the installation. Of and Part say what it is about, where that takes saying.
type Vital struct {
	Name, Of, Part string
	Value          float64
}

// Vitals reads the figures that cost a few index probes each. Ages are in seconds.
func Vitals(tx *store.Tx) ([]Vital, error) {
	return pg.Select[Vital](tx, `
		WITH session AS (
			-- Not the view pg_stat_activity, which Citus would read on the coordinator instead of the schema's node.
			SELECT xact_start, backend_xmin, backend_xid FROM pg_stat_get_activity(NULL)
			WHERE datid = (SELECT datid FROM pg_stat_get_activity(pg_backend_pid())) AND pid <> pg_backend_pid() AND coalesce(backend_type, '') <> 'autovacuum worker'
		)
		SELECT 'oldest due' AS name, d.process AS of, '' AS part, greatest(extract(epoch FROM {now} - min(due.at)), 0)::float8 AS value
		FROM {s}.process_definition d CROSS JOIN generate_series($1::int, $2::int) AS p(priority) LEFT JOIN LATERAL (
			SELECT next_attempt_at AS at FROM {s}.process_instance
			WHERE process = d.process AND process_version = d.version AND priority = p.priority AND next_attempt_at IS NOT NULL
			ORDER BY next_attempt_at LIMIT 1
		) due ON true GROUP BY d.process
		UNION ALL SELECT 'workers', '', '', count(*) FROM {s}.process_worker WHERE expires_at > {now}
		-- The server's own clock, because xact_start is never frozen.
		UNION ALL SELECT 'oldest transaction', '', '', greatest(extract(epoch FROM clock_timestamp() - min(xact_start)), 0) FROM session
		UNION ALL SELECT 'oldest snapshot', '', '', greatest(max(age(backend_xmin)), max(age(backend_xid)), 0) FROM session
		UNION ALL SELECT 'schedule delay', process, name, greatest(extract(epoch FROM {now} - next_run_at), 0) FROM {s}.process_schedule
		UNION ALL SELECT 'overdue promises', process, name, count(*)
			FROM (SELECT process, name FROM {s}.process_promise WHERE ended_at IS NULL AND due_at < {now} LIMIT $3) late GROUP BY process, name
		UNION ALL SELECT 'backlog', name, '', (SELECT count(*) FROM (SELECT FROM {s}.process_event WHERE subscriber = s.name LIMIT $3) e)
			FROM {s}.process_subscriber s
		UNION ALL SELECT 'sweep delay', job, '', greatest(extract(epoch FROM {now} - next_run_at), 0) FROM {s}.process_sweep_job
		UNION ALL SELECT 'sweep success', job, '', coalesce(extract(epoch FROM max(finished_at) FILTER (WHERE error IS NULL)), 0) FROM {s}.process_sweep GROUP BY job
		UNION ALL SELECT 'sweep failed', job, '', (array_agg(error IS NOT NULL ORDER BY finished_at DESC, id DESC))[1]::int FROM {s}.process_sweep GROUP BY job
		UNION ALL SELECT 'repairs', kind, '', total FROM {s}.process_sweep_total
		UNION ALL SELECT 'findings', c.key, '', sum(c.value::bigint)
			FROM (SELECT DISTINCT ON (job) report FROM {s}.process_sweep ORDER BY job, finished_at DESC, id DESC) last, jsonb_each_text(last.report->'counts') c GROUP BY c.key`,
		store.MinPriority, store.MaxPriority, MaxBacklog)
}
