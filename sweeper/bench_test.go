package sweeper_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/dev/devpg"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/metrics"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

const million = 1_000_000

// bigRig is on a server of its own, which times every statement.
func bigRig(b *testing.B) *rig {
	server := Must(devpg.StartPrivate(b.Context(), map[string]string{"shared_preload_libraries": "pg_stat_statements", "max_wal_size": "2GB"}))
	b.Cleanup(func() { Check(b, server.Stop()) })
	db := pgtest.OpenURL(b, server.URL)
	Check(b, migrations.Up(b.Context(), db, migrations.Config{}))
	r := rigOf(OnSchema(b, db, "steptable").ReplicaOn(db, engineConfig(sweeper.Config{Retention: day})))
	r.Exec(`CREATE EXTENSION pg_stat_statements`)
	return r
}

// copyInstance makes n copies of a row. The columns are those that say where each stands in time and in its family.
func (r *rig) copyInstance(id, prefix string, n int, columns string) {
	r.Exec(`
		INSERT INTO {s}.process_instance (id, business_key, created_at, updated_at, process, process_version, generation, priority,
			state_format, status, current_step, state, payload, finished_at, parent_id, parent_run, parent_item)
		SELECT ($2 || lpad(to_hex(n), 31, '0'))::uuid, $2 || n, created_at, updated_at, process, process_version, 1, 0,
			state_format, status, current_step, state, payload, `+columns+`
		FROM {s}.process_instance, generate_series(1, $3::int) n WHERE id = $1`, id, prefix, n)
}

func (r *rig) settleTables() {
	Must(r.DB.ExecContext(r.T.Context(), `VACUUM ANALYZE`))
	r.Exec(`SELECT pg_stat_statements_reset()`)
}

func (r *rig) reportSlowest(b *testing.B) {
	b.ReportMetric(Value[float64](r, `SELECT max(max_exec_time) FROM pg_stat_statements`), "slowest-statement-ms")
	b.Log("the slowest statement: ", Value[string](r, `SELECT left(query, 120) FROM pg_stat_statements ORDER BY max_exec_time DESC LIMIT 1`))
}

// BenchmarkPruneAMillion deletes 900,000 lone instances and a tree of 100,000,
// with three log rows each, while a worker runs ten new instances a second.
func BenchmarkPruneAMillion(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		r := bigRig(b)
		p := r.define("p", steps.Call("a", Nothing[order]))
		root := r.drive(p, "root")
		const old = `finished_at - interval '2 days' - n * interval '1 ms'`
		r.copyInstance(root, "1", million*9/10, old+`, NULL, NULL, NULL`)
		r.copyInstance(root, "2", million/10-1, old+`, id, 1, n`)
		r.Exec(`INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, change)
			SELECT i.id, l.seq, l.occurred_at, l.step, l.outcome, l.change FROM {s}.process_instance i, {s}.process_step_log l
			WHERE l.instance_id = $1 AND i.id <> $1 ORDER BY 1, 2`, root)
		r.Exec(`UPDATE {s}.process_instance SET finished_at = finished_at - interval '2 days' WHERE id = $1`, root)
		r.settleTables()
		stop := Background(b, r.Run)

		pruning, pruned := context.WithCancel(b.Context())
		var latencies []time.Duration
		var load sync.WaitGroup
		load.Go(func() {
			for tick := time.Tick(100 * time.Millisecond); pruning.Err() == nil; <-tick {
				began, key := time.Now(), fmt.Sprint("new ", len(latencies))
				r.start(p, key)
				Must(p.Await(b.Context(), key))
				latencies = append(latencies, time.Since(began))
			}
		})
		b.StartTimer()
		report, err := r.Sweeper().Sweep(b.Context())
		pruned()
		load.Wait()
		stop()
		Check(b, err)
		r.reportSlowest(b)
		if report.Counts[sweeper.Pruned] != million || r.count("process_step_log") != 3*len(latencies) {
			b.Fatalf("the sweep counted %v, and left %d log rows for %d new instances", report.Counts, r.count("process_step_log"), len(latencies))
		}
		slices.Sort(latencies)
		b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "median-instance-ms")
		b.ReportMetric(latencies[len(latencies)-1].Seconds()*1000, "slowest-instance-ms")
	}
}

// BenchmarkPatrolAMillion examines a million instances that wait for a signal, and then scrapes their metrics.
func BenchmarkPatrolAMillion(b *testing.B) {
	r := bigRig(b)
	r.copyInstance(r.drive(r.define("p", awaitSignal()), "first"), "1", million-1, `NULL, NULL, NULL, NULL`)
	r.settleTables()
	for b.Loop() {
		if report := Must(r.Sweeper().Sweep(b.Context())); report.Examined != million {
			b.Fatalf("it examined %d", report.Examined)
		}
	}
	r.reportSlowest(b)
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.New(r.Engine, metrics.Config{}))
	for _, unit := range []string{"first-scrape-ms", "next-scrape-ms"} {
		began := time.Now()
		if families := Must(registry.Gather()); len(families) < 2 {
			b.Fatal("the scrape could not read the database")
		}
		b.ReportMetric(time.Since(began).Seconds()*1000, unit)
	}
}
