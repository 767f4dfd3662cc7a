package task

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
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
	ID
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

	update machine.WorkUpdate
}

const externalColumns = `x.instance_id, x.run, x.step, split_part(x.topic, chr(31), 1) AS topic, x.status, x.priority, x.opened_at, x.recalled, x.losses, x.retries,
	coalesce(x.worker_id, '') AS worker_id, coalesce(x.account, '') AS account,
	coalesce((extract(epoch FROM x.locked_until) * 1000000)::bigint, 0) AS locked_until,
	coalesce(x.error_message, '') AS error_message, coalesce(x.error_details, '') AS error_details`

// IsOpen reports whether the work can still be locked or answered.
func (x *External) IsOpen() bool { return x.Status == externalOpen }

func (x *External) note(outcome, detail string) {
	x.update.Notes = append(x.update.Notes, machine.WorkNote{Outcome: outcome, Actor: x.Account, Detail: detail})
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
	x.Locker = Locker{}
	x.free()
}

func (x *External) free() {
	x.LockedUntil, x.update.Doubt = 0, true
	if x.CancelRequested {
		x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	}
}

// Expire frees work whose lock has run out. Its worker may still answer, until
// another has fetched it. Too many in a row park the step, as lost leases do.
func (x *External) Expire(now machine.Time) {
	if !x.IsOpen() || x.LockedUntil == 0 || x.LockedUntil > now {
		return
	}
	x.update.Notes = append(x.update.Notes, machine.WorkNote{Outcome: machine.LogLost, Detail: fmt.Sprintf("the lock of worker %q ran out", x.WorkerID)})
	x.free()
	if x.Losses++; x.Losses >= machine.MaxLosses && x.IsOpen() {
		x.Close(machine.Verdict{Kind: machine.WorkFailed, Retries: new(0), Reason: fmt.Sprintf(
			"%d locks in a row ran out with no answer; the work may crash its worker or need a longer lock. Check the worker's logs, then retry", x.Losses)})
	}
}

// Close ends the work.
func (x *External) Close(v machine.Verdict) {
	x.Status, x.LockedUntil, x.update.Verdict = string(v.Kind), 0, &v
}

func readExternal(tx pg.Querier, id ID, locking string) (*External, error) {
	return pg.Get[*External](tx, `SELECT `+externalColumns+` FROM {s}.process_external_task x WHERE instance_id = $1 AND run = $2`+locking, id.InstanceID, id.Run)
}

// ReadExternal reads a piece of work.
func ReadExternal(tx pg.Querier, id ID) (*External, error) { return readExternal(tx, id, ``) }

// LockExternal reads a piece of work and keeps others from changing it. It does not lock the instance.
func LockExternal(tx pg.Querier, id ID) (*External, error) {
	return readExternal(tx, id, ` FOR NO KEY UPDATE`)
}

// TryLockExternal is LockExternal, but gives ErrNotFound for a row that somebody else holds.
func TryLockExternal(tx pg.Querier, id ID) (*External, error) {
	return readExternal(tx, id, ` FOR NO KEY UPDATE SKIP LOCKED`)
}

// WriteExternal stores a locked row.
func WriteExternal(tx pg.Querier, x *External) error {
	_, err := tx.Exec(`
		UPDATE {s}.process_external_task SET status = $3, worker_id = nullif($4, ''), account = nullif($5, ''), locked_until = {at nullif($6::bigint, 0)},
			recalled = $7, losses = $8, retries = $9, error_message = nullif($10, ''), error_details = nullif($11, ''), result = nullif($12, '')::jsonb,
			locals = nullif($13, '')::jsonb, input = CASE WHEN $3 = 'OPEN' THEN input END
		WHERE instance_id = $1 AND run = $2`,
		x.InstanceID, x.Run, x.Status, x.WorkerID, x.Account, int64(x.LockedUntil), x.CancelRequested, x.Losses, x.Retries,
		tx.SecretText(x.ErrorMessage), tx.SecretText(x.ErrorDetails), tx.SecretJSON(x.Result), tx.SecretJSON(x.Locals))
	return err
}

// AbandonExternal closes a locked row whose instance is not listening.
func AbandonExternal(tx pg.Querier, x *External) error {
	x.Close(machine.Verdict{Kind: machine.WorkCancelled})
	return WriteExternal(tx, x)
}

// ExternalResult is the variables that a worker answered with.
type ExternalResult struct{ Result, Locals []byte }

// ReadExternalResult reads a worker's answer.
func ReadExternalResult(tx pg.Querier, id ID) (ExternalResult, error) {
	return pg.Get[ExternalResult](tx, `
		SELECT coalesce(result, '{}') AS result, locals FROM {s}.process_external_task WHERE instance_id = $1 AND run = $2`, id.InstanceID, id.Run)
}

// Update returns what the instance is to be told about the work.
func (x *External) Update() machine.WorkUpdate {
	update := x.update
	update.Run, update.Step, update.Due, update.CancelRequested = x.Run, x.Step, x.LockedUntil, x.CancelRequested
	return update
}

// OpenExternal hands work out, or out again after a failure, whose details the next worker is shown.
func OpenExternal(tx pg.Querier, instanceID, topic string, priority int, now machine.Time, order machine.WorkOrder) error {
	undoing, err := json.Marshal(order.Undoing)
	if err != nil {
		return err
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_external_task AS x (instance_id, run, step, topic, priority, status, opened_at, undoing, input)
		VALUES ($1, $2, $3, $4, $5, 'OPEN', {at $6}, nullif($7, 'null')::jsonb, nullif($8, '')::jsonb)
		ON CONFLICT (instance_id, run) DO UPDATE SET step = excluded.step, topic = excluded.topic, status = 'OPEN', opened_at = excluded.opened_at,
			worker_id = NULL, account = NULL, input = excluded.input, result = NULL, recalled = false, losses = 0, retries = CASE WHEN x.retries < 1 THEN 1 ELSE x.retries END`,
		instanceID, order.Run, order.Node, topic, priority, int64(now), string(undoing), tx.SecretJSON(order.Value))
	return err
}
