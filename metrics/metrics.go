// Package metrics reports an engine to Prometheus:
//
//	prometheus.MustRegister(metrics.New(engine, metrics.Config{}))
//
// Counters of starts and steps describe this replica, so add them up with sum.
// The rest is read from the database and is the same on every replica, so take max.
// This directory also has alert rules and a Grafana dashboard.
package metrics

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/steptable/steptable/internal/sealed"
	"github.com/steptable/steptable/orchestrator"
)

// Config is a collector's settings. The zero value is fit for production.
type Config struct {
	// Refresh is how long figures from the database are reused. The default is 15
	// seconds. If reading them takes over a hundredth of that, they are kept longer.
	Refresh time.Duration
	// Buckets are the bounds of the step duration histogram, in seconds. The
	// default runs from 5 milliseconds to 5 minutes.
	Buckets []float64
}

var abandoned = gauge("steptable_abandoned_handlers", "Handlers in this replica that ignored their timeout and are still running.")

type collector struct {
	activity  *activity
	database  *database
	abandoned func() int
}

// New returns a collector that counts what the engine does from now on. Call it once for each engine.
func New(engine *orchestrator.Engine, config Config) prometheus.Collector {
	w := sealed.Open(engine)
	c := collector{newActivity(config.Buckets), &database{store: w.Store, logger: w.Config.Logger, refresh: cmp.Or(config.Refresh, 15*time.Second)}, w.Abandoned}
	w.Store.ListenToAll(c.activity.hear)
	return c
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, part := range c.activity.parts() {
		part.Describe(out)
	}
	out <- abandoned.desc
	c.database.describe(out)
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, part := range c.activity.parts() {
		part.Collect(out)
	}
	out <- abandoned.of(float64(c.abandoned()))
	for _, metric := range c.database.metrics() {
		out <- metric
	}
}
