package task

import (
	"database/sql"
	"encoding/json"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// briefTask selects a task from a table named t, without its bulky parts unless it is encrypted.
const briefTask = `CASE WHEN jsonb_typeof(t.state) = 'object' THEN t.state - '{answers,comments,drafts,events}'::text[] ELSE t.state END`

// maxTasksOfInstance bounds how far back the tasks of one instance are read.
const maxTasksOfInstance = 1000

// Query asks for a page of one list, as several readers have it between them.
type Query struct {
	Readers []string
	List    string
	// User is left out where a listing is hidden from them.
	User        string
	NewestFirst bool
	// After is the last task of the page before. Its At is zero for the first page.
	After Position
	Limit int
}

// Position is a task's place in a list.
type Position struct {
	At machine.Time
	ID
}

// Listed is a task, without answers and comments, and its place in a list.
type Listed struct {
	Task
	At machine.Time
}

const listTasksSQL = `
SELECT page.listed_at, (SELECT ` + briefTask + ` FROM {s}.process_task t WHERE t.instance_id = page.instance_id AND t.run = page.run)
FROM (
	SELECT DISTINCT l.* FROM unnest($1::text[]) AS r(reader), LATERAL (
		SELECT listed_at, instance_id, run FROM {s}.process_task_listing
		WHERE reader = r.reader AND list = $2 AND (listed_at, instance_id, run) > ({at $4}, $5::uuid, $6::int) AND $3 <> ALL (hidden_from)
		ORDER BY listed_at ASC, instance_id ASC, run ASC LIMIT $7
	) l ORDER BY listed_at ASC, instance_id ASC, run ASC LIMIT $7
) page ORDER BY listed_at ASC, instance_id ASC, run ASC`

// List reads at most Limit index entries for each reader, however long the lists are.
func List(tx pg.Querier, q Query) ([]Listed, error) {
	query := listTasksSQL
	if q.NewestFirst {
		query = strings.NewReplacer(" ASC", " DESC", ") > (", ") < (").Replace(query)
	}
	if q.After.At == 0 {
		if q.After.InstanceID = uuid.Nil.String(); q.NewestFirst {
			q.After.At = machine.TimeOf(time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC))
		}
	}
	args := []any{spellings(tx, q.Readers), q.List, q.User, int64(q.After.At), q.After.InstanceID, q.After.Run, q.Limit}
	return pg.ScanAll(tx, query, args, func(rows *sql.Rows, t *Listed) error {
		var (
			at    time.Time
			state []byte
		)
		if err := tx.Scan(rows, &at, &state); err != nil {
			return err
		}
		t.At = machine.TimeOf(at)
		return json.Unmarshal(state, &t.Task)
	})
}

// OfInstance returns an instance's latest tasks, newest first, without answers and comments.
func OfInstance(tx pg.Querier, instanceID string) ([]*Task, error) {
	return readTasks(tx, `SELECT `+briefTask+` FROM {s}.process_task t WHERE instance_id = $1 ORDER BY run DESC LIMIT $2`, instanceID, maxTasksOfInstance)
}

// AtStation returns a station's tasks, of any tenant, whose business key is this one but for case:
// the open ones, oldest first, and then the latest closed ones.
func AtStation(tx pg.Querier, station, key string) ([]*Task, error) {
	return readTasks(tx, `
		SELECT `+briefTask+` FROM {s}.process_task t WHERE station = $1 AND lower(business_key) = ANY(ARRAY(
			SELECT lower($2::text) UNION
			SELECT lower(business_key) FROM {s}.process_instance WHERE lower(business_key) ~>~ lower($2) AND lower(business_key) ~<~ (lower($2) || ' ')))
		ORDER BY closed_at DESC NULLS FIRST, opened_at, run LIMIT 100`, station, key)
}

// StationTotal counts the open tasks of one station.
type StationTotal struct {
	Name   string
	Open   int
	Oldest time.Time
}

// StationTotals counts what the readers have between them at each station.
func StationTotals(tx pg.Querier, readers []string, user string) ([]StationTotal, error) {
	return pg.Select[StationTotal](tx, `
		SELECT substr(list, length($3) + 1) AS name, count(*) AS open, min(listed_at) AS oldest FROM (
			SELECT DISTINCT list, listed_at, instance_id, run FROM {s}.process_task_listing
			WHERE reader = ANY($1::text[]) AND list > $3 AND list < rtrim($3, ':') || ';' AND $2 <> ALL (hidden_from)
		) l GROUP BY list ORDER BY list`, spellings(tx, readers), user, StationList)
}

// PersonTally counts the tasks that one person completed.
type PersonTally struct {
	Person string
	Done   int
}

// Tally counts a station's completed tasks by who closed them, from one time up to another.
func Tally(tx pg.Querier, station string, from, to machine.Time) ([]PersonTally, error) {
	return pg.Select[PersonTally](tx, `
		SELECT closed_by AS person, count(*) AS done FROM {s}.process_task
		WHERE station = $1 AND status = 'DONE' AND closed_at >= {at $2} AND closed_at < {at $3}
		GROUP BY closed_by ORDER BY 2 DESC, 1`, station, int64(from), int64(to))
}
