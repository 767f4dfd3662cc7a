package store

import (
	"time"

	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/text"
)

// Hold is a lease to look at, and perhaps to extend.
type Hold struct {
	ID, Lease string
	Extend    bool
}

// Held is the state of a Hold.
type Held struct {
	// N is the Hold's position, from 1.
	N int
	// Revision is 0 if the lease is no longer ours.
	Revision int64
	Extended bool
}

// Renew extends the leases that ask for it and are not locked just now, and
// reports every row's revision so that holders notice changes from outside.
// It leaves the revision alone: a renewal never makes a planned write stale.
func (tx *Tx) Renew(lease time.Duration, holds []Hold) ([]Held, error) {
	return pg.Select[Held](tx, `
		WITH held AS MATERIALIZED (
			SELECT * FROM unnest($2::uuid[], $3::uuid[], $4::bool[]) WITH ORDINALITY AS h(id, lease, extend, n)
		), extended AS (
			UPDATE {s}.process_instance i SET next_attempt_at = {in $1::bigint}
			FROM held h, LATERAL (
				SELECT id FROM {s}.process_instance WHERE h.extend AND id = h.id AND lease_token = h.lease FOR NO KEY UPDATE SKIP LOCKED
			) locked
			WHERE i.id = locked.id RETURNING h.n
		)
		SELECT n, coalesce((SELECT version FROM {s}.process_instance WHERE id = h.id AND lease_token = h.lease), 0) AS revision,
			n IN (SELECT n FROM extended) AS extended
		FROM held h`, lease.Microseconds(),
		pg.Texts(holds, func(h Hold) string { return h.ID }), pg.Texts(holds, func(h Hold) string { return h.Lease }), pg.Bools(holds, func(h Hold) bool { return h.Extend }))
}

// SetAside parks a leased row that the machine cannot read, so that it stops
// coming due. It is the one write that does not go through the machine, and it
// leaves the state, and the attempts that a claim implies, as it found them.
func (tx *Tx) SetAside(i *Instance, cause error) error {
	_, err := tx.Exec(`
		UPDATE {s}.process_instance SET version = version + 1, updated_at = {now}, status = 'FAILED', last_error = $3,
			lease_token = NULL, next_attempt_at = NULL
		WHERE id = $1 AND lease_token = $2`, i.ID, i.Lease, text.Clean(cause.Error()))
	return err
}
