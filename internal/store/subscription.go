package store

import (
	"fmt"

	"github.com/steptable/steptable/internal/pg"
)

// Subscribe makes every later log entry queue for the named subscriber.
func (tx *Tx) Subscribe(name string) error {
	_, err := tx.everywhere(func(tx *Tx) ([]int, error) {
		_, err := tx.Exec(`INSERT INTO {s}.process_subscriber (name) VALUES ($1) ON CONFLICT (name) DO NOTHING`, name)
		return nil, err
	})
	return err
}

// Unsubscribe removes a subscriber and up to limit of its events in each shard, and reports whether more may be left.
func (tx *Tx) Unsubscribe(name string, limit int) (more bool, _ error) {
	_, err := tx.everywhere(func(tx *Tx) ([]int, error) {
		n, err := tx.Exec(`
			WITH removed AS (DELETE FROM {s}.process_subscriber WHERE name = $1)
			DELETE FROM {s}.process_event WHERE ctid = ANY(ARRAY(SELECT ctid FROM {s}.process_event WHERE subscriber = $1 LIMIT $2))`, name, limit)
		more = more || int(n) == limit
		return nil, err
	})
	return more, err
}

// LastQueued returns the highest instance id in a subscriber's queue, or FirstID if that is empty.
func (tx *Tx) LastQueued(name string) (string, error) {
	id, err := pg.Value[string](tx, `
		SELECT coalesce((SELECT instance_id FROM {s}.process_event WHERE subscriber = $1 ORDER BY instance_id DESC LIMIT 1), $2)
		FROM {s}.process_subscriber WHERE name = $1`, name, FirstID)
	if err != nil {
		return "", fmt.Errorf("subscriber %q: %w", name, err)
	}
	return id, nil
}

// Event is a log entry in a subscriber's queue.
type Event struct {
	LogRow
	Process, Key string
	ParentID     string `db:"parent_id"`
	// A missing key holds back only the instances that need it.
	pg.Undecrypted `db:"-"`
}

// eventPageBytes ends a page of events early, with the entry that passes it.
const eventPageBytes = 32 << 20

var eventsSQL = `
	WITH queued AS MATERIALIZED (
		SELECT ctid, instance_id, seq FROM {s}.process_event WHERE subscriber = $1 AND instance_id > $2 AND instance_id <= $3
		ORDER BY instance_id, seq LIMIT $4
	), dropped AS (
		DELETE FROM {s}.process_event WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM queued q WHERE NOT EXISTS (SELECT FROM {s}.process_step_log WHERE instance_id = q.instance_id AND seq = q.seq OFFSET 0)
				OR NOT EXISTS (SELECT FROM {s}.process_instance WHERE id = q.instance_id OFFSET 0)))
	), entry AS (
		SELECT l.*, sum(size) OVER (ORDER BY q.instance_id, q.seq) - size AS bytes_before
		FROM queued q, LATERAL (
			SELECT *, ` + ReadSize("change") + ` AS size FROM {s}.process_step_log WHERE instance_id = q.instance_id AND seq = q.seq OFFSET 0) l
	)
	SELECT ` + LogColumns + `, i.process, i.business_key AS key, coalesce(i.parent_id::text, '') AS parent_id
	FROM entry l, LATERAL (SELECT process, business_key, parent_id FROM {s}.process_instance WHERE id = l.instance_id OFFSET 0) i
	WHERE l.bytes_before < $5::bigint ORDER BY l.instance_id, l.seq`

// Events returns the queued entries of the instances after one id and up to
// another. An instance's entries commit in order, under its lock, so its lowest
// is always its next. Those of an instance that was deleted by hand are dropped.
func (tx *Tx) Events(name, after, upTo string, limit int) ([]Event, error) {
	return pg.Select[Event](tx, eventsSQL, name, after, upTo, limit, eventPageBytes)
}

// Acknowledge takes handled events out of a subscriber's queue.
func (tx *Tx) Acknowledge(name string, events []Event) error {
	_, err := tx.Exec(`
		DELETE FROM {s}.process_event WHERE ctid = ANY(ARRAY(
			SELECT e.ctid FROM unnest($2::uuid[], $3::int[]) AS h(id, seq),
			LATERAL (SELECT ctid FROM {s}.process_event WHERE subscriber = $1 AND instance_id = h.id AND seq = h.seq OFFSET 0) e))`,
		name, pg.Texts(events, func(e Event) string { return e.InstanceID }), pg.Ints(events, func(e Event) int { return e.Seq }))
	return err
}
