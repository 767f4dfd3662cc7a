package api

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/steptable/steptable/internal/dev/devpg"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/migrations"
)

var upgradeSize = flag.Int("instances", 1_000_000, "how many instances BenchmarkUpgrade begins with")

// stalls is what replicas have measured. Times are in milliseconds.
type stalls struct{ Starts, Failures, SlowestStart, SlowestSignal, LongestStepPause int }

func measure(b *testing.B, replicas ...replica) (all stalls) {
	for _, r := range replicas {
		var s stalls
		enginetest.Must(fmt.Fprintln(r.in))
		enginetest.Must(fmt.Fscanln(r.out, &s.Starts, &s.Failures, &s.SlowestStart, &s.SlowestSignal, &s.LongestStepPause))
		all = stalls{all.Starts + s.Starts, all.Failures + s.Failures,
			max(all.SlowestStart, s.SlowestStart), max(all.SlowestSignal, s.SlowestSignal), max(all.LongestStepPause, s.LongestStepPause)}
	}
	if all.Failures > 0 {
		b.Errorf("%d calls failed", all.Failures)
	}
	return all
}

// BenchmarkUpgrade migrates a large database of the first release while two of its replicas
// start and run orders, and then replaces them. It reports the longest stalls during the migration.
func BenchmarkUpgrade(b *testing.B) {
	const schema, rate = "steptable", "50"
	old, current := buildReplicas(b)
	server := enginetest.Must(devpg.StartPrivate(b.Context(), map[string]string{"fsync": "on", "shared_buffers": "1GB", "max_wal_size": "8GB"}))
	b.Cleanup(func() { check(b, server.Stop()) })
	r := enginetest.OnSchema(b, pgtest.OpenURL(b, server.URL), schema)
	r.Exec(`CREATE SCHEMA {s}; CREATE TABLE {s}.ledger (key text, step text, amount int, replica text)`)

	first := launch(b, old, server.URL, schema, rate)
	r.AwaitSQL(`(SELECT count(*) >= 1000 FROM {s}.process_instance)`)
	first.stop()
	first = launch(b, old, server.URL, schema)
	r.AwaitSQL(`NOT EXISTS (SELECT FROM {s}.process_instance WHERE finished_at IS NULL AND current_step <> 'wait') AND NOT EXISTS (SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL)`)
	first.stop()
	multiply(r, *upgradeSize)
	b.Log(enginetest.Value[string](r, `SELECT format('%s instances, %s of them live; %s log entries; %s', count(*), count(*) - count(finished_at),
		(SELECT count(*) FROM {s}.process_step_log), pg_size_pretty(pg_database_size(current_database()))) FROM {s}.process_instance`))

	replicas := []replica{launch(b, old, server.URL, schema, rate), launch(b, old, server.URL, schema, rate)}
	time.Sleep(2 * time.Second)
	measure(b, replicas...)
	time.Sleep(3 * time.Second)
	b.Logf("before: %+v", measure(b, replicas...))
	began := time.Now()
	check(b, migrations.Up(b.Context(), r.DB, migrations.Config{}))
	took := time.Since(began)
	time.Sleep(2 * time.Second) // for the calls that it held up to return
	during := measure(b, replicas...)
	b.Logf("during: %+v", during)

	for i := range replicas {
		successor := launch(b, current, server.URL, schema, rate)
		replicas[i].stop()
		replicas[i] = successor
	}
	b.Logf("after: %+v", measure(b, replicas...))
	launch(b, current, server.URL, schema)
	replicas[0].stop()
	replicas[1].stop()
	r.AwaitSQL(`NOT EXISTS (SELECT FROM {s}.process_instance WHERE finished_at IS NULL AND current_step <> 'wait')`)
	if twice := enginetest.Value[int](r, `SELECT count(*) - count(DISTINCT (key, step)) FROM {s}.ledger`); twice > 0 {
		b.Errorf("%d steps took effect twice", twice)
	}
	b.ReportMetric(float64(took.Nanoseconds()), "ns/op")
	b.ReportMetric(float64(during.SlowestStart), "ms-slowest-start")
	b.ReportMetric(float64(during.SlowestSignal), "ms-slowest-signal")
	b.ReportMetric(float64(during.LongestStepPause), "ms-longest-step-pause")
}

// multiply copies the instances, with their history and signals, until there are n. Each copy is an hour older than the next.
func multiply(r *enginetest.Rig, n int) {
	r.Exec(fmt.Sprintf(`
		SET LOCAL session_replication_role = replica; -- no checks of foreign keys
		CREATE FUNCTION pg_temp.older(id uuid, k int) RETURNS uuid IMMUTABLE RETURN
			encode(substr(int8send(('x' || left(translate(id::text, '-', ''), 12))::bit(48)::bigint - k * 3600000::bigint), 3) || substr(uuid_send(id), 7), 'hex')::uuid;
		CREATE TEMP TABLE copies ON COMMIT DROP AS
			SELECT id AS original, pg_temp.older(id, k) AS copy, k, k * interval '1 hour' AS age
			FROM {s}.process_instance, generate_series(1, (%d - 1) / (SELECT count(*)::int FROM {s}.process_instance)) k;
		ANALYZE copies;
		INSERT INTO {s}.process_step_log (instance_id, occurred_at, duration, seq, run, attempt, step, outcome, detail, actor, change)
			SELECT copy, occurred_at - age, duration, seq, run, attempt, step, outcome, detail, actor, change
			FROM copies JOIN {s}.process_step_log ON instance_id = original ORDER BY copy, seq;
		INSERT INTO {s}.process_inbox (instance_id, kind, process, business_key, signal, message_id, actor, body, created_at, delivered_at, consumed_at)
			SELECT copy, kind, process, k || '-' || business_key, signal, message_id, actor, body, created_at - age, delivered_at - age, consumed_at - age
			FROM copies JOIN {s}.process_inbox ON instance_id = original ORDER BY copy;
		INSERT INTO {s}.process_instance
			SELECT copy, created_at - age, process_version, generation, priority, state_format, undoable, process, k || '-' || business_key,
				pg_temp.older(parent_id, k), parent_run, parent_item, successor_id, metadata, lease_token, next_attempt_at, claimed_at, finished_at - age,
				status, reason, last_error, attempts, version, updated_at - age, current_step, state, payload
			FROM copies JOIN {s}.process_instance ON id = original ORDER BY copy`, n))
	enginetest.Must(r.DB.Exec(`VACUUM ANALYZE`))
	r.Exec(`CHECKPOINT`)
}
