package search

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/steptable/steptable/internal/payload"
	"github.com/steptable/steptable/internal/pg"
	"github.com/steptable/steptable/internal/store"
)

// HistoryBefore returns up to limit entries that precede entry number before, newest first.
func HistoryBefore(tx *store.Tx, id string, before, limit int) ([]store.LogRow, error) {
	return pg.Select[store.LogRow](tx, `SELECT `+store.LogColumns+` FROM {s}.process_step_log l WHERE instance_id = $1 AND seq < $2::bigint ORDER BY seq DESC LIMIT $3`, id, before, limit)
}

// PayloadAfter replays the log up to and including entry seq. It refuses to replay more than limit changes.
func PayloadAfter(tx *store.Tx, id string, seq, limit int) (json.RawMessage, error) {
	if _, err := pg.Value[int](tx, `
		SELECT seq FROM {s}.process_step_log WHERE instance_id = $1 AND seq = $2::bigint AND EXISTS (SELECT FROM {s}.process_instance WHERE id = $1)`, id, seq); err != nil {
		return nil, fmt.Errorf("entry %d of instance %s: %w", seq, id, err)
	}
	doc := json.RawMessage("null")
	err := tx.Query(`SELECT seq, change FROM {s}.process_step_log WHERE instance_id = $1 AND seq <= $2 AND change IS NOT NULL ORDER BY seq LIMIT $3`,
		[]any{id, seq, limit + 1}, func(rows *sql.Rows) error {
			for n := 0; rows.Next(); n++ {
				if n == limit {
					return fmt.Errorf("%w: more than %d changes lead up to entry %d; choose an earlier one", payload.ErrTooLarge, limit, seq)
				}
				var row store.LogRow
				if err := tx.Scan(rows, &row.Seq, &row.Change); err != nil {
					return err
				}
				patch, err := row.Patch()
				if err != nil {
					return err
				}
				doc = patch.Apply(doc)
			}
			return nil
		})
	return doc, err
}

// Passage is how often an instance's log shows one outcome at one step.
type Passage struct {
	Step, Outcome string
	Times         int
}

// Passages sums up an instance's latest entries, in order of each one's last occurrence.
func Passages(tx *store.Tx, id string, limit int) ([]Passage, error) {
	return pg.Select[Passage](tx, `
		SELECT step, outcome, count(*) AS times
		FROM (SELECT step, outcome, seq FROM {s}.process_step_log WHERE instance_id = $1 ORDER BY seq DESC LIMIT $2) l
		WHERE step <> '' GROUP BY step, outcome ORDER BY max(seq)`, id, limit)
}

// LastOccurrence returns the newest of an instance's latest limit entries that has this outcome.
func LastOccurrence(tx *store.Tx, id, outcome string, limit int) (store.LogRow, error) {
	return pg.Get[store.LogRow](tx, `
		SELECT `+store.LogColumns+` FROM (SELECT * FROM {s}.process_step_log WHERE instance_id = $1 ORDER BY seq DESC LIMIT $3) l
		WHERE outcome = $2 ORDER BY seq DESC LIMIT 1`, id, outcome, limit)
}

// HeldSignal is a stored signal that no wait has consumed. A large Body is left out.
type HeldSignal struct {
	Name      string
	MessageID string `db:"message_id"`
	Actor     string
	SentAt    time.Time `db:"sent_at"`
	Body      []byte
	Question  bool
}

// HeldSignals returns an instance's oldest unconsumed signals.
func HeldSignals(tx *store.Tx, id string, limit int) ([]HeldSignal, error) {
	return pg.Select[HeldSignal](tx, `
		SELECT signal AS name, coalesce(message_id, '') AS message_id, coalesce(actor, '') AS actor, created_at AS sent_at, question IS TRUE AS question,
		       CASE WHEN pg_column_size(body) < 1500 AND pg_column_compression(body) IS NULL THEN body END AS body
		FROM (
SELECT * FROM {s}.process_inbox
WHERE instance_id = ANY((SELECT `+store.MailboxesSQL+` FROM {s}.process_instance i WHERE id = $1)::uuid[]) AND kind = 'signal' AND consumed_at IS NULL LIMIT 1000
) m
		ORDER BY id LIMIT $2`, id, limit)
}

// OutsideWork is how an open piece of external work stands.
type OutsideWork struct {
	Run int
	// Holder is the worker whose lock has not run out, or "".
	Holder, Error string
}

// OpenOutsideWork returns up to limit of an instance's open pieces of external work.
func OpenOutsideWork(tx *store.Tx, id string, limit int) ([]OutsideWork, error) {
	return pg.Select[OutsideWork](tx, `
		SELECT run, coalesce(CASE WHEN locked_until > {now} THEN worker_id END, '') AS holder, coalesce(error_message, '') AS error
		FROM {s}.process_external_task WHERE instance_id = $1 AND status = 'OPEN' ORDER BY run LIMIT $2`, id, limit)
}

// Outline is Record without the payload.
func Outline(tx *store.Tx, id string) (store.Record, error) {
	return pg.Get[store.Record](tx, `SELECT `+store.RecordColumns+` FROM {s}.process_instance i WHERE id = $1`, id)
}

// ChildOutlines returns limit of an instance's latest window children: the parked ones, then the live ones, then the rest.
func ChildOutlines(tx *store.Tx, id string, window, limit int) ([]store.Record, error) {
	return pg.Select[store.Record](tx, `
		SELECT `+store.RecordColumns+` FROM (
			SELECT id, row_number() OVER (ORDER BY status <> 'FAILED', finished_at IS NOT NULL, parent_run DESC, parent_item) AS n
			FROM (SELECT id, status, finished_at, parent_run, parent_item FROM {s}.process_instance
			      WHERE parent_id = $1 ORDER BY parent_run DESC, parent_item DESC LIMIT $2) latest
			ORDER BY n LIMIT $3
		) c JOIN {s}.process_instance i USING (id) ORDER BY c.n`, id, window, limit)
}

// OtherGenerations returns the latest other instances of the same process and business key.
func OtherGenerations(tx *store.Tx, i *store.Instance, limit int) ([]store.Record, error) {
	return pg.Select[store.Record](tx, `
		SELECT `+store.RecordColumns+` FROM {s}.process_instance i
		WHERE business_key = $1 AND process = $2 AND generation <> $3 ORDER BY generation DESC LIMIT $4`, i.Key, i.Process, i.Generation, limit)
}
