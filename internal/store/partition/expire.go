package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// dueSpans after a partition's start has expired, its end has been expired for one span.
	dueSpans = 2
	// A partition is replaced early if at most fewLive of its rows have an instance. When it
	// is due and more than manyLive have one, it is cheaper to delete the others.
	fewLive, manyLive = 0.02, 0.25
	// mergeRows may always be copied again in order to have one partition fewer.
	mergeRows = 2000
	// samplePages are read to estimate a partition's rows.
	samplePages = 100
	// deleteRows is the most rows that one statement deletes.
	deleteRows = 10_000
)

// SetDue gives a due time to each disposable partition that may hold instances
// which finished by expiry. It reports whether the log is partitioned.
func SetDue(ctx context.Context, s *store.Store, expiry time.Time) (bool, error) {
	expiring := func(p part) bool { return p.disposable && p.From <= idAt(expiry) }
	l, err := currentLayout(ctx, s)
	if err != nil || l.distributed || !slices.ContainsFunc(l.parts, expiring) {
		return l.partitioned, err
	}
	err = alter(ctx, s, func(_ *store.Tx, next *script) error {
		for _, p := range next.parts {
			if expiring(p) {
				next.setDue(p, s.Clock.Now().Std().Add(dueSpans*timeOf(p.To).Sub(timeOf(p.From))))
			}
		}
		return nil
	})
	if errors.Is(err, errNotOwner) {
		err = nil // rows are deleted one by one, and Extend says why
	}
	return true, err
}

func (s *script) setDue(p part, due time.Time) {
	s.comment(p.name, dueComment+due.UTC().Format(time.RFC3339))
}

// ToDelete returns those of the instances whose rows will not go with their
// partition. The answer holds until the transaction ends.
func ToDelete(tx *store.Tx, ids []string) ([]string, error) {
	if steady, err := pg.Value[bool](tx, `SELECT pg_try_advisory_xact_lock_shared(`+lockKeySQL+`)`); err != nil || !steady {
		return ids, err
	}
	l, err := readLayout(tx)
	now := tx.Store.Clock.Now().Std()
	leaving := slices.DeleteFunc(l.parts, func(p part) bool { return !p.due.After(now) })
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return slices.ContainsFunc(leaving, func(p part) bool { return p.has(id) })
	}), err
}

// DeleteRows deletes some of the instances' rows from a plain or partitioned log, and reports whether more may be left.
func DeleteRows(tx *store.Tx, ids []string) (more bool, _ error) {
	if len(ids) == 0 {
		return false, nil
	}
	// Not by ctid, which is not unique across partitions.
	n, err := tx.Exec(`
		DELETE FROM {s}.process_step_log l USING (
			SELECT id, max(seq) AS seq FROM (
				SELECT i.id, own.seq FROM unnest($1::uuid[]) AS i(id),
				LATERAL (SELECT seq FROM {s}.process_step_log WHERE instance_id = i.id ORDER BY seq LIMIT $2) own LIMIT $2
			) chosen GROUP BY id
		) last WHERE l.instance_id = last.id AND l.seq <= last.seq`, pq.Array(ids), deleteRows)
	return n >= deleteRows, err
}

// Drop removes the rows of deleted instances from the partitions that are due, and
// from those that ended by expiry and hold little else. It returns how many it dropped.
func Drop(ctx context.Context, s *store.Store, expiry time.Time) (dropped int, _ error) {
	isDue := func(p part) bool { return !p.due.IsZero() && !p.due.After(s.Clock.Now().Std()) }
	ripe := func(p part) bool { return isDue(p) || !p.due.IsZero() && p.To <= idAt(expiry) }
	l, err := currentLayout(ctx, s)
	if err != nil || !slices.ContainsFunc(l.parts, ripe) {
		return 0, err
	}
	_, err = store.WithNamedLease(ctx, s, "drop partitions", leaseTime, func(ctx context.Context) error {
		for after := ""; ; {
			l, err := currentLayout(ctx, s)
			at := slices.IndexFunc(l.parts, func(p part) bool { return p.To > after && ripe(p) })
			if err != nil || at < 0 {
				return err
			}
			p := l.parts[at]
			after = p.To
			replaced, err := retire(ctx, s, l, at, isDue(p))
			if errors.Is(err, errNotOwner) && !isDue(p) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			if replaced {
				dropped++
			}
		}
	})
	return dropped, err
}

// retire replaces a partition, deletes from it or leaves it for later, whichever is cheapest.
func retire(ctx context.Context, s *store.Store, l layout, at int, due bool) (replaced bool, _ error) {
	p := l.parts[at]
	if l.distributed {
		return false, deleteOrphans(ctx, s, p)
	}
	own, err := estimate(ctx, s, p)
	if err != nil {
		return false, err
	}
	// Attaching the replacement reads the default partition.
	mayReplace := l.defaultBytes <= smallDefault
	if !mayReplace || own.Live > own.Rows*fewLive && (!due || own.Live > max(own.Rows*manyLive, mergeRows)) {
		if !due {
			return false, nil
		}
		return false, deleteOrphans(ctx, s, p)
	}
	// It takes in its predecessors while they are no larger than twice itself. So long-lived
	// instances end up in a few partitions, and each of their rows is copied only a few times.
	from, live := at, own.Live
	for ; from > 0; from-- {
		earlier := l.parts[from-1]
		if earlier.disposable || !earlier.due.IsZero() || earlier.To != l.parts[from].From {
			break
		}
		theirs, err := estimate(ctx, s, earlier)
		if err != nil {
			return false, err
		}
		if theirs.Live > max(2*live, mergeRows) {
			break
		}
		live += theirs.Live
	}
	return true, replace(ctx, s, l.parts[from:at+1])
}

// size is about how many rows a partition has, and how many of them have an instance.
type size struct{ Rows, Live float64 }

func estimate(ctx context.Context, s *store.Store, p part) (size, error) {
	return store.InTx(ctx, s, pg.Read, func(tx *store.Tx) (size, error) {
		pages, err := pg.Value[float64](tx, `SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::float8`, s.Schema+"."+p.name)
		if err != nil {
			return size{}, err
		}
		return pg.Get[size](tx, `
			SELECT count(*) / $3::float8 AS rows, count(*) FILTER (WHERE EXISTS (SELECT FROM {s}.process_instance WHERE id = l.instance_id OFFSET 0)) / $3::float8 AS live
			FROM {s}.process_step_log l TABLESAMPLE SYSTEM ($3::float8 * 100) WHERE instance_id >= $1 AND instance_id < $2`,
			p.From, p.To, samplePages/max(pages, samplePages))
	})
}

// deleteOrphans deletes the rows that have no instance, and makes the partition one that pruning deletes from.
func deleteOrphans(ctx context.Context, s *store.Store, p part) error {
	// This waits for the prunings that are leaving rows in it. With a due time in the past, later ones leave none.
	err := alter(ctx, s, func(_ *store.Tx, next *script) error {
		next.setDue(p, time.Unix(0, 0))
		return nil
	})
	for after := ""; err == nil && after != p.To; {
		from := after
		after, err = batch(ctx, s, func(tx *store.Tx) (string, error) { return deleteSomeOrphans(tx, p, from) })
	}
	if err != nil {
		return err
	}
	return alter(ctx, s, func(_ *store.Tx, next *script) error {
		next.comment(p.name, "")
		return nil
	})
}

// deleteSomeOrphans goes on after an instance, or from the start for "". It returns where to go on, or p.To at the end.
func deleteSomeOrphans(tx *store.Tx, p part, after string) (string, error) {
	page, err := pg.Select[struct {
		ID   string
		Gone bool
	}](tx, `
		SELECT instance_id AS id, NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = instance_id OFFSET 0) AS gone FROM (
			SELECT DISTINCT instance_id FROM (
				SELECT instance_id FROM {s}.process_step_log WHERE instance_id >= $1 AND instance_id < $2 AND instance_id::text <> $3 ORDER BY 1 LIMIT $4) entries
		) instances ORDER BY 1`, max(p.From, after), p.To, after, deleteRows/2)
	if err != nil || len(page) == 0 {
		return p.To, err
	}
	var gone []string
	for _, instance := range page {
		if instance.Gone {
			gone = append(gone, instance.ID)
		}
	}
	if more, err := DeleteRows(tx, gone); err != nil || more {
		return after, err
	}
	return page[len(page)-1].ID, nil
}
