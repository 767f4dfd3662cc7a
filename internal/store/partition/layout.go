// Package partition keeps process_step_log partitioned by ranges of instance
// ids, which begin with their time. All its state is in PostgreSQL's catalogue.
//
// A partition is made disposable. Once its first instance may have expired it
// gets a due time, and until then pruning leaves the rows of deleted instances
// in it. It is then replaced by a copy of the rows that still have an instance.
// From every other partition, pruning deletes rows as it does from a plain log.
package partition

import (
	"cmp"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	logTable = "process_step_log"
	// defaultTable takes the rows that no range does, so that a missing partition fails no step.
	defaultTable = logTable + "_default"

	// The state is in comments on the tables. If they are lost, rows are deleted one by one.
	spanComment       = "Partitioned every "
	disposableComment = "To be dropped once it has expired"
	dueComment        = "To be dropped by "

	defaultSpan = 24 * time.Hour
	lastID      = "ffffffff-ffff-ffff-ffff-ffffffffffff"
)

// idRange is the ids from From up to but not including To. Their text sorts as they do.
type idRange struct{ From, To string }

func (r idRange) has(id string) bool { return r.From <= id && id < r.To }

func (r idRange) boundSQL() string {
	return fmt.Sprintf("FOR VALUES FROM ('%s') TO ('%s')", r.From, r.To)
}

func (r idRange) checkSQL() string {
	return fmt.Sprintf("CHECK (instance_id >= '%s' AND instance_id < '%s')", r.From, r.To)
}

// idAt returns the lowest id of a time.
func idAt(t time.Time) string {
	millis := fmt.Sprintf("%012x", max(t.UnixMilli(), 0))
	return millis[:8] + "-" + millis[8:] + store.FirstID[13:]
}

func timeOf(id string) time.Time {
	millis, _ := strconv.ParseInt(id[:8]+id[9:13], 16, 64) // PostgreSQL wrote the id
	return time.UnixMilli(millis).UTC()
}

// part is one partition with a range.
type part struct {
	idRange
	// name is quoted where it needs to be, and has no schema.
	name       string
	disposable bool
	// due is set while it may hold rows whose instance is gone.
	due time.Time
}

// A disposable partition is named after the start of its range, and any other after the end.
func newPart(r idRange, disposable bool) part {
	const stamp = "20060102_150405"
	if disposable {
		return part{idRange: r, name: logTable + "_" + timeOf(r.From).Format(stamp), disposable: true}
	}
	return part{idRange: r, name: logTable + "_before_" + timeOf(r.To).Format(stamp)}
}

// layout is the log as the catalogue describes it.
type layout struct {
	schema      string
	partitioned bool
	span        time.Duration
	// distributed says that Citus has moved a partitioned log to another node. It is then treated as a plain one.
	distributed bool
	// parts are in order of their ranges.
	parts      []part
	hasDefault bool
	// defaultBytes is the size of the default partition, and bounded says that it has boundCheck.
	defaultBytes int64
	bounded      bool
}

func (l layout) table(name string) string { return l.schema + "." + name }

// floor returns the start of the span that a time is in. Spans count from 1970.
func (l layout) floor(t time.Time) time.Time {
	return time.UnixMilli(t.UnixMilli() - t.UnixMilli()%l.span.Milliseconds())
}

// gaps returns the ranges below an id that have no partition.
func (l layout) gaps(below string) (gaps []idRange) {
	from := store.FirstID
	for _, p := range append(slices.Clip(l.parts), part{idRange: idRange{lastID, lastID}}) {
		if to := min(p.From, below); from < to {
			gaps = append(gaps, idRange{from, to})
		}
		from = p.To
	}
	return gaps
}

var rangeBound = regexp.MustCompile(`FROM \((?:'([-0-9a-f]{36})'|MINVALUE)\) TO \((?:'([-0-9a-f]{36})'|MAXVALUE)\)`)

func readLayout(tx *store.Tx) (layout, error) {
	l := layout{schema: tx.Store.Schema, span: defaultSpan}
	comments, err := pg.Column[string](tx, `
		SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = '{s}.process_step_log'::regclass AND relkind = 'p'`)
	if err != nil || len(comments) == 0 {
		return l, err
	}
	l.partitioned = true
	if span, err := time.ParseDuration(strings.TrimPrefix(comments[0], spanComment)); err == nil && span >= time.Second {
		l.span = span
	}
	if l.distributed, err = tx.Distributed(logTable); err != nil {
		return l, err
	}
	// No partition comes or goes while this is held.
	if _, err := tx.Exec(`LOCK TABLE ONLY {s}.process_step_log IN ACCESS SHARE MODE`); err != nil {
		return l, err
	}
	err = tx.Query(`
		SELECT quote_ident(c.relname), pg_get_expr(c.relpartbound, 0), coalesce(obj_description(c.oid, 'pg_class'), ''),
			CASE WHEN c.relname = $1 THEN pg_table_size(c.oid) ELSE 0 END, EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = $2)
		FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid WHERE i.inhparent = '{s}.process_step_log'::regclass`,
		[]any{defaultTable, boundCheck}, func(rows *sql.Rows) error {
			for rows.Next() {
				var name, bound, comment string
				var bytes int64
				var bounded bool
				if err := rows.Scan(&name, &bound, &comment, &bytes, &bounded); err != nil {
					return err
				}
				if ends := rangeBound.FindStringSubmatch(bound); ends != nil {
					p := part{idRange: idRange{cmp.Or(ends[1], store.FirstID), cmp.Or(ends[2], lastID)}, name: name, disposable: comment == disposableComment}
					p.due, _ = time.Parse(time.RFC3339, strings.TrimPrefix(comment, dueComment)) // most have none
					l.parts = append(l.parts, p)
				} else if name == defaultTable {
					l.hasDefault, l.defaultBytes, l.bounded = true, bytes, bounded
				}
			}
			return nil
		})
	slices.SortFunc(l.parts, func(a, b part) int { return strings.Compare(a.From, b.From) })
	return l, err
}
