package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
)

// The kinds of message. A signal stays after delivery, to refuse its duplicates
// and to hold its body; the others are deleted.
const (
	kindSignal    = "signal"
	kindCancel    = "cancel"
	kindTerminate = "terminate"
	kindChild     = "child"
)

type message struct {
	id           int64
	kind, signal string
	actor        string
	body         []byte
	at           machine.Time
}

// readMail gives each instance its undelivered messages, and reads the clock.
func (tx *Tx) readMail(locked []*Locked) error {
	sent := time.Now()
	return tx.query(`
		SELECT {now}, l.n, m.id, m.kind, m.signal, m.actor, m.body, m.created_at
		FROM unnest($1::uuid[]) WITH ORDINALITY AS l(id, n)
		LEFT JOIN LATERAL (
			SELECT id, kind, signal, actor, CASE WHEN kind <> 'signal' THEN body END AS body, created_at
			FROM {s}.process_inbox WHERE instance_id = l.id AND delivered_at IS NULL ORDER BY id LIMIT 5000
		) m ON true
		ORDER BY l.n, m.id`, []any{texts(locked, func(l *Locked) string { return l.ID })}, func(rows *sql.Rows) error {
		for observed := false; rows.Next(); observed = true {
			var (
				now                 time.Time
				n                   int
				id                  sql.NullInt64
				kind, signal, actor sql.NullString
				body                []byte
				at                  sql.NullTime
			)
			if err := rows.Scan(&now, &n, &id, &kind, &signal, &actor, &body, &at); err != nil {
				return err
			}
			if !observed {
				tx.store.Clock.observe(now, sent)
			}
			if l := locked[n-1]; id.Valid {
				l.mail = append(l.mail, message{id.Int64, kind.String, signal.String, actor.String, body, timeOf(at)})
			}
		}
		return nil
	})
}

func eventsOf(mail []message) ([]machine.Event, error) {
	events := make([]machine.Event, len(mail))
	for i, m := range mail {
		var err error
		switch m.kind {
		case kindSignal:
			events[i] = machine.Signal{ID: m.id, Name: m.signal, At: m.at, Actor: m.actor}
		case kindCancel:
			events[i], err = decodeEvent[machine.Cancel](m)
		case kindTerminate:
			events[i], err = decodeEvent[machine.Terminate](m)
		case kindChild:
			events[i], err = decodeEvent[machine.ChildNews](m)
		default:
			events[i], err = offerEvent(m)
		}
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

func decodeEvent[E machine.Event](m message) (machine.Event, error) {
	var event E
	if err := json.Unmarshal(m.body, &event); err != nil {
		return nil, fmt.Errorf("%w: inbox row %d: %w", ErrDamaged, m.id, err)
	}
	return event, nil
}

// markDelivered settles the mail that the writes have read. What was meant for
// an instance that has since handed over goes on to its successor.
func (tx *Tx) markDelivered(writes []*Write) error {
	var delivered []int64
	for _, w := range writes {
		var forwarded []int64
		for _, m := range w.mail {
			if w.Before.Successor != "" && (m.kind == kindSignal || m.kind == kindCancel || m.kind == kindTerminate) {
				forwarded = append(forwarded, m.id)
			} else {
				delivered = append(delivered, m.id)
			}
		}
		if len(forwarded) > 0 {
			tx.news.Mail = true
			if _, err := tx.Exec(`UPDATE {s}.process_inbox SET instance_id = $2 WHERE id = ANY($1::bigint[])`, pq.Array(forwarded), w.Before.Successor); err != nil {
				return err
			}
		}
	}
	if len(delivered) == 0 {
		return nil
	}
	_, err := tx.Exec(`
		WITH used AS (DELETE FROM {s}.process_inbox WHERE id = ANY($1::bigint[]) AND kind <> 'signal')
		UPDATE {s}.process_inbox SET delivered_at = {now} WHERE id = ANY($1::bigint[]) AND kind || '' = 'signal'`, pq.Array(delivered))
	return err
}

func (tx *Tx) markConsumed(writes []*Write) error {
	var ids []int64
	for _, w := range writes {
		ids = append(ids, w.Consumed...)
	}
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(`UPDATE {s}.process_inbox SET consumed_at = {now} WHERE id = ANY($1::bigint[])`, pq.Array(ids))
	return err
}

// letter is an event on its way to an instance.
type letter struct {
	to, kind string
	event    machine.Event
}

// post puts letters in the inbox, in order.
func (tx *Tx) post(letters ...letter) error {
	if len(letters) == 0 {
		return nil
	}
	bodies := make([]string, len(letters))
	for i, l := range letters {
		body, err := json.Marshal(l.event)
		if err != nil {
			return err
		}
		bodies[i] = string(body)
	}
	tx.news.Mail = true
	_, err := tx.Exec(`
		INSERT INTO {s}.process_inbox (instance_id, kind, body, created_at)
		SELECT id, kind, body::jsonb, {now} FROM unnest($1::uuid[], $2::text[], $3::text[]) AS l(id, kind, body)`,
		texts(letters, func(l letter) string { return l.to }), texts(letters, func(l letter) string { return l.kind }), pq.Array(bodies))
	return err
}

// FirstID sorts before every instance's id.
const FirstID = "00000000-0000-0000-0000-000000000000"

// Addressees lists the instances after the given id that have undelivered mail,
// and drops the mail of those that no longer exist.
func (tx *Tx) Addressees(after string, limit int) ([]string, error) {
	return Column[string](tx, `
		WITH pending AS MATERIALIZED (
			SELECT DISTINCT instance_id AS id FROM {s}.process_inbox WHERE delivered_at IS NULL AND instance_id > $1 ORDER BY 1 LIMIT $2
		), dropped AS (
			DELETE FROM {s}.process_inbox WHERE delivered_at IS NULL AND instance_id = ANY(ARRAY(
				SELECT id FROM pending p WHERE NOT EXISTS (SELECT FROM {s}.process_instance i WHERE i.id = p.id)))
		)
		SELECT id FROM pending ORDER BY 1`, after, limit)
}

// Deliver is the Decide that only hands over the mail.
func Deliver(l *Locked) (*Write, error) {
	if !l.HasMail() {
		return nil, nil
	}
	return l.Plan()
}

// Body returns what a signal carries.
func (tx *Tx) Body(id int64) (json.RawMessage, error) {
	return Value[[]byte](tx, `SELECT body FROM {s}.process_inbox WHERE id = $1`, id)
}
