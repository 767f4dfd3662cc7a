package task

import (
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
)

func readTasks(tx pg.Querier, query string, args ...any) ([]*Task, error) {
	return pg.ScanAll(tx, query, args, func(rows *sql.Rows, t **Task) error {
		var state []byte
		if err := tx.Scan(rows, &state); err != nil {
			return err
		}
		*t = new(Task)
		if err := json.Unmarshal(state, *t); err != nil {
			return fmt.Errorf("%w: a task: %w", pg.ErrDamaged, err)
		}
		return nil
	})
}

func readTask(tx pg.Querier, id ID, locking string) (*Task, error) {
	t, err := pg.First(readTasks(tx, `SELECT state FROM {s}.process_task WHERE instance_id = $1 AND run = $2`+locking, id.InstanceID, id.Run))
	if err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	return t, nil
}

// Read reads a task.
func Read(tx pg.Querier, id ID) (*Task, error) { return readTask(tx, id, ``) }

// Lock reads a task and keeps others from changing it. It does not lock the instance.
func Lock(tx pg.Querier, id ID) (*Task, error) { return readTask(tx, id, ` FOR NO KEY UPDATE`) }

// TryLock is Lock, but gives ErrNotFound for a row that somebody else holds.
func TryLock(tx pg.Querier, id ID) (*Task, error) {
	return readTask(tx, id, ` FOR NO KEY UPDATE SKIP LOCKED`)
}

// Earlier returns, latest run first and without their bulky parts, the instance's last tasks before a run that were done or sent back.
func Earlier(tx pg.Querier, id ID) ([]*Task, error) {
	return readTasks(tx, `
		SELECT `+briefTask+` FROM {s}.process_task t
		WHERE instance_id = $1 AND run < $2 AND status IN ('DONE', 'RETURNED') ORDER BY run DESC LIMIT 50`, id.InstanceID, id.Run)
}

// Write stores a task and its places in people's lists.
func Write(tx pg.Querier, t *Task) error {
	state, err := json.Marshal(t)
	if err != nil {
		return err
	}
	var closedBy string
	if t.Verdict != nil {
		closedBy = t.Verdict.Actor
	}
	if _, err := tx.Exec(`DELETE FROM {s}.process_task_listing WHERE instance_id = $1 AND run = $2`, t.InstanceID, t.Run); err != nil {
		return err
	}
	if _, err = tx.Exec(`
		INSERT INTO {s}.process_task (instance_id, run, process, business_key, step, station, status, opened_at, due_at, touched_at, closed_at, closed_by, state)
		VALUES ($1, $2, $3, $4, $5, nullif($6, ''), $7, {at $8}, {at nullif($9::bigint, 0)}, {at $10}, {at nullif($11::bigint, 0)}, nullif($12, ''), $13::text::jsonb)
		ON CONFLICT (instance_id, run) DO UPDATE SET step = excluded.step, station = excluded.station, status = excluded.status,
			opened_at = excluded.opened_at, due_at = excluded.due_at, touched_at = excluded.touched_at,
			closed_at = excluded.closed_at, closed_by = excluded.closed_by, state = excluded.state`,
		t.InstanceID, t.Run, t.Process, t.Key, t.Step, t.Station, t.Status(),
		int64(t.Opened), int64(t.Due), int64(t.Touched), int64(t.Closed), closedBy, tx.SecretJSON(state)); err != nil {
		return err
	}
	listings := t.Listings()
	for i, mark := 0, Mark(tx, t.Key); i < len(listings); i++ {
		listings[i].Reader += mark
	}
	if owner := tenant.Of(t.Key); owner != "" { // a second time, so that a confined person's list skips other tenants'
		for _, l := range listings {
			l.Reader += owner
			listings = append(listings, l)
		}
	}
	if len(listings) == 0 {
		return nil
	}
	_, err = tx.Exec(`
		INSERT INTO {s}.process_task_listing (reader, list, listed_at, instance_id, run, hidden_from)
		SELECT reader, list, {at micros}, $1, $2, hidden::text[] FROM unnest($3::text[], $4::text[], $5::bigint[], $6::text[]) AS l(reader, list, micros, hidden)`,
		t.InstanceID, t.Run,
		pg.Texts(listings, func(l Listing) string { return l.Reader }),
		pg.Texts(listings, func(l Listing) string { return l.List }),
		pg.Ints(listings, func(l Listing) machine.Time { return l.At }),
		pg.Texts(listings, func(l Listing) string { return pg.Strings(l.HiddenFrom) }))
	return err
}

// hidden follows a reader or a topic where the first release must not find it. No name ends so.
const hidden = tenant.Separator

// Mark returns hidden for the work of an instance that is a tenant's or is encrypted, and otherwise "".
func Mark(tx pg.Querier, key string) string {
	if tx.Encrypts() || tenant.Of(key) != "" {
		return hidden
	}
	return ""
}

// ownListsUpTo is the most tenants whose own lists are merged. A wider scope reads the common lists.
const ownListsUpTo = 20

// spellings returns an array parameter of the readers under which the caller's tasks are listed.
func spellings(tx pg.Querier, readers []string) string {
	suffixes := []string{"", hidden}
	if scope := tx.Scope(); scope != nil && scope.Tenants != nil && len(scope.Tenants) <= ownListsUpTo && !scope.HasTenant("") {
		suffixes = nil
		for _, name := range scope.Tenants {
			suffixes = append(suffixes, hidden+name)
		}
	}
	var all []string
	for _, reader := range readers {
		for _, suffix := range suffixes {
			all = append(all, reader+suffix)
		}
	}
	return pg.Strings(all)
}
