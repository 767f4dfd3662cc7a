package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
)

// The kinds of message. A signal stays after delivery, to refuse its duplicates
// and to hold its body; the others are deleted.
const (
	kindSignal    = "signal"
	kindCancel    = "cancel"
	kindTerminate = "terminate"
	kindChild     = "child"
	// These came with format 2. An older release leaves them to a newer one.
	kindDismiss      = "dismiss"
	kindIrreversible = "irreversible child"
	kindEscalation   = "escalation"
)

type message struct {
	id           int64
	kind, signal string
	actor        string
	body         []byte
	at           machine.Time
	question     bool
}

// readMail gives each instance its undelivered messages, and reads the clock.
func (tx *Tx) readMail(locked []*Locked) error {
	if err := tx.readInbox(locked); err != nil {
		return err
	}
	var signalled []*Locked
	for _, l := range locked {
		if l.State.IsSuccessor() && slices.ContainsFunc(l.mail, func(m message) bool { return m.kind == kindSignal }) {
			signalled = append(signalled, l)
		}
	}
	if n, err := tx.collectStragglers(signalled); err != nil || n == 0 {
		return err
	}
	return tx.readInbox(signalled)
}

// collectStragglers readdresses the signals that were sent to an earlier instance
// of a chain of hand-overs and committed after it had ended. Otherwise a later
// signal of the same sender could be delivered first.
func (tx *Tx) collectStragglers(successors []*Locked) (int64, error) {
	if len(successors) == 0 {
		return 0, nil
	}
	return tx.Exec(`
WITH RECURSIVE chain AS (
SELECT m.id, s.id AS wanted, (SELECT successor_id FROM {s}.process_instance WHERE id = m.instance_id) AS next
FROM unnest($1::uuid[], $2::text[]) AS s(id, key), LATERAL (
SELECT id, instance_id FROM {s}.process_inbox
WHERE business_key = s.key AND delivered_at IS NULL AND kind = 'signal' AND instance_id <> s.id OFFSET 0) m
UNION ALL
SELECT id, wanted, (SELECT successor_id FROM {s}.process_instance WHERE id = c.next) FROM chain c WHERE next <> wanted
)
UPDATE {s}.process_inbox m SET instance_id = c.wanted FROM chain c WHERE m.id = c.id AND c.next = c.wanted AND m.delivered_at IS NULL`,
		pg.Texts(successors, func(l *Locked) string { return l.ID }), pg.Texts(successors, func(l *Locked) string { return l.Key }))
}

func (tx *Tx) readInbox(locked []*Locked) error {
	for _, l := range locked {
		l.mail = nil
	}
	sent := time.Now()
	return tx.Query(`
		SELECT {now}, l.n, m.id, m.kind, m.signal, m.actor, m.body, m.created_at, m.question IS TRUE
		FROM unnest($1::uuid[]) WITH ORDINALITY AS l(id, n)
		LEFT JOIN LATERAL (
			SELECT id, kind, signal, actor, CASE WHEN kind <> 'signal' THEN body END AS body, created_at, question
			FROM {s}.process_inbox WHERE instance_id = l.id AND delivered_at IS NULL ORDER BY id LIMIT 5000
		) m ON true
		ORDER BY l.n, m.id`, []any{pg.Texts(locked, func(l *Locked) string { return l.ID })}, func(rows *sql.Rows) error {
		for observed := false; rows.Next(); observed = true {
			var (
				now                 time.Time
				n                   int
				id                  sql.NullInt64
				kind, signal, actor sql.NullString
				body                []byte
				at                  sql.NullTime
				question            bool
			)
			if err := rows.Scan(&now, &n, &id, &kind, &signal, &actor, &body, &at, &question); err != nil {
				return err
			}
			if !observed {
				tx.Store.Clock.Observe(now, sent)
			}
			if l := locked[n-1]; id.Valid {
				l.mail = append(l.mail, message{id.Int64, kind.String, signal.String, actor.String, body, pg.TimeOf(at), question})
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
			events[i] = machine.Signal{ID: m.id, Name: m.signal, At: m.at, Actor: m.actor, Question: m.question}
		case kindCancel:
			events[i], err = decodeEvent[machine.Cancel](m)
		case kindTerminate:
			events[i], err = decodeEvent[machine.Terminate](m)
		case kindJoined:
			events[i] = machine.Joined{}
		case kindTurn:
			events[i] = machine.Admit{At: m.at}
		case kindDismiss:
			events[i], err = decodeEvent[machine.Dismiss](m)
		case kindChild, kindIrreversible, kindEscalation:
			var update machine.ChildUpdate
			update, err = decodeEvent[machine.ChildUpdate](m)
			update.At = cmp.Or(update.At, m.at)
			events[i] = update
		default:
			events[i], err = workEvent(m)
		}
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

func decodeEvent[E machine.Event](m message) (E, error) {
	var event E
	if err := json.Unmarshal(m.body, &event); err != nil {
		return event, fmt.Errorf("%w: inbox row %d: %w", pg.ErrDamaged, m.id, err)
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
			if w.Before.Successor != "" && (m.kind == kindSignal || m.kind == kindCancel || m.kind == kindTerminate || m.kind == kindDismiss) {
				forwarded = append(forwarded, m.id)
			} else {
				delivered = append(delivered, m.id)
			}
		}
		if len(forwarded) > 0 {
			tx.event.Mail = true
			if _, err := tx.Exec(`UPDATE {s}.process_inbox SET instance_id = $2 WHERE id = ANY($1::bigint[]) AND instance_id = $3`,
				pq.Array(forwarded), w.Before.Successor, w.Before.ID); err != nil {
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

// markConsumed also readdresses a signal from a mailbox, so that it is pruned with the instance that used it.
func (tx *Tx) markConsumed(writes []*Write) error {
	var ids, misfits []int64
	var consumers []string
	for _, w := range writes {
		ids, misfits = append(ids, w.Consumed...), append(misfits, w.Misfits...)
		for range w.Consumed {
			consumers = append(consumers, w.After.ID)
		}
	}
	if len(misfits) > 0 {
		if _, err := tx.Exec(`UPDATE {s}.process_inbox SET message_id = NULL WHERE id = ANY($1::bigint[])`, pq.Array(misfits)); err != nil {
			return err
		}
	}
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(`
UPDATE {s}.process_inbox m SET consumed_at = {now}, instance_id = c.consumer
FROM unnest($1::bigint[], $2::uuid[]) AS c(id, consumer) WHERE m.id = c.id`, pq.Array(ids), pq.Array(consumers))
	return err
}

// envelope is an event on its way to an instance.
type envelope struct {
	to, kind string
	event    machine.Event
}

// post puts events in the inbox, in order.
func (tx *Tx) post(envelopes ...envelope) error {
	if len(envelopes) == 0 {
		return nil
	}
	bodies := make([]string, len(envelopes))
	for i, l := range envelopes {
		body, err := json.Marshal(l.event)
		if err != nil {
			return err
		}
		bodies[i] = tx.SecretOutlined(body, func() []byte { return MessageOutline(body) })
	}
	tx.event.Mail = true
	template := postSQL
	args := []any{pg.Texts(envelopes, func(l envelope) string { return l.to }), pg.Texts(envelopes, func(l envelope) string { return l.kind }), pq.Array(bodies)}
	if tx.OnCitus() {
		ids, err := tx.NextIDs("process_inbox", len(envelopes))
		if err != nil {
			return err
		}
		template, args = citusPostSQL, append(args, ids)
	}
	_, err := tx.Exec(template, args...)
	return err
}

const postSQL = `
	INSERT INTO {s}.process_inbox (instance_id, kind, body, created_at)
	SELECT id, kind, body::jsonb, {now} FROM unnest($1::uuid[], $2::text[], $3::text[]) AS l(id, kind, body)`

// FirstID sorts before every instance's id.
const FirstID = "00000000-0000-0000-0000-000000000000"

// Addressees lists the instances after the given id that have undelivered mail,
// and drops the mail of those that no longer exist.
func (tx *Tx) Addressees(after string, limit int) ([]string, error) {
	return pg.Column[string](tx, `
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
	return pg.Value[[]byte](tx, `SELECT body FROM {s}.process_inbox WHERE id = $1`, id)
}
