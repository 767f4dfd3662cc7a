package store

import (
	"database/sql"

	"github.com/steptable/steptable/internal/machine"
)

// stalled reports whether the instance's holder has let its lease run out.
func (i *Instance) stalled(now machine.Time) bool { return i.Lease != "" && i.NextAttempt <= now }

// descendantsSQL lists the live descendants of $1, by the run that they stem
// from, that may have something to do, and as run 0 the mail of $1 itself but
// for the rows in $2. One snapshot, so that no news slips between the two.
const descendantsSQL = `
WITH RECURSIVE family AS (
	SELECT id, parent_run AS run FROM {s}.process_instance WHERE parent_id = $1 AND parent_run = ANY($3::int[]) AND finished_at IS NULL
	UNION ALL
	SELECT c.id, f.run FROM family f, LATERAL (SELECT id FROM {s}.process_instance WHERE parent_id = f.id AND finished_at IS NULL OFFSET 0) c
)
SELECT f.run, mail.at, i.process, i.process_version, i.lease_token, i.next_attempt_at, i.claimed_at, i.created_at, i.state_format, i.state
FROM (SELECT * FROM family UNION ALL SELECT $1, 0) f,
	LATERAL (SELECT * FROM {s}.process_instance WHERE id = f.id OFFSET 0) i,
	LATERAL (
		SELECT min(coalesce(CASE WHEN kind <> 'signal' THEN {at body->>'at'} END, created_at)) AS at
		FROM {s}.process_inbox WHERE instance_id = f.id AND delivered_at IS NULL AND id <> ALL($2::bigint[])
	) mail
WHERE mail.at IS NOT NULL OR f.run <> 0 AND (i.lease_token IS NOT NULL OR i.next_attempt_at <= {now} + interval '1 second')`

// childPositions finds how far behind each run's children are. One that no
// running worker can serve does not count: a deadline may be there for just that.
func (l *Locked) childPositions() (machine.ChildPositions, error) {
	var runs []int
	for _, t := range l.State.Tokens {
		if t.Brood != nil {
			runs = append(runs, t.Run)
		}
	}
	type descendant struct {
		Instance
		run  int
		mail machine.Time
	}
	tx, positions := l.Tx, machine.ChildPositions{}
	args := []any{l.ID, ints(l.mail, func(m message) int64 { return m.id }), ints(runs, func(run int) int { return run })}
	all, err := scanAll(tx, descendantsSQL, args, func(rows *sql.Rows, d *descendant) error {
		var lease sql.NullString
		var mail, next, claimed, created sql.NullTime
		err := rows.Scan(&d.run, &mail, &d.Process, &d.Number, &lease, &next, &claimed, &created, &d.format, &d.stored)
		d.Lease, d.mail, d.NextAttempt, d.claimedAt, d.CreatedAt = lease.String, timeOf(mail), timeOf(next), timeOf(claimed), timeOf(created)
		return err
	})
	if err != nil || len(all) == 0 {
		return positions, err
	}
	shortfalls, err := tx.Shortfalls()
	if err != nil {
		return nil, err
	}
	now := tx.store.Clock.Now()
	for _, d := range all {
		if d.run == 0 {
			for _, run := range runs {
				positions.Note(run, d.mail)
			}
			continue
		}
		if err := tx.decode(&d.Instance); err != nil {
			return nil, err
		}
		missing, known := shortfalls[d.VersionID]
		if d.Unreadable == nil && !d.State.Paused && (len(shortfalls) == 0 || known && len(missing) == 0) {
			positions.Note(d.run, d.mail)
			positions.Note(d.run, d.State.Behind(d.Graph, now, d.stalled(now)))
		}
	}
	return positions, nil
}
