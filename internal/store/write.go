package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// writeSQL is the only statement that stores the machine's decisions. It returns
// the number n, from 1, of each write that it stored.
//
// A row is written only if its version and lease are as planned, and no message
// awaits it: a plan made without the mail could start a step after a cancel, or
// fire a timer that a signal had beaten. Locked rows are skipped, so one busy
// instance never holds up a batch. While the lease is kept no indexed column
// changes, which makes the update HOT.
const writeSQL = `
WITH updated AS (` + updateSQL + `
), logged AS (` + logSQL + `
	RETURNING instance_id, seq
), ` + publishSQL + `
SELECT n FROM updated`

const updateSQL = `
	UPDATE {s}.process_instance i SET
		version = i.version + 1, updated_at = {at w.now}, claimed_at = NULL, state_format = coalesce(w.format, 1),
		process_version = w.process_version, status = w.status, current_step = w.step, attempts = coalesce(w.attempts, 0),
		last_error = w.last_error, reason = w.reason, undoable = w.undoable,
		state = w.state, payload = coalesce(w.payload, i.payload),
		lease_token = CASE WHEN w.keep THEN i.lease_token END,
		next_attempt_at = CASE WHEN w.keep THEN i.next_attempt_at ELSE {at w.due} END,
		finished_at = CASE WHEN w.final THEN coalesce(i.finished_at, {at w.now}) END
	FROM (SELECT {numbers} AS n, {writes}) w
	WHERE i.ctid = (
		SELECT c.ctid FROM {s}.process_instance c
		WHERE c.id = w.id AND c.version = w.version AND coalesce(c.lease_token, '` + FirstID + `') = w.lease{and it may finish}
		  AND NOT (w.unread AND EXISTS (SELECT FROM {s}.process_inbox m WHERE m.instance_id = w.id AND m.delivered_at IS NULL OFFSET 0))
		FOR NO KEY UPDATE SKIP LOCKED
	)
	RETURNING w.n`

const logSQL = `
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, duration, run, attempt, step, outcome, detail, actor, change)
	SELECT {its id}, l.seq, {at {its now}}, l.duration * interval '1 microsecond', l.run, l.attempt, l.step, l.outcome, l.detail, l.actor, l.change
	FROM (SELECT {entries}) l
	WHERE {its write was stored}`

// shape says which of a write's two tables has exactly one row.
type shape struct{ oneWrite, oneEntry bool }

var shapes = []shape{{true, true}, {true, false}, {false, true}, {false, false}}

// writeStatement is writeSQL for one shape.
type writeStatement struct {
	// plain is for writes of which none finishes an instance.
	plain string
	// routine also takes the ids of those that do. It first locks them, and leaves
	// out those that an uncommitted cancel holds. Cancel takes FOR KEY SHARE, which
	// only this lock conflicts with. So a cancel either sees the instance finished,
	// or commits before writeSQL looks for mail.
	routine *pg.Routine
}

var writeStatements = func() map[shape]writeStatement {
	// An entry takes its instance and time from the first two of writeColumns.
	one := []string{"{numbers}", "1", "{its id}", "$1::uuid", "{its now}", "$2::bigint", "{its write was stored}", "l.n = (SELECT n FROM updated)"}
	many := []string{
		"{numbers}", "generate_series(1, cardinality($1::uuid[]))", "{its id}", "($1::uuid[])[l.n]", "{its now}", "($2::bigint[])[l.n]",
		"{its write was stored}", "(l.n IN (SELECT n FROM updated)) IS TRUE -- this form is hashed",
	}
	finishing := fmt.Sprintf("$%d::uuid[]", 1+len(writeColumns)+len(entryColumns))
	count := map[bool]string{true: "one", false: "many"}
	all := map[shape]writeStatement{}
	for _, s := range shapes {
		parts := many
		if s.oneWrite {
			parts = one
		}
		statement := strings.NewReplacer(append(slices.Clip(parts),
			"{writes}", writeColumns.Source(1, s.oneWrite),
			"{entries}", entryColumns.Source(1+len(writeColumns), s.oneEntry))...).Replace(writeSQL)
		all[s] = writeStatement{strings.Replace(statement, "{and it may finish}", "", 1), &pg.Routine{
			Name: fmt.Sprintf("process_write_%s_%s_v2", count[s.oneWrite], count[s.oneEntry]), Returns: "n int",
			Declare: `held uuid[] := CASE WHEN cardinality(` + finishing + `) = 0 THEN '{}' ELSE ARRAY(
	SELECT f FROM unnest(` + finishing + `) f WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = f FOR UPDATE SKIP LOCKED)) END`,
			Statement: strings.Replace(statement, "{and it may finish}", " AND c.id <> ALL(held)", 1),
		}}
	}
	return all
}()

// stepStatements are what most Tx steps end with.
func stepStatements() (all []string) {
	for _, s := range shapes {
		if s.oneWrite {
			all = append(all, writeStatements[s].plain, writeStatements[s].routine.Call())
		}
	}
	return all
}

// publishSQL queues the entries of a CTE named logged for every subscriber.
const publishSQL = `published AS (
	INSERT INTO {s}.process_event (subscriber, instance_id, seq)
	SELECT s.name, l.instance_id, l.seq FROM {s}.process_subscriber s, logged l
)`

// StateFormat is machine.Format as SQL.
const StateFormat = "2"

var _ = [1]struct{}{}[machine.Format-2] // fails to compile if the two differ

// Write stores what it can of writes, with their effects, and reports which it
// stored. The others were locked or out of date: plan them again under the lock.
func (tx *Tx) Write(writes ...*Write) ([]bool, error) {
	defer tx.Unconfine()() // whoever planned them has read their instances
	// An effect that hasEffects forgot is never stored, which shows in any test.
	if !slices.ContainsFunc(writes, (*Write).hasEffects) {
		_, stored, err := tx.update(writes)
		return stored, err
	}
	if err := tx.Atomic(); err != nil {
		return nil, err
	}
	if err := tx.markDelivered(writes); err != nil {
		return nil, err
	}
	done, stored, err := tx.update(writes)
	if err != nil {
		return nil, err
	}
	return stored, tx.storeEffects(done)
}

// hasEffects reports whether storing the write takes more than writeSQL.
func (w *Write) hasEffects() bool {
	return w.ReachesOtherTables() || w.relabels || w.leavesQueue() || w.Transition != nil || len(w.mail) > 0 || w.Before.Parent.ID != ""
}

// lockToFinish reports whether no uncommitted cancel holds the instance, and keeps it so.
func (tx *Tx) lockToFinish(id string) (bool, error) {
	n, err := tx.Exec(`SELECT FROM {s}.process_instance WHERE id = $1 FOR UPDATE SKIP LOCKED`, id)
	return n == 1, err
}

// update runs writeSQL. It returns the writes that it stored, as a list and by their place.
func (tx *Tx) update(writes []*Write) (done []*Write, stored []bool, err error) {
	numbers, err := tx.runWrite(writes)
	if err != nil {
		return nil, nil, err
	}
	done, stored = make([]*Write, 0, len(numbers)), make([]bool, len(writes))
	for i, w := range writes {
		if next := len(done); next < len(numbers) && int(numbers[next]) == i+1 {
			done, stored[i] = append(done, w), true
		} else if w.locked {
			return nil, nil, pg.ErrBusy // its mail is marked as delivered, so the transaction must not commit
		}
	}
	tx.event.Writes = append(tx.event.Writes, done...)
	return done, stored, nil
}

// runWrite returns writeSQL's numbers in order.
func (tx *Tx) runWrite(writes []*Write) ([]int64, error) {
	entries := make([]logged, 0, len(writes)+len(writes)/4+1)
	var finishing []string
	for n, w := range writes {
		if w.completes() && !w.locked { // Locked.Plan has locked the others
			finishing = append(finishing, w.Before.ID)
		}
		w.lastError, w.reason = tx.SecretText(w.LastError), tx.SecretText(w.Reason)
		for i := range w.Log {
			entries = append(entries, logged{&w.Log[i], n + 1, w.changes[i], tx.SecretText(w.Log[i].Detail)})
		}
	}
	if tx.OnCitus() {
		return tx.writeOnCitus(writes, entries, finishing)
	}
	args := make([]any, 0, len(writeColumns)+len(entryColumns)+1)
	args = entryColumns.AppendArgs(writeColumns.AppendArgs(args, writes), entries)
	statement := writeStatements[shape{len(writes) == 1, len(entries) == 1}]
	template := statement.plain
	if len(finishing) > 0 || !tx.PrefersPlain(template) {
		template, args = statement.routine.Call(), append(args, pg.Strings(finishing))
	}
	if len(writes) == 1 {
		n, err := tx.Exec(template, args...)
		return []int64{1}[:n], err
	}
	numbers, err := pg.Column[int64](tx, template, args...)
	slices.Sort(numbers)
	return numbers, err
}

var writeColumns = pg.Table[*Write]{
	pg.TextColumn("id", "uuid", func(w *Write) string { return w.Before.ID }),
	pg.IntColumn("now", "bigint", func(w *Write) machine.Time { return w.Now }),
	pg.IntColumn("version", "bigint", func(w *Write) int64 { return w.Before.Revision }),
	pg.TextColumn("lease", "uuid", func(w *Write) string { return cmp.Or(w.Before.Lease, FirstID) }),
	pg.BoolColumn("unread", func(w *Write) bool { return !w.locked || w.completes() }),
	pg.BoolColumn("keep", func(w *Write) bool { return w.After.Lease != "" }),
	pg.BoolColumn("final", func(w *Write) bool { return w.Status.Final() }),
	pg.BoolColumn("undoable", (*Write).undoable),
	pg.OptionalInt("due", "bigint", (*Write).due),
	pg.IntColumn("process_version", "int", func(w *Write) int { return w.After.Number }),
	pg.OptionalInt("format", "int", (*Write).newerFormat),
	pg.OptionalInt("attempts", "int", func(w *Write) int { return w.Attempts }),
	pg.TextColumn("status", "text", func(w *Write) machine.Status { return w.Status }),
	pg.TextColumn("step", "text", func(w *Write) string { return w.Step }),
	pg.OptionalText("last_error", func(w *Write) string { return w.lastError }),
	pg.OptionalText("reason", func(w *Write) string { return w.reason }),
	pg.JSONColumn("state", "json", func(w *Write) []byte { return w.state }),
	pg.JSONColumn("payload", "jsonb", func(w *Write) []byte { return w.payload }),
}

// logged is an entry of the write numbered n.
type logged struct {
	*machine.Entry
	n      int
	change []byte
	detail string
}

var entryColumns = pg.Table[logged]{
	pg.IntColumn("n", "int", func(l logged) int { return l.n }),
	pg.IntColumn("seq", "int", func(l logged) int { return l.Seq }),
	pg.OptionalInt("duration", "bigint", func(l logged) int64 { return l.Duration.Microseconds() }),
	pg.OptionalInt("run", "int", func(l logged) int { return l.Run }),
	pg.OptionalInt("attempt", "int", func(l logged) int { return l.Attempt }),
	pg.TextColumn("step", "text", func(l logged) string { return l.Step }),
	pg.TextColumn("outcome", "text", func(l logged) string { return l.Outcome }),
	pg.OptionalText("detail", func(l logged) string { return l.detail }),
	pg.OptionalText("actor", func(l logged) string { return l.Actor }),
	pg.JSONColumn("change", "jsonb", func(l logged) []byte { return l.change }),
}

// due leaves out the lease's end, which writeSQL ignores, so that the column is mostly empty.
func (w *Write) due() machine.Time {
	if w.After.Lease != "" {
		return 0
	}
	return w.After.NextAttempt
}

// newerFormat leaves out format 1, so that the column is mostly empty.
func (w *Write) newerFormat() int {
	if w.format == 1 {
		return 0
	}
	return w.format
}

func (w *Write) undoable() bool { return w.Status.Final() && len(w.After.State.Undo) > 0 }

func (tx *Tx) storeEffects(writes []*Write) error {
	if err := tx.markConsumed(writes); err != nil {
		return err
	}
	if err := tx.storeAnswers(writes); err != nil {
		return err
	}
	if err := tx.storePromises(writes); err != nil {
		return err
	}
	if err := tx.storeDecided(writes); err != nil {
		return err
	}
	if err := tx.storeTransitions(writes); err != nil {
		return err
	}
	if err := tx.tellParents(writes); err != nil {
		return err
	}
	for _, w := range writes {
		if err := tx.closeMailbox(w); err != nil {
			return err
		}
		for _, order := range w.Family {
			if err := tx.carryOut(w, order); err != nil {
				return err
			}
		}
	}
	if err := tx.storeLabels(writes); err != nil {
		return err
	}
	if err := tx.storeQueues(writes); err != nil {
		return err
	}
	return tx.storeWork(writes)
}
