package orchestrator

import (
	"encoding/json"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// Status sums up an instance. With several branches, the first of these that applies to any wins.
type Status string

// The statuses of an instance.
const (
	// StatusPaused is held by an operator.
	StatusPaused Status = "PAUSED"
	// StatusFailed is parked until a person acts. It is not final.
	StatusFailed Status = "FAILED"
	// StatusCompensating is undoing its work.
	StatusCompensating Status = "COMPENSATING"
	// StatusRunning has a step that is due, running or between attempts.
	StatusRunning Status = "RUNNING"
	// StatusWaiting waits for a timer, a signal, a person, an outside worker or a child.
	StatusWaiting Status = "WAITING"
	// StatusDone has succeeded.
	StatusDone Status = "DONE"
	// StatusCompensated was rejected, and has nothing left to undo.
	StatusCompensated Status = "COMPENSATED"
	// StatusCancelled was cancelled and undone, or terminated.
	StatusCancelled Status = "CANCELLED"
)

// Final reports whether an instance with this status has ended.
func (s Status) Final() bool { return machine.Status(s).Final() }

// Instance is one run of a process, as it was when it was read.
type Instance struct {
	ID             string `json:"id"`
	Process        string `json:"process"`
	ProcessVersion int    `json:"process_version"`
	BusinessKey    string `json:"business_key"`
	Tenant         string `json:"tenant,omitempty"`
	// Generation is 1, and one more each time the key runs again or hands over to itself.
	Generation int `json:"generation"`
	Priority   int `json:"priority"`
	// Revision rises with every change. It is the table's version column.
	Revision int64  `json:"revision"`
	Status   Status `json:"status"`
	// CurrentStep is where it stands; with several branches, the one that decides Status.
	CurrentStep string `json:"current_step,omitempty"`
	// Attempts and LastError are that step's failures so far.
	Attempts  int    `json:"attempts,omitempty"`
	LastError string `json:"last_error,omitempty"`
	// Reason is why it ended, or is ending: a rejection, a cancel's reason, or the outcome given to steps.End.
	Reason   string `json:"reason,omitempty"`
	ParentID string `json:"parent_id,omitempty"`
	// SuccessorID is the instance that it handed over to.
	SuccessorID string `json:"successor_id,omitempty"`
	// NextAttemptAt is when its next retry or timer is due. It is zero if there is none, or a worker has it now.
	NextAttemptAt time.Time       `json:"next_attempt_at,omitzero"`
	CreatedAt     time.Time       `json:"created_at"`
	UpdatedAt     time.Time       `json:"updated_at"`
	FinishedAt    time.Time       `json:"finished_at,omitzero"`
	Payload       json.RawMessage `json:"payload,omitempty"`
}

// Result is an instance with its payload decoded.
type Result[P any] struct {
	Instance
	Payload P `json:"payload"`
}

func instanceOf(r store.Record) Instance {
	i := Instance{
		ID: r.ID, Process: r.Process, ProcessVersion: r.Version, BusinessKey: tenant.Plain(r.Key), Tenant: tenant.Of(r.Key), Generation: r.Generation, Priority: r.Priority,
		Revision: r.Revision, Status: Status(r.Status), CurrentStep: r.Step, Attempts: r.Attempts, LastError: r.LastError, Reason: r.Reason,
		ParentID: r.ParentID, SuccessorID: r.SuccessorID,
		CreatedAt: r.CreatedAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(), FinishedAt: r.FinishedAt.Time.UTC(), Payload: r.Payload,
	}
	if !r.Leased {
		i.NextAttemptAt = r.NextAttemptAt.Time.UTC()
	}
	return i
}
