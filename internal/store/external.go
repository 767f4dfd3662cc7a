package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
)

// The outcomes that outside workers add to the log; docs/external-workers.md explains each.
const (
	logLocked   = "LOCKED"
	logUnlocked = "UNLOCKED"
)

// externalOpen is the status of work that has no verdict yet.
const externalOpen = "OPEN"

// Locker is an outside worker: the id that it gives, and the account that it authenticated as.
type Locker struct {
	WorkerID string `db:"worker_id"`
	Account  string `db:"account"`
}

// External is the row of one piece of work for outside workers.
type External struct {
	WorkID
	Locker
	Step, Topic, Status string
	Priority            int
	Opened              time.Time `db:"opened_at"`
	// LockedUntil is zero while nobody has it.
	LockedUntil     machine.Time `db:"locked_until"`
	CancelRequested bool         `db:"recalled"`
	Losses          int
	Retries         *int
	ErrorMessage    string `db:"error_message"`
	ErrorDetails    string `db:"error_details"`
	// Result and Locals are written by SaveExternal, and never read back with the row.
	Result json.RawMessage `db:"-"`
	Locals json.RawMessage `db:"-"`

	news machine.WorkUpdate
}

const externalColumns = `x.instance_id, x.run, x.step, x.topic, x.status, x.priority, x.opened_at, x.recalled, x.losses, x.retries,
	coalesce(x.worker_id, '') AS worker_id, coalesce(x.account, '') AS account,
	coalesce((extract(epoch FROM x.locked_until) * 1000000)::bigint, 0) AS locked_until,
	coalesce(x.error_message, '') AS error_message, coalesce(x.error_details, '') AS error_details`

// IsOpen reports whether the work can still be locked or answered.
func (x *External) IsOpen() bool { return x.Status == externalOpen }

func (x *External) note(outcome, detail string) {
	x.news.Notes = append(x.news.Notes, machine.WorkNote{Outcome: outcome, Actor: x.Account, Detail: detail})
}

// Lock gives the work to a worker until the given time.
func (x *External) Lock(by Locker, until machine.Time) {
	fresh := x.LockedUntil == 0
	if x.Locker, x.LockedUntil = by, until; fresh {
		x.note(logLocked, fmt.Sprintf("by worker %q until %s", by.WorkerID, until.Std().Format(time.RFC3339)))
	}
}

// Unlock frees the work. Its worker may have begun, so the outcome is in doubt.
func (x *External) Unlock() {
	x.note(logUnlocked, fmt.Sprintf("from worker %q", x.WorkerID))
	x.free()
}

func (x *External) free() {
	x.LockedUntil, x.news.Doubt = 0, true
	if x.CancelRequested {
		x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	}
}

// Expire frees work whose lock has run out. Too many in a row park the step, as lost leases do.
func (x *External) Expire(now machine.Time) {
	if !x.IsOpen() || x.LockedUntil == 0 || x.LockedUntil > now {
		return
	}
	x.news.Notes = append(x.news.Notes, machine.WorkNote{Outcome: machine.LogLost, Detail: fmt.Sprintf("the lock of worker %q ran out", x.WorkerID)})
	x.free()
	if x.Losses++; x.Losses >= machine.MaxLosses && x.IsOpen() {
		x.Close(machine.Verdict{Kind: machine.WorkFailed, Retries: new(0), Reason: fmt.Sprintf(
			"%d locks in a row ran out with no answer; the work may crash its worker or need a longer lock. Check the worker's logs, then retry", x.Losses)})
	}
}

// Close ends the work.
func (x *External) Close(v machine.Verdict) {
	x.Status, x.LockedUntil, x.news.Verdict = string(v.Kind), 0, &v
}

func (tx *Tx) readExternal(id WorkID, locking string) (*External, error) {
	return Get[*External](tx, `SELECT `+externalColumns+` FROM {s}.process_external_task x WHERE instance_id = $1 AND run = $2`+locking, id.InstanceID, id.Run)
}

// External reads a piece of work.
func (tx *Tx) External(id WorkID) (*External, error) { return tx.readExternal(id, ``) }

// LockExternal reads a piece of work and keeps others from changing it. It does not lock the instance.
func (tx *Tx) LockExternal(id WorkID) (*External, error) {
	return tx.readExternal(id, ` FOR NO KEY UPDATE`)
}

// TryLockExternal is LockExternal, but gives ErrNotFound for a row that somebody else holds.
func (tx *Tx) TryLockExternal(id WorkID) (*External, error) {
	return tx.readExternal(id, ` FOR NO KEY UPDATE SKIP LOCKED`)
}

// SaveExternal stores locked rows, and tells their instances what has happened to them.
func (tx *Tx) SaveExternal(all ...*External) error {
	envelopes := make([]envelope, len(all))
	for i, x := range all {
		if err := tx.writeExternal(x); err != nil {
			return err
		}
		x.news.Run, x.news.Step, x.news.Due, x.news.CancelRequested = x.Run, x.Step, x.LockedUntil, x.CancelRequested
		envelopes[i] = envelope{x.InstanceID, kindWork, x.news}
	}
	return tx.post(envelopes...)
}

func (tx *Tx) writeExternal(x *External) error {
	_, err := tx.Exec(`
		UPDATE {s}.process_external_task SET status = $3, worker_id = nullif($4, ''), account = nullif($5, ''), locked_until = {at nullif($6::bigint, 0)},
			recalled = $7, losses = $8, retries = $9, error_message = nullif($10, ''), error_details = nullif($11, ''), result = nullif($12, '')::jsonb,
			locals = nullif($13, '')::jsonb, input = CASE WHEN $3 = 'OPEN' THEN input END
		WHERE instance_id = $1 AND run = $2`,
		x.InstanceID, x.Run, x.Status, x.WorkerID, x.Account, int64(x.LockedUntil), x.CancelRequested, x.Losses, x.Retries, x.ErrorMessage, x.ErrorDetails,
		string(x.Result), string(x.Locals))
	return err
}

// AbandonExternal closes a locked row whose instance is not listening.
func (tx *Tx) AbandonExternal(x *External) error {
	x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	return tx.writeExternal(x)
}

// ExternalResult is the variables that a worker answered with.
type ExternalResult struct{ Result, Locals []byte }

// ExternalResult reads a worker's answer.
func (tx *Tx) ExternalResult(id WorkID) (ExternalResult, error) {
	return Get[ExternalResult](tx, `
		SELECT coalesce(result, '{}') AS result, locals FROM {s}.process_external_task WHERE instance_id = $1 AND run = $2`, id.InstanceID, id.Run)
}

func (tx *Tx) orderExternal(w *Write, order machine.WorkOrder) error {
	id := WorkID{w.After.ID, order.Run}
	if order.Action == machine.HandOut {
		return tx.openExternal(w, order)
	}
	x, err := tx.TryLockExternal(id)
	if errors.Is(err, ErrNotFound) {
		return tx.answerIfGone("process_external_task", id, order)
	}
	if err != nil || !x.IsOpen() {
		return err // its verdict is already in the inbox
	}
	if order.Action == machine.Drop {
		return tx.AbandonExternal(x)
	}
	if x.CancelRequested = x.CancelRequested || order.Action == machine.Revoke; x.CancelRequested && x.LockedUntil == 0 {
		x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	}
	x.Expire(order.At)
	x.news.At = order.At
	return tx.SaveExternal(x)
}

// openExternal hands work out, or out again after a failure, whose details the next worker is shown.
func (tx *Tx) openExternal(w *Write, order machine.WorkOrder) error {
	undoing, err := json.Marshal(order.Undoing)
	if err != nil {
		return err
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_external_task AS x (instance_id, run, step, topic, priority, status, opened_at, undoing, input)
		VALUES ($1, $2, $3, $4, $5, 'OPEN', {at $6}, nullif($7, 'null')::jsonb, nullif($8, '')::jsonb)
		ON CONFLICT (instance_id, run) DO UPDATE SET step = excluded.step, topic = excluded.topic, status = 'OPEN', opened_at = excluded.opened_at,
			input = excluded.input, result = NULL, recalled = false, losses = 0, retries = CASE WHEN x.retries < 1 THEN 1 ELSE x.retries END`,
		w.After.ID, order.Run, order.Node, w.After.Graph.Node(order.Node).Work.Topic, w.After.Priority, int64(w.Now), string(undoing), string(order.Value))
	return err
}
