package store

import (
	"database/sql"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// Agenda is all that a schema has to do. It is for the test kit, which is the
// only worker of a small schema.
type Agenda struct {
	// Due is in the order that a poller would claim it.
	Due  []Record
	Mail bool
	// Held are the instances that wait for their relatives to catch up.
	Held []string
	// Next is the first later time at which something is due, or zero.
	Next machine.Time
}

// Agenda reads the whole queue.
func (tx *Tx) Agenda() (Agenda, error) {
	due, err := pg.Select[Record](tx, `SELECT `+RecordColumns+` FROM {s}.process_instance i WHERE next_attempt_at <= {now} ORDER BY priority DESC, next_attempt_at, id`)
	if err != nil {
		return Agenda{}, err
	}
	held, err := pg.Column[string](tx, `SELECT id FROM {s}.process_instance WHERE next_attempt_at > {now} AND state_format > 1 AND state->'recheck' IS NOT NULL ORDER BY id DESC`)
	if err != nil {
		return Agenda{}, err
	}
	rest, err := pg.Get[struct {
		Mail bool
		Next sql.NullTime
	}](tx, `
		SELECT EXISTS (SELECT FROM {s}.process_inbox WHERE delivered_at IS NULL) AS mail,
			least((SELECT min(next_attempt_at) FROM {s}.process_instance WHERE next_attempt_at > {now}),
				(SELECT min(check_at) FROM {s}.process_permit WHERE check_at > {now} AND stage = 'spent')) AS next`)
	return Agenda{Due: due, Mail: rest.Mail, Held: held, Next: pg.TimeOf(rest.Next)}, err
}

// ExpireLeases ends every lease now, so that a simulated crash costs no time.
func (tx *Tx) ExpireLeases() error {
	_, err := tx.Exec(`UPDATE {s}.process_instance SET next_attempt_at = {now} WHERE next_attempt_at > {now} AND lease_token IS NOT NULL`)
	return err
}

// DropSchema removes the schema with everything in it.
func (tx *Tx) DropSchema() error {
	_, err := tx.Exec(`DROP SCHEMA IF EXISTS {s} CASCADE`)
	return err
}
