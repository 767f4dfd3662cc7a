package admin_test

import (
	"testing"
	"time"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/steps"
)

// fillReportSQL copies three real instances a million times over 29 days, with their histories
// and promises: a fifth waiting, 0.3% late and the rest done, half of them of one tenant.
const fillReportSQL = `
CREATE TEMP TABLE copies ON COMMIT DROP AS
SELECT (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || '7' || left(md5(n::text), 19))::uuid AS id, o.id AS original, n, at - o.created_at AS shift,
	CASE WHEN n % 2 = 0 THEN 'large' ELSE 'small-' || n / 7 % 100 END AS tenant
FROM generate_series(1, 1000000) n, LATERAL (SELECT {now} - (1000001 - n) * interval '2.5 s' AS at) t
JOIN {s}.process_instance o ON true WHERE o.business_key = CASE WHEN n % 1000 < 3 THEN 'late' WHEN n % 1000 < 203 THEN 'waiting' ELSE 'done' END ORDER BY n;

INSERT INTO {s}.process_instance (id, created_at, process_version, generation, priority, state_format, process, business_key, tenant, finished_at, status, updated_at, current_step, state, payload)
SELECT c.id, created_at + shift, 1, 1, 0, state_format, process, 'order-' || n || chr(31) || c.tenant, c.tenant, finished_at + shift, status, updated_at + shift, current_step, state, payload
FROM copies c JOIN {s}.process_instance o ON o.id = original;

INSERT INTO {s}.process_step_log (instance_id, occurred_at, duration, seq, run, attempt, step, outcome)
SELECT c.id, occurred_at + shift, duration, seq, run, attempt, step, outcome FROM copies c JOIN {s}.process_step_log ON instance_id = original;

INSERT INTO {s}.process_promise (instance_id, started_at, due_at, ended_at, run, process_version, process, step, name, status)
SELECT c.id, started_at + shift, CASE WHEN status = 'OPEN' THEN due_at ELSE due_at + shift END, ended_at + shift, run, 1, process, step, name, status
FROM copies c JOIN {s}.process_promise ON instance_id = original`

func BenchmarkReportOfAMillion(b *testing.B) {
	d := newDesk(b, admin.Config{})
	d.Freeze(time.Now().Add(-72 * time.Hour))
	p := Register(d, steps.Define("checkout",
		steps.Call("reserve", succeed), steps.Call("charge", succeed), steps.Wait("await pickup", steps.On[vars](pickedUp, nil)), steps.Call("thank", succeed),
	).Promise("delivered", 48*time.Hour))
	for key, takes := range map[string]time.Duration{"done": 5 * time.Hour, "late": 60 * time.Hour} {
		d.place(p, key, `{}`)
		d.Advance(takes)
		Check(b, p.Signal(b.Context(), key, pickedUp.With("", nil)))
		Must(p.Drive(b.Context(), key))
	}
	d.place(p, "waiting", `{}`)
	// Checking the copies' foreign keys would take most of the time.
	d.Exec(`SET LOCAL session_replication_role = replica;` + fillReportSQL)
	Must(d.DB.Exec(d.SQL("VACUUM ANALYZE {s}.process_instance, {s}.process_step_log, {s}.process_promise")))

	for _, page := range []struct{ name, path string }{
		{"all", ""}, {"a_day", "?last=24h"}, {"large_tenant", "?tenant=large"}, {"small_tenant", "?tenant=small-7"},
		{"slowest", "/slowest?step=await+pickup"}, {"missed", "/missed?promise=delivered"},
	} {
		b.Run(page.name, func(b *testing.B) {
			for b.Loop() {
				d.get("/reports/checkout" + page.path).is(200).lacks("No instances")
			}
		})
	}
}
