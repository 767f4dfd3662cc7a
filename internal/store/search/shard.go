package search

import (
	"cmp"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// selectAll is pg.Select in each shard that the caller's scope reaches.
func selectAll[T any](tx *store.Tx, query string, args ...any) ([]T, error) {
	return store.Gather(tx, func(tx *store.Tx) ([]T, error) { return pg.Select[T](tx, query, args...) })
}

func sum(counts []int, err error) (total int, _ error) {
	for _, n := range counts {
		total += n
	}
	return total, err
}

// sumBy folds the rows that have the same key into the first of them.
func sumBy[T any, K comparable](rows []T, key func(T) K, count func(*T) *int) (sums []T) {
	places := map[K]int{}
	for _, row := range rows {
		if at, known := places[key(row)]; known {
			*count(&sums[at]) += *count(&row)
		} else {
			places[key(row)], sums = len(sums), append(sums, row)
		}
	}
	return sums
}

// shards returns those that can have a match.
func (f *Filter) shards(tx *store.Tx) []*store.Store {
	switch {
	case f.ParentID != "":
		return []*store.Store{tx.Store.ForID(f.ParentID)}
	case len(f.Keys) == 1:
		return tx.Store.Within(tx.Scope(), f.Keys[0])
	}
	return tx.Store.Within(tx.Scope(), "")
}

// Instances returns the ids of up to limit instances that match and follow the cursor.
// Every shard has the same order, so one cursor serves them all.
func Instances(tx *store.Tx, f Filter, after Cursor, limit int) (Found, error) {
	shards := f.shards(tx)
	parts, err := store.GatherFrom(tx, shards, func(tx *store.Tx) ([]Found, error) {
		found, err := instances(tx, f, after, limit, searchBudget/time.Duration(len(shards)))
		return []Found{found}, err
	})
	if err != nil || len(parts) == 1 {
		return pg.First(parts, err)
	}
	order := func(a, b Cursor) int { return cmp.Compare(b.ID, a.ID) }
	if f.walk() == walkPrefixSQL {
		order = func(a, b Cursor) int { return cmp.Or(cmp.Compare(a.Place, b.Place), cmp.Compare(b.ID, a.ID)) }
	}
	var matches, ends []Cursor
	for _, part := range parts {
		if matches = append(matches, part.cursors...); part.Next.ID != "" {
			ends = append(ends, part.Next)
		}
	}
	slices.SortFunc(matches, order)
	var found Found
	for i, all := 0, slices.Concat(matches, ends); f.walk() == walkAllSQL && i < len(all); i++ {
		// Here a place is where the walk may stop, and "" is nowhere.
		if i == 0 || all[i].Place < after.Place {
			after.Place = all[i].Place
		}
	}
	// Beyond the point where one shard stopped looking, the others' matches may not be the next.
	if len(ends) > 0 {
		found.Next = slices.MinFunc(ends, order)
		matches = slices.DeleteFunc(matches, func(c Cursor) bool { return order(c, found.Next) > 0 })
	}
	if len(matches) > limit {
		matches, found.Next = matches[:limit], matches[limit-1]
	}
	if f.walk() == walkAllSQL && found.Next.ID != "" {
		found.Next.Place = after.Place
	}
	for _, match := range matches {
		found.IDs = append(found.IDs, match.ID)
	}
	found.Partial = found.Next.ID != "" && len(matches) < limit
	return found, nil
}

// Count counts up to limit instances that match, and reports whether there may be more.
func Count(tx *store.Tx, f Filter, limit int) (total int, more bool, _ error) {
	shards := f.shards(tx)
	for _, shard := range shards {
		n, cut, err := count(tx.On(shard), f, limit, searchBudget/time.Duration(len(shards)))
		if total, more = total+n, more || cut; err != nil || total > limit {
			return min(total, limit), true, err
		}
	}
	return total, more, nil
}

// Records returns those of the instances that exist, in the order given and without payloads.
func Records(tx *store.Tx, ids []string) ([]store.Record, error) {
	places, byShard := map[string]int{}, map[*store.Store][]string{}
	for i, id := range ids {
		shard := tx.Store.ForID(id)
		places[id], byShard[shard] = i, append(byShard[shard], id)
	}
	var records []store.Record
	for shard, own := range byShard {
		some, err := pg.Select[store.Record](tx.On(shard), `
			SELECT `+store.RecordColumns+` FROM unnest($1::uuid[]) AS wanted(id), LATERAL (SELECT * FROM {s}.process_instance WHERE id = wanted.id OFFSET 0) i`, pg.Strings(own))
		if err != nil {
			return nil, err
		}
		records = append(records, some...)
	}
	slices.SortFunc(records, func(a, b store.Record) int { return places[a.ID] - places[b.ID] })
	return records, nil
}
