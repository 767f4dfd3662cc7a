package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/cronspec"
	"github.com/steptable/steptable/internal/machine"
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

// FireSchedules starts what is due. A schedule that fails keeps its slot, and does not hold up the others.
func FireSchedules(ctx context.Context, s *Store) (Fired, error) {
	slots, err := Read(ctx, s, func(tx *Tx) ([]scheduleSlot, error) {
		if _, err := tx.Now(); err != nil {
			return nil, err
		}
		return Select[scheduleSlot](tx, `
			SELECT process, name, next_run_at FROM {s}.process_schedule
			WHERE next_run_at <= (SELECT coalesce(min(next_run_at), 'infinity') FROM {s}.process_schedule WHERE next_run_at > {now})
			ORDER BY next_run_at`)
	})
	var total Fired
	errs := []error{err}
	for _, slot := range slots {
		fired := Fired{Next: machine.TimeOf(slot.At)}
		for fired.Next != 0 && fired.Next <= s.Clock.Now() && ctx.Err() == nil {
			if fired, err = InTx(ctx, s, func(tx *Tx) (Fired, error) { return tx.fire(slot) }); err != nil {
				fired, errs = Fired{}, append(errs, fmt.Errorf("schedule %q of process %q: %w", slot.Name, slot.Process, err))
				_ = Do(ctx, s, noteFailure(slot, err)) // the caller has the error either way
			}
			total.Started += fired.Started
		}
		if fired.Next != 0 && (total.Next == 0 || fired.Next < total.Next) {
			total.Next = fired.Next
		}
	}
	return total, errors.Join(errs...)
}

func noteFailure(slot scheduleSlot, cause error) func(*Tx) error {
	return func(tx *Tx) error { return tx.noteSchedule(slot, "cannot start: "+cause.Error()) }
}

func (tx *Tx) noteSchedule(slot scheduleSlot, note string) error {
	_, err := tx.Exec(`UPDATE {s}.process_schedule SET note = $3 WHERE process = $1 AND name = $2 AND note IS DISTINCT FROM $3`, slot.Process, slot.Name, text.Clean(note))
	return err
}

// fire starts a schedule's instances and moves it on in one transaction, so
// each slot runs once. Next is zero if the schedule is not ours to move.
func (tx *Tx) fire(slot scheduleSlot) (Fired, error) {
	s, err := Get[Schedule](tx, selectSchedules+`WHERE process = $1 AND name = $2 FOR UPDATE SKIP LOCKED`, slot.Process, slot.Name)
	if errors.Is(err, ErrNotFound) {
		return Fired{}, nil
	}
	if err != nil {
		return Fired{}, err
	}
	now := tx.store.Clock.Now().Std()
	if s.NextRunAt.After(now) {
		return Fired{Next: machine.TimeOf(s.NextRunAt)}, nil
	}
	spec, err := s.check()
	if err != nil {
		return Fired{}, err
	}
	busy, err := tx.stillRunning(s)
	if err != nil {
		return Fired{}, err
	}
	if busy && s.Overlap == OverlapWait {
		return Fired{}, tx.noteSchedule(slot, "waiting for the last run to end")
	}
	slots := s.dueSlots(spec, now)
	last := slots[len(slots)-1]
	switch s.Note = ""; {
	case busy:
		s.Skipped, s.Note, slots = s.Skipped+1, fmt.Sprintf("skipped %s, because the last run had not ended", last.Format(time.RFC3339)), nil
	case s.Missed == MissedSkip && now.Sub(last) > missedAfter:
		s.Skipped, s.Note, slots = s.Skipped+1, fmt.Sprintf("skipped %s, because it was over a minute late", last.Format(time.RFC3339)), nil
	default:
		if s.LastInstanceID, err = tx.startSlots(s, slots); err != nil {
			return Fired{}, err
		}
		s.LastRunAt.Time, s.LastRunAt.Valid = last, true
	}
	fired := Fired{Started: len(slots), Next: machine.TimeOf(spec.Next(last))}
	_, err = tx.Exec(`
		UPDATE {s}.process_schedule SET next_run_at = {at $3}, last_run_at = {at nullif($4::bigint, 0)}, last_instance_id = nullif($5, '')::uuid,
			skipped = $6, note = nullif($7, '') WHERE process = $1 AND name = $2`,
		s.Process, s.Name, fired.Next, timeOf(s.LastRunAt), s.LastInstanceID, s.Skipped, s.Note)
	return fired, err
}

// dueSlots returns at least one slot.
func (s *Schedule) dueSlots(spec cronspec.Spec, now time.Time) []time.Time {
	if s.Missed != MissedAll {
		return []time.Time{spec.Latest(s.NextRunAt, now)}
	}
	var slots []time.Time
	for at := s.NextRunAt.UTC(); !at.After(now) && len(slots) < slotsAtOnce; at = spec.Next(at) {
		if slots = append(slots, at); s.Overlap == OverlapWait {
			break
		}
	}
	return slots
}

// stillRunning reports whether the schedule minds overlap and its last instance, or what that handed over to, is live.
func (tx *Tx) stillRunning(s Schedule) (bool, error) {
	if s.Overlap == OverlapAllow || s.LastInstanceID == "" {
		return false, nil
	}
	return Value[bool](tx, `
		WITH RECURSIVE chain AS (
			SELECT successor_id, finished_at FROM {s}.process_instance WHERE id = $1
			UNION SELECT i.successor_id, i.finished_at FROM chain JOIN {s}.process_instance i ON i.id = chain.successor_id
		)
		SELECT EXISTS (SELECT FROM chain WHERE finished_at IS NULL)`, s.LastInstanceID)
}

// startSlots returns the id of the last slot's instance.
func (tx *Tx) startSlots(s Schedule, slots []time.Time) (string, error) {
	version, err := tx.Current(s.Process)
	if err != nil {
		return "", err
	}
	if s.Node != "" && version.Graph.Node(s.Node) == nil {
		return "", fmt.Errorf("the current version has no timer start %q; deploy one that has, or remove the schedule", s.Node)
	}
	starts := make([]Start, len(slots))
	for i, slot := range slots {
		starts[i] = Start{ID: NewID(), Key: s.Name + "@" + slot.Format(time.RFC3339), Payload: s.Payload}
	}
	started, err := tx.Start(Origin{Version: version, Node: s.Node, Detail: fmt.Sprintf("by schedule %q", s.Name)}, starts...)
	if err != nil {
		return "", err
	}
	return started[len(started)-1].ID, nil
}
