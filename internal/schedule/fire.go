package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
	"github.com/steptable/steptable/internal/text"
)

const (
	// missedAfter is how late a slot must be for MissedSkip to drop it.
	missedAfter = time.Minute
	// slotsAtOnce is the most that one transaction starts for MissedAll.
	slotsAtOnce = 100
)

// Fired is what one pass over the schedules did.
type Fired struct {
	Started int
	// Next is the earliest slot that has yet to come, or zero.
	Next machine.Time
}

type scheduleSlot struct {
	Process, Name string
	At            time.Time `db:"next_run_at"`
}

// Fire starts what is due. A schedule that fails keeps its slot, and does not hold up the others.
func Fire(ctx context.Context, s *store.Store) (Fired, error) {
	slots, err := store.InTx(ctx, s, pg.Read, func(tx *store.Tx) ([]scheduleSlot, error) {
		if _, err := tx.Now(); err != nil {
			return nil, err
		}
		return pg.Select[scheduleSlot](tx, `
			SELECT process, name, next_run_at FROM {s}.process_schedule
			WHERE next_run_at <= (SELECT coalesce(min(next_run_at), 'infinity') FROM {s}.process_schedule WHERE next_run_at > {now})
			ORDER BY next_run_at`)
	})
	var total Fired
	errs := []error{err}
	for _, slot := range slots {
		fired := Fired{Next: machine.TimeOf(slot.At)}
		for fired.Next != 0 && fired.Next <= s.Clock.Now() && ctx.Err() == nil {
			if fired, err = store.InTx(ctx, s, pg.Write, func(tx *store.Tx) (Fired, error) { return fire(tx, slot) }); err != nil {
				fired, errs = Fired{}, append(errs, fmt.Errorf("schedule %s of process %q: %w", tenant.Quote(slot.Name), slot.Process, err))
				_ = store.Do(ctx, s, pg.Write, noteFailure(slot, err)) // the caller has the error either way
			}
			total.Started += fired.Started
		}
		if fired.Next != 0 && (total.Next == 0 || fired.Next < total.Next) {
			total.Next = fired.Next
		}
	}
	return total, errors.Join(errs...)
}

func noteFailure(slot scheduleSlot, cause error) func(*store.Tx) error {
	return func(tx *store.Tx) error { return noteSchedule(tx, slot, "cannot start: "+cause.Error()) }
}

func noteSchedule(tx *store.Tx, slot scheduleSlot, note string) error {
	_, err := tx.Exec(`UPDATE {s}.process_schedule SET note = $3 WHERE process = $1 AND name = $2 AND note IS DISTINCT FROM $3`, slot.Process, slot.Name, text.Clean(note))
	return err
}

// fire starts a schedule's instances and moves it on in one transaction, so
// each slot runs once. Next is zero if the schedule is not ours to move.
func fire(tx *store.Tx, slot scheduleSlot) (Fired, error) {
	s, err := pg.Get[Schedule](tx, selectSchedules+`WHERE process = $1 AND name = $2 FOR UPDATE SKIP LOCKED`, slot.Process, slot.Name)
	if errors.Is(err, pg.ErrNotFound) {
		return Fired{}, nil
	}
	if err != nil {
		return Fired{}, err
	}
	now := tx.Store.Clock.Now().Std()
	if s.NextRunAt.After(now) {
		return Fired{Next: machine.TimeOf(s.NextRunAt)}, nil
	}
	rules, err := s.rules(now)
	if err != nil {
		return Fired{}, err
	}
	busy := false
	if rules.overlap != OverlapAllow {
		if busy, err = stillRunning(tx, s); err != nil {
			return Fired{}, err
		}
	}
	if busy && rules.overlap == OverlapWait {
		return Fired{}, noteSchedule(tx, slot, "waiting for the last run to end")
	}
	slots := rules.due(s.NextRunAt)
	last := slots[len(slots)-1]
	next := rules.slots.Next(last)
	fired := Fired{Next: machine.TimeOf(next)}
	s.Note = ""
	switch {
	case busy:
		s.skip(last, "the last run had not ended")
	case rules.missed == MissedSkip && now.Sub(last) > missedAfter:
		s.skip(last, "it was over a minute late")
	default:
		if fired.Started, err = startSlots(tx, &s, slots); err != nil {
			return Fired{}, err
		}
	}
	_, err = tx.Exec(`
		UPDATE {s}.process_schedule SET next_run_at = {at $3}, last_run_at = {at nullif($4::bigint, 0)}, last_instance_id = nullif($5, '')::uuid,
			skipped = $6, note = nullif($7, ''), former = CASE WHEN $8 THEN NULL ELSE former END WHERE process = $1 AND name = $2`,
		s.Process, s.Name, fired.Next, pg.TimeOf(s.LastRunAt), s.LastInstanceID, s.Skipped, s.Note, next.After(rules.changedAt))
	return fired, err
}

func (s *Schedule) skip(slot time.Time, why string) {
	s.Skipped++
	s.Note = fmt.Sprintf("skipped %s, because %s", slot.Format(time.RFC3339), why)
}

// key is the business key of a slot's run.
func (s *Schedule) key(slot time.Time) string {
	return tenant.Key(tenant.Of(s.Name), tenant.Plain(s.Name)+"@"+slot.UTC().Format(time.RFC3339))
}

// stillRunning reports whether the schedule's last run is live.
//
// It goes by the key, which a hand-over keeps, since retention deletes a run's
// earlier generations. A schedule of another process may use the same key, so
// only the processes that the run has reached count. Where a successor has been
// deleted, its process has a later generation of the key.
func stillRunning(tx *store.Tx, s Schedule) (bool, error) {
	if !s.LastRunAt.Valid {
		return false, nil
	}
	return pg.Value[bool](tx, `
		WITH RECURSIVE keyed AS MATERIALIZED (
			SELECT process, generation, finished_at, successor_id IS NOT NULL AS handed_over,
				(SELECT process FROM {s}.process_instance WHERE id = i.successor_id) AS handed_to
			FROM {s}.process_instance i WHERE business_key = $3
		), hand_over AS MATERIALIZED (
			SELECT DISTINCT process, handed_to FROM keyed WHERE handed_over
		), continued AS MATERIALIZED (
			SELECT process FROM keyed GROUP BY process
			HAVING max(generation) > 1 AND NOT EXISTS (SELECT FROM {s}.process_schedule o WHERE o.process = keyed.process AND o.name = $2)
		), reached(process) AS (
			SELECT $1::text
			UNION
			SELECT coalesce(h.handed_to, c.process) FROM reached r JOIN hand_over h ON h.process = r.process LEFT JOIN continued c ON h.handed_to IS NULL
		)
		SELECT EXISTS (SELECT FROM keyed WHERE finished_at IS NULL AND process IN (SELECT process FROM reached))`,
		s.Process, s.Name, s.key(s.LastRunAt.Time))
}

// startSlots notes the last slot's run in s, and returns how many instances it created.
func startSlots(tx *store.Tx, s *Schedule, slots []time.Time) (created int, _ error) {
	version, err := tx.Current(s.Process)
	if err != nil {
		return 0, err
	}
	if s.Node != "" && version.Graph.Node(s.Node) == nil {
		return 0, fmt.Errorf("the current version has no timer start %q; deploy one that has, or remove the schedule", s.Node)
	}
	starts := make([]store.Start, len(slots))
	for i, slot := range slots {
		starts[i] = store.Start{ID: store.NewID(), Key: s.key(slot), Payload: s.Payload}
	}
	started, err := tx.Start(store.Origin{Version: version, Node: s.Node, Detail: fmt.Sprintf("by schedule %q", tenant.Plain(s.Name))}, starts...)
	if err != nil {
		return 0, err
	}
	for i, run := range started {
		if run.Created {
			created++
		} else {
			s.skip(slots[i], fmt.Sprintf("an instance with the key %q had already been started", tenant.Plain(starts[i].Key)))
		}
		s.LastInstanceID, s.LastRunAt.Time, s.LastRunAt.Valid = run.ID, slots[i], true
	}
	return created, nil
}
