package limit

import (
	"context"
	"errors"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

const (
	// ReviewEvery is how often a permit that is out is compared with its instance.
	ReviewEvery = time.Second
	// reviewQueuedEvery is the same for one whose run queues at a later gate, of which there may be many.
	reviewQueuedEvery = 10 * time.Second
	// grantTimeout is how long a permit is kept for a step that is due but that no worker claims.
	grantTimeout = 30 * time.Second
	reviewBatch  = 500
)

// review takes permits back from steps that will not use or return them, and
// repeats the wake-ups that have had no effect.
func (t *granting) review() error {
	permits, err := pg.Select[permit](t.Tx, `
		SELECT `+permitColumns+`, EXISTS (
			SELECT FROM {s}.process_permit WHERE instance_id = p.instance_id AND run = p.run AND stage <> 'spent' AND stage || '' = 'queued' OFFSET 0) AS queues
		FROM {s}.process_permit p WHERE check_at <= {now} AND stage || '' <> 'spent' ORDER BY check_at LIMIT $1`, reviewBatch)
	if err != nil || len(permits) == 0 {
		return err
	}
	now, err := t.Now()
	if err != nil {
		return err
	}
	owners, err := t.owners(permits)
	if err != nil {
		return err
	}
	var (
		kept, dropped []permit
		pauses        []time.Duration
	)
	for _, p := range permits {
		owner := owners[p.Instance]
		pause, keep := p.judge(owner, now)
		if keep {
			kept, pauses = append(kept, p), append(pauses, pause)
		} else {
			dropped = append(dropped, p)
		}
		// A paused step is woken too, so that it queues again when it is resumed.
		if owner != nil && owner.State.HeldBack(p.Run, now) && (!keep || !p.Queues) {
			t.Wake = append(t.Wake, p.RunID)
		}
	}
	if len(kept) > 0 {
		// Time spent in a later queue does not count against grantTimeout.
		_, err = t.Exec(`
			UPDATE {s}.process_permit p SET check_at = {in k.pause},
				changed_at = CASE WHEN k.queues THEN {now} ELSE changed_at END
			FROM unnest($1::bigint[], $2::bigint[], $3::bool[]) AS k(id, pause, queues) WHERE p.id = k.id`,
			pg.Ints(kept, func(p permit) int64 { return p.ID }), pg.Ints(pauses, time.Duration.Microseconds), pg.Bools(kept, func(p permit) bool { return p.Queues }))
	}
	if err != nil || len(dropped) == 0 {
		return err
	}
	return t.drop(dropped)
}

// owners reads those instances of the permits that still exist.
func (t *granting) owners(permits []permit) (map[string]*store.Instance, error) {
	all, err := t.Instances(`WHERE id = ANY($1::uuid[])`, pg.Texts(permits, func(p permit) string { return p.Instance }))
	owners := map[string]*store.Instance{}
	for _, i := range all {
		owners[i.ID] = i
	}
	return owners, err
}

// judge says whether the permit stays out, and for how long before the next look.
func (p *permit) judge(owner *store.Instance, now machine.Time) (pause time.Duration, keep bool) {
	if owner == nil {
		return 0, false
	}
	leased, age := owner.Lease != "" && owner.NextAttempt > now, now.Sub(machine.TimeOf(p.Changed))
	switch token := owner.State.Token(p.Run); {
	case owner.Unreadable != nil: // a newer release may be running it
		return ReviewEvery, leased
	case token == nil:
		return 0, false
	case p.Stage == stageRunning:
		return ReviewEvery, leased && token.Open && token.Try == p.Try
	case !token.Open && !owner.State.Runnable(token):
		return 0, false
	case p.Queues:
		return reviewQueuedEvery, true
	}
	return min(max(age, 0), ReviewEvery), age < grantTimeout
}

// drop frees all that the permits' runs hold. Where one has gone, many may
// have been cancelled together, so it clears the finished from the same queues.
func (t *granting) drop(permits []permit) error {
	var (
		runs  []RunID
		gates []Gate
	)
	seen := map[Gate]bool{}
	for _, p := range permits {
		if runs = append(runs, p.RunID); !seen[p.Gate] {
			seen[p.Gate], gates = true, append(gates, p.Gate)
		}
	}
	t.Again = true
	if err := t.remove(runPermitsSQL, runArgs(runs)...); err != nil {
		return err
	}
	return t.remove(`
		SELECT q.id FROM `+gatesSQL+`,
		LATERAL (SELECT id, instance_id FROM {s}.process_permit WHERE `+atGate+` AND stage = 'queued' ORDER BY priority DESC, id LIMIT $4) q
		WHERE coalesce((SELECT finished_at IS NOT NULL FROM {s}.process_instance WHERE id = q.instance_id), true)`, gateArgs(gates, reviewBatch)...)
}

// Wake makes held-back steps due. One that is busy just now is woken by a later review.
func Wake(ctx context.Context, source store.Source, runs []RunID) error {
	if len(runs) == 0 {
		return nil
	}
	byInstance := map[string][]int{}
	var ids []string
	for _, a := range runs {
		if byInstance[a.Instance] = append(byInstance[a.Instance], a.Run); len(byInstance[a.Instance]) == 1 {
			ids = append(ids, a.Instance)
		}
	}
	changed, err := store.ChangeMany(ctx, source, ids, func(l *store.Locked) (*store.Write, error) {
		var wakeups []machine.Event
		for _, run := range byInstance[l.ID] {
			if l.State.HeldBack(run, l.Tx.Store.Clock.Now()) {
				wakeups = append(wakeups, machine.WakeLimited{Run: run})
			}
		}
		if len(wakeups) == 0 {
			return nil, nil
		}
		return l.Plan(wakeups...)
	})
	for _, failure := range changed.Failed {
		if !errors.Is(failure, pg.ErrBusy) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
