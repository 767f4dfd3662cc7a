package search

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// One schema lists its rows by id. Each shard counts ids for itself, so across shards the order
// is by time, id and shard, and the place in a list is one number that names a row and its shard.

// timeline is a table whose rows are listed, the latest first, across shards.
type timeline[T any] struct {
	// timeSQL gives the time of the row with the highest id up to $1.
	timeSQL string
	// read returns the first of a shard's rows that come before a time and an id.
	read  func(tx *store.Tx, at machine.Time, id int64) ([]T, error)
	place func(*T) (at time.Time, id *int64)
}

// before returns the rows that follow a place, with their ids turned into places. math.MaxInt64 is the start.
func (t timeline[T]) before(tx *store.Tx, place int64) ([]T, error) {
	shards := tx.Store.Shards()
	n := int64(len(shards))
	id, index, at := place/n, int(place%n), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	if place != math.MaxInt64 {
		var err error
		if at, err = pg.Value[time.Time](tx.On(shards[index]), t.timeSQL, id); errors.Is(err, pg.ErrNotFound) {
			return nil, nil // retention has come this far
		} else if err != nil {
			return nil, err
		}
	}
	all, err := store.Gather(tx, func(tx *store.Tx) ([]T, error) {
		bound := id
		if tx.Store.Index() < index {
			bound++
		}
		rows, err := t.read(tx, machine.TimeOf(at), bound)
		for i := range rows {
			_, id := t.place(&rows[i])
			*id = *id*n + int64(tx.Store.Index())
		}
		return rows, err
	})
	slices.SortFunc(all, func(a, b T) int {
		atA, idA := t.place(&a)
		atB, idB := t.place(&b)
		return cmp.Or(atB.Compare(atA), cmp.Compare(*idB, *idA))
	})
	return all, err
}
