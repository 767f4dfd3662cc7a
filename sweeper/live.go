package sweeper

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/steptable/steptable/internal/graph"
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
)

// A check looks at one live instance. It runs first on a plain read and, if it
// calls for a change, again under the instance's lock. Only that answer counts.
type check func(*exam, *store.Instance) ([]remedy, error)

var checks = []check{
	(*exam).expiredLease,
	(*exam).orphanedChild,
	(*exam).lostChildren,
	(*exam).stuckSteps,
	(*exam).lostWakeUp,
	(*exam).overdueWaits,
}

// remedy is a finding and what to do about it.
type remedy struct {
	Finding
	run    int
	events []machine.Event
}

func (r remedy) changes() bool { return !slices.Contains(reportOnly, r.Kind) }

// newRemedy is about one token, or the whole instance if t is nil.
func newRemedy(kind Kind, i *store.Instance, t *machine.Token, detail string, events ...machine.Event) remedy {
	r := remedy{Finding: Finding{Kind: kind, InstanceID: i.ID, BusinessKey: i.Key, Process: i.Process, ProcessVersion: i.Number, Detail: detail}, events: events}
	if t != nil {
		r.run, r.Step, r.Since = t.Run, t.Node, t.Since.Std()
	}
	return r
}

// exam is the checking of some instances within one transaction.
type exam struct {
	*Sweeper
	tx  *store.Tx
	now machine.Time
	// fates holds the parents that have ended or are gone.
	fates map[string]sweep.ParentStatus
}

func (s *Sweeper) newExam(tx *store.Tx, instances ...*store.Instance) (*exam, error) {
	e := &exam{Sweeper: s, tx: tx, now: s.store.Clock.Now(), fates: map[string]sweep.ParentStatus{}}
	var parents []string
	for _, i := range instances {
		if i.Parent.ID != "" {
			parents = append(parents, i.Parent.ID)
		}
	}
	if len(parents) == 0 {
		return e, nil
	}
	slices.Sort(parents)
	fates, err := sweep.ParentStatuses(tx, slices.Compact(parents), s.graceEnded())
	for _, fate := range fates {
		e.fates[fate.ID] = fate
	}
	return e, err
}

func (e *exam) diagnose(i *store.Instance) ([]remedy, error) {
	switch {
	case errors.Is(i.Unreadable, graph.ErrNewerFormat):
		return nil, nil // a newer binary's sweeper will see to it
	case i.Unreadable != nil:
		return []remedy{newRemedy(Unmendable, i, nil, i.Unreadable.Error())}, nil
	case i.Status == machine.StatusFailed && i.State.Summarize(i.Graph, e.now).Status != machine.StatusFailed:
		// Any write would set it running again, which only a person may decide.
		return []remedy{newRemedy(Unmendable, i, nil, "it was set aside as FAILED, though none of its steps is parked; see its last error")}, nil
	}
	var all []remedy
	for _, check := range checks {
		remedies, err := check(e, i)
		if err != nil {
			return nil, err
		}
		all = append(all, remedies...)
	}
	return all, nil
}

type livePage struct {
	instances []*store.Instance
	remedies  []remedy
}

// examineLive pages through every live instance, so those that it cannot help never hide the others.
func (w *pass) examineLive(ctx context.Context) error {
	for last := (*store.Instance)(nil); ; {
		s, after := w.Sweeper, last
		page, err := batch(ctx, w, func(tx *store.Tx) (livePage, error) { return s.readLive(tx, after) })
		if err != nil {
			return err
		}
		for _, i := range page.instances {
			w.live[i.VersionID]++
			last = i
		}
		w.report.Examined += len(page.instances)
		if err := w.mend(ctx, page.remedies, s.rediagnose); err != nil || len(page.instances) < w.config.BatchSize {
			return err
		}
	}
}

func (s *Sweeper) readLive(tx *store.Tx, after *store.Instance) (page livePage, err error) {
	now, err := tx.Now()
	if err != nil {
		return page, err
	}
	if page.instances, err = sweep.LiveAfter(tx, after, s.config.BatchSize); err != nil {
		return page, err
	}
	e, err := s.newExam(tx, page.instances...)
	if err != nil {
		return page, err
	}
	e.now = now
	for _, i := range page.instances {
		remedies, err := e.diagnose(i)
		if err != nil {
			return page, err
		}
		page.remedies = append(page.remedies, remedies...)
	}
	return page, nil
}

func (s *Sweeper) rediagnose(l *store.Locked) ([]remedy, error) {
	if l.Status.Final() || l.HasMail() {
		return nil, nil // what the mail does comes first; the next sweep looks again
	}
	e, err := s.newExam(l.Tx, l.Instance)
	if err != nil {
		return nil, err
	}
	return e.diagnose(l.Instance)
}

// mend reports the suspicions that call for no change. For the others it locks
// the instance, and applies and reports whatever confirm then finds.
func (w *pass) mend(ctx context.Context, suspicions []remedy, confirm func(*store.Locked) ([]remedy, error)) error {
	var ids []string
	suspects := map[string]Finding{}
	for _, r := range suspicions {
		if w.dryRun || !r.changes() {
			w.found(r.Finding)
		} else if _, known := suspects[r.InstanceID]; !known {
			ids, suspects[r.InstanceID] = append(ids, r.InstanceID), r.Finding
		}
	}
	if len(ids) == 0 {
		return nil
	}
	var applied sync.Map // *store.Write → []remedy
	changed, err := store.ChangeMany(ctx, w.store, ids, func(l *store.Locked) (*store.Write, error) {
		remedies, err := confirm(l)
		if remedies = slices.DeleteFunc(remedies, func(r remedy) bool { return !r.changes() }); err != nil || len(remedies) == 0 {
			return nil, err
		}
		write, err := plan(l, remedies)
		applied.Store(write, remedies)
		return write, err
	})
	if err != nil {
		return err
	}
	for _, write := range changed.Writes {
		remedies, _ := applied.Load(write)
		for _, r := range remedies.([]remedy) {
			w.found(r.Finding)
		}
	}
	for _, id := range ids {
		if err := changed.Failed[id]; err != nil && !errors.Is(err, pg.ErrBusy) && !errors.Is(err, graph.ErrNewerFormat) {
			f := suspects[id]
			f.Kind, f.Detail = Unmendable, "cannot mend "+string(f.Kind)+": "+err.Error()
			w.found(f)
		}
	}
	return nil
}

func plan(l *store.Locked, remedies []remedy) (*store.Write, error) {
	var events []machine.Event
	for _, r := range remedies {
		events = append(append(events, machine.Repaired{Run: r.run, Detail: r.Detail}), r.events...)
	}
	write, err := l.Plan(events...)
	if err == nil && slices.ContainsFunc(remedies, func(r remedy) bool { return r.Kind == ExpiredLease }) {
		write.Release(0)
	}
	return write, err
}
