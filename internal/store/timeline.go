package store

import (
	"database/sql"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// stalled reports whether the instance's holder has let its lease run out.
func (i *Instance) stalled(now machine.Time) bool { return i.Lease != "" && i.NextAttempt <= now }

// relativesSQL lists those relatives of $1 that may have something to do: its
// live descendants, by the run that they stem from, and as run -1 its ancestors.
// Run 0 is $1 itself, if it has mail besides the rows in $2. It is one snapshot,
// so that no message slips from one to another unseen.
//
// Updates from an ancestor's other children of the same step are left out: they
// rarely stop this one, and there are always some.
const relativesSQL = `
WITH RECURSIVE below AS (
	SELECT id, parent_run AS run FROM {s}.process_instance WHERE parent_id = $1 AND parent_run = ANY($3::int[]) AND finished_at IS NULL
	UNION ALL
	SELECT c.id, b.run FROM below b, LATERAL (SELECT id FROM {s}.process_instance WHERE parent_id = b.id AND finished_at IS NULL OFFSET 0) c
), above AS (
	SELECT $1::uuid AS id, 0 AS run, NULL::int AS via
	UNION ALL
	SELECT p.parent_id, -1, p.parent_run FROM above a, LATERAL (SELECT parent_id, parent_run FROM {s}.process_instance WHERE id = a.id OFFSET 0) p
	WHERE p.parent_id IS NOT NULL
)
SELECT f.run, mail.at, i.process, i.process_version, i.lease_token, i.next_attempt_at, i.claimed_at, i.created_at, i.state_format, i.state
FROM (SELECT id, run, NULL AS via FROM below UNION ALL SELECT * FROM above) f,
	LATERAL (SELECT * FROM {s}.process_instance WHERE id = f.id OFFSET 0) i,
	LATERAL (
		SELECT min(CASE
			WHEN kind = 'signal' THEN created_at
			WHEN f.run <= 0 AND kind IN ('cancel', 'dismiss', 'terminate') THEN 'epoch'
			WHEN body->>'run' = f.via::text THEN NULL
			ELSE coalesce({at body->>'at'}, created_at) END) AS at
		FROM {s}.process_inbox WHERE instance_id = f.id AND delivered_at IS NULL AND id <> ALL($2::bigint[])
	) mail
WHERE mail.at IS NOT NULL OR f.run <> 0 AND (i.lease_token IS NOT NULL OR i.next_attempt_at <= {now} + interval '1 second')`

// familyPositions finds how far behind the instance's relatives are. One that no
// running worker can serve does not count: a deadline may be there for just that.
func (l *Locked) familyPositions() (machine.FamilyPositions, error) {
	var runs []int
	for _, t := range l.State.Tokens {
		if t.Children != nil {
			runs = append(runs, t.Run)
		}
	}
	type relative struct {
		Instance
		run  int
		mail machine.Time
	}
	tx, positions := l.Tx, machine.FamilyPositions{}
	args := []any{l.ID, pg.Ints(l.mail, func(m message) int64 { return m.id }), pg.Ints(runs, func(run int) int { return run })}
	all, err := pg.ScanAll(tx, relativesSQL, args, func(rows *sql.Rows, d *relative) error {
		var lease sql.NullString
		var mail, next, claimed, created sql.NullTime
		err := rows.Scan(&d.run, &mail, &d.Process, &d.Number, &lease, &next, &claimed, &created, &d.format, &d.stored)
		d.Lease, d.mail, d.NextAttempt, d.claimedAt, d.CreatedAt = lease.String, pg.TimeOf(mail), pg.TimeOf(next), pg.TimeOf(claimed), pg.TimeOf(created)
		return err
	})
	if err != nil || len(all) == 0 {
		return positions, err
	}
	missingHandlers, err := tx.MissingHandlers()
	if err != nil {
		return nil, err
	}
	now := tx.Store.Clock.Now()
	for _, d := range all {
		if d.run == 0 {
			for _, run := range append(runs, machine.Ancestors) {
				positions.Note(run, d.mail)
			}
			continue
		}
		if err := tx.decode(&d.Instance); err != nil {
			return nil, err
		}
		missing, known := missingHandlers[d.VersionID]
		if d.Unreadable == nil && !d.State.Paused && (len(missingHandlers) == 0 || known && len(missing) == 0) {
			positions.Note(d.run, d.mail)
			positions.Note(d.run, d.State.Behind(d.Graph, now, d.stalled(now)))
		}
	}
	return positions, nil
}
