package sweep

import (
	"github.com/steptable/steptable/internal/machine"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// Member is a place in a queue, with what is wrong with it.
type Member struct {
	ID, Queue string
	// Gone says that its instance has ended or been deleted, Headless that nobody in its
	// queue has the turn, and Untold that it has the turn and may not have heard.
	Gone, Headless, Untold bool
}

// Members pages through all places in queues. It finds no fault in what is newer than settled.
func Members(tx *store.Tx, after string, settled machine.Time, limit int) ([]Member, error) {
	return pg.Select[Member](tx, `
		SELECT m.instance_id AS id, m.queue, i.status IS NULL AS gone,
			m.admitted_at IS NULL AND m.joined_at <= {at $2} AND NOT EXISTS (
				SELECT FROM {s}.process_queue_member h WHERE h.queue = m.queue AND h.admitted_at IS NOT NULL OFFSET 0) AS headless,
			coalesce(m.admitted_at <= {at $2} AND i.next_attempt_at IS NULL AND NOT EXISTS (
				SELECT FROM {s}.process_inbox WHERE instance_id = m.instance_id AND delivered_at IS NULL OFFSET 0), false) AS untold
		FROM (SELECT * FROM {s}.process_queue_member WHERE instance_id > $1 ORDER BY instance_id LIMIT $3) m
		LEFT JOIN LATERAL (SELECT status, next_attempt_at FROM {s}.process_instance WHERE id = m.instance_id AND finished_at IS NULL OFFSET 0) i ON true
		ORDER BY m.instance_id`, after, settled, limit)
}
