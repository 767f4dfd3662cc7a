package store

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
)

// writeSQL is the only statement that stores the machine's decisions.
//
// A row is written only if its version and lease are as planned, and no message
// awaits it: a plan made without the mail could start a step after a cancel, or
// fire a timer that a signal had beaten. Locked rows are skipped, so one busy
// instance never holds up a batch. While the lease is kept no indexed column
// changes, which makes the update HOT.
const writeSQL = `
WITH updated AS (
	UPDATE {s}.process_instance i SET
		version = i.version + 1, updated_at = {at w.now}, claimed_at = NULL, state_format = ` + stateFormat + `,
		process_version = w.process_version, status = w.status, current_step = w.step, attempts = w.attempts,
		last_error = nullif(w.last_error, ''), reason = nullif(w.reason, ''), undoable = w.undoable,
		state = w.state::jsonb, payload = coalesce(nullif(w.payload, '')::jsonb, i.payload),
		lease_token = CASE WHEN w.keep THEN i.lease_token END,
		next_attempt_at = CASE WHEN w.keep THEN i.next_attempt_at ELSE {at nullif(w.due, 0)} END,
		finished_at = CASE WHEN w.final THEN coalesce(i.finished_at, {at w.now}) END
	FROM ({writes}) w, LATERAL (
		SELECT c.ctid FROM {s}.process_instance c
		WHERE c.id = w.id AND c.version = w.version AND coalesce(c.lease_token, '` + FirstID + `') = w.lease
		  AND NOT (w.unread AND EXISTS (SELECT FROM {s}.process_inbox m WHERE m.instance_id = w.id AND m.delivered_at IS NULL OFFSET 0))
		FOR NO KEY UPDATE SKIP LOCKED
	) locked
	WHERE i.ctid = locked.ctid
	RETURNING i.id
), logged AS (
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, duration, run, attempt, step, outcome, detail, actor, change)
	SELECT l.id, l.seq, {at l.now}, nullif(l.duration, 0) * interval '1 microsecond', nullif(l.run, 0), nullif(l.attempt, 0),
		l.step, l.outcome, nullif(l.detail, ''), nullif(l.actor, ''), nullif(l.change, '')::jsonb
	FROM ({entries}) l
	WHERE (l.id IN (SELECT id FROM updated)) IS TRUE -- this form is hashed
	RETURNING instance_id, seq
), ` + publishSQL + `
SELECT id FROM updated`

// shape says which of a write's two tables has exactly one row.
type shape struct{ oneWrite, oneEntry bool }

var writeStatements = func() map[shape]string {
	all := map[shape]string{}
	for _, s := range []shape{{false, false}, {false, true}, {true, false}, {true, true}} {
		all[s] = strings.NewReplacer(
			"{writes}", writeColumns.source(1, s.oneWrite),
			"{entries}", entryColumns.source(1+len(writeColumns), s.oneEntry)).Replace(writeSQL)
	}
	return all
}()

// publishSQL queues the entries of a CTE named logged for every subscriber.
const publishSQL = `published AS (
	INSERT INTO {s}.process_event (subscriber, instance_id, seq)
	SELECT s.name, l.instance_id, l.seq FROM {s}.process_subscriber s, logged l
)`

// stateFormat is machine.Format as SQL.
const stateFormat = "1"

var _ = [1]struct{}{}[machine.Format-1] // fails to compile if the two differ

// Write stores what it can of writes, with their effects, and reports which it
// stored. The others were locked or out of date: plan them again under the lock.
func (tx *Tx) Write(writes ...*Write) ([]bool, error) {
	if err := tx.markDelivered(writes); err != nil {
		return nil, err
	}
	ready, err := tx.excludeCancels(writes)
	if err != nil {
		return nil, err
	}
	updated, err := tx.update(ready)
	if err != nil {
		return nil, err
	}
	slices.Sort(updated)
	done := make([]*Write, 0, len(updated))
	stored := make([]bool, len(writes))
	for i, w := range writes {
		if _, stored[i] = slices.BinarySearch(updated, w.Before.ID); stored[i] {
			done = append(done, w)
		} else if w.locked {
			return nil, ErrBusy // its mail is marked as delivered, so the transaction must not commit
		}
	}
	tx.news.Writes = append(tx.news.Writes, done...)
	return stored, tx.storeEffects(done)
}

const lockToFinishSQL = `SELECT id FROM {s}.process_instance WHERE id = ANY($1::uuid[]) FOR UPDATE SKIP LOCKED`

// excludeCancels leaves out the writes that would finish an instance while a
// cancel is uncommitted. Cancel holds FOR KEY SHARE, which only this lock
// conflicts with. So a cancel either sees the instance finished, or commits
// before the next statement looks for mail.
func (tx *Tx) excludeCancels(writes []*Write) ([]*Write, error) {
	var ids []string
	for _, w := range writes {
		if w.completes() {
			ids = append(ids, w.Before.ID)
		}
	}
	if len(ids) == 0 {
		return writes, nil
	}
	locked, err := Column[string](tx, lockToFinishSQL, pq.Array(ids))
	if err != nil || len(locked) == len(ids) {
		return writes, err
	}
	slices.Sort(locked)
	return slices.DeleteFunc(slices.Clone(writes), func(w *Write) bool {
		_, found := slices.BinarySearch(locked, w.Before.ID)
		return w.completes() && !found
	}), nil
}

// update runs writeSQL, and returns the ids that it wrote.
func (tx *Tx) update(writes []*Write) ([]string, error) {
	entries := make([]logged, 0, len(writes)+1)
	for _, w := range writes {
		for i := range w.Log {
			entries = append(entries, logged{w, &w.Log[i], w.changes[i]})
		}
	}
	args := entryColumns.appendArgs(writeColumns.appendArgs(nil, writes), entries)
	return Column[string](tx, writeStatements[shape{len(writes) == 1, len(entries) == 1}], args...)
}

var writeColumns = table[*Write]{
	textColumn("id", "uuid", func(w *Write) string { return w.Before.ID }),
	intColumn("version", "bigint", func(w *Write) int64 { return w.Before.Revision }),
	textColumn("lease", "uuid", func(w *Write) string { return cmp.Or(w.Before.Lease, FirstID) }),
	boolColumn("unread", func(w *Write) bool { return !w.locked || w.completes() }),
	boolColumn("keep", func(w *Write) bool { return w.After.Lease != "" }),
	boolColumn("final", func(w *Write) bool { return w.Status.Final() }),
	boolColumn("undoable", (*Write).undoable),
	intColumn("now", "bigint", func(w *Write) machine.Time { return w.Now }),
	intColumn("due", "bigint", func(w *Write) machine.Time { return w.After.NextAttempt }),
	intColumn("process_version", "int", func(w *Write) int { return w.After.Number }),
	intColumn("attempts", "int", func(w *Write) int { return w.Attempts }),
	textColumn("status", "text", func(w *Write) machine.Status { return w.Status }),
	textColumn("step", "text", func(w *Write) string { return w.Step }),
	textColumn("last_error", "text", func(w *Write) string { return w.LastError }),
	textColumn("reason", "text", func(w *Write) string { return w.Reason }),
	textColumn("state", "text", func(w *Write) []byte { return w.state }),
	textColumn("payload", "text", (*Write).changedPayload),
}

type logged struct {
	write *Write
	*machine.Entry
	change []byte
}

var entryColumns = table[logged]{
	textColumn("id", "uuid", func(l logged) string { return l.write.Before.ID }),
	intColumn("now", "bigint", func(l logged) machine.Time { return l.write.Now }),
	intColumn("seq", "int", func(l logged) int { return l.Seq }),
	intColumn("duration", "bigint", func(l logged) int64 { return l.Duration.Microseconds() }),
	intColumn("run", "int", func(l logged) int { return l.Run }),
	intColumn("attempt", "int", func(l logged) int { return l.Attempt }),
	textColumn("step", "text", func(l logged) string { return l.Step }),
	textColumn("outcome", "text", func(l logged) string { return l.Outcome }),
	textColumn("detail", "text", func(l logged) string { return l.Detail }),
	textColumn("actor", "text", func(l logged) string { return l.Actor }),
	textColumn("change", "text", func(l logged) []byte { return l.change }),
}

func (w *Write) changedPayload() []byte {
	if w.payloadChanged {
		return w.After.Payload
	}
	return nil
}

func (w *Write) undoable() bool { return w.Status == machine.StatusDone && len(w.After.State.Undo) > 0 }

func (tx *Tx) storeEffects(writes []*Write) error {
	if err := tx.markConsumed(writes); err != nil {
		return err
	}
	if err := tx.tellParents(writes); err != nil {
		return err
	}
	for _, w := range writes {
		for _, order := range w.Family {
			if err := tx.carryOut(w, order); err != nil {
				return err
			}
		}
	}
	return tx.storeOffers(writes)
}
