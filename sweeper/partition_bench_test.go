package sweeper_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/sweeper"
)

// BenchmarkRetentionWAL deletes a million instances of five steps, or 100,000 with -short, beside 1% that stay, and vacuums the log.
// The log's WAL is all that was written, less that of the statements which do not name it.
func BenchmarkRetentionWAL(b *testing.B) {
	for _, layout := range []string{"plain", "partitioned"} {
		b.Run(layout, func(b *testing.B) {
			for b.Loop() {
				retentionWAL(b, layout == "partitioned")
			}
		})
	}
}

func retentionWAL(b *testing.B, partitioned bool) {
	expiring := million
	if testing.Short() {
		expiring /= 10
	}
	r, _ := NewPrivateRig(b, map[string]string{"shared_preload_libraries": "pg_stat_statements", "max_wal_size": "8GB", "checkpoint_timeout": "1h",
		"autovacuum": "off", "full_page_writes": "on", "wal_level": "replica"}, engineConfig(sweeper.Config{Retention: day}))
	big := rigOf(r)
	big.Exec(`CREATE EXTENSION pg_stat_statements`)
	big.Freeze(time.Now())
	if partitioned {
		Check(b, big.Sweeper().PartitionLog(b.Context(), day))
	}
	var five []steps.Step[order]
	for n := range 5 {
		five = append(five, steps.Call(fmt.Sprint("step ", n), func(_ context.Context, o *order) error { o.N++; return nil }))
	}
	big.clone(big.drive(big.define("p", five...), "first"), "k", expiring+expiring/100-1, time.Now())
	big.Exec(`UPDATE {s}.process_instance SET finished_at = finished_at + interval '30 days' WHERE id IN (
		SELECT id FROM (SELECT id, row_number() OVER (ORDER BY id) AS n FROM {s}.process_instance) i WHERE n % 101 = 0)`)
	big.settleTables()
	big.Exec(`CHECKPOINT`)
	from := Value[string](big, `SELECT pg_current_wal_insert_lsn()::text`)

	dropped := big.sweepAfter(day) + big.sweepAfter(day)
	Must(big.DB.ExecContext(b.Context(), `VACUUM steptable.process_step_log`))

	if rows := big.count("process_step_log"); rows != 7*expiring/100 || partitioned != (dropped > 0) {
		b.Fatalf("%d rows are left, and %d partitions were dropped", rows, dropped)
	}
	all := Value[float64](big, `SELECT pg_current_wal_insert_lsn() - $1::pg_lsn`, from)
	others := Value[float64](big, `SELECT sum(wal_bytes) FROM pg_stat_statements WHERE query NOT LIKE '%process_step_log%'`)
	b.ReportMetric((all-others)/1e6, "log-WAL-MB")
	b.ReportMetric(all/1e6, "all-WAL-MB")
}
