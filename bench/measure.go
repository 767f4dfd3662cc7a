package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/dev/pgproxy"
)

// result is one measurement, and the JSON line that reports it.
type result struct {
	Engine           string  `json:"engine"`
	Workload         string  `json:"workload"`
	Instances        int     `json:"n"`
	PerSecond        float64 `json:"per_s,omitempty"` // of the workload's unit
	P50Millis        float64 `json:"p50_ms,omitempty"`
	P99Millis        float64 `json:"p99_ms,omitempty"`
	WALBytesEach     float64 `json:"wal_bytes_each"`
	ClientMicrosEach float64 `json:"client_cpu_us_each,omitempty"`
	ServerMicrosEach float64 `json:"server_cpu_us_each,omitempty"`
	// NodeMicrosEach is ServerMicrosEach for the coordinator and each worker of a Citus cluster.
	NodeMicrosEach []float64 `json:"node_cpu_us_each,omitempty"`
	AllocatedEach  float64   `json:"allocated_bytes_each"`
	PeakRSSMB      float64   `json:"peak_rss_mb,omitempty"`
	Durable        bool      `json:"durable"` // fsync and synchronous_commit were on
}

// measure runs one workload on one engine, in a schema that it drops afterwards.
func measure(ctx context.Context, url string, who entrant, w workload, o options) (r result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("not done in %v: raise -timeout", o.timeout))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if o.instances > 0 {
		w.instances = o.instances
	}
	db, err := sql.Open("postgres", url)
	if err != nil {
		return r, err
	}
	defer db.Close()

	r = result{Engine: who.name, Workload: w.name, Instances: w.instances}
	if r.Durable, err = isDurable(ctx, db); err != nil {
		return r, fmt.Errorf("connect (is DATABASE_URL right?): %w", err)
	}
	t := &trial{workload: w, url: url, db: db, abort: abort, schema: "bench_" + strings.ToLower(rand.Text()[:10])}
	if _, err := db.ExecContext(ctx, t.sql(`CREATE SCHEMA {schema}
		CREATE TABLE business (instance int, step int, PRIMARY KEY (instance, step))`)); err != nil {
		return r, err
	}
	defer func() {
		_, dropErr := db.ExecContext(context.WithoutCancel(ctx), "DROP SCHEMA IF EXISTS "+strings.Join(slices.Compact(append(t.schemas, t.schema)), ", ")+" CASCADE")
		err = errors.Join(err, dropErr)
	}()

	if w.delay > 0 {
		proxy, err := pgproxy.Listen(url)
		if err != nil {
			return r, err
		}
		defer proxy.Close()
		proxy.Delay(w.delay)
		t.url = proxy.URL
	}
	e, err := who.open(ctx, t)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	if w.idleRows {
		if err := e.(idleFiller).fillIdle(ctx, o.idleRows/2, o.idleRows/2); err != nil {
			return r, fmt.Errorf("store idle rows: %w", err)
		}
	}
	if err := checkpoint(ctx, db); err != nil {
		return r, err
	}
	if w.oldSnapshot {
		snapshot, err := holdSnapshot(ctx, db)
		if err != nil {
			return r, err
		}
		defer snapshot.Rollback()
	}
	if err := prepare(ctx, t, e); err != nil {
		return r, err
	}
	err = profile(o.cpuProfile, func() error { return timeWork(ctx, t, e, &r) })
	return r, err
}

// prepare does what comes before the timed part.
func prepare(ctx context.Context, t *trial, e engine) error {
	switch t.shape {
	case startsOnly:
		return nil
	case backlog:
		if err := loadBacklog(ctx, e, t.instances); err != nil {
			return err
		}
		return analyze(ctx, t)
	}
	if err := e.start(ctx); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	if t.shape != signalling {
		return nil
	}
	err := byCallers(ctx, t.instances, e.(signaller).startOne)
	for waiting := 0; err == nil && waiting < t.instances; {
		if err = pause(ctx, 100*time.Millisecond); err == nil {
			waiting, err = e.(signaller).waiting(ctx)
		}
	}
	return cmp.Or(err, analyze(ctx, t))
}

// timeWork fills in r's figures and verifies the work.
func timeWork(ctx context.Context, t *trial, e engine, r *result) error {
	walBefore, err := walPosition(ctx, t.db)
	if err != nil {
		return err
	}
	before, err := readUsage(ctx, t.db)
	if err != nil {
		return err
	}
	n, began := t.instances, time.Now()
	switch t.shape {
	case backlog:
		err = e.start(ctx)
	case flowing, startsOnly:
		err = byCallers(ctx, n, e.(starter).startOne)
	case signalling:
		err = byCallers(ctx, n, e.(signaller).signal)
	case oneAtATime:
		var times []time.Duration
		if times, err = timeEach(ctx, e, n); err == nil {
			r.P50Millis, r.P99Millis = millis(times[n/2]), millis(times[n*99/100])
		}
		n += warmUps
	}
	if err == nil && t.shape != startsOnly {
		err = awaitFinished(ctx, t, e, n)
	}
	if err != nil {
		return err
	}
	units := float64(n * max(t.steps(), 1))
	if t.shape != oneAtATime {
		r.PerSecond = math.Round(units / time.Since(began).Seconds())
	}
	after, err := readUsage(ctx, t.db)
	if err != nil {
		return err
	}
	r.setUsage(before, after, units)
	walAfter, err := walPosition(ctx, t.db)
	if err != nil {
		return err
	}
	r.WALBytesEach = math.Round(float64(walAfter-walBefore) / units)
	r.PeakRSSMB = peakRSSMB()
	return verify(ctx, t, e, n)
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// profile runs work, and writes its CPU profile to path unless that is empty.
func profile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

// peakRSSMB is this process's greatest resident size, or 0 outside Linux.
// getrusage would not do: its figure is inherited from the parent process.
func peakRSSMB() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return math.Round(kibibytes * 1024 / 1e6)
}
