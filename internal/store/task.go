package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/task"
)

func (tx *Tx) readTasks(query string, args ...any) ([]*task.Task, error) {
	return scanAll(tx, query, args, func(rows *sql.Rows, t **task.Task) error {
		var state []byte
		if err := rows.Scan(&state); err != nil {
			return err
		}
		*t = new(task.Task)
		if err := json.Unmarshal(state, *t); err != nil {
			return fmt.Errorf("%w: a task: %w", ErrDamaged, err)
		}
		return nil
	})
}

func (tx *Tx) readTask(id WorkID, locking string) (*task.Task, error) {
	t, err := first(tx.readTasks(`SELECT state FROM {s}.process_task WHERE instance_id = $1 AND run = $2`+locking, id.InstanceID, id.Run))
	if err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	return t, nil
}

// Task reads a task.
func (tx *Tx) Task(id WorkID) (*task.Task, error) { return tx.readTask(id, ``) }

// LockTask reads a task and keeps others from changing it. It does not lock the instance.
func (tx *Tx) LockTask(id WorkID) (*task.Task, error) { return tx.readTask(id, ` FOR NO KEY UPDATE`) }

// TryLockTask is LockTask, but gives ErrNotFound for a row that somebody else holds.
func (tx *Tx) TryLockTask(id WorkID) (*task.Task, error) {
	return tx.readTask(id, ` FOR NO KEY UPDATE SKIP LOCKED`)
}

// SaveTask stores a locked task, and tells its instance what has happened to it.
func (tx *Tx) SaveTask(t *task.Task) error { return tx.saveTask(t, 0) }

// saveTask dates the news at, or now for zero.
func (tx *Tx) saveTask(t *task.Task, at machine.Time) error {
	if err := tx.writeTask(t); err != nil {
		return err
	}
	news := t.News()
	news.At = at
	return tx.post(envelope{t.InstanceID, kindWork, news})
}

func (tx *Tx) writeTask(t *task.Task) error {
	state, err := json.Marshal(t)
	if err != nil {
		return err
	}
	var closedBy string
	if t.Verdict != nil {
		closedBy = t.Verdict.Actor
	}
	if _, err = tx.Exec(`
		WITH unlisted AS (DELETE FROM {s}.process_task_listing WHERE instance_id = $1 AND run = $2)
		INSERT INTO {s}.process_task (instance_id, run, process, business_key, step, station, status, opened_at, due_at, touched_at, closed_at, closed_by, state)
		VALUES ($1, $2, $3, $4, $5, nullif($6, ''), $7, {at $8}, {at nullif($9::bigint, 0)}, {at $10}, {at nullif($11::bigint, 0)}, nullif($12, ''), $13::text::jsonb)
		ON CONFLICT (instance_id, run) DO UPDATE SET step = excluded.step, station = excluded.station, status = excluded.status,
			opened_at = excluded.opened_at, due_at = excluded.due_at, touched_at = excluded.touched_at,
			closed_at = excluded.closed_at, closed_by = excluded.closed_by, state = excluded.state`,
		t.InstanceID, t.Run, t.Process, t.Key, t.Step, t.Station, t.Status(),
		int64(t.Opened), int64(t.Due), int64(t.Touched), int64(t.Closed), closedBy, string(state)); err != nil {
		return err
	}
	listings := t.Listings()
	if len(listings) == 0 {
		return nil
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_task_listing (reader, list, listed_at, instance_id, run, hidden_from)
		SELECT reader, list, {at micros}, $1, $2, hidden::text[] FROM unnest($3::text[], $4::text[], $5::bigint[], $6::text[]) AS l(reader, list, micros, hidden)`,
		t.InstanceID, t.Run,
		texts(listings, func(l task.Listing) string { return l.Reader }),
		texts(listings, func(l task.Listing) string { return l.List }),
		ints(listings, func(l task.Listing) machine.Time { return l.At }),
		texts(listings, func(l task.Listing) string { return texts(l.HiddenFrom, itself) }))
	return err
}

func itself(s string) string { return s }

func (tx *Tx) orderTask(w *Write, order machine.WorkOrder) error {
	id := WorkID{w.After.ID, order.Run}
	if order.Action == machine.HandOut {
		return tx.openTask(w, order)
	}
	t, err := tx.TryLockTask(id)
	if errors.Is(err, ErrNotFound) {
		return tx.answerIfGone("process_task", id, order)
	}
	if err != nil || t.Verdict != nil {
		return err // its verdict is already in the inbox
	}
	if order.Action == machine.Drop {
		return tx.AbandonTask(t, w.Now)
	}
	if t.Advance(order.At); order.Action == machine.Revoke && t.Verdict == nil {
		t.Close(machine.Verdict{Kind: machine.WorkCancelled}, w.Now)
	}
	return tx.saveTask(t, order.At)
}

// AbandonTask closes a locked task whose instance is not listening.
func (tx *Tx) AbandonTask(t *task.Task, now machine.Time) error {
	t.Close(machine.Verdict{Kind: machine.WorkCancelled}, now)
	return tx.writeTask(t)
}

func (tx *Tx) openTask(w *Write, order machine.WorkOrder) error {
	i := w.After
	n := i.Graph.Node(order.Node)
	to, err := n.Work.Assignees(order.Value)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnstorable, err)
	}
	t := task.New(n, to, w.Now)
	t.InstanceID, t.Run, t.Process, t.Key, t.Reason = i.ID, order.Run, i.Process, i.Key, order.Reason
	previous, err := tx.readTasks(`
		SELECT `+briefTask+` FROM {s}.process_task t WHERE instance_id = $1 AND run < $2 AND status IN ('DONE', 'RETURNED') ORDER BY run DESC LIMIT 1`, i.ID, t.Run)
	if err != nil {
		return err
	}
	if len(previous) > 0 {
		t.Follow(previous[0])
	}
	return tx.writeTask(t)
}
