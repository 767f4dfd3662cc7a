package metrics_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/dev/pgtest"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/metrics"
	"github.com/steptable/steptable/migrations"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type order struct{ Fails bool }

func newEngine(t *testing.T) (*orchestrator.Engine, *sql.DB) {
	db := pgtest.Open(t)
	schema := pgtest.Schema(t, db)
	must(0, migrations.Up(t.Context(), db, migrations.Config{Schema: schema}))
	return must(orchestrator.New(db, orchestrator.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})), db
}

// scrape returns each value under its name and label values, without the common prefix.
func scrape(t *testing.T, collector prometheus.Collector) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "steptable_")
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			values[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func TestScrapeDescribesWhatHappened(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	engine, db := newEngine(t)
	s := sealed.Open(engine).Store
	noon := machine.TimeOf(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	s.Clock.Freeze(noon)
	collector := metrics.New(engine, metrics.Config{Refresh: time.Hour})
	must(engine.Subscribe(ctx, "audit"))
	p := must(orchestrator.Register(ctx, engine, steps.Define("p",
		steps.If("risky", func(o *order) bool { return o.Fails },
			steps.Call("check", func(context.Context, *order) error { return errors.New("down") }).Retry(steps.Interval{Attempts: 2})),
		steps.Call("ship", func(context.Context, *order) error { return nil }))))
	must(0, p.SetSchedule(ctx, orchestrator.Schedule[order]{Name: "often", Cron: "* * * * *"}))
	for _, key := range []string{"done", "parked", "due"} {
		must(p.Start(ctx, key, order{Fails: key == "parked"}))
	}
	must(p.Drive(ctx, "done"))
	must(p.Drive(ctx, "parked"))
	s.Clock.Freeze(noon.Add(100 * time.Second))
	must(p.Drive(ctx, "parked"))

	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, s.SQL(`UPDATE {s}.process_instance SET next_attempt_at = NULL WHERE business_key = 'due'`)))
	must(0, tx.Commit())
	must(engine.Sweeper().Sweep(ctx))
	s.Clock.Freeze(noon.Add(130 * time.Second))

	long := must(db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}))
	defer long.Rollback()
	must(long.ExecContext(ctx, `SELECT 1`))
	opened := time.Now()
	must(p.Start(ctx, "later", order{}))
	open := time.Since(opened).Seconds()

	got := scrape(t, collector)
	for key, want := range map[string]float64{
		"instances_started_total p":                     4,
		"instances_finished_total p DONE":               1,
		"step_outcomes_total RETRY p check":             1,
		"step_outcomes_total FAILED p check":            1,
		"step_duration_seconds p check":                 2,
		"branches_total yes p risky":                    1,
		"live_instances p RUNNING 1":                    2,
		"parked_instances p":                            1,
		"unserved_instances p":                          3,
		"oldest_due_seconds p":                          30,
		"oldest_live_seconds p":                         130,
		"schedule_delay_seconds p often":                70,
		"subscriber_backlog_events audit":               11,
		"sweeper_repairs_total lost_wake_up":            1,
		"sweeper_findings unserved":                     2,
		"sweeper_failing patrol":                        0,
		"workers":                                       0,
		"database_up":                                   1,
		"sweeper_last_success_timestamp_seconds patrol": float64(noon.Std().Unix() + 100),
	} {
		if value, ok := got[key]; !ok || value != want {
			t.Errorf("%s is %v (present: %v), want %v", key, value, ok, want)
		}
	}
	if got["oldest_transaction_seconds"] < open || got["oldest_snapshot_transactions"] < 1 {
		t.Errorf("a transaction that has been open for %v s does not show", open)
	}
	if t.Failed() {
		t.Log(got)
	}

	must(p.Start(ctx, "after the scrape", order{}))
	if again := scrape(t, collector); again["instances_started_total p"] != 5 || again["live_instances p RUNNING 1"] != 2 {
		t.Errorf("a second scrape should count anew, and reuse what it read: %v", again)
	}
}

func TestScrapeSurvivesAMissingDatabase(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t)
	engine := must(orchestrator.New(db, orchestrator.Config{Logger: slog.New(slog.DiscardHandler)}))
	must(0, db.Close())
	if got := fmt.Sprint(scrape(t, metrics.New(engine, metrics.Config{}))); got != "map[abandoned_handlers:0 database_up:0]" {
		t.Error(got)
	}
}

func TestRulesDashboardAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	engine, _ := newEngine(t)
	names := regexp.MustCompile(`steptable_\w+`)
	descriptions := make(chan *prometheus.Desc, 100)
	metrics.New(engine, metrics.Config{}).Describe(descriptions)
	close(descriptions)
	exists, docs := map[string]bool{}, string(must(os.ReadFile("../docs/observability.md")))
	for d := range descriptions {
		name := names.FindString(d.String())
		if exists[name] = true; !strings.Contains(docs, name) {
			t.Errorf("%s is not documented", name)
		}
	}
	for _, name := range names.FindAllString(docs+string(must(os.ReadFile("alerts.yml")))+string(must(os.ReadFile("dashboard.json"))), -1) {
		if !exists[strings.TrimSuffix(name, "_bucket")] {
			t.Errorf("%s does not exist", name)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
