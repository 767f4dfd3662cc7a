package sweeper

import (
	"context"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
)

// forest is whole trees, by depth: the roots first.
type forest [][]sweep.PruneTarget

func (f *forest) add(tree forest) {
	for depth, level := range tree {
		if depth == len(*f) {
			*f = append(*f, nil)
		}
		(*f)[depth] = append((*f)[depth], level...)
	}
}

func (f forest) size() (n int) {
	for _, level := range f {
		n += len(level)
	}
	return n
}

// pruneInstances goes by root, because a finished child may be reopened until its root has ended.
func (w *pass) pruneInstances(ctx context.Context) error {
	expiry, size := w.store.Clock.Now().Add(-w.config.Retention), w.config.BatchSize
	for last := (sweep.PruneCandidate{}); ; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.PruneCandidate, error) { return sweep.Expired(tx, expiry, after, size) })
		if err != nil {
			return err
		}
		var doomed forest
		for n, root := range page {
			if last = root; root.Root {
				tree, err := w.gather(ctx, root, expiry)
				if err != nil {
					return err
				}
				doomed.add(tree)
			}
			if doomed.size() >= size || n == len(page)-1 {
				if err := w.fell(ctx, doomed); err != nil {
					return err
				}
				doomed = nil
			}
		}
		if len(page) < size {
			return nil
		}
	}
}

// gather returns a root's tree, or nil if any of it must stay.
func (w *pass) gather(ctx context.Context, root sweep.PruneCandidate, expiry machine.Time) (forest, error) {
	var tree forest
	for level := []sweep.PruneCandidate{root}; len(level) > 0; {
		var members []sweep.PruneTarget
		var below []sweep.PruneCandidate
		for _, member := range level {
			if member.Unsent || !member.Expired {
				detail := "a child of it is live, or finished too recently"
				if member.Unsent {
					detail = "a subscriber has yet to handle its events"
				}
				w.found(Finding{Kind: Retained, InstanceID: root.ID, BusinessKey: root.Key, Process: root.Process, Detail: detail})
				return nil, nil
			}
			members = append(members, sweep.PruneTarget{ID: member.ID, Revision: member.Revision, Root: root.ID, RootRevision: root.Revision})
			children, err := w.childrenOf(ctx, member, expiry)
			if err != nil {
				return nil, err
			}
			below = append(below, children...)
		}
		tree, level = append(tree, members), below
	}
	return tree, nil
}

func (w *pass) childrenOf(ctx context.Context, parent sweep.PruneCandidate, expiry machine.Time) (children []sweep.PruneCandidate, _ error) {
	size := w.config.BatchSize
	for more := parent.HasChildren; more; {
		var after sweep.PruneCandidate
		if len(children) > 0 {
			after = children[len(children)-1]
		}
		page, err := batch(ctx, w, func(tx *store.Tx) ([]sweep.PruneCandidate, error) {
			return sweep.ChildrenToPrune(tx, expiry, parent.ID, after, size)
		})
		if err != nil {
			return nil, err
		}
		children, more = append(children, page...), len(page) == size
	}
	return children, nil
}

// fell deletes from the leaves up, so that an interruption leaves a root for the next sweep to find.
func (w *pass) fell(ctx context.Context, doomed forest) error {
	if w.dryRun {
		w.report.count(Pruned, doomed.size())
		return nil
	}
	if err := w.archive(ctx, doomed); err != nil {
		return err
	}
	for _, level := range slices.Backward(doomed) {
		for some := range slices.Chunk(level, w.config.BatchSize) {
			for more := true; more; {
				pruned, err := batch(ctx, w, func(tx *store.Tx) (sweep.Pruned, error) {
					return sweep.Prune(tx, some, sweep.PruneOptions{Whole: w.config.Archive != nil, Partitioned: w.partitioned})
				})
				if err != nil {
					return err
				}
				w.report.count(Pruned, pruned.Instances)
				more = pruned.More
			}
		}
	}
	return nil
}
