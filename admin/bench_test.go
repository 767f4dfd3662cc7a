package admin_test

import (
	"strings"
	"testing"

	"github.com/steptable/steptable/admin"
	. "github.com/steptable/steptable/internal/dev/enginetest"
)

// fillSQL copies three real instances a million times, two a second: 2% parked, 18% waiting and the rest done.
// The latest 100,000 also get their histories, and one in five of those an operator's entry.
const fillSQL = `
INSERT INTO {s}.process_instance (id, created_at, process_version, generation, priority, state_format, process, business_key,
	next_attempt_at, finished_at, status, last_error, attempts, updated_at, current_step, state, payload)
SELECT (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || '70008000' || lpad(to_hex(n), 12, '0'))::uuid, at, 1, 1, 0, state_format, process, 'order-' || n,
	next_attempt_at, CASE WHEN finished_at IS NOT NULL THEN at END, status, last_error || ' ' || n % 7, attempts, at, current_step, state, payload
FROM generate_series(1, 1000000) n, LATERAL (SELECT now() - (1000001 - n) * interval '0.5 s' AS at) t,
	LATERAL (SELECT * FROM originals WHERE business_key = CASE WHEN n % 50 = 0 THEN 'parked' WHEN n % 50 < 10 THEN 'waiting' ELSE 'done' END OFFSET 0) o;

INSERT INTO {s}.process_step_log (instance_id, occurred_at, duration, seq, run, attempt, step, outcome, detail, actor, change)
SELECT i.id, i.created_at, l.duration, l.seq, l.run, l.attempt, l.step, l.outcome, l.detail,
	CASE WHEN l.seq = 2 AND i.business_key ~ '[05]$' THEN 'ana' END, l.change
FROM (SELECT * FROM {s}.process_instance WHERE business_key LIKE 'order-%' ORDER BY id DESC LIMIT 100000) i
JOIN originals o USING (status) JOIN {s}.process_step_log l ON l.instance_id = o.id`

func BenchmarkPagesWithAMillionInstances(b *testing.B) {
	d := newDesk(b, admin.Config{Redact: hideSecrets})
	p := d.checkout()
	d.place(p, "parked", sensitive)
	d.place(p, "waiting", `{"funds": 1}`)
	d.place(p, "done", `{"funds": 1}`)
	Must(0, p.Signal(b.Context(), "done", pickedUp.With("m", nil)))
	Must(p.Drive(b.Context(), "done"))
	tx := Must(d.DB.BeginTx(b.Context(), nil))
	Must(tx.Exec(strings.ReplaceAll(`CREATE TEMP TABLE originals ON COMMIT DROP AS SELECT * FROM {s}.process_instance;`+fillSQL, "{s}", d.Schema)))
	Must(0, tx.Commit())
	Must(d.DB.Exec("VACUUM ANALYZE " + d.Schema + ".process_instance, " + d.Schema + ".process_step_log"))

	for _, page := range []struct{ name, path string }{
		{"key", "/instances?q=ORDER-999950"}, {"prefix", "/instances?q=order-5"}, {"parked", "/instances?status=FAILED&process=checkout&step=charge"},
		{"instance", d.get("/instances?q=order-999950").redirected()}, {"overview", "/"}, {"processes", "/processes"}, {"process", "/processes/checkout"},
		{"audit", "/audit"}, {"audit_by_stranger", "/audit?actor=nobody"}, {"bulk_preview", "/bulk?status=FAILED&process=checkout&step=charge"},
	} {
		b.Run(page.name, func(b *testing.B) {
			for b.Loop() {
				if r := d.get(page.path); r.status >= 400 {
					b.Fatal(r.body)
				}
			}
		})
	}
}
