package orchestrator

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/steptable/steptable/internal/machine/migration"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/repair"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/text"
)

// Migration moves live instances to another version of their process. Timers,
// pauses, undo lists and idempotency keys carry over; see docs/repairs.md.
type Migration struct {
	// Filter chooses the instances, and must name the Process. Without a
	// Version, it takes those of every version but To.
	Filter Filter `json:"filter"`
	// To is the version to move to. The default is the one that new instances start on.
	To int `json:"to,omitempty"`
	// Mapping gives the new names of steps and timers. The rest keep theirs.
	Mapping map[string]string `json:"mapping,omitempty"`
	// DryRun changes nothing, and reports what would happen to each instance.
	DryRun bool `json:"dry_run,omitempty"`
	// BatchSize is how many instances move in one transaction: at most 1,000, and 100 by default.
	BatchSize int `json:"batch_size,omitempty"`
	// Actor and Reason go in each history. A dry run needs neither.
	Actor  string `json:"actor"`
	Reason string `json:"reason"`
}

// Migrate carries out a migration. An instance that cannot move stays as it is,
// and progress, which may be nil, is told why. After an error, the batches that
// committed stay, and calling again does the rest.
func (e *Engine) Migrate(ctx context.Context, m Migration, progress Progress) (Tally, error) {
	by, err := operator(m.Actor, m.Reason)
	if err != nil && !m.DryRun {
		return Tally{}, err
	}
	if err := m.check(); err != nil {
		return Tally{}, err
	}
	m.Filter.Live, m.Mapping = true, maps.Clone(m.Mapping)
	to, err := store.FromAny(ctx, e.store, pg.Write, m.target)
	if err != nil {
		return Tally{}, err
	}
	return e.changeAll(ctx, bulk{
		filter: m.Filter, batch: cmp.Or(m.BatchSize, defaultBatch), dryRun: m.DryRun, progress: progress,
		except: func(i Instance) bool { return i.ProcessVersion == to.Number },
		decide: func(l *store.Locked) (*store.Write, error) { return repair.Migrate(l, by, to, m.Mapping) },
	})
}

func (m *Migration) check() error {
	if m.BatchSize < 0 || m.BatchSize > maxPage {
		return text.Invalid("a batch holds from 1 to %d instances, not %d", maxPage, m.BatchSize)
	}
	_, err := m.Filter.checked()
	return cmp.Or(text.CheckName("the name of the process to migrate", m.Filter.Process), err)
}

// target returns the version to move to, having checked the mapping against both sides.
func (m *Migration) target(tx *store.Tx) (*store.Version, error) {
	to, err := tx.Current(m.Filter.Process)
	if err == nil && m.To != 0 {
		to, err = tx.Version(store.VersionID{Process: m.Filter.Process, Number: m.To})
	}
	if err != nil {
		return nil, err
	}
	if to.Number == m.Filter.Version {
		return nil, text.Invalid("version %d is both the source and the target; deploy the new version first, or name another", to.Number)
	}
	if err := (migration.Migration{To: to.Graph, Names: m.Mapping}).CheckTargets(); err != nil {
		return nil, err
	}
	if err := m.checkSources(tx, to); err != nil || m.DryRun {
		return to, err
	}
	return to, tx.Keep(to) // from the sweeper, while it has no instances yet
}

// checkSources refuses a mapping from a name that no source version has, which is a typing error.
func (m *Migration) checkSources(tx *store.Tx, to *store.Version) error {
	ids, err := tx.VersionIDs()
	if err != nil {
		return err
	}
	unknown := slices.Sorted(maps.Keys(m.Mapping))
	for _, id := range ids {
		if len(unknown) == 0 || id.Process != to.Process || id == to.VersionID || m.Filter.Version != 0 && id.Number != m.Filter.Version {
			continue
		}
		if from, err := tx.Version(id); err == nil {
			unknown = slices.DeleteFunc(unknown, func(name string) bool { return migration.HasName(from.Graph, name) })
		} else if !store.Unreadable(err) {
			return err
		}
	}
	if len(unknown) > 0 {
		return text.Invalid("%q is mapped, but no version to migrate from has such a step or timer", unknown[0])
	}
	return nil
}
