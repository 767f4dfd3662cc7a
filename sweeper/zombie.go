package sweeper

import (
	"cmp"
	"context"
	"fmt"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
	"github.com/steptable/steptable/internal/worker"
)

func (e *exam) lostWakeUp(i *store.Instance) ([]remedy, error) {
	if i.Lease != "" || len(i.State.OpenAttempts()) > 0 {
		return nil, nil
	}
	summary := i.State.Summarize(i.Graph, e.now)
	lost := summary.Due != 0 && (i.NextAttempt == 0 || i.NextAttempt > max(summary.Due, e.now).Add(e.config.Grace))
	if !lost && i.NextAttempt == 0 {
		// Nothing is due, so the machine should have nothing to do either.
		_, effects, err := machine.Apply(i.Graph, i.State, e.now)
		lost = err == nil && (len(effects.Log) > 0 || effects.ReachesOtherTables()) || summary.Status.Final()
	}
	if !lost {
		return nil, nil
	}
	return []remedy{newRemedy(LostWakeUp, i, nil, "nothing would have woken it in time, so its wake-up is worked out again")}, nil
}

func (e *exam) lostChildren(i *store.Instance) (remedies []remedy, _ error) {
	for _, t := range i.State.Tokens {
		if t.ChildRun() == 0 {
			continue
		}
		census, settled, err := sweep.TallyChildren(e.tx, i, t.ChildRun())
		if err != nil {
			return nil, err
		}
		if fault := census.Fault(t); settled && fault != "" {
			remedies = append(remedies, newRemedy(LostChild, i, t, fault+", so it goes by their rows", census))
		}
	}
	return remedies, nil
}

func (e *exam) stuckSteps(i *store.Instance) (remedies []remedy, _ error) {
	limit := cmp.Or(i.Graph.StuckAfter, e.config.StuckAfter)
	for _, t := range i.State.Tokens {
		if limit < 0 || !i.State.Retrying(t) || e.now.Sub(t.Since) <= limit {
			continue
		}
		// The time that it spent parked or paused is not held against it.
		revived, err := sweep.LastRevived(e.tx, i.ID)
		switch {
		case err != nil:
			return nil, err
		case e.now.Sub(revived) <= limit:
		case t.ForcedAt <= revived:
			remedies = append(remedies, newRemedy(StuckRetried, i, t,
				fmt.Sprintf("it has been on this step for over %v, so it gets one more try", limit), machine.ForceRetry{Run: t.Run}))
		case t.Due > t.ForcedAt: // or else no worker has made that try yet
			remedies = append(remedies, newRemedy(StuckParked, i, t,
				"one more try did not finish this step, so it is parked", machine.GiveUp{Run: t.Run, Limit: limit}))
		}
	}
	return remedies, nil
}

func (e *exam) overdueWaits(i *store.Instance) (remedies []remedy, _ error) {
	for _, t := range i.State.Overdue(i.Graph, e.now) {
		remedies = append(remedies, newRemedy(Overdue, i, t, fmt.Sprintf("it has waited for over %v", i.Graph.Node(t.Node).Overdue)))
	}
	return remedies, nil
}

func (w *pass) deliverMail(ctx context.Context) error {
	const detail = "no worker had delivered its messages, so they are delivered now"
	before, size := w.graceEnded(), w.config.BatchSize
	for last, more := store.FirstID, true; more; {
		after := last
		records, err := batch(ctx, w, func(tx *store.Tx) ([]store.Record, error) { return sweep.WithOldMail(tx, after, before, size) })
		if err != nil {
			return err
		}
		var suspicions []remedy
		for _, r := range records {
			suspicions = append(suspicions, remedy{Finding: Finding{
				Kind: UndeliveredMail, InstanceID: r.ID, BusinessKey: r.Key, Process: r.Process, ProcessVersion: r.Version, Detail: detail,
			}})
			last = r.ID
		}
		err = w.mend(ctx, suspicions, func(l *store.Locked) ([]remedy, error) {
			if !l.HasMail() || l.Status.Final() {
				return nil, nil
			}
			return []remedy{newRemedy(UndeliveredMail, l.Instance, nil, detail)}, nil
		})
		if err != nil {
			return err
		}
		more = len(records) == size
	}
	if w.dryRun {
		return nil
	}
	// What is left is recent, or for instances that have ended, handed over or gone.
	_, err := worker.Deliver(ctx, w.store)
	return err
}
