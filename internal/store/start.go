package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// Start is one instance to create.
type Start struct {
	// ID comes from the client, so that a repeated try recognises its own row.
	// The time in it may be corrected; Started has the stored id.
	ID      string
	Key     string
	Payload json.RawMessage
	// Encode, if set, gives the payload when its batch is sent, so that not all are in memory at once.
	Encode   func() (json.RawMessage, error)
	At       machine.Time
	Priority int
	item     int
}

// Origin is what the instances of one insert have in common.
type Origin struct {
	// Version is nil for the current version of Process.
	Version *Version
	Process string
	// Node is where they begin, if not at the graph's start.
	Node string
	// After is the generation that they follow; 0 for a first start.
	After    int
	Actor    string
	Detail   string
	Metadata json.RawMessage

	parent      Parent
	inheritance machine.Inheritance
}

// resolve makes sure that Version is set.
func (o *Origin) resolve(tx *Tx) (err error) {
	if o.Version == nil {
		o.Version, err = tx.Current(o.Process)
	}
	return err
}

// Started is the instance that answers a Start.
type Started struct {
	ID         string
	Generation int
	Created    bool
	// Lane and Due are set for a new row.
	Lane Lane
	Due  machine.Time
}

// A search by time relies on the time in an id, so insertSQL moves that by the
// host's error: the database's real clock, never a frozen one, less $17. Whole
// minutes keep a host's ids ascending, and leave a sound host's as they are.
const insertSQL = `
WITH skew AS (
	SELECT round((extract(epoch FROM statement_timestamp()) * 1000 - $17::bigint) / 60000)::bigint * 60000 AS millis
), created AS (
	INSERT INTO {s}.process_instance (id, created_at, updated_at, process, process_version, generation, business_key, priority,
		parent_id, parent_run, parent_item, metadata, state_format, status, current_step, next_attempt_at, state, payload)
	SELECT CASE WHEN skew.millis = 0 THEN n.id
			ELSE lpad(to_hex(('x' || left(n.id, 8) || substr(n.id, 10, 4))::bit(48)::bigint + skew.millis), 12, '0') || substr(n.id, 14) END::uuid,
		{now}, {now}, $1, $2, $3::int + 1, n.key, n.priority,
		nullif($4, '')::uuid, nullif($5::int, 0), CASE WHEN $4 <> '' THEN n.item END, nullif($6, '')::jsonb, $18::int,
		n.status, $7, greatest({at n.at}, {now}), n.state::json, n.payload::jsonb
	FROM skew, unnest($10::text[], $11::text[], $12::int[], $13::int[], $14::bigint[], $15::text[], $16::text[], $19::text[]) AS n(id, key, priority, item, at, state, payload, status)
	WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE business_key = n.key AND process = $1 AND generation > $3 OFFSET 0)
	ON CONFLICT (business_key, process, generation) DO NOTHING
	RETURNING id, next_attempt_at, payload
), logged AS (
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor, detail, change)
	SELECT id, 1, {now}, '', 'STARTED', nullif($8, ''), nullif($9, ''), ` + firstChangeSQL + ` FROM created
	RETURNING instance_id, seq
), ` + publishSQL + `
SELECT id, next_attempt_at FROM created`

// Start creates the instances whose keys have no later generation than
// origin.After. For the others it returns the latest instance of the key.
func (tx *Tx) Start(origin Origin, starts ...Start) ([]Started, error) {
	if err := origin.resolve(tx); err != nil {
		return nil, err
	}
	created, err := tx.insert(origin, starts)
	if err != nil {
		return nil, err
	}
	results := make([]Started, len(starts))
	var taken []int
	for i, start := range starts {
		if row, ok := created[idTail(start.ID)]; ok {
			results[i] = Started{row.id, origin.After + 1, true, Lane{origin.Version.VersionID, start.Priority}, row.due}
			tx.event.Started = append(tx.event.Started, results[i])
		} else {
			taken = append(taken, i)
		}
	}
	if len(taken) == 0 {
		return results, nil
	}
	found, err := pg.ScanAll(tx, `
		SELECT i.id, i.generation FROM unnest($2::text[]) WITH ORDINALITY AS k(key, n),
		LATERAL (SELECT id, generation FROM {s}.process_instance WHERE business_key = k.key AND process = $1 ORDER BY generation DESC LIMIT 1) i
		ORDER BY k.n`, []any{origin.Version.Process, pg.Texts(taken, func(i int) string { return starts[i].Key })},
		func(rows *sql.Rows, s *Started) error { return rows.Scan(&s.ID, &s.Generation) })
	if err != nil {
		return nil, err
	}
	if len(found) != len(taken) {
		return nil, fmt.Errorf("start: an instance with the same key has just been deleted: %w", pg.ErrBusy)
	}
	for n, i := range taken {
		results[i] = found[n]
		results[i].Created = idTail(found[n].ID) == idTail(starts[i].ID)
	}
	return results, nil
}

type createdRow struct {
	id  string
	due machine.Time
}

// insert returns the rows that it made, by the tails of their ids.
func (tx *Tx) insert(origin Origin, starts []Start) (map[string]createdRow, error) {
	var hostMillis int64
	for _, start := range starts {
		hostMillis = max(hostMillis, idMillis(start.ID))
	}
	var now machine.Time
	if slices.ContainsFunc(starts, func(s Start) bool { return s.At != 0 }) {
		var err error
		if now, err = tx.Now(); err != nil {
			return nil, err
		}
	}
	// One order of keys, so that two overlapping batches cannot deadlock.
	starts = slices.Clone(starts)
	slices.SortStableFunc(starts, func(a, b Start) int { return cmp.Compare(a.Key, b.Key) })

	g := origin.Version.Graph
	created := make(map[string]createdRow, len(starts))
	for batch, err := range startBatches(starts) {
		if err != nil {
			return nil, err
		}
		states := pg.Texts(batch, func(s Start) []byte {
			state := origin.inheritance.State(cmp.Or(origin.Node, g.Start), s.At)
			data, _ := state.Encode() // numbers and strings always encode
			return data
		})
		err = tx.Query(insertSQL, []any{
			g.Process, origin.Version.Number, origin.After, origin.parent.ID, origin.parent.Run, string(origin.Metadata),
			cmp.Or(origin.Node, g.FirstStep()), origin.Actor, origin.Detail,
			pg.Texts(batch, func(s Start) string { return s.ID }),
			pg.Texts(batch, func(s Start) string { return s.Key }),
			pg.Ints(batch, func(s Start) int { return s.Priority }),
			pg.Ints(batch, func(s Start) int { return s.item }),
			pg.Ints(batch, func(s Start) machine.Time { return s.At }),
			states,
			pg.Texts(batch, func(s Start) json.RawMessage { return s.Payload }),
			hostMillis, origin.inheritance.LowestFormat(g),
			pg.Texts(batch, func(s Start) machine.Status { return machine.StartStatus(s.At, now) }),
		}, func(rows *sql.Rows) error {
			for rows.Next() {
				var id string
				var due time.Time
				if err := rows.Scan(&id, &due); err != nil {
					return err
				}
				created[idTail(id)] = createdRow{id, machine.TimeOf(due)}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return created, nil
}

// StartAgain creates the generation after origin.After, which must have
// finished, or returns the later one that exists.
func (tx *Tx) StartAgain(origin Origin, start Start) (Started, error) {
	if err := origin.resolve(tx); err != nil {
		return Started{}, err
	}
	latest, err := tx.Latest(origin.Version.Process, start.Key)
	switch {
	case err != nil:
		return Started{}, err
	case latest.Generation < origin.After:
		return Started{}, fmt.Errorf("generation %d of %q: %w; the latest is %d", origin.After, start.Key, pg.ErrNotFound, latest.Generation)
	case latest.Generation == origin.After && !latest.Status.Final():
		return Started{}, fmt.Errorf("%w: %q is still %s; let it finish or cancel it before running it again", machine.ErrRefused, start.Key, latest.Status)
	}
	return pg.First(tx.Start(origin, start))
}
