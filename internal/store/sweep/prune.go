package sweep

import (
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/partition"
)

// pruneRows is the most inbox rows that one statement deletes.
const pruneRows = 10_000

// PruneCandidate is an instance as pruning sees it.
type PruneCandidate struct {
	ID         string
	Revision   int64
	FinishedAt time.Time `db:"finished_at"`
	Run, Item  int
	// Process and Key are read only by Expired.
	Process, Key string
	// Root says that it heads a tree which may go, as far as its own row tells.
	Root    bool
	Expired bool
	// Unsent says that a subscriber has yet to handle some of its history.
	Unsent      bool
	HasChildren bool `db:"has_children"`
}

// candidateColumns selects a PruneCandidate from a table named i; $1 is the time of expiry.
const candidateColumns = `i.id, i.version AS revision, coalesce(i.finished_at, {at $1}) AS finished_at,
	coalesce(i.parent_run, 0) AS run, coalesce(i.parent_item, 0) AS item, coalesce(i.finished_at <= {at $1}, false) AS expired,
	` + unsent + ` AS unsent, ` + hasChildren + ` AS has_children`

const (
	unsent = `EXISTS (SELECT FROM {s}.process_subscriber s, LATERAL (
		SELECT FROM {s}.process_event WHERE subscriber = s.name AND instance_id = i.id LIMIT 1) e OFFSET 0)`
	hasChildren = `EXISTS (SELECT FROM {s}.process_instance c WHERE c.parent_id = i.id OFFSET 0)`
)

// Expired pages through the instances that finished by the given time, oldest first.
//
// One that handed over keeps its key taken until the work that it passed on has
// expired too. If a later generation has the key, it need not wait: a process
// that hands over to itself for ever would never be pruned. What an erasure has left stays for good.
func Expired(tx *store.Tx, by machine.Time, after PruneCandidate, limit int) ([]PruneCandidate, error) {
	if after.ID == "" {
		after.ID = store.FirstID
	}
	return pg.Select[PruneCandidate](tx, `
		SELECT `+candidateColumns+`, i.process, i.business_key AS key,
			(i.parent_id IS NULL OR NOT EXISTS (SELECT FROM {s}.process_instance p WHERE p.id = i.parent_id OFFSET 0)) AND (
				i.successor_id IS NULL
				OR EXISTS (SELECT FROM {s}.process_instance n WHERE n.business_key = i.business_key AND n.process = i.process AND n.generation > i.generation OFFSET 0)
				OR NOT EXISTS (SELECT FROM {s}.process_instance n WHERE n.business_key = i.business_key AND coalesce(n.finished_at, 'infinity') > {at $1} OFFSET 0)
			) AND NOT `+store.ErasedSQL+` AS root
		FROM (
			SELECT id, version, finished_at, parent_id, parent_run, parent_item, successor_id, business_key, process, generation
			FROM {s}.process_instance WHERE finished_at BETWEEN {at $2} AND {at $1} AND (finished_at > {at $2} OR id > $3)
			ORDER BY finished_at, id LIMIT $4
		) i ORDER BY i.finished_at, i.id`, by, machine.TimeOf(after.FinishedAt), after.ID, limit)
}

// ChildrenToPrune pages through an instance's children, with those that they handed over to.
func ChildrenToPrune(tx *store.Tx, by machine.Time, parentID string, after PruneCandidate, limit int) ([]PruneCandidate, error) {
	if after.ID == "" {
		after.ID = store.FirstID
	}
	return pg.Select[PruneCandidate](tx, `
		SELECT `+candidateColumns+` FROM (
			SELECT id, version, finished_at, parent_run, parent_item FROM {s}.process_instance
			WHERE parent_id = $2 AND (parent_run, parent_item) >= ($3, $4) AND ((parent_run, parent_item) <> ($3, $4) OR id > $5)
			ORDER BY parent_run, parent_item, id LIMIT $6
		) i ORDER BY i.parent_run, i.parent_item, i.id`, by, parentID, after.Run, after.Item, after.ID, limit)
}

// PruneTarget is an instance to delete, provided that neither it nor its root has changed.
type PruneTarget struct {
	ID, Root               string
	Revision, RootRevision int64
}

// Pruned is what one call of Prune did.
type Pruned struct {
	Instances int
	// More says that long histories used up the call: make it again.
	More bool
}

// PruneOptions say how Prune treats histories.
type PruneOptions struct {
	// A long history goes in several calls. With Whole, each instance goes in one, so
	// that an interruption leaves no part of it to be archived as if it were all.
	Whole bool
	// Partitioned leaves the histories that will soon go with their partition.
	Partitioned bool
}

// Prune deletes instances with their history and mail. It passes over those that
// are locked, have changed, or still have children or unsent events.
func Prune(tx *store.Tx, targets []PruneTarget, options PruneOptions) (Pruned, error) {
	ids, err := pg.Column[string](tx, `
		SELECT locked.id FROM unnest($1::uuid[], $2::bigint[], $3::uuid[], $4::bigint[]) AS d(id, revision, root, root_revision),
		LATERAL (
			SELECT i.id FROM {s}.process_instance i
			WHERE i.id = d.id AND i.version = d.revision AND NOT `+hasChildren+` AND NOT `+unsent+`
			  AND (d.root = d.id OR EXISTS (SELECT FROM {s}.process_instance WHERE id = d.root AND version = d.root_revision FOR SHARE SKIP LOCKED))
			FOR UPDATE SKIP LOCKED
		) locked`,
		pg.Texts(targets, func(d PruneTarget) string { return d.ID }), pg.Ints(targets, func(d PruneTarget) int64 { return d.Revision }),
		pg.Texts(targets, func(d PruneTarget) string { return d.Root }), pg.Ints(targets, func(d PruneTarget) int64 { return d.RootRevision }))
	if err != nil || len(ids) == 0 {
		return Pruned{}, err
	}
	var pruned Pruned
	if options.Whole {
		n, err := fitting(tx, ids)
		if err != nil {
			return Pruned{}, err
		}
		ids, pruned.More = ids[:n], n < len(ids)
	}
	for _, statement := range []string{
		`DELETE FROM {s}.process_inbox WHERE ctid = ANY(ARRAY(SELECT ctid FROM {s}.process_inbox WHERE kind = 'signal' AND instance_id = ANY($1::uuid[]) LIMIT $2))`,
		`DELETE FROM {s}.process_inbox WHERE ctid = ANY(ARRAY(SELECT ctid FROM {s}.process_inbox WHERE delivered_at IS NULL AND instance_id = ANY($1::uuid[]) LIMIT $2))`,
		`DELETE FROM {s}.process_label_signal WHERE id = ANY(ARRAY(SELECT id FROM {s}.process_label_signal WHERE instance_id = ANY($1::uuid[]) LIMIT $2))`,
	} {
		for full := true; full; {
			n, err := tx.Exec(statement, pq.Array(ids), pruneRows)
			full = n == pruneRows
			if err != nil || full && !options.Whole {
				return Pruned{More: true}, err
			}
		}
	}
	logged := ids
	if options.Partitioned {
		if logged, err = partition.ToDelete(tx, ids); err != nil {
			return Pruned{}, err
		}
	}
	for full := true; full; {
		if full, err = partition.DeleteRows(tx, logged); err != nil || full && !options.Whole {
			return Pruned{More: true}, err
		}
	}
	if err := passOnFiles(tx, ids); err != nil {
		return Pruned{}, err
	}
	n, err := tx.Exec(`DELETE FROM {s}.process_instance WHERE id = ANY($1::uuid[])`, pq.Array(ids))
	pruned.Instances = int(n)
	return pruned, err
}

// fitting returns how many of the instances, at least one, have pruneRows log entries or fewer together.
func fitting(tx *store.Tx, ids []string) (int, error) {
	return pg.Value[int](tx, `
		SELECT greatest(count(*), 1) FROM (
			SELECT sum(coalesce((SELECT max(seq) FROM {s}.process_step_log WHERE instance_id = d.id), 0)) OVER (ORDER BY n) AS entries
			FROM unnest($1::uuid[]) WITH ORDINALITY AS d(id, n)
		) running WHERE entries <= $2`, pq.Array(ids), pruneRows)
}
