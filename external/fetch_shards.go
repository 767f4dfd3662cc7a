package external

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/task"
	"github.com/steptable/steptable/internal/task/camunda"
	"github.com/steptable/steptable/internal/tenant"
)

// from locks work for the worker. Each shard has a transaction of its own, so that one which fails holds back no other's work.
func (f *fetch) from(ctx context.Context, s *store.Store) ([]camunda.Task, error) {
	shards := s.Within(tenant.ScopeOf(ctx), "")
	shares := map[*store.Store]int{shards[0]: f.limit}
	var err error
	if len(shards) > 1 {
		shares, err = f.share(ctx, s, shards)
	}
	tasks := []camunda.Task{}
	for shard, limit := range shares {
		some, failure := store.InTx(ctx, shard, pg.Write, func(tx *store.Tx) ([]camunda.Task, error) { return f.lock(tx, limit) })
		if err = cmp.Or(err, failure); failure == nil {
			tasks = append(tasks, some...)
		}
	}
	if len(tasks) > 0 {
		return tasks, nil // they are locked, so the worker must have them
	}
	return tasks, err
}

// share looks at the head of each shard's queues, and says how much to take from each, in the
// order of one schema: tenants at random, and then the most urgent and the oldest.
func (f *fetch) share(ctx context.Context, s *store.Store, shards []*store.Store) (map[*store.Store]int, error) {
	var heads []*task.Ready
	var lost []error
	for _, shard := range shards {
		some, err := store.InTx(ctx, shard, pg.Write, func(tx *store.Tx) ([]*task.Ready, error) { return task.LockReady(tx.Tx, f.wants, f.limit) })
		if pg.Lost(err) {
			lost = append(lost, err)
		} else if err != nil {
			return nil, err
		}
		heads = append(heads, some...)
	}
	if len(lost) == len(shards) {
		return nil, lost[0]
	}
	seed := maphash.MakeSeed()
	slices.SortFunc(heads, func(a, b *task.Ready) int {
		return cmp.Or(cmp.Compare(maphash.String(seed, tenant.Of(a.Key)), maphash.String(seed, tenant.Of(b.Key))), cmp.Compare(b.Priority, a.Priority), a.Opened.Compare(b.Opened))
	})
	shares := map[*store.Store]int{}
	for _, head := range heads[:min(len(heads), f.limit)] {
		shares[s.ForID(head.InstanceID)]++
	}
	return shares, nil
}
