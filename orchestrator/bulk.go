package orchestrator

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/search"
	"github.com/steptable/steptable/internal/text"
)

const defaultBatch = 100

// Tally counts the instances that a bulk change has dealt with.
type Tally struct {
	// Changed were changed or, in a dry run, can be. Refused were left as they are.
	Changed int `json:"changed"`
	Refused int `json:"refused"`
}

// Progress is told of each instance, as it was found, once its batch has
// committed. refusal is nil if it was changed, and otherwise says why not.
type Progress func(instance Instance, refusal error)

// RepairAll applies a repair to every live instance that matches or, for
// [ActionRunAgain], every one that matches. [Engine.Count] gives a preview.
//
// Instead of a revision, each instance must still match when its turn comes. A
// refusal does not stop the rest. After an error, the batches that committed
// stay. progress may be nil.
func (e *Engine) RepairAll(ctx context.Context, filter Filter, repair Repair, progress Progress) (Tally, error) {
	decide, err := e.deciderOf(repair)
	if len(filter.Statuses) == 0 {
		filter.Statuses = nil
	}
	switch {
	case err != nil:
		return Tally{}, err
	case reflect.ValueOf(filter).IsZero():
		return Tally{}, text.Invalid("the filter is empty; to repair every live instance, say so with Live")
	case repair.Revision > 0:
		return Tally{}, text.Invalid("a revision belongs to one instance; leave it out of a bulk repair")
	case len(repair.Payload) > 0:
		return Tally{}, text.Invalid("a whole payload belongs to one instance; give a bulk repair a patch")
	}
	filter.Live = filter.Live || repair.Action != ActionRunAgain
	return e.changeAll(ctx, bulk{filter: filter, batch: defaultBatch, decide: decide, progress: progress})
}

// bulk is one change to many instances.
type bulk struct {
	filter Filter
	// except passes over instances in silence.
	except   func(Instance) bool
	batch    int
	decide   store.Decide
	dryRun   bool
	progress Progress
}

// errPossible stands in for the write that a dry run does not make.
var errPossible = errors.New("possible")

func (e *Engine) changeAll(ctx context.Context, b bulk) (Tally, error) {
	var tally Tally
	decide, err := b.guarded()
	if err != nil {
		return tally, err
	}
	for after := ""; ; {
		page, err := e.List(ctx, b.filter, after, b.batch)
		if err != nil {
			return tally, err
		}
		if b.except != nil {
			page.Instances = slices.DeleteFunc(page.Instances, b.except)
		}
		verdicts, err := e.changeBatch(ctx, page.Instances, decide)
		for _, instance := range page.Instances {
			refusal, reached := verdicts[instance.ID]
			switch {
			case !reached:
				continue
			case refusal == nil || errors.Is(refusal, errPossible):
				tally.Changed, refusal = tally.Changed+1, nil
			default:
				tally.Refused++
			}
			if b.progress != nil {
				b.progress(instance, refusal)
			}
		}
		if after = page.Next; err != nil || after == "" {
			return tally, err
		}
	}
}

// guarded is decide for an instance that still matches under its lock.
func (b bulk) guarded() (store.Decide, error) {
	filter, err := b.filter.checked()
	return func(l *store.Locked) (*store.Write, error) {
		if matches, err := search.Matches(l, filter); err != nil {
			return nil, err
		} else if !matches {
			return nil, ErrChanged
		}
		w, err := b.decide(l)
		if err == nil && b.dryRun {
			return nil, errPossible
		}
		return w, err
	}, err
}

// changeBatch returns a verdict for each instance that it reached: nil, or why it was left.
func (e *Engine) changeBatch(ctx context.Context, instances []Instance, decide store.Decide) (map[string]error, error) {
	verdicts := make(map[string]error, len(instances))
	for shard, ids := range e.idsByShard(instances) {
		if err := changeEach(ctx, shard, ids, decide, verdicts); err != nil {
			return verdicts, err
		}
	}
	return verdicts, nil
}

func (e *Engine) idsByShard(instances []Instance) map[*store.Store][]string {
	ids := map[*store.Store][]string{}
	for _, instance := range instances {
		shard := e.store.ForID(instance.ID)
		ids[shard] = append(ids[shard], instance.ID)
	}
	return ids
}

func changeEach(ctx context.Context, s *store.Store, ids []string, decide store.Decide, verdicts map[string]error) error {
	changed, err := store.ChangeMany(ctx, s, ids, decide)
	if err != nil {
		return err
	}
	for _, w := range changed.Writes {
		verdicts[w.Before.ID] = nil
	}
	maps.Copy(verdicts, changed.Failed)
	for _, id := range ids {
		if _, reached := verdicts[id]; reached {
			continue
		}
		// The batch passed over it because it was locked. Alone, it can wait.
		_, err := store.Change(ctx, s, id, decide)
		if err != nil && !isAboutInstance(err) {
			return err
		}
		verdicts[id] = err
	}
	return nil
}

func isAboutInstance(err error) bool {
	return store.Unreadable(err) || pg.Unstorable(err) ||
		slices.ContainsFunc([]error{errPossible, ErrChanged, ErrRefused, ErrFinished, ErrBusy, ErrInvalid, ErrTooLarge}, func(target error) bool { return errors.Is(err, target) })
}
