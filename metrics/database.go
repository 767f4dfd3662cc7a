package metrics

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
)

// readTimeout is within Prometheus's default for a whole scrape.
const readTimeout = 8 * time.Second

// figure is a metric that is read from the database.
type figure struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	labels int
}

func gauge(name, help string, labels ...string) figure {
	return figure{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue, len(labels)}
}

func counter(name, help string, labels ...string) figure {
	f := gauge(name, help, labels...)
	f.kind = prometheus.CounterValue
	return f
}

func (f figure) of(value float64, labels ...string) prometheus.Metric {
	metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels[:f.labels]...)
	if err != nil {
		return prometheus.NewInvalidMetric(f.desc, err)
	}
	return metric
}

var (
	databaseUp = gauge("steptable_database_up", "1 if the last reading of the database succeeded.")
	schemaUp   = gauge("steptable_schema_up", "1 if the last reading of one of several schemas succeeded.", "schema")
	live       = gauge("steptable_live_instances", "Unfinished instances.", "process", "version", "status")
	parked     = gauge("steptable_parked_instances", "Instances that wait for a person because a step failed.", "process")
	unserved   = gauge("steptable_unserved_instances", "Live instances on a version that no live worker can run.", "process")
	oldestLive = gauge("steptable_oldest_live_seconds", "Age of the oldest unfinished instance.", "process")

	// vitals are keyed by their names in store.Vitals.
	vitals = map[string]figure{
		"oldest due":         gauge("steptable_oldest_due_seconds", "How long the oldest due instance has waited for a worker.", "process"),
		"workers":            gauge("steptable_workers", "Engines whose heartbeat is current."),
		"oldest transaction": gauge("steptable_oldest_transaction_seconds", "Age of the oldest open transaction in the database that this role may see."),
		"oldest snapshot":    gauge("steptable_oldest_snapshot_transactions", "Transactions since the oldest snapshot of any role, all of which vacuum must keep."),
		"schedule delay":     gauge("steptable_schedule_delay_seconds", "How long a schedule's slot has been due.", "process", "schedule"),
		"overdue promises":   gauge("steptable_overdue_promises", "Promises that are past due while their work goes on, up to 100,000 in all.", "process", "promise"),
		"backlog":            gauge("steptable_subscriber_backlog_events", "Events that a subscriber has yet to handle, up to 100,000.", "subscriber"),
		"sweep delay":        gauge("steptable_sweeper_delay_seconds", "How long a sweep has been due or running.", "sweep"),
		"sweep success":      gauge("steptable_sweeper_last_success_timestamp_seconds", "When a sweep last ended without an error.", "sweep"),
		"sweep failed":       gauge("steptable_sweeper_failing", "1 if the last sweep ended with an error.", "sweep"),
		"repairs":            counter("steptable_sweeper_repairs_total", "What all sweepers have mended or removed.", "kind"),
		"findings":           gauge("steptable_sweeper_findings", "What the last sweeps found.", "kind"),
	}
)

// database keeps the last reading, so that scrapes cost the database little however often they come.
type database struct {
	store   *store.Store
	logger  *slog.Logger
	refresh time.Duration

	mu      sync.Mutex
	kept    []prometheus.Metric
	staleAt time.Time
}

func (d *database) describe(out chan<- *prometheus.Desc) {
	for _, f := range []figure{databaseUp, schemaUp, live, parked, unserved, oldestLive} {
		out <- f.desc
	}
	for _, f := range vitals {
		out <- f.desc
	}
}

func (d *database) metrics() []prometheus.Metric {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Now().Before(d.staleAt) {
		return d.kept
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var whole reading
	var failure error
	d.kept = nil
	for _, shard := range d.store.Shards() {
		r, err := store.InTx(ctx, shard, pg.Write, read)
		up := 0.0
		if failure = cmp.Or(failure, err); err == nil {
			whole.add(r)
			up = 1
		}
		if shard.Sharded() {
			d.kept = append(d.kept, schemaUp.of(up, shard.Schema))
		}
	}
	if failure != nil {
		// An error in the scrape would take the host's own metrics down with ours, and a part of a sum would mislead.
		d.logger.Warn("steptable: cannot read metrics from the database", "error", failure)
		d.kept, d.staleAt = append(d.kept, databaseUp.of(0)), time.Now().Add(d.refresh)
	} else {
		d.kept, d.staleAt = append(d.kept, whole.metrics()...), time.Now().Add(max(d.refresh, min(100*whole.took, 5*time.Minute)))
	}
	return d.kept
}

type reading struct {
	now         time.Time
	versions    []store.VersionID
	populations []search.Population
	shortfalls  map[store.VersionID][]string
	vitals      []search.Vital
	took        time.Duration
}

func read(tx *store.Tx) (r reading, _ error) {
	began := time.Now()
	now, err := tx.Now()
	if r.now = now.Std(); err != nil {
		return r, err
	}
	if r.versions, err = tx.VersionIDs(); err != nil {
		return r, err
	}
	if r.populations, err = search.Populations(tx); err != nil {
		return r, err
	}
	if r.shortfalls, err = tx.MissingHandlers(); err != nil {
		return r, err
	}
	r.vitals, err = search.Vitals(tx)
	r.took = time.Since(began)
	return r, err
}

// add takes in another shard's reading.
func (r *reading) add(part reading) {
	if r.now.IsZero() {
		*r = part
		return
	}
	r.took += part.took
	for _, p := range part.populations {
		if at := slices.IndexFunc(r.populations, func(q search.Population) bool { return q.VersionID == p.VersionID && q.Status == p.Status }); at < 0 {
			r.populations = append(r.populations, p)
		} else if r.populations[at].Count += p.Count; p.Oldest.Before(r.populations[at].Oldest) {
			r.populations[at].Oldest = p.Oldest
		}
	}
	for _, v := range part.vitals {
		switch at := slices.IndexFunc(r.vitals, func(w search.Vital) bool { return w.Name == v.Name && w.Of == v.Of && w.Part == v.Part }); {
		case at < 0:
			r.vitals = append(r.vitals, v)
		case slices.Contains([]string{"overdue promises", "backlog", "repairs", "findings"}, v.Name):
			r.vitals[at].Value += v.Value
		case v.Name == "sweep success":
			r.vitals[at].Value = min(r.vitals[at].Value, v.Value)
		default:
			r.vitals[at].Value = max(r.vitals[at].Value, v.Value)
		}
	}
}

func (r reading) metrics() []prometheus.Metric {
	type totals struct{ parked, unserved, oldest float64 }
	processes := map[string]totals{}
	for _, v := range r.versions {
		processes[v.Process] = totals{} // a zero, unlike a gap, ends an alert
	}
	all := []prometheus.Metric{databaseUp.of(1)}
	for _, p := range r.populations {
		count, t := float64(p.Count), processes[p.Process]
		all = append(all, live.of(count, p.Process, strconv.Itoa(p.Number), string(p.Status)))
		if p.Status == machine.StatusFailed {
			t.parked += count
		}
		if missing, known := r.shortfalls[p.VersionID]; !known || len(missing) > 0 {
			t.unserved += count
		}
		t.oldest = max(t.oldest, r.now.Sub(p.Oldest).Seconds())
		processes[p.Process] = t
	}
	for process, t := range processes {
		all = append(all, parked.of(t.parked, process), unserved.of(t.unserved, process), oldestLive.of(t.oldest, process))
	}
	for _, v := range r.vitals {
		all = append(all, vitals[v.Name].of(v.Value, v.Of, v.Part))
	}
	return all
}
