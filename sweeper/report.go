package sweeper

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/text"
)

// maxFindings is how many findings of one kind a report spells out.
const maxFindings = 100

// Job is a part of the sweeper's work that has a schedule of its own.
type Job string

// The sweeper's jobs.
const (
	// Patrol examines and mends live instances.
	Patrol Job = "patrol"
	// Prune deletes what the retention no longer covers.
	Prune Job = "prune"
)

// Kind says what a sweep found. Later releases may add more.
type Kind string

// What a sweep mends or removes.
const (
	// ExpiredLease is a lease that ran out and that nobody took over. It is released.
	ExpiredLease Kind = "expired_lease"
	// OrphanedChild is a live child whose parent has ended or is gone. It is cancelled.
	OrphanedChild Kind = "orphaned_child"
	// LostWakeUp is an instance that would not have come due in time. Its wake-up is worked out again.
	LostWakeUp Kind = "lost_wake_up"
	// LostChild is a parent that missed a message to or from a child. Its children are counted again.
	LostChild Kind = "lost_child"
	// UndeliveredMail is an instance with a signal or command that no worker delivered. It is delivered.
	UndeliveredMail Kind = "undelivered_mail"
	// StuckRetried is a step that has been retrying for too long. It gets one more try, now.
	StuckRetried Kind = "stuck_retried"
	// StuckParked is a step that the extra try did not help. It is parked.
	StuckParked Kind = "stuck_parked"
	// Pruned is a deleted instance. These are counted but not listed.
	Pruned Kind = "pruned"
	// DroppedPartition is a dropped partition of the log; see [Sweeper.PartitionLog]. A dry run does not count these.
	DroppedPartition Kind = "dropped_partition"
	// RemovedVersion is a deleted version of a process.
	RemovedVersion Kind = "removed_version"
)

// What a sweep only reports.
const (
	// Unserved is a version with live instances that no live worker can run. It is counted by instance.
	Unserved Kind = "unserved"
	// Overdue is a wait that has lasted longer than its step expects.
	Overdue Kind = "overdue"
	// Unmendable is an instance that needs a person, such as one whose state cannot be read.
	Unmendable Kind = "unmendable"
	// Retained is an expired tree that stays for now, for a subscriber or for a child that has not expired.
	Retained Kind = "retained"
)

// reportOnly are the kinds that change nothing, and so are found again by the next sweep.
var reportOnly = []Kind{UnmatchedSignal, Unserved, Overdue, Unmendable, Retained, UntouchedTask}

// Report is what one sweep found and did.
type Report struct {
	// Job is empty if the report covers both.
	Job    Job  `json:"job,omitempty"`
	DryRun bool `json:"dry_run,omitempty"`
	// Schema is set if the service has several, and the report is about one.
	Schema string `json:"schema,omitempty"`
	// Slot is the scheduled time that it ran for. It is zero for a sweep on request.
	Slot       time.Time `json:"slot,omitzero"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	// Examined is how many live instances it read.
	Examined int `json:"examined"`
	// Counts is complete. Findings has the first 100 of each kind.
	Counts   map[Kind]int `json:"counts,omitempty"`
	Findings []Finding    `json:"findings,omitempty"`
	// Error is why some of the work was left undone.
	Error string `json:"error,omitempty"`
}

// Finding is one thing that a sweep found.
type Finding struct {
	Kind Kind `json:"kind"`
	// InstanceID and BusinessKey are empty for a finding about a version.
	InstanceID     string `json:"instance_id,omitempty"`
	BusinessKey    string `json:"business_key,omitempty"`
	Tenant         string `json:"tenant,omitempty"`
	Process        string `json:"process,omitempty"`
	ProcessVersion int    `json:"process_version,omitempty"`
	Step           string `json:"step,omitempty"`
	// Since is when the instance entered Step.
	Since time.Time `json:"since,omitzero"`
	// Detail says in words what was wrong, and what is done about it.
	Detail string `json:"detail"`
	// Instances and Missing are set for Unserved: how many wait, and for which handlers.
	Instances int      `json:"instances,omitempty"`
	Missing   []string `json:"missing,omitempty"`
}

func (r *Report) count(kind Kind, n int) {
	if r.Counts == nil {
		r.Counts = map[Kind]int{}
	}
	if n > 0 {
		r.Counts[kind] += n
	}
}

func (r *Report) merge(part Report) {
	if r.StartedAt.IsZero() {
		*r = part
		return
	}
	if part.Job != r.Job {
		r.Job = ""
	}
	r.Schema, r.FinishedAt = "", cmp.Or(part.FinishedAt, r.FinishedAt)
	r.Examined += part.Examined
	r.Findings = append(r.Findings, part.Findings...)
	r.Error = strings.TrimSpace(r.Error + "\n" + part.Error)
	counts := r.Counts
	r.Counts = nil // the first part may still be on its way to the database
	for _, from := range []map[Kind]int{counts, part.Counts} {
		for kind, n := range from {
			r.count(kind, n)
		}
	}
}

func (r Report) record(tx *store.Tx) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	repairs := map[string]int{}
	for kind, n := range r.Counts {
		if !slices.Contains(reportOnly, kind) {
			repairs[string(kind)] = n
		}
	}
	return sweep.RecordSweep(tx, sweep.Run{Job: string(r.Job), Started: r.StartedAt, Finished: r.FinishedAt, Error: text.Clean(r.Error), Report: data, Repairs: repairs})
}
