package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/tenant"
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
	// Queue, if set, is where it waits for its turn.
	Queue string
	item  int
	// metadata, if set, stands in for the Origin's.
	metadata json.RawMessage
	// leased says that the row is born under the Origin's lease.
	leased bool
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
	leaseToken  string
	lease       time.Duration
	lockTimeout string
}

// checkScope refuses starts that a confined caller may not make.
func (o *Origin) checkScope(scope *tenant.Scope, starts ...Start) (err error) {
	process := o.Process
	if o.Version != nil {
		process = o.Version.Process
	}
	for i := 0; scope != nil && i < len(starts) && err == nil; i++ {
		err = scope.Check(process, starts[i].Key)
	}
	return err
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
	// Lane and Due are set for a new row that awaits its claim.
	Lane Lane
	Due  machine.Time

	createdAt machine.Time
}

// A search by time relies on the time in an id, so insertSQL moves that by the
// host's error: the database's real clock, never a frozen one, less $9. Whole
// minutes keep a host's ids ascending, and leave a sound host's as they are.
var insertSQL = `
WITH skew AS MATERIALIZED (
	SELECT round((extract(epoch FROM statement_timestamp()) * 1000 - $9::bigint) / 60000)::bigint * 60000 AS millis
	WHERE ` + limitLockWaitSQL("$13") + `
), created AS (` + createSQL + `, payload
), logged AS (
	INSERT INTO {s}.process_step_log (instance_id, seq, occurred_at, step, outcome, actor, detail, change)
	SELECT id, 1, {now}, '', 'STARTED', nullif($7, ''), nullif($8, ''), ` + firstChangeSQL + ` FROM created
	RETURNING instance_id, seq
), ` + publishSQL + `
SELECT id, created_at, next_attempt_at FROM created`

const createSQL = `
	INSERT INTO {s}.process_instance (id, created_at, updated_at, process, process_version, generation, business_key, tenant, priority,
		parent_id, parent_run, parent_item, metadata, state_format, status, current_step, lease_token, claimed_at, next_attempt_at, state, payload)
	SELECT CASE WHEN skew.millis = 0 THEN n.id
			ELSE lpad(to_hex(('x' || left(n.id, 8) || substr(n.id, 10, 4))::bit(48)::bigint + skew.millis), 12, '0') || substr(n.id, 14) END::uuid,
		{now}, {now}, $1, $2::int, $3::int + 1, n.key, nullif(split_part(n.key, chr(31), 2), ''), n.priority,
		nullif($4, '')::uuid, nullif($5::int, 0), CASE WHEN $4 <> '' THEN coalesce(n.item, 0) END, n.metadata,
		CASE WHEN strpos(n.key, chr(31)) > 0 THEN greatest($10::int, 2) ELSE $10 END, n.status, $6,
		CASE WHEN n.leased THEN nullif($11, '')::uuid END, CASE WHEN n.leased THEN {now} END,
		CASE WHEN n.leased THEN {in $12::bigint} ELSE greatest({at n.at}, {now}) END, n.state, n.payload
	FROM skew, (SELECT {starts}) n
	WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE business_key = n.key AND process = $1 AND generation > $3 OFFSET 0)
	ON CONFLICT (business_key, process, generation) DO NOTHING
	RETURNING id, created_at, next_attempt_at`

var insertOne, insertMany = insertRoutine("process_start_one_v2", true), insertRoutine("process_start_many_v2", false)

func insertRoutine(name string, oneRow bool) *pg.Routine {
	return &pg.Routine{
		Name: name, Returns: "id uuid, created_at timestamptz, next_attempt_at timestamptz",
		Statement: strings.Replace(insertSQL, "{starts}", startColumns.Source(14, oneRow), 1),
	}
}

// newRow is a Start with what the machine makes of it.
type newRow struct {
	*Start
	// These are as they are stored.
	state, payload, metadata []byte
	status                   machine.Status
}

var startColumns = pg.Table[newRow]{
	pg.TextColumn("id", "text", func(r newRow) string { return r.ID }),
	pg.TextColumn("key", "text", func(r newRow) string { return r.Key }),
	pg.IntColumn("priority", "int", func(r newRow) int { return r.Priority }),
	pg.OptionalInt("item", "int", func(r newRow) int { return r.item }),
	pg.OptionalInt("at", "bigint", func(r newRow) machine.Time { return r.At }),
	pg.BoolColumn("leased", func(r newRow) bool { return r.leased }),
	pg.TextColumn("status", "text", func(r newRow) machine.Status { return r.status }),
	pg.JSONColumn("metadata", "jsonb", func(r newRow) []byte { return r.metadata }),
	pg.JSONColumn("state", "json", func(r newRow) []byte { return r.state }),
	pg.JSONColumn("payload", "jsonb", func(r newRow) []byte { return r.payload }),
}

// start is Start for keys of this shard.
func (tx *Tx) start(origin Origin, starts []Start) ([]Started, error) {
	if err := cmp.Or(origin.checkScope(tx.Scope(), starts...), tx.CheckKeys()); err != nil {
		return nil, err
	}
	defer tx.Unconfine()()
	if err := origin.resolve(tx); err != nil {
		return nil, err
	}
	extended := len(origin.Version.Graph.Labels) > 0 || slices.ContainsFunc(starts, func(s Start) bool { return s.Queue != "" })
	if extended {
		if err := tx.Atomic(); err != nil {
			return nil, err
		}
	}
	created, err := tx.insert(origin, starts)
	if err == nil && extended {
		err = tx.labelAndEnqueue(origin, starts, created)
	}
	if err != nil {
		return nil, err
	}
	results := make([]Started, len(starts))
	var taken []int
	for i, start := range starts {
		if row, ok := created[idTail(start.ID)]; ok {
			row.Generation, row.Created, row.Lane = origin.After+1, true, Lane{VersionID: origin.Version.VersionID, Priority: start.Priority}
			if results[i] = row; !start.leased && start.Queue == "" {
				tx.event.Started = append(tx.event.Started, row)
			}
		} else {
			taken = append(taken, i)
		}
	}
	if len(taken) == 0 {
		return results, nil
	}
	found, err := pg.ScanAll(tx, `
		SELECT i.id, i.generation, (extract(epoch FROM i.created_at) * 1e6)::bigint FROM unnest($2::text[]) WITH ORDINALITY AS k(key, n),
		LATERAL (SELECT id, generation, created_at FROM {s}.process_instance WHERE business_key = k.key AND process = $1 ORDER BY generation DESC LIMIT 1) i
		ORDER BY k.n`, []any{origin.Version.Process, pg.Texts(taken, func(i int) string { return starts[i].Key })},
		func(rows *sql.Rows, s *Started) error { return rows.Scan(&s.ID, &s.Generation, &s.createdAt) })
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

func (tx *Tx) labelAndEnqueue(origin Origin, starts []Start, created map[string]Started) error {
	var ids []string
	var made []Start
	for _, start := range starts {
		if row, ok := created[idTail(start.ID)]; ok {
			ids, made = append(ids, row.ID), append(made, start)
		}
	}
	if err := tx.enqueue(origin, ids, made); err != nil {
		return err
	}
	return tx.labelStarted(origin.Version.Graph, ids, made)
}

// insert returns the rows that it made, by the tails of their ids.
func (tx *Tx) insert(origin Origin, starts []Start) (map[string]Started, error) {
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

	created := make(map[string]Started, len(starts))
	for batch, err := range startBatches(starts) {
		if err == nil && len(batch) < len(starts) {
			err = tx.Atomic()
		}
		if err != nil {
			return nil, err
		}
		routine, sent := insertMany, time.Now()
		if len(batch) == 1 {
			routine = insertOne
		}
		if tx.OnCitus() {
			err = tx.insertOnCitus(origin, origin.newRows(tx, batch, now), hostMillis, created)
			if err != nil {
				return nil, err
			}
			continue
		}
		err = tx.Query(tx.Quickest(routine), startColumns.AppendArgs(origin.args(tx, hostMillis), origin.newRows(tx, batch, now)), func(rows *sql.Rows) error {
			for first := true; rows.Next(); first = false {
				var id string
				var at, due time.Time
				if err := rows.Scan(&id, &at, &due); err != nil {
					return err
				}
				if first && origin.leaseToken != "" {
					tx.Store.Clock.Observe(at, sent)
				}
				created[idTail(id)] = Started{ID: id, Due: machine.TimeOf(due), createdAt: machine.TimeOf(at)}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return created, nil
}

// args are insertSQL's parameters that precede the rows.
func (o *Origin) args(tx *Tx, millis int64) []any {
	g := o.Version.Graph
	return []any{
		g.Process, o.Version.Number, o.After, o.parent.ID, o.parent.Run, cmp.Or(o.Node, g.FirstStep()), o.Actor, tx.SecretText(o.Detail),
		millis, tx.Store.formatOf("", o.inheritance.LowestFormat(g)), o.leaseToken, o.lease.Microseconds(), o.lockTimeout,
	}
}

func (o *Origin) newRows(tx *Tx, batch []Start, now machine.Time) []newRow {
	rows := make([]newRow, len(batch))
	for i := range batch {
		s := &batch[i]
		if s.metadata == nil {
			s.metadata = o.Metadata
		}
		rows[i] = newRow{Start: s, payload: tx.SecretBytes(s.Payload), metadata: tx.SecretBytes(s.metadata)}
		if i > 0 && s.At == batch[i-1].At {
			rows[i].state, rows[i].status = rows[i-1].state, rows[i-1].status
			continue
		}
		state := o.inheritance.State(cmp.Or(o.Node, o.Version.Graph.Start), s.At)
		rows[i].state, rows[i].status = []byte(tx.secretState(&state)), machine.StartStatus(s.At, now)
	}
	return rows
}

// StartAgain creates the generation after origin.After, which must have
// finished, or returns the later one that exists. It joins the same queue.
func (tx *Tx) StartAgain(origin Origin, start Start) (Started, error) {
	if err := origin.resolve(tx); err != nil {
		return Started{}, err
	}
	latest, err := tx.Latest(origin.Version.Process, start.Key)
	switch {
	case err != nil:
		return Started{}, err
	case latest.Generation < origin.After:
		return Started{}, fmt.Errorf("generation %d of %s: %w; the latest is %d", origin.After, tenant.Quote(start.Key), pg.ErrNotFound, latest.Generation)
	case latest.Generation == origin.After && !latest.Status.Final():
		return Started{}, fmt.Errorf("%w: %s is still %s; let it finish or cancel it before running it again", machine.ErrRefused, tenant.Quote(start.Key), latest.Status)
	}
	if err := tx.checkNotErased(latest.ID, start.Key); err != nil {
		return Started{}, err
	}
	earlier, err := tx.Load(latest.ID)
	if err != nil {
		return Started{}, err
	}
	if ended, err := earlier.WithoutGraph(); earlier.Unreadable != nil && err == nil {
		earlier = ended
	}
	start.Queue = earlier.State.Queue
	return pg.First(tx.Start(origin, start))
}
