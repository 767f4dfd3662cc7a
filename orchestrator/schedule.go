package orchestrator

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/schedule"
	"github.com/steptable/steptable/internal/store"
	"github.com/steptable/steptable/internal/tenant"
)

// Missed says what a schedule does about slots that passed while no engine was running.
type Missed string

// The rules for missed slots.
const (
	// MissedLatest starts one instance, for the latest of them. It is the default.
	MissedLatest Missed = schedule.MissedLatest
	// MissedAll starts one for each, oldest first.
	MissedAll Missed = schedule.MissedAll
	// MissedSkip starts none for a slot that is over a minute late.
	MissedSkip Missed = schedule.MissedSkip
)

// Overlap says what a schedule does when its last instance has not ended. A parked one has not.
type Overlap string

// The rules for overlap.
const (
	// OverlapAllow starts another beside it. It is the default.
	OverlapAllow Overlap = schedule.OverlapAllow
	// OverlapSkip drops the slot.
	OverlapSkip Overlap = schedule.OverlapSkip
	// OverlapWait holds the slot until it ends. The rule for missed slots then applies.
	OverlapWait Overlap = schedule.OverlapWait
)

// Schedule starts a process once for each slot of a cron expression, however
// many replicas run. The business key is the name and the slot in UTC, such as
// "nightly@2030-01-31T02:00:00Z".
type Schedule[P any] struct {
	// Name is unique within the process, and at most 200 bytes.
	Name string `json:"name"`
	// Cron is five fields, a word such as "@daily", or "@every 90s".
	Cron string `json:"cron"`
	// TimeZone is an IANA name. The default is UTC. A time of day that the clocks
	// skip runs when they jump, and one that they repeat runs the first time.
	TimeZone string  `json:"time_zone"`
	Missed   Missed  `json:"missed"`
	Overlap  Overlap `json:"overlap"`
	// Payload is what each instance starts with.
	Payload P `json:"payload"`
}

// ScheduleStatus is a stored schedule and how it stands.
type ScheduleStatus struct {
	Process string `json:"process"`
	Tenant  string `json:"tenant,omitempty"`
	Schedule[json.RawMessage]
	// FromFile marks the timer start of a definition file.
	FromFile bool `json:"from_file,omitempty"`
	// NextRunAt is the next slot. It is in the past while the schedule waits or fails.
	NextRunAt time.Time `json:"next_run_at"`
	// LastRunAt is the slot of the last start, and LastInstanceID its instance.
	LastRunAt      time.Time `json:"last_run_at,omitzero"`
	LastInstanceID string    `json:"last_instance_id,omitempty"`
	// Skipped counts the slots that MissedSkip or OverlapSkip dropped, or whose key was taken.
	Skipped int `json:"skipped,omitempty"`
	// Note says why the latest slot started nothing.
	Note string `json:"note,omitempty"`
}

// SetSchedule stores a schedule, or changes the one of that name. Call it at
// every start-up: the next slot stays as it is unless Cron or TimeZone changes.
// No change drops a slot that is due.
// Any running engine makes the starts, on the version registered or deployed last.
func (p *Process[P]) SetSchedule(ctx context.Context, s Schedule[P]) error {
	data, err := payload.Encode(&s.Payload)
	if err != nil {
		return fmt.Errorf("the payload: %w", err)
	}
	if err := payload.CheckSize("the payload", data, p.engine.store.MaxPayload); err != nil {
		return err
	}
	name, err := p.storedName(ctx, "the schedule's name", s.Name)
	if err != nil {
		return err
	}
	_, err = submit(ctx, p.engine.store.ForKey(name), p.tx, func(tx *store.Tx) (struct{}, error) {
		return struct{}{}, schedule.Set(tx, schedule.Schedule{
			Process: p.name, Name: name, Cron: s.Cron, TimeZone: s.TimeZone,
			Missed: string(s.Missed), Overlap: string(s.Overlap), Payload: data,
		})
	})
	p.engine.rereadSchedules()
	return err
}

// RemoveSchedule removes a schedule, if it exists. What it has started runs on.
func (p *Process[P]) RemoveSchedule(ctx context.Context, name string) error {
	name, err := p.storedName(ctx, "the schedule's name", name)
	if err != nil {
		return err
	}
	_, err = submit(ctx, p.engine.store.ForKey(name), p.tx, func(tx *store.Tx) (struct{}, error) { return struct{}{}, schedule.Remove(tx, p.name, name) })
	return err
}

// Schedules lists the schedules of every process, by process and name.
func (e *Engine) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	stored, err := store.InTx(ctx, e.store, pg.Read, schedule.List)
	if err != nil {
		return nil, err
	}
	all := make([]ScheduleStatus, len(stored))
	for i, s := range stored {
		all[i] = ScheduleStatus{
			Process: s.Process, Tenant: tenant.Of(s.Name), FromFile: s.Node != "", NextRunAt: s.NextRunAt.UTC(), LastRunAt: s.LastRunAt.Time.UTC(),
			LastInstanceID: s.LastInstanceID, Skipped: s.Skipped, Note: s.Note,
			Schedule: Schedule[json.RawMessage]{
				Name: tenant.Plain(s.Name), Cron: s.Cron, TimeZone: s.TimeZone, Missed: Missed(s.Missed), Overlap: Overlap(s.Overlap), Payload: s.Payload,
			},
		}
	}
	return all, nil
}

func (e *Engine) rereadSchedules() {
	for _, scheduled := range e.scheduled {
		select {
		case scheduled <- struct{}{}:
		default:
		}
	}
}

// keepSchedules sleeps until the next slot, looking up now and then for what other replicas have set.
func (e *Engine) keepSchedules(ctx context.Context, s *store.Store) {
	for reported := ""; ; {
		fired, err := schedule.Fire(ctx, s)
		if err == nil {
			reported = ""
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			e.worker.Config.Logger.WarnContext(ctx, "steptable: cannot start scheduled instances; trying again", "error", err)
		}
		nap := min(max(10*e.worker.Config.PollInterval, 100*time.Millisecond), 10*time.Second)
		if fired.Next != 0 {
			nap = min(nap, fired.Next.Sub(s.Clock.Now()))
		}
		select {
		case <-ctx.Done():
			return
		case <-e.scheduled[s.Index()]:
		case <-time.After(nap):
		}
	}
}
