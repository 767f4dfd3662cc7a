package main

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/lib/pq"
)

// usage is what the client and the server have used so far. Other load on the
// machine changes it much less than it changes a rate.
type usage struct {
	allocated uint64
	client    time.Duration
	// server has the CPU time of each of the server's processes, if they run on this machine.
	server map[int64]time.Duration
}

func readUsage(ctx context.Context, db *sql.DB) (usage, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{allocated: memory.TotalAlloc, client: cpuTime("self"), server: map[int64]time.Duration{}}
	var pids pq.Int64Array
	err := db.QueryRowContext(ctx, `SELECT array_agg(pid) FROM pg_stat_activity`).Scan(&pids)
	for _, pid := range pids {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); strings.HasPrefix(string(name), "post") {
			u.server[pid] = cpuTime(fmt.Sprint(pid))
		}
	}
	return u, err
}

// cpuTime is 0 outside Linux.
func cpuTime(process string) (total time.Duration) {
	threads, _ := filepath.Glob("/proc/" + process + "/task/*/schedstat") // the pattern is valid
	for _, thread := range threads {
		var running time.Duration
		stat, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(stat), &running)
		total += running
	}
	return total
}

// setUsage fills in what each unit of work used between two readings.
func (r *result) setUsage(before, after usage, units float64) {
	var server time.Duration
	for pid, used := range after.server {
		server += used - before.server[pid]
	}
	each := func(d time.Duration) float64 { return math.Round(float64(d.Microseconds()) / units) }
	r.ClientMicrosEach, r.ServerMicrosEach = each(after.client-before.client), each(server)
	r.AllocatedEach = math.Round(float64(after.allocated-before.allocated) / units)
}
