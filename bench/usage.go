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
	// nodes has the CPU time of each process of each server, if they run on this machine.
	nodes []map[int64]time.Duration
}

func readUsage(ctx context.Context, db *sql.DB) (usage, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{allocated: memory.TotalAlloc, client: cpuTime("self")}
	lists, err := onEachNode[pq.Int64Array](ctx, db, `SELECT array_agg(pid) FROM pg_stat_activity`)
	for _, pids := range lists {
		node := map[int64]time.Duration{}
		for _, pid := range pids {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); strings.HasPrefix(string(name), "post") {
				node[pid] = cpuTime(fmt.Sprint(pid))
			}
		}
		u.nodes = append(u.nodes, node)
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
	each := func(d time.Duration) float64 { return math.Round(float64(d.Microseconds()) / units) }
	r.ClientMicrosEach = each(after.client - before.client)
	for n, processes := range after.nodes {
		var node time.Duration
		for pid, used := range processes {
			node += used - before.nodes[n][pid]
		}
		if r.ServerMicrosEach += each(node); len(after.nodes) > 1 {
			r.NodeMicrosEach = append(r.NodeMicrosEach, each(node))
		}
	}
	r.AllocatedEach = math.Round(float64(after.allocated-before.allocated) / units)
}
