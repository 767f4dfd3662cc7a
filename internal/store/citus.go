package store

import (
	"database/sql"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// Citus runs an INSERT on the schema's node only if it is a statement of its own,
// reads a table of the schema, and calls no function that is not immutable, such
// as nextval. Otherwise the rows pass through the coordinator, and the commit has
// two phases. So there the statements that start, signal and write run in their parts.

// withIDs has an INSERT … SELECT take its rows' ids from a parameter.
func withIDs(parameter, insert string) string {
	insert = strings.Replace(insert, " (", " (id, ", 1)
	return strings.Replace(insert, "SELECT ", "OVERRIDING SYSTEM VALUE SELECT ("+parameter+"::bigint[])[row_number() OVER ()], ", 1)
}

// byRowCount returns a statement by whether its table has exactly one row.
func byRowCount(statement func(oneRow bool) string) map[bool]string {
	return map[bool]string{true: statement(true), false: statement(false)}
}

var citusSignalSQL = byRowCount(func(oneRow bool) string {
	return withIDs("$1", strings.NewReplacer("{signals}", signalColumns.Source(2, oneRow), "(SELECT "+limitLockWaitSQL("$1")+") AND ", "").Replace(storeSignalsSQL))
})

var citusPostSQL = withIDs("$4", postSQL) + ` WHERE ` + pg.OnNodeSQL

// The skew is $9 itself. The other parameters beside it are named only to give them a type.
var citusCreateSQL = byRowCount(func(oneRow bool) string {
	return strings.NewReplacer("{starts}", startColumns.Source(14, oneRow),
		"FROM skew", "FROM (SELECT $9::bigint AS millis, $7::text AS actor, $8::text AS detail, $13::text AS lock_timeout) skew").Replace(createSQL)
})

var citusLogStartsSQL = withIDs("$1", `
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor, detail, change)
	SELECT id, 1, created_at, '', 'STARTED', nullif($3::text, ''), nullif($4::text, ''), `+firstChangeSQL+`
	FROM {s}.process_instance WHERE id = ANY($2::uuid[])`)

var citusUpdateSQL = byRowCount(func(oneRow bool) string {
	numbers := "generate_series(1, cardinality($2::uuid[]))"
	if oneRow {
		numbers = "1"
	}
	return strings.NewReplacer("{numbers}", numbers, "{writes}", writeColumns.Source(2, oneRow), "{and it may finish}", " AND c.id <> ALL($1::uuid[])").
		Replace(`WITH updated AS (` + updateSQL + `) SELECT n, ` + subscribedSQL + ` FROM updated`)
})

var citusLogSQL = byRowCount(func(oneRow bool) string {
	return withIDs("$1", strings.NewReplacer("{its id}", "($2::uuid[])[l.n]", "{its now}", "($3::bigint[])[l.n]",
		"{entries}", entryColumns.Source(4, oneRow), "{its write was stored}", pg.OnNodeSQL).Replace(logSQL))
})

const subscribedSQL = `EXISTS (SELECT FROM {s}.process_subscriber)`

// insertOnCitus is insertSQL. It adds the rows that it made to created.
func (tx *Tx) insertOnCitus(origin Origin, rows []newRow, hostMillis int64, created map[string]Started) error {
	tx.LimitLockWait(origin.lockTimeout)
	logIDs, err := tx.NextIDs("process_step_log", len(rows))
	if err != nil {
		return err
	}
	now, err := tx.RealTime()
	if err != nil {
		return err
	}
	skew := int64(math.Round(float64(now.Std().UnixMilli()-hostMillis)/60000)) * 60000
	ids, err := pg.ScanAll(tx, citusCreateSQL[len(rows) == 1], startColumns.AppendArgs(origin.args(tx, skew), rows), func(rows *sql.Rows, id *string) error {
		var at, due time.Time
		if err := rows.Scan(id, &at, &due); err != nil {
			return err
		}
		created[idTail(*id)] = Started{ID: *id, Due: machine.TimeOf(due), createdAt: machine.TimeOf(at)}
		return nil
	})
	if err != nil || len(ids) == 0 {
		return err
	}
	if _, err := tx.Exec(citusLogStartsSQL, logIDs, pg.Strings(ids), origin.Actor, tx.SecretText(origin.Detail)); err != nil {
		return err
	}
	// Citus plans this in a fraction of the time that it takes for the insert.
	if some, err := pg.Column[string](tx, `SELECT name FROM {s}.process_subscriber LIMIT 1`); err != nil || len(some) == 0 {
		return err
	}
	return tx.queueEvents(pg.Strings(ids), pg.Ints(ids, func(string) int { return 1 }))
}

// writeOnCitus is writeSQL, with the lock that its routine takes first.
func (tx *Tx) writeOnCitus(writes []*Write, entries []logged, finishing []string) (numbers []int64, err error) {
	var held []string
	if len(finishing) > 0 {
		free, err := pg.Column[string](tx, `SELECT id FROM {s}.process_instance WHERE id = ANY($1::uuid[]) FOR UPDATE SKIP LOCKED`, pg.Strings(finishing))
		if err != nil {
			return nil, err
		}
		slices.Sort(free)
		held = slices.DeleteFunc(finishing, func(id string) bool { _, found := slices.BinarySearch(free, id); return found })
	}
	var subscribed bool
	numbers, err = pg.ScanAll(tx, citusUpdateSQL[len(writes) == 1], writeColumns.AppendArgs([]any{pg.Strings(held)}, writes),
		func(rows *sql.Rows, n *int64) error { return rows.Scan(n, &subscribed) })
	slices.Sort(numbers)
	entries = slices.DeleteFunc(entries, func(l logged) bool { _, stored := slices.BinarySearch(numbers, int64(l.n)); return !stored })
	if err != nil || len(entries) == 0 {
		return numbers, err
	}
	ids, err := tx.NextIDs("process_step_log", len(entries))
	if err != nil {
		return nil, err
	}
	args := []any{ids, pg.Texts(writes, func(w *Write) string { return w.Before.ID }), pg.Ints(writes, func(w *Write) machine.Time { return w.Now })}
	if _, err := tx.Exec(citusLogSQL[len(entries) == 1], entryColumns.AppendArgs(args, entries)...); err != nil || !subscribed {
		return numbers, err
	}
	return numbers, tx.queueEvents(pg.Texts(entries, func(l logged) string { return writes[l.n-1].Before.ID }), pg.Ints(entries, func(l logged) int { return l.Seq }))
}

// queueEvents is publishSQL, for arrays of instances and their entries' numbers.
func (tx *Tx) queueEvents(ids, seqs string) error {
	_, err := tx.Exec(`
		INSERT INTO {s}.process_event (subscriber, instance_id, seq)
		SELECT s.name, l.id, l.seq FROM {s}.process_subscriber s, unnest($1::uuid[], $2::int[]) AS l(id, seq)`, ids, seqs)
	return err
}
