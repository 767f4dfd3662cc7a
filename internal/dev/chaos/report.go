//go:build unix

package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/audit"
	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// tally counts by name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name] += n
}

func (t *tally) total() (sum int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.counts {
		sum += n
	}
	return sum
}

func (t *tally) print(title string) {
	fmt.Println(title)
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%9d  %s\n", t.counts[name], name)
	}
}

const (
	lostAttempts   = "attempts lost with their lease"
	droppedReplies = "COMMIT replies dropped"
	repeats        = "repeated requests at the ledger"
	archived       = "instances archived"
	dropped        = "partitions dropped"
	turns          = "turns in a queue"
	outsideWork    = "pieces of outside work handed out"
	answered       = "answer"
	unanswered     = "question refused or too late"
	labelDelivered = "signal by label, delivered"
	labelKept      = "signal by label, kept"
	rewritten      = "row rewritten under another key"
)

// report prints the run, and adds a finding for what it was meant to exercise and did not.
func (r *run) report(evidence *audit.Evidence, ledger bank.Statement, findings audit.Findings, took time.Duration) {
	var ended, seen tally
	for _, saga := range evidence.Sagas {
		for _, root := range saga.Roots {
			ended.add(root.Status, 1)
		}
		seen.add("children", len(saga.Children))
		seen.add("Tx effects", len(saga.Bookings))
		for _, instance := range slices.Concat(saga.Roots, saga.Children) {
			seen.add("log entries", len(instance.Log))
			for _, row := range instance.Log {
				switch row.Outcome {
				case "LOST":
					seen.add(lostAttempts, 1)
				case "ADMITTED":
					seen.add(turns, 1)
				case "LOCKED":
					seen.add(outsideWork, 1)
				}
			}
		}
	}
	for _, entry := range ledger.Entries {
		if entry.Overtaken {
			seen.add("postings overtaken by their undo", 1)
		}
	}
	for _, proxy := range r.cluster.proxies {
		seen.add(droppedReplies, proxy.DroppedCommitReplies())
	}
	seen.add(repeats, ledger.Repeats)
	seen.add(archived, evidence.Archived)
	seen.add(dropped, evidence.DroppedPartitions)

	require := func(t *tally, names ...string) {
		for _, name := range names {
			if t.counts[name] == 0 {
				findings.Add(audit.Progress, "the run had none of this: %s", name)
			}
		}
	}
	require(&ended, "DONE", "COMPENSATED", "CANCELLED")
	require(&r.accepted, "signal", "task", "retry", "pause", "resume", "cancel", "edit", "fire-timer", "migration", answered, unanswered)
	require(&seen, "children", lostAttempts, droppedReplies, repeats, outsideWork)
	if r.layout.HasQueuesAndLabels() {
		require(&r.accepted, labelDelivered, labelKept)
		require(&seen, turns)
	}
	if r.retention {
		require(&seen, archived)
	}
	// A shorter run can end while the sweeper waits for a killed one's lease.
	if r.retention && r.partitions && took > 5*time.Minute {
		require(&seen, dropped)
	}
	if r.encrypt {
		require(&r.accepted, rewritten)
	}
	if int(r.started.Load()) < r.sagas || r.struck.total() < r.faults {
		findings.Add(audit.Progress, "the run fell short of %d sagas and %d faults", r.sagas, r.faults)
	}

	ended.print(fmt.Sprintf("%d sagas in %.0f s on %d workers, %d of them behind PgBouncer, seed %d", r.started.Load(), took.Seconds(), r.workers, len(r.cluster.bouncers), r.seed))
	r.struck.print(fmt.Sprintf("%d faults", r.struck.total()))
	r.accepted.print("accepted from callers and the operator")
	seen.print("seen")
	fmt.Println("breaches")
	for _, rule := range audit.Rules {
		fmt.Printf("%9d  %s\n", len(findings[rule]), rule)
		for _, finding := range findings[rule][:min(3, len(findings[rule]))] {
			fmt.Printf("%11s%s\n", "", finding)
		}
	}
}
