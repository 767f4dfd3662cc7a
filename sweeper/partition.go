package sweeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/partition"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

// PartitionLog partitions the history by when instances started, with a table
// for each span of time, such as a day. From then on sweeps make partitions
// ahead and drop the expired ones, instead of deleting their rows one by one.
//
// It runs beside working replicas, and reads the existing log once. It needs the
// role that owns the tables, and so does the sweeper afterwards. Call it again
// after an interruption, or to change the span of future partitions.
//
// The history of a deleted instance then stays in the table for up to two spans.
func (s *Sweeper) PartitionLog(ctx context.Context, span time.Duration) error {
	if span < time.Second || span > 366*24*time.Hour || span%time.Second != 0 {
		return text.Invalid("the span is %s; choose whole seconds, up to a year, such as 24h", span)
	}
	if tenant.ScopeOf(ctx) != nil {
		return fmt.Errorf("%w: the log is that of all tenants and processes", tenant.ErrNotAllowed)
	}
	if err := s.store.CheckSchema(ctx); err != nil {
		return err
	}
	for _, shard := range s.store.Shards() {
		if _, err := store.InTx(ctx, shard, pg.Read, (*store.Tx).Now); err != nil {
			return err
		}
		if err := partition.Convert(ctx, shard, span); err != nil {
			return err
		}
	}
	return nil
}

// addPartitions also drops those that are due, if no pruning will: the retention may have been removed.
func (w *pass) addPartitions(ctx context.Context) error {
	if w.dryRun {
		return nil
	}
	partitioned, err := partition.Extend(ctx, w.store)
	if partitioned && w.config.Retention == 0 {
		err = errors.Join(err, w.dropPartitions(ctx, time.Time{}))
	}
	return err
}

// pruneWithPartitions is pruneInstances, and for a partitioned log all that goes with it.
func (w *pass) pruneWithPartitions(ctx context.Context) error {
	if w.dryRun {
		return w.pruneInstances(ctx)
	}
	expiry := w.now().Add(-w.config.Retention)
	var dueErr error
	w.partitioned, dueErr = partition.SetDue(ctx, w.store, expiry)
	err := errors.Join(dueErr, w.pruneInstances(ctx))
	if w.partitioned {
		err = errors.Join(err, w.dropPartitions(ctx, expiry))
	}
	return err
}

func (w *pass) dropPartitions(ctx context.Context, expiry time.Time) error {
	dropped, err := partition.Drop(ctx, w.store, expiry)
	w.report.count(DroppedPartition, dropped)
	return err
}
