// Package privacy erases instances on request, and encrypts stored rows with the
// current key. Both go by package tables, so they cover every table that it lists.
package privacy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// LogErased is the outcome of the one entry that an erased instance keeps.
const LogErased = "ERASED"

// Subject is a root's stored key in one process, with all its generations and their children.
type Subject struct{ Process, Key string }

// ByKey returns the subjects to erase for a stored key, in one process or, for "", in all.
func ByKey(tx *store.Tx, process, key string) ([]Subject, error) {
	ids, err := pg.Column[string](tx, `
		SELECT DISTINCT ON (process) id FROM {s}.process_instance WHERE business_key = $1 AND $2 IN ('', process) ORDER BY process DESC, generation DESC`, key, process)
	if err != nil {
		return nil, err
	}
	return subjectsOf(tx, ids)
}

// subjectsOf goes from instances up to their roots, and from those along hand-overs in
// both directions, since data passes along all of these.
func subjectsOf(tx *store.Tx, ids []string) ([]Subject, error) {
	scope := tx.Scope()
	defer tx.Unconfine()()
	subjects, err := pg.Select[Subject](tx, `
		WITH RECURSIVE above AS (
			SELECT i.* FROM unnest($1::uuid[]) AS given(id), LATERAL (SELECT parent_id, process, business_key FROM {s}.process_instance WHERE id = given.id OFFSET 0) i
			UNION
			SELECT p.* FROM above a, LATERAL (SELECT parent_id, process, business_key FROM {s}.process_instance WHERE id = a.parent_id OFFSET 0) p
		), root AS (
			SELECT DISTINCT process, business_key FROM above a WHERE NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = a.parent_id OFFSET 0)
		), hand_over AS MATERIALIZED (
			SELECT DISTINCT k.business_key, ARRAY[i.process, (SELECT process FROM {s}.process_instance WHERE id = i.successor_id)] AS pair
			FROM (SELECT DISTINCT business_key FROM root) k,
				LATERAL (SELECT process, successor_id FROM {s}.process_instance WHERE business_key = k.business_key AND successor_id IS NOT NULL OFFSET 0) i
		), reached AS (
			SELECT process, business_key FROM root
			UNION
			SELECT other, r.business_key FROM reached r JOIN hand_over h ON h.business_key = r.business_key AND r.process = ANY(h.pair), unnest(h.pair) other
			WHERE other IS NOT NULL
		)
		SELECT process, business_key AS key FROM reached ORDER BY business_key, process`, pg.Strings(ids))
	if slices.ContainsFunc(subjects, func(s Subject) bool { return !scope.HasProcess(s.Process) }) {
		return nil, fmt.Errorf("%w: its data is also in a process that is not one of yours; ask somebody who is not confined", tenant.ErrNotAllowed)
	}
	return subjects, err
}

// Survey counts the subjects' instances that have yet to be erased, and refuses if any is live.
func Survey(tx *store.Tx, subjects ...Subject) (total int, _ error) {
	for _, s := range subjects {
		n, err := survey(tx, s)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}

func survey(tx *store.Tx, s Subject) (int, error) {
	scope := tx.Scope()
	defer tx.Unconfine()()
	tree, err := pg.Get[struct {
		N    int
		Live string
	}](tx, `
		WITH RECURSIVE tree AS (
			SELECT id, finished_at, 0 AS depth FROM {s}.process_instance WHERE business_key = $2 AND process = $1
			UNION ALL
			SELECT c.*, t.depth + 1 FROM tree t, LATERAL (SELECT id, finished_at FROM {s}.process_instance WHERE parent_id = t.id OFFSET 0) c
		)
		SELECT count(*) FILTER (WHERE depth > 0 OR NOT EXISTS (SELECT FROM {s}.process_erasure WHERE instance_id = tree.id OFFSET 0)) AS n,
			coalesce((SELECT id::text FROM tree WHERE finished_at IS NULL ORDER BY depth LIMIT 1), '') AS live
		FROM tree`, s.Process, s.Key)
	if err != nil || tree.Live == "" {
		return tree.N, err
	}
	live, err := pg.Get[store.Record](tx, `SELECT process, business_key AS key, status FROM {s}.process_instance WHERE id = $1`, tree.Live)
	if err != nil {
		return 0, err
	}
	what := fmt.Sprintf("%s of process %q", tenant.Quote(live.Key), live.Process)
	if !scope.HasProcess(live.Process) {
		what = "a child of " + tenant.Quote(s.Key)
	}
	return 0, fmt.Errorf("%w: %s is still %s; let it finish, or cancel or terminate it, and then erase it", machine.ErrRefused, what, live.Status)
}

// mark empties the latest generation of a subject, which keeps the key taken and
// records who erased it. From its commit on, Finish can do the rest.
func mark(tx *store.Tx, s Subject, by machine.By) error {
	latest, err := pg.Get[struct {
		ID     string
		Status machine.Status
	}](tx, `SELECT id, status FROM {s}.process_instance WHERE business_key = $2 AND process = $1 ORDER BY generation DESC LIMIT 1 FOR UPDATE`, s.Process, s.Key)
	if errors.Is(err, pg.ErrNotFound) {
		return nil // retention has deleted it meanwhile
	}
	if err == nil {
		_, err = survey(tx, s)
	}
	if err != nil {
		return err
	}
	defer tx.Unconfine()()
	if fresh, err := tx.Exec(`INSERT INTO {s}.process_erasure (instance_id, complete) VALUES ($1, false) ON CONFLICT (instance_id) DO NOTHING`, latest.ID); err != nil || fresh == 0 {
		return err
	}
	return tx.Empty(latest.ID, latest.Status, machine.Entry{Outcome: LogErased, Actor: by.Actor, Detail: by.Reason})
}

// Erase marks the subjects, all or none unless they are many, and then deletes what they hold.
func Erase(ctx context.Context, s *store.Store, subjects []Subject, by machine.By) error {
	for some := range slices.Chunk(subjects, batchInstances) {
		err := store.Do(ctx, s, pg.Idempotent, func(tx *store.Tx) (err error) {
			for i := 0; i < len(some) && err == nil; i++ {
				err = mark(tx, some[i], by)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := Finish(tenant.Unconfine(ctx), s); err != nil {
		return fmt.Errorf("the erasure has begun, and a repeat or the next sweep will finish it: %w", err)
	}
	return nil
}
