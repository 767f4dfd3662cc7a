package sweeper

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/store/sweep"
)

const (
	// longestNap bounds how late a replica notices that another has changed the next slot.
	longestNap = 30 * time.Second
	// retryAfter follows an outage, or a slot that another replica is busy with.
	retryAfter = 2 * time.Second
	// abandonedAfter is how long a pruning may be due, with no replica running it, before
	// one without a retention concludes that none has one. SteptableSweeperLate waits longer.
	abandonedAfter = 15 * time.Minute
)

func turnOf(job Job) string { return "sweeper " + string(job) }

// Run sweeps on the schedules until ctx ends, and then returns nil. It waits out
// an outage of the database, and returns an error only if the tables are missing.
//
// Each slot runs on one replica. A sweep that is cut short is run again. Slots
// that pass while no replica is up make one sweep, as soon as one is; those that
// pass during a sweep are dropped.
func (s *Sweeper) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var jobs sync.WaitGroup
	// A replica does each job in one schema at a time.
	turns := map[Job]*sync.Mutex{}
	for s, j := range s.eachJob {
		turn := cmp.Or(turns[j.name], new(sync.Mutex))
		turns[j.name] = turn
		jobs.Go(func() { stop(s.keepSchedule(ctx, j, turn)) })
	}
	jobs.Wait()
	if err := context.Cause(ctx); errors.Is(err, pg.ErrSchema) {
		return err
	}
	return nil
}

func (s *Sweeper) keepSchedule(ctx context.Context, j job, turn *sync.Mutex) error {
	for began := false; ; {
		nap, err := s.sweepIfDue(ctx, j, turn)
		switch {
		case err == nil:
			began = true
		case !began && errors.Is(err, pg.ErrSchema):
			return err
		case ctx.Err() == nil:
			s.config.Logger.WarnContext(ctx, "steptable: cannot sweep; trying again", "job", j.name, "error", err)
			nap = retryAfter
		}
		if !pg.Pause(ctx, min(nap, longestNap)) {
			return nil
		}
	}
}

// sweepIfDue returns how long to wait before it is called again.
func (s *Sweeper) sweepIfDue(ctx context.Context, j job, turn *sync.Mutex) (time.Duration, error) {
	slot, err := s.nextSlot(ctx, j)
	if wait := slot.Sub(s.now()); err != nil || wait > 0 {
		return wait, err
	}
	turn.Lock()
	defer turn.Unlock()
	ours, err := store.WithNamedLease(ctx, s.store, turnOf(j.name), s.lease, func(ctx context.Context) error {
		// Another replica may have run the slot since we looked.
		if still, err := s.nextSlot(ctx, j); err != nil || !still.Equal(slot) {
			return err
		}
		report, err := s.perform(ctx, j, false)
		if ctx.Err() != nil || report.StartedAt.IsZero() {
			return errors.Join(ctx.Err(), err)
		}
		report.Slot = slot.UTC()
		s.log(ctx, report)
		return store.Do(ctx, s.store, pg.Write, func(tx *store.Tx) error {
			if err := sweep.AdvanceSweep(tx, string(j.name), slot, j.slots.Next(report.FinishedAt)); err != nil {
				return err
			}
			if s.config.Retention == 0 {
				if err := sweep.ForgetSweep(tx, string(Prune), turnOf(Prune), report.FinishedAt.Add(-abandonedAfter)); err != nil {
					return err
				}
			}
			return report.record(tx)
		})
	})
	if !ours {
		return min(retryAfter, j.slots.Next(s.now()).Sub(s.now())), err
	}
	return 0, err
}

func (s *Sweeper) nextSlot(ctx context.Context, j job) (time.Time, error) {
	return store.InTx(ctx, s.store, pg.Write, func(tx *store.Tx) (time.Time, error) {
		now, err := tx.Now()
		if err != nil {
			return time.Time{}, err
		}
		own := j.slots.Next(now.Std())
		slot, err := sweep.NextSweep(tx, string(j.name))
		if errors.Is(err, pg.ErrNotFound) || err == nil && slot.After(own) {
			return own, sweep.PlanSweep(tx, string(j.name), own)
		}
		return slot, err
	})
}

func (s *Sweeper) now() time.Time { return s.store.Clock.Now().Std() }

func (s *Sweeper) log(ctx context.Context, r Report) {
	level := slog.LevelDebug
	if r.Error != "" || r.Job == Patrol && len(r.Counts) > 0 {
		level = slog.LevelWarn
	} else if len(r.Counts) > 0 {
		level = slog.LevelInfo
	}
	attrs := []any{"job", r.Job, "examined", r.Examined, "found", r.Counts, "took", r.FinishedAt.Sub(r.StartedAt)}
	if r.Schema != "" {
		attrs = append(attrs, "schema", r.Schema)
	}
	if r.Error != "" {
		attrs = append(attrs, "error", r.Error)
	}
	s.config.Logger.Log(ctx, level, "steptable: swept", attrs...)
}
