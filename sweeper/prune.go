package sweeper

import (
	"context"
	"slices"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
)

// forest is whole trees, by depth: the roots first.
type forest [][]store.PruneTarget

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
func (w *sweep) pruneInstances(ctx context.Context) error {
	expiry, size := w.store.Clock.Now().Add(-w.config.Retention), w.config.BatchSize
	for last := (store.PruneCandidate{}); ; {
		after := last
		page, err := batch(ctx, w, func(tx *store.Tx) ([]store.PruneCandidate, error) { return tx.Expired(expiry, after, size) })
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
func (w *sweep) gather(ctx context.Context, root store.PruneCandidate, expiry machine.Time) (forest, error) {
	var tree forest
	for level := []store.PruneCandidate{root}; len(level) > 0; {
		var members []store.PruneTarget
		var below []store.PruneCandidate
		for _, member := range level {
			if member.Unsent || !member.Expired {
				detail := "a child of it is live, or finished too recently"
				if member.Unsent {
					detail = "a subscriber has yet to handle its events"
				}
				w.found(Finding{Kind: Retained, InstanceID: root.ID, BusinessKey: root.Key, Process: root.Process, Detail: detail})
				return nil, nil
			}
			members = append(members, store.PruneTarget{ID: member.ID, Revision: member.Revision, Root: root.ID, RootRevision: root.Revision})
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

func (w *sweep) childrenOf(ctx context.Context, parent store.PruneCandidate, expiry machine.Time) (children []store.PruneCandidate, _ error) {
	size := w.config.BatchSize
	for more := parent.HasChildren; more; {
		var after store.PruneCandidate
		if len(children) > 0 {
			after = children[len(children)-1]
		}
		page, err := batch(ctx, w, func(tx *store.Tx) ([]store.PruneCandidate, error) {
			return tx.ChildrenToPrune(expiry, parent.ID, after, size)
		})
		if err != nil {
			return nil, err
		}
		children, more = append(children, page...), len(page) == size
	}
	return children, nil
}

// fell deletes from the leaves up, so that an interruption leaves a root for the next sweep to find.
func (w *sweep) fell(ctx context.Context, doomed forest) error {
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
				pruned, err := batch(ctx, w, func(tx *store.Tx) (store.Pruned, error) { return tx.Prune(some, w.config.Archive != nil) })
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
