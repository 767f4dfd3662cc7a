package store

import (
	"encoding/json"
	"slices"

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
	FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::bool[], $5::bool[], $6::bool[], $7::bool[], $8::bigint[], $9::bigint[],
			$10::int[], $11::int[], $12::text[], $13::text[], $14::text[], $15::text[], $16::text[], $17::text[])
		WITH ORDINALITY AS w(id, version, lease, unread, keep, final, undoable, now, due,
			process_version, attempts, status, step, last_error, reason, state, payload, n),
		LATERAL (
			SELECT c.ctid FROM {s}.process_instance c
			WHERE c.id = w.id AND c.version = w.version AND coalesce(c.lease_token::text, '') = w.lease
			  AND NOT (w.unread AND EXISTS (SELECT FROM {s}.process_inbox m WHERE m.instance_id = w.id AND m.delivered_at IS NULL OFFSET 0))
			FOR NO KEY UPDATE SKIP LOCKED
		) locked
	WHERE i.ctid = locked.ctid
	RETURNING w.n
), logged AS (
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, duration, run, attempt, step, outcome, detail, actor, change)
	SELECT ($1::uuid[])[l.n], l.seq, {at ($8::bigint[])[l.n]}, nullif(l.duration, 0) * interval '1 microsecond', nullif(l.run, 0), nullif(l.attempt, 0),
		l.step, l.outcome, nullif(l.detail, ''), nullif(l.actor, ''), nullif(l.change, '')::jsonb
	FROM unnest($18::int[], $19::int[], $20::bigint[], $21::int[], $22::int[], $23::text[], $24::text[], $25::text[], $26::text[], $27::text[])
		AS l(n, seq, duration, run, attempt, step, outcome, detail, actor, change)
	WHERE (l.n::bigint IN (SELECT n FROM updated)) IS TRUE -- this form is hashed
	RETURNING instance_id, seq
), ` + publishSQL + `
SELECT n FROM updated`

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
	args, err := writeArgs(ready)
	if err != nil {
		return nil, err
	}
	positions, err := Column[int](tx, writeSQL, args...)
	if err != nil {
		return nil, err
	}
	done := make([]*Write, len(positions))
	isDone := make(map[*Write]bool, len(positions))
	for i, n := range positions {
		done[i], isDone[ready[n-1]] = ready[n-1], true
	}
	stored := make([]bool, len(writes))
	for i, w := range writes {
		if stored[i] = isDone[w]; !stored[i] && w.locked {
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

func writeArgs(writes []*Write) ([]any, error) {
	type line struct {
		n      int
		change []byte
		*machine.Entry
	}
	lines := make([]line, 0, len(writes))
	for i, w := range writes {
		for j := range w.Log {
			l := line{n: i + 1, Entry: &w.Log[j]}
			if len(l.Change) > 0 {
				var err error
				if l.change, err = json.Marshal(l.Change); err != nil {
					return nil, err
				}
			}
			lines = append(lines, l)
		}
	}
	return []any{
		texts(writes, func(w *Write) string { return w.Before.ID }),
		ints(writes, func(w *Write) int64 { return w.Before.Revision }),
		texts(writes, func(w *Write) string { return w.Before.Lease }),
		bools(writes, func(w *Write) bool { return !w.locked || w.completes() }),
		bools(writes, func(w *Write) bool { return w.After.Lease != "" }),
		bools(writes, func(w *Write) bool { return w.Status.Final() }),
		bools(writes, (*Write).undoable),
		ints(writes, func(w *Write) machine.Time { return w.Now }),
		ints(writes, func(w *Write) machine.Time { return w.After.NextAttempt }),
		ints(writes, func(w *Write) int { return w.After.Number }),
		ints(writes, func(w *Write) int { return w.Attempts }),
		texts(writes, func(w *Write) machine.Status { return w.Status }),
		texts(writes, func(w *Write) string { return w.Step }),
		texts(writes, func(w *Write) string { return w.LastError }),
		texts(writes, func(w *Write) string { return w.Reason }),
		texts(writes, func(w *Write) []byte { return w.state }),
		texts(writes, func(w *Write) []byte {
			if w.payloadChanged {
				return w.After.Payload
			}
			return nil
		}),
		ints(lines, func(l line) int { return l.n }),
		ints(lines, func(l line) int { return l.Seq }),
		ints(lines, func(l line) int64 { return l.Duration.Microseconds() }),
		ints(lines, func(l line) int { return l.Run }),
		ints(lines, func(l line) int { return l.Attempt }),
		texts(lines, func(l line) string { return l.Step }),
		texts(lines, func(l line) string { return l.Outcome }),
		texts(lines, func(l line) string { return l.Detail }),
		texts(lines, func(l line) string { return l.Actor }),
		texts(lines, func(l line) []byte { return l.change }),
	}, nil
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
