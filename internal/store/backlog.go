package store

import (
	"database/sql"
	"time"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// unconsumed reads the signals that have been delivered and not yet used.
func (l *Locked) unconsumed() (machine.Unconsumed, error) {
	return pg.ScanAll(l.Tx, `
		SELECT id, signal, coalesce(actor, ''), created_at, question IS TRUE FROM {s}.process_inbox
		WHERE instance_id = ANY($1::uuid[]) AND kind = 'signal' AND consumed_at IS NULL AND delivered_at IS NOT NULL ORDER BY id + 0`,
		[]any{pg.Strings(l.mailboxes())}, func(rows *sql.Rows, s *machine.Signal) error {
			var at time.Time
			err := rows.Scan(&s.ID, &s.Name, &s.Actor, &at, &s.Question)
			s.At = machine.TimeOf(at)
			return err
		})
}

// mailboxes are the ids under which the inbox keeps the instance's signals.
func (i *Instance) mailboxes() []string {
	if b := i.State.Backlog; b != nil && b.Mailbox != "" {
		return []string{i.ID, b.Mailbox}
	}
	return []string{i.ID}
}

// MailboxesSQL is mailboxes, for a row named i.
const MailboxesSQL = `ARRAY[i.id, CASE WHEN i.state_format > 1 THEN (i.state->'backlog'->>'mailbox')::uuid END]`

// passSignals gives a successor the signals that are still unconsumed. A few are
// readdressed and delivered again. A backlog moves to a mailbox of its own, once,
// and stays there through later hand-overs.
func (tx *Tx) passSignals(from, to string, backlog *machine.Backlog) error {
	tx.event.Mail = true
	if backlog == nil {
		_, err := tx.Exec(`UPDATE {s}.process_inbox SET instance_id = $2, delivered_at = NULL WHERE instance_id = $1 AND kind = 'signal' AND consumed_at IS NULL`, from, to)
		return err
	}
	_, err := tx.Exec(`
		UPDATE {s}.process_inbox SET instance_id = CASE WHEN delivered_at IS NULL THEN $2::uuid ELSE $3::uuid END
		WHERE instance_id = $1 AND kind = 'signal' AND consumed_at IS NULL`, from, to, backlog.Mailbox)
	return err
}

// closeMailbox gives the last instance of a chain the signals that none consumed.
func (tx *Tx) closeMailbox(w *Write) error {
	if w.Mailbox == "" {
		return nil
	}
	_, err := tx.Exec(`UPDATE {s}.process_inbox SET instance_id = $2 WHERE instance_id = $1 AND kind = 'signal'`, w.Mailbox, w.After.ID)
	return err
}
